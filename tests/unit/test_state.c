/* Keys, memory, locks, waits, habits and transactions, without a server. */
#include "state/key.h"
#include "state/read_set.h"
#include "state/shape_stats.h"
#include "state/transaction.h"
#include "state/wait_graph.h"
#include "tests/support/basics.h"
#include "tests/unit/sql_kit.h"

#include <stdlib.h>

enum { TABLE = 100, COLUMN = 200, ROW = 300, KEY = 400, OTHER_KEY = 500 };

static Shape *shape;

static Value text_value(const char *text)
{
    return (Value){.form = VALUE_TEXT, .bytes = text_of(text)};
}

static const char *canonical(TypeClass type_class, const char *text)
{
    Arena arena = {0};
    Value value = key_canonical(text_value(text), &(Column){.type_class = type_class}, &arena);
    const char *result = value.form == VALUE_TEXT ? kept(value.bytes) : "unknown";
    arena_free(&arena);
    return result;
}

static void each_value_has_one_spelling(void **state)
{
    static const struct {
        TypeClass type_class;
        const char *text, *expected;
    } CASES[] = {
        {TYPE_INTEGER, " +008 ", "8"},
        {TYPE_INTEGER, "8.00", "8"},
        {TYPE_INTEGER, "-0", "0"},
        {TYPE_INTEGER, "0x1F", "31"},
        {TYPE_INTEGER, "-1_000", "-1000"},
        {TYPE_INTEGER, "8.5", "unknown"},
        {TYPE_INTEGER, "9223372036854775808", "unknown"},
        {TYPE_INTEGER, "1; DROP", "unknown"},
        {TYPE_DECIMAL, "-.050", "-0.05"},
        {TYPE_DECIMAL, "1.5e3", "1500"},
        {TYPE_DECIMAL, "1e99999", "unknown"},
        {TYPE_UUID, "{A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11}", "a0eebc999c0b4ef8bb6d6bb9bd380a11"},
        {TYPE_UUID, "a0ee", "unknown"},
        {TYPE_BOOLEAN, "Yes", "t"},
        {TYPE_DATE, "2024-02-29 +01", "2024-02-29"},
        {TYPE_DATE, "02/03/2024", "unknown"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_string_equal(canonical(CASES[i].type_class, CASES[i].text), CASES[i].expected);
}

static KeyOrder order(Column column, const char *left, const char *right)
{
    const Column *columns[] = {&column};
    Value values[] = {text_value(left), text_value(right)};
    SortKey keys[2];
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        sort_key_make(&keys[i], columns, &values[i], 1);
    return sort_key_compare(&keys[0], &keys[1]);
}

static void keys_sort_as_their_type_does_or_not_at_all(void **state)
{
    static const char *const ASCENDING[] = {"-10", "-9.5", "-9", "0", "0.25", "0.3", "9", "10"};
    for (size_t left = 0; left < COUNT_OF(ASCENDING); left++) {
        for (size_t right = left + 1; right < COUNT_OF(ASCENDING); right++) {
            Column number = {.type_class = TYPE_DECIMAL};
            assert_int_equal(order(number, ASCENDING[left], ASCENDING[right]), ORDER_BEFORE);
            assert_int_equal(order(number, ASCENDING[right], ASCENDING[left]), ORDER_AFTER);
        }
    }
    assert_int_equal(order((Column){.type_class = TYPE_TEXT, .sorts_bytewise = true}, "a", "B"), ORDER_AFTER);
    assert_int_equal(order((Column){.type_class = TYPE_TEXT}, "a", "b"), ORDER_UNKNOWN);
    assert_int_equal(order((Column){.type_class = TYPE_ENUM}, "a", "b"), ORDER_UNKNOWN);
}

static void see(ReadSet *read_set, uint64_t row, const char *text, Sighting sighting)
{
    sighting.column = COLUMN;
    sighting_set_value(&sighting, text_value(text));
    read_set_store(read_set, TABLE, row, &sighting, 1);
}

static const char *seen(ReadSet *read_set, uint64_t row)
{
    const Sighting *sighting = read_set_find(read_set, row, COLUMN);
    return sighting ? kept((Text){sighting->bytes, sighting->length}) : "nothing";
}

static void a_rollback_takes_back_writes_and_locks_but_not_reads(void **state)
{
    ReadSet read_set = {0};
    see(&read_set, ROW, "10", (Sighting){.serial = 1});
    read_set.savepoint = 2;
    see(&read_set, ROW, "8", (Sighting){.serial = 3, .locked_at = 3, .is_own = true});
    see(&read_set, ROW + 1, "20", (Sighting){.serial = 4, .locked_at = 4});
    assert_true(read_set_is_protected(&read_set, read_set_find(&read_set, ROW + 1, COLUMN)));
    read_set_roll_back(&read_set, 2, 5);
    assert_string_equal(seen(&read_set, ROW), "10");
    assert_string_equal(seen(&read_set, ROW + 1), "20");
    assert_false(read_set_is_protected(&read_set, read_set_find(&read_set, ROW + 1, COLUMN)));
    read_set_free(&read_set);
}

static void a_failed_read_leaves_only_what_was_known(void **state)
{
    ReadSet read_set = {0};
    see(&read_set, ROW, "10", (Sighting){.serial = 1});
    see(&read_set, ROW + 1, "20", (Sighting){.serial = 1});
    see(&read_set, ROW, "10", (Sighting){.serial = 2});
    see(&read_set, ROW + 1, "21", (Sighting){.serial = 2});
    see(&read_set, ROW + 2, "30", (Sighting){.serial = 2});
    read_set_withdraw(&read_set, 2);
    assert_int_equal(read_set_find(&read_set, ROW, COLUMN)->novelty, NOVELTY_SAME);
    assert_int_equal(read_set_find(&read_set, ROW + 1, COLUMN)->novelty, NOVELTY_MISSED);
    assert_string_equal(seen(&read_set, ROW + 2), "nothing");
    read_set_free(&read_set);
}

static void read_set_keeps_its_budget_and_protected_rows_that_it_drops_still_count(void **state)
{
    enum { ROWS = 50000 };
    ReadSet read_set = {0};

    for (uint64_t row = 1; row <= ROWS; row++)
        see(&read_set, row, "1", (Sighting){.serial = 1, .locked_at = 1, .cover = COVER_ROW_LOCKS});
    assert_in_range(read_set.size, 1, READ_SET_BUDGET);
    assert_string_equal(seen(&read_set, 1), "nothing");
    assert_string_equal(seen(&read_set, ROWS), "1");
    assert_int_equal(read_set_unlisted_reads(&read_set, TABLE, COLUMN, KEY).at[COVER_ROW_LOCKS], 1);
    read_set_free(&read_set);
}

static void a_read_that_is_pushed_out_takes_older_values_of_its_row_with_it(void **state)
{
    enum { ROWS = 50000 };
    ReadSet read_set = {0};
    see(&read_set, ROW, "10", (Sighting){.serial = 1});
    assert_string_equal(seen(&read_set, ROW), "10");
    see(&read_set, ROW, "7", (Sighting){.serial = 2});
    for (uint64_t row = 1; row <= ROWS; row++)
        see(&read_set, ROW + row, "1", (Sighting){.serial = 3});
    assert_in_range(read_set.recent.size, 1, READ_SET_BUDGET);
    assert_string_equal(seen(&read_set, ROW), "nothing");
    assert_string_equal(seen(&read_set, ROW + ROWS), "1");
    read_set_free(&read_set);
}

static void expiry_frees_old_reads_and_keeps_new_ones(void **state)
{
    ReadSet read_set = {0};
    for (uint64_t time = 1; time <= 2000; time++)
        see(&read_set, time, "1", (Sighting){.serial = time, .time = time});
    read_set_expire(&read_set, 1500);
    assert_string_equal(seen(&read_set, 1), "nothing");
    assert_string_equal(seen(&read_set, 1500), "1");
    read_set_expire(&read_set, 1900);
    assert_string_equal(seen(&read_set, 1899), "nothing");
    assert_string_equal(seen(&read_set, 1900), "1");
    read_set_free(&read_set);
}

static void a_write_casts_doubt_only_on_rows_known_by_another_key(void **state)
{
    ReadSet read_set = {0};
    const Sighting read = {.column = COLUMN, .serial = 1};
    read_set_note_write(&read_set, TABLE, COLUMN, KEY, 2);
    assert_false(read_set_own_doing(&read_set, TABLE, KEY, &read).in_transaction);
    assert_true(read_set_own_doing(&read_set, TABLE, OTHER_KEY, &read).in_transaction);
    assert_false(read_set_own_doing(&read_set, TABLE, OTHER_KEY, &read).is_unknown);
    read_set_note_effects(&read_set, 3);
    read_set.effects.first_xid = 900;
    assert_true(read_set_own_doing(&read_set, TABLE, KEY, &read).in_transaction);
    read_set_end_transaction(&read_set, 3);
    assert_true(read_set_own_doing(&read_set, TABLE, OTHER_KEY, &read).is_unknown);
    assert_false(read_set_own_doing(&read_set, TABLE, KEY, &read).is_unknown);
    assert_int_equal(read_set_own_doing(&read_set, TABLE, KEY, &read).from_xid, 900);
    read_set_free(&read_set);
}

static void only_a_conflicting_strengthening_is_an_upgrade(void **state)
{
    assert_true(lock_is_upgraded(LOCK_BIT(LOCK_SHARE), LOCK_NO_KEY_UPDATE));
    assert_true(lock_is_upgraded(LOCK_BIT(LOCK_KEY_SHARE), LOCK_UPDATE));
    assert_true(lock_is_upgraded(LOCK_BIT(LOCK_TABLE_SHARE), LOCK_TABLE_ROW_EXCLUSIVE));
    assert_false(lock_is_upgraded(LOCK_BIT(LOCK_KEY_SHARE), LOCK_NO_KEY_UPDATE));
    assert_false(lock_is_upgraded(LOCK_BIT(LOCK_NO_KEY_UPDATE), LOCK_UPDATE));
    assert_false(lock_is_upgraded(LOCK_BIT(LOCK_UPDATE) | LOCK_BIT(LOCK_SHARE), LOCK_NO_KEY_UPDATE));
}

static void a_rollback_frees_just_the_modes_taken_since(void **state)
{
    Locks locks;
    locks_init(&locks, 1, 1);
    locks_hold(&locks, (LockRequest){ROW, .mode = LOCK_KEY_SHARE}, 1, shape);
    locks_hold(&locks, (LockRequest){ROW, .mode = LOCK_UPDATE}, 3, shape);
    assert_true(lock_was_held_by(locks_find(&locks, ROW), 3));
    assert_false(lock_was_held_by(locks_find(&locks, ROW), 2));
    locks_release_from(&locks, 2);
    assert_int_equal(locks_find(&locks, ROW).held, LOCK_BIT(LOCK_KEY_SHARE));
    locks_free(&locks);
}

static void only_the_request_that_closes_a_cycle_is_stopped(void **state)
{
    enum { SESSIONS = 5 };
    WaitGraph wait_graph;
    Locks locks[SESSIONS];
    wait_graph_init(&wait_graph);
    for (uint64_t i = 0; i < SESSIONS; i++) {
        locks_init(&locks[i], i + 1, 1);
        wait_graph_introduce(&wait_graph, &locks[i]);
        locks_hold(&locks[i], (LockRequest){ROW + i, .mode = LOCK_NO_KEY_UPDATE}, 1, shape);
    }
    for (uint64_t i = 0; i + 1 < SESSIONS; i++)
        assert_int_equal(
            wait_graph_ask(&wait_graph, &locks[i], &(LockRequest){ROW + i + 1, .mode = LOCK_UPDATE}, 1, 2, shape, true)
                .session,
            0);
    assert_int_equal(wait_graph.visit, 0); /* requests in order made no search */
    Locks *last = &locks[SESSIONS - 1];
    assert_int_equal(
        wait_graph_ask(&wait_graph, last, &(LockRequest){ROW, .mode = LOCK_SHARE}, 1, 2, shape, false).session, 1);
    assert_int_equal(
        wait_graph_ask(&wait_graph, last, &(LockRequest){ROW, .mode = LOCK_KEY_SHARE}, 1, 2, shape, false).session, 0);
    locks_stop_waiting(&locks[2], 2);
    assert_int_equal(
        wait_graph_ask(&wait_graph, last, &(LockRequest){ROW, .mode = LOCK_SHARE}, 1, 3, shape, false).session, 0);
    for (size_t i = 0; i < SESSIONS; i++) {
        wait_graph_forget(&wait_graph, &locks[i]);
        locks_free(&locks[i]);
    }
    wait_graph_free(&wait_graph);
}

static void a_read_is_locked_after_three_conflicts_until_it_stays_open_for_seconds(void **state)
{
    static ShapeStats stats;
    for (int i = 0; i < 3; i++) {
        assert_false(shape_stats_locks_read(&stats, 7));
        shape_stats_count_read(&stats, 7, &(ReadOutcome){.wrote_stale = true});
    }
    const ReadOutcome slow = {.wrote_row = true, .open_for = 3000000};
    shape_stats_count_read(&stats, 7, &slow);
    assert_true(shape_stats_locks_read(&stats, 7));
    shape_stats_count_read(&stats, 7, &slow);
    assert_false(shape_stats_locks_read(&stats, 7));
}

static void a_rare_write_with_no_read_does_not_mark_a_pool(void **state)
{
    ShapeStats *shape_stats = ALLOC(ShapeStats);
    for (int i = 0; i < 1000; i++) {
        shape_stats_count_write(shape_stats, KEY, i % 50 != 0);
        assert_int_not_equal(shape_stats_pooling(shape_stats, KEY), POOLING_OFTEN);
    }
    for (int i = 0; i < 3; i++)
        shape_stats_count_write(shape_stats, KEY, false);
    assert_int_equal(shape_stats_pooling(shape_stats, KEY), POOLING_OFTEN);
    free(shape_stats);
}

static void settings_last_as_long_as_on_the_server(void **state)
{
    const Settings login = {0};
    Transaction transaction = {0};
    transaction_apply(&transaction, &(Facts){.kind = STATEMENT_BEGIN, .isolation = ISOLATION_SNAPSHOT}, &login);
    transaction_set(&transaction, &(SettingUpdate){SETTING_LOCK_TIMEOUT, .value = 1}, &login);
    transaction_set(&transaction, &(SettingUpdate){SETTING_LOCK_TIMEOUT, .is_local = true, .value = 2}, &login);
    transaction_apply(&transaction, &(Facts){.kind = STATEMENT_COMMIT, .chains = true}, &login);
    assert_true(transaction_has_snapshot(&transaction));
    assert_int_equal(transaction.level.now.lock_timeout, 1);
    transaction_set(&transaction, &(SettingUpdate){SETTING_LOCK_TIMEOUT, .value = 3}, &login);
    transaction_apply(&transaction, &(Facts){.kind = STATEMENT_ROLLBACK}, &login);
    assert_false(transaction_has_snapshot(&transaction));
    assert_int_equal(transaction.level.now.lock_timeout, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_value_has_one_spelling),
        cmocka_unit_test(keys_sort_as_their_type_does_or_not_at_all),
        cmocka_unit_test(a_rollback_takes_back_writes_and_locks_but_not_reads),
        cmocka_unit_test(a_failed_read_leaves_only_what_was_known),
        cmocka_unit_test(read_set_keeps_its_budget_and_protected_rows_that_it_drops_still_count),
        cmocka_unit_test(a_read_that_is_pushed_out_takes_older_values_of_its_row_with_it),
        cmocka_unit_test(expiry_frees_old_reads_and_keeps_new_ones),
        cmocka_unit_test(a_write_casts_doubt_only_on_rows_known_by_another_key),
        cmocka_unit_test(only_a_conflicting_strengthening_is_an_upgrade),
        cmocka_unit_test(a_rollback_frees_just_the_modes_taken_since),
        cmocka_unit_test(only_the_request_that_closes_a_cycle_is_stopped),
        cmocka_unit_test(a_read_is_locked_after_three_conflicts_until_it_stays_open_for_seconds),
        cmocka_unit_test(a_rare_write_with_no_read_does_not_mark_a_pool),
        cmocka_unit_test(settings_last_as_long_as_on_the_server),
    };
    ShapeCache *cache = shape_cache_new(1 << 20);
    Script script = {0};
    if (!sql_read(&script, cache, text_of("SELECT 1"), (Dialect){0}))
        return EXIT_FAILURE;
    shape = script.statements->shape;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    script_free(&script);
    shape_cache_free(cache);
    return failures;
}
