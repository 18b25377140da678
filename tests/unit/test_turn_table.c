/* How long a read waits behind a turn that nobody claims. */
#include "tests/support/basics.h"
#include "turns/turn_table.h"

#include <stdlib.h>

enum { CLIENT = 1, CONNECTIONS = 4, PATIENCE = 500000, LIMIT = 1000000, SHORT_WAIT = 4000 };

typedef struct {
    ShapeStats stats;
    TurnCounts counts;
    TurnTable table;
    TurnTaker takers[CONNECTIONS];
    uint64_t now, key;
} Pool;

static int open_pool(void **state)
{
    Pool *pool = *state = ALLOC(Pool);
    turn_table_init(&pool->table, &pool->stats, &pool->counts);
    for (size_t i = 0; i < CONNECTIONS; i++) {
        pool->takers[i].session = i + 1;
        turn_table_join(&pool->table, &pool->takers[i], CLIENT);
    }
    return 0;
}

static int close_pool(void **state)
{
    Pool *pool = *state;
    FOR_EACH (taker, pool->takers, CONNECTIONS)
        turn_table_leave(&pool->table, taker);
    turn_table_free(&pool->table);
    free(pool);
    return 0;
}

static TurnAnswer ask(Pool *pool, size_t connection, bool is_ruled)
{
    TurnRequest request = {.key = pool->key,
                           .path = pool->key << 40U,
                           .serial = 1,
                           .patience = PATIENCE,
                           .time_left = LIMIT,
                           .is_loose = true,
                           .is_ruled = is_ruled};
    return turn_table_ask(&pool->table, &pool->takers[connection], &request, pool->now);
}

static void read_new_key(Pool *pool)
{
    pool->key++;
    assert_true(ask(pool, 0, false).is_taken);
    turn_table_finish(&pool->table, &pool->takers[0], 1, true, pool->now);
}

static uint64_t wait_of(Pool *pool, size_t connection, bool is_ruled)
{
    uint64_t began = pool->now;
    for (TurnAnswer answer; (answer = ask(pool, connection, is_ruled)).ask_again_at;)
        pool->now = answer.ask_again_at;
    turn_table_finish(&pool->table, &pool->takers[connection], 1, true, pool->now);
    return pool->now - began;
}

static uint64_t read_twice(Pool *pool, bool is_ruled)
{
    read_new_key(pool);
    return wait_of(pool, 1, is_ruled);
}

static void wait_alone_four_times(Pool *pool)
{
    for (int i = 0; i < 4; i++)
        assert_int_equal(read_twice(pool, false), PATIENCE);
    assert_int_equal(read_twice(pool, false), SHORT_WAIT);
}

static void a_client_that_only_waits_for_itself_waits_briefly_unless_a_rule_asks(void **state)
{
    wait_alone_four_times(*state);
    assert_int_equal(read_twice(*state, true), PATIENCE);
}

static void a_crowd_brings_the_whole_wait_back(void **state)
{
    Pool *pool = *state;
    wait_alone_four_times(pool);
    read_new_key(pool);
    assert_false(ask(pool, 1, false).is_taken);
    assert_false(ask(pool, 2, false).is_taken);
    assert_int_equal(wait_of(pool, 1, false), PATIENCE);
    assert_int_equal(wait_of(pool, 2, false), PATIENCE);
}

static void so_does_a_race(void **state)
{
    Pool *pool = *state;
    wait_alone_four_times(pool);
    turn_table_note_race(&pool->table, pool->takers);
    assert_int_equal(read_twice(pool, false), PATIENCE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_client_that_only_waits_for_itself_waits_briefly_unless_a_rule_asks, open_pool,
                                        close_pool),
        cmocka_unit_test_setup_teardown(a_crowd_brings_the_whole_wait_back, open_pool, close_pool),
        cmocka_unit_test_setup_teardown(so_does_a_race, open_pool, close_pool)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
