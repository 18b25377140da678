/* 32 pgbench clients read one of 10 counters, add one, and write the result back, retrying on a conflict. Every
 * committed transaction has to show in the sum. */
#include "tests/support/support.h"

#include <stdlib.h>

enum { CLIENTS = 32, TRANSACTIONS_EACH = 20 };

#define READ_THEN_OVERWRITE \
    "SELECT amount FROM counters WHERE id = :id \\gset\n" \
    "\\sleep 1 ms\n" \
    "\\set amount :amount + 1\n" \
    "UPDATE counters SET amount = :amount WHERE id = :id;\n"

static const char INSIDE[] = "\\set id random(1, 10)\nBEGIN;\n" READ_THEN_OVERWRITE "COMMIT;\n";
static const char OUTSIDE[] = "\\set id random(1, 10)\n" READ_THEN_OVERWRITE;
static const char *const MODES[] = {"simple", "extended", "prepared"};

/* The long limits are for a machine that stalls. */
#define GUARDED "tables: {counters: {guard: [amount]}}\ntimeouts: {lock: 60s}\nread_window: 60s\n"
static const char GUARDED_AND_VERIFIED[] = GUARDED "outside_transaction: verify\n";

static Postgres server;
static PGconn *admin;

/* Splits the clients over the ports. */
static int updates_lost(const char *script, const char *mode, const int *ports, int port_count)
{
    db_run(admin, "TRUNCATE counters; INSERT INTO counters SELECT generate_series(1, 10), 0");
    Child *children[2];
    for (int i = 0; i < port_count; i++)
        children[i] =
            child_start("%s -n -h 127.0.0.1 -p %d -U postgres -c %d -t %d -M %s --max-tries=10000 -f %s postgres",
                        postgres_program("pgbench"), ports[i], CLIENTS / port_count, TRANSACTIONS_EACH, mode,
                        scratch_file("script.sql", script));
    for (int i = 0; i < port_count; i++) {
        int share = CLIENTS / port_count * TRANSACTIONS_EACH;
        assert_contains(child_wait_ok(children[i]), formatted("actually processed: %d/%d\n", share, share));
    }
    return CLIENTS * TRANSACTIONS_EACH - atoi(db_run(admin, "SELECT sum(amount) FROM counters"));
}

static void assert_nothing_is_lost(const char *script, const char *mode, const int *ports, int port_count)
{
    int lost = updates_lost(script, mode, ports, port_count);
    if (lost != 0)
        FAIL("%d updates were lost in %s mode by:\n%s", lost, mode, script);
}

/* Each run has a new instance, which has learnt nothing yet. */
static void race_in_every_mode(const char *script, const char *rules)
{
    FOR_EACH (mode, MODES, COUNT_OF(MODES)) {
        Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = rules});
        assert_nothing_is_lost(script, *mode, &proxy.port, 1);
        lockgate_stop(&proxy);
    }
}

static void postgresql_alone_loses_updates(void **state)
{
    assert_true(updates_lost(INSIDE, "simple", &server.port, 1) > 0);
    assert_true(updates_lost(OUTSIDE, "simple", &server.port, 1) > 0);
}

static void with_no_rules_nothing_is_lost_inside_a_transaction(void **state)
{
    race_in_every_mode(INSIDE, NULL);
}

static void with_no_rules_nothing_is_lost_outside_a_transaction(void **state)
{
    race_in_every_mode(OUTSIDE, NULL);
}

static void the_optimistic_strategy_loses_nothing(void **state)
{
    race_in_every_mode(INSIDE, GUARDED "strategy: optimistic\n");
}

static void nothing_is_lost_over_two_instances(void **state)
{
    LockgateOptions options = {.upstream_port = server.port, .rules = GUARDED_AND_VERIFIED};
    Lockgate one = lockgate_start(options);
    Lockgate other = lockgate_start(options);
    FOR_EACH (mode, MODES, COUNT_OF(MODES))
        assert_nothing_is_lost(INSIDE, *mode, (int[]){one.port, other.port}, 2);
    assert_nothing_is_lost(OUTSIDE, "simple", (int[]){one.port, other.port}, 2);
    lockgate_stop(&one);
    lockgate_stop(&other);
}

/* Not in prepared mode: before 1.21, PgBouncer's transaction mode cannot carry named statements. */
static void nothing_is_lost_with_pgbouncer_in_front(void **state)
{
    const char *rules[] = {NULL, GUARDED};
    FOR_EACH (each, rules, COUNT_OF(rules)) {
        Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = *each});
        Pgbouncer pool = pgbouncer_start(proxy.port, "transaction", "default_pool_size = 8");
        assert_nothing_is_lost(INSIDE, "simple", &pool.port, 1);
        assert_nothing_is_lost(INSIDE, "extended", &pool.port, 1);
        pgbouncer_stop(&pool);
        lockgate_stop(&proxy);
    }
}

static void nothing_is_lost_with_pgbouncer_behind(void **state)
{
    Pgbouncer pool = pgbouncer_start(server.port, "transaction", "default_pool_size = 8");
    const char *rules[] = {NULL, GUARDED_AND_VERIFIED};
    FOR_EACH (each, rules, COUNT_OF(rules)) {
        Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = pool.port, .rules = *each});
        FOR_EACH (mode, MODES, 2) {
            assert_nothing_is_lost(INSIDE, *mode, &proxy.port, 1);
            assert_nothing_is_lost(OUTSIDE, *mode, &proxy.port, 1);
        }
        lockgate_stop(&proxy);
    }
    pgbouncer_stop(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(postgresql_alone_loses_updates),
        cmocka_unit_test(with_no_rules_nothing_is_lost_inside_a_transaction),
        cmocka_unit_test(with_no_rules_nothing_is_lost_outside_a_transaction),
        cmocka_unit_test(the_optimistic_strategy_loses_nothing),
        cmocka_unit_test(nothing_is_lost_over_two_instances),
        cmocka_unit_test(nothing_is_lost_with_pgbouncer_in_front),
        cmocka_unit_test(nothing_is_lost_with_pgbouncer_behind),
    };
    server = postgres_start((PostgresOptions){.settings = "log_min_messages = fatal"});
    admin = db_connect(server.port);
    db_run(admin, "CREATE TABLE counters (id int PRIMARY KEY, amount bigint NOT NULL)");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    PQfinish(admin);
    return failures;
}
