/* What an interleaving cannot say: habits that form over many transactions, the words of errors and records, and
 * servers other than a plain primary. */
#include "tests/support/support.h"

#define GUARDED "tables: {items: {guard: [qty]}}\n"

static Postgres server;
static PGconn *direct, *first, *second;
static Lockgate proxy;

static void start_on(int upstream_port, const char *rules)
{
    proxy = lockgate_start((LockgateOptions){.upstream_port = upstream_port, .rules = rules});
    first = db_connect(proxy.port);
    second = db_connect(proxy.port);
}

static void start(const char *rules)
{
    db_run(direct, "DROP TABLE IF EXISTS items; CREATE TABLE items (id int PRIMARY KEY, qty int, price int);"
                   "INSERT INTO items SELECT id, 10, 10 FROM generate_series(1, 1000) id");
    start_on(server.port, rules);
}

static int stop(void **state)
{
    PQfinish(first);
    PQfinish(second);
    lockgate_stop(&proxy);
    return 0;
}

static unsigned draw(unsigned below)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(state >> 33) % below;
}

/* Each pool is an application of its own, so it is found out afresh. */
static int count_refusals_of_pool(unsigned size, unsigned rows, int requests)
{
    static int pools;
    PGconn *pool[20];
    const char *keywords = formatted("application_name=pool%d", ++pools);
    for (unsigned i = 0; i < size; i++)
        pool[i] = db_connect_with(proxy.port, keywords);
    int refusals = 0;
    for (int i = 0; i < requests; i++) {
        unsigned id = 1 + draw(rows);
        const char *seen = db_run(pool[draw(size)], "SELECT qty FROM items WHERE id = %u", id);
        const char *answer = db_ask(pool[draw(size)], "UPDATE items SET qty = %s + 1 WHERE id = %u", seen, id);
        refusals += strcmp(answer, "UPDATE 1") != 0;
    }
    for (unsigned i = 0; i < size; i++)
        PQfinish(pool[i]);
    return refusals;
}

static void a_pool_is_found_out_within_five_refusals(void **state)
{
    static const unsigned SIZES[] = {2, 2, 2, 3, 5, 20}, ROWS[] = {1, 3, 1000};
    start(NULL);
    for (size_t size = 0; size < COUNT_OF(SIZES); size++) {
        for (size_t rows = 0; rows < COUNT_OF(ROWS); rows++)
            assert_in_range(count_refusals_of_pool(SIZES[size], ROWS[rows], 200), 0, 5);
    }
}

static const char *race(void)
{
    db_run(first, "SELECT qty FROM items WHERE id = 1");
    db_run(direct, "UPDATE items SET qty = qty + 1 WHERE id = 1");
    return db_ask(first, "UPDATE items SET qty = 5 WHERE id = 1");
}

static void saving_twice_and_repeating_a_refused_write_are_no_sign_of_a_pool(void **state)
{
    start(NULL);
    for (int i = 0; i < 10; i++) {
        db_run(first, "SELECT qty FROM items WHERE id = 1");
        db_run(first, "UPDATE items SET qty = 7 WHERE id = 1");
        db_run(first, "UPDATE items SET qty = 7 WHERE id = 1");
    }
    assert_string_equal(race(), "error 40001");
    for (int i = 0; i < 10; i++)
        assert_sqlstate(first, "UPDATE items SET qty = 5 WHERE id = 1", "40001");
}

/* Leaves the transaction open. */
static bool read_takes_a_lock(void)
{
    db_run(first, "BEGIN");
    db_run(first, "SELECT qty FROM items WHERE id = 1");
    return strcmp(db_run(direct, "SELECT 1 FROM items WHERE id = 1 FOR UPDATE SKIP LOCKED"), "1") != 0;
}

static void read_until_locking_is(bool is_wanted, bool is_contended)
{
    for (int i = 0; read_takes_a_lock() != is_wanted; i++) {
        assert_in_range(i, 0, 64);
        if (is_contended) {
            db_run(direct, "UPDATE items SET qty = qty + 1 WHERE id = 1");
            assert_sqlstate(first, "UPDATE items SET qty = 5 WHERE id = 1", "40001");
        }
        db_run(first, "ROLLBACK");
    }
    db_run(first, "ROLLBACK");
}

static void with_no_rule_a_read_is_never_locked(void **state)
{
    start(NULL);
    for (int i = 0; i < 10; i++) {
        assert_false(read_takes_a_lock());
        db_run(direct, "UPDATE items SET qty = qty + 1 WHERE id = 1");
        assert_sqlstate(first, "UPDATE items SET qty = 5 WHERE id = 1", "40001");
        db_run(first, "ROLLBACK");
    }
}

static void auto_locks_a_guarded_read_while_conflicts_go_on(void **state)
{
    start(GUARDED);
    assert_false(read_takes_a_lock());
    db_run(first, "ROLLBACK");
    read_until_locking_is(true, true);
    read_until_locking_is(false, false);
}

static void pessimistic_never_lets_go(void **state)
{
    start(GUARDED "strategy: pessimistic");
    for (int i = 0; i < 80; i++) {
        assert_true(read_takes_a_lock());
        db_run(first, "COMMIT");
    }
}

static void assert_error_says(const char *rule, const char *column, const char *in_hint)
{
    assert_ptr_equal(strstr(db_error_field(PG_DIAG_MESSAGE_PRIMARY), formatted("lockgate: %s: ", rule)),
                     db_error_field(PG_DIAG_MESSAGE_PRIMARY));
    assert_contains(db_error_field(PG_DIAG_MESSAGE_PRIMARY), "public.items");
    assert_string_not_equal(db_error_field(PG_DIAG_MESSAGE_DETAIL), "");
    assert_contains(db_error_field(PG_DIAG_MESSAGE_HINT), in_hint);
    assert_string_equal(db_error_field(PG_DIAG_SCHEMA_NAME), "public");
    assert_string_equal(db_error_field(PG_DIAG_TABLE_NAME), "items");
    assert_string_equal(db_error_field(PG_DIAG_COLUMN_NAME), column);
}

static void errors_name_the_rule_the_place_and_the_cure(void **state)
{
    start("tables: {items: {guard: [price], version: qty}}\nlock_order: {tables: [items], on_violation: reject}");
    assert_string_equal(race(), "error 40001");
    assert_error_says("stale_write", "qty", "FOR UPDATE");
    assert_sqlstate(first, "UPDATE items SET price = 1, qty = qty + 1 WHERE id = 2", "LG001");
    assert_error_says("unlocked_write", "price", "lockgate:allow");
    assert_sqlstate(first, "UPDATE items SET price = price + 1", "LG005");
    assert_error_says("version_check", "price", "qty = qty + 1");
    assert_sqlstate(first, "SELECT * FROM items FOR UPDATE", "LG002");
    assert_error_says("lock_outside_transaction", "", "BEGIN");
    assert_sqlstate(first, "DO 'BEGIN UPDATE items SET price = 1; END'", "LG006");
    assert_error_says("unreadable", "", "plain statement");
    assert_sqlstate(first, "BEGIN; DELETE FROM items WHERE id = 2; DELETE FROM items WHERE id = 1", "LG003");
    assert_error_says("lock_order", "", "ORDER BY");
}

static void a_version_check_that_the_rules_do_not_know_is_pointed_out(void **state)
{
    start(GUARDED);
    assert_sqlstate(first, "UPDATE items SET qty = 5, price = price + 1 WHERE id = 1 AND price = 10", "LG001");
    assert_error_says("unlocked_write", "qty", "add version: price");
}

static void a_record_has_the_statements_and_columns_but_no_value(void **state)
{
    start(NULL);
    db_run(direct, "UPDATE items SET id = 7654301, qty = 7654302 WHERE id = 1");
    db_run(first, "SELECT qty, price FROM items WHERE id = 7654301");
    db_run(direct, "UPDATE items SET qty = 7654303 WHERE id = 7654301");
    assert_sqlstate(first, "UPDATE items SET qty = 7654304, price = 1 WHERE id = 7654301", "40001");
    const json_t *record = lockgate_wait_for_record(&proxy, "stale_write", "refused");
    assert_string_equal(record_field(record, "table"), "public.items");
    assert_string_equal(record_field(record, "columns"), "[\"qty\",\"price\"]");
    assert_string_equal(record_field(record, "statement"), "UPDATE items SET qty = $1, price = $2 WHERE id = $3");
    assert_string_equal(record_field(record, "related"), "SELECT qty, price FROM items WHERE id = $1");
    assert_contains(record_field(record, "prelude"), "FOR NO KEY UPDATE");
    assert_lacks(file_contents(proxy.audit_path), "765430");
}

static void a_write_that_comes_both_with_and_without_a_read_is_on_record(void **state)
{
    start(NULL);
    db_run(first, "SELECT qty FROM items WHERE id = 1");
    db_run(first, "UPDATE items SET qty = 5 WHERE id = 1");
    db_run(second, "UPDATE items SET qty = 5 WHERE id = 2");
    assert_string_equal(record_field(lockgate_wait_for_record(&proxy, "unlocked_write", "observed"), "read"), "none");
}

static void observe_mode_counts_a_write_with_no_read_once(void **state)
{
    start("mode: observe");
    db_run(first, "SELECT qty FROM items WHERE id = 1");
    db_run(first, "UPDATE items SET qty = 5 WHERE id = 1");
    db_run(second, "UPDATE items SET qty = 6 WHERE id = 2");
    stop(state);
    assert_string_equal(
        run_ok("grep '\"read\":\"none\"' %s | grep -o '\"count\":[0-9]*' | tr -d '\\n'", proxy.audit_path),
        "\"count\":1");
}

static void lock_order_outlasts_any_number_of_savepoints_and_empty_updates(void **state)
{
    start(GUARDED "lock_order: {tables: [items], on_violation: reject}");
    db_run(first, "BEGIN");
    for (int id = 2; id < 300; id++) {
        db_run(first, "DELETE FROM items WHERE id = 99999");
        db_run(first, "SAVEPOINT s; UPDATE items SET qty = qty + 1 WHERE id = %d; RELEASE s", id);
    }
    assert_sqlstate(first, "UPDATE items SET qty = qty + 1 WHERE id = 1", "LG003");
}

static void a_locked_read_of_more_rows_than_are_remembered_still_protects_them(void **state)
{
    start(GUARDED);
    db_run(direct, "INSERT INTO items SELECT id, 10 FROM generate_series(1001, 40000) id");
    db_run(first, "BEGIN");
    PQclear(PQexec(first, "SELECT * FROM items ORDER BY id FOR UPDATE"));
    assert_answer(first, "UPDATE items SET qty = 5 WHERE id IN (1, 20000, 40000)", "UPDATE 3");
}

static void a_standby_is_read_without_locks(void **state)
{
    db_run(direct, "DROP TABLE IF EXISTS items; CREATE TABLE items (id int PRIMARY KEY, qty int);"
                   "INSERT INTO items VALUES (1, 10)");
    static Postgres standby;
    standby = postgres_start_standby(&server);
    start_on(standby.port, GUARDED "strategy: pessimistic");
    assert_answer(first, "BEGIN; SELECT qty FROM items WHERE id = 1", "10");
    assert_answer(first, "COMMIT", "COMMIT");
}

static void behind_a_pooler_the_timeout_holds_in_transactions_and_reaches_no_other_client(void **state)
{
    db_run(direct, "DROP TABLE IF EXISTS items; CREATE TABLE items (id int PRIMARY KEY, qty int);"
                   "INSERT INTO items VALUES (1, 10)");
    Pgbouncer pool = pgbouncer_start(server.port, "transaction", "default_pool_size = 1\n");
    start_on(pool.port, GUARDED "timeouts: {lock: 70ms}");
    PGconn *neighbour = db_connect(pool.port);
    db_run(first, "BEGIN");
    assert_answer(first, "SHOW lock_timeout", "70ms");
    db_run(first, "SELECT qty FROM items WHERE id = 1");
    assert_answer(first, "UPDATE items SET qty = 9 WHERE id = 1; COMMIT", "COMMIT");
    assert_answer(neighbour, "SHOW lock_timeout", "0");
    db_run(direct, "BEGIN; UPDATE items SET qty = qty + 1");
    assert_sqlstate(second, "UPDATE items SET qty = qty + 1", "55P03");
    db_run(direct, "ROLLBACK");
    db_run(second, "UPDATE items SET qty = qty + 1");
    assert_answer(neighbour, "SHOW lock_timeout", "0");
    PQfinish(neighbour);
    pgbouncer_stop(&pool);
}

static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){0});
    direct = db_connect(server.port);
    return 0;
}

static int leave_server(void **state)
{
    PQfinish(direct);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_pool_is_found_out_within_five_refusals, stop),
        cmocka_unit_test_teardown(saving_twice_and_repeating_a_refused_write_are_no_sign_of_a_pool, stop),
        cmocka_unit_test_teardown(with_no_rule_a_read_is_never_locked, stop),
        cmocka_unit_test_teardown(auto_locks_a_guarded_read_while_conflicts_go_on, stop),
        cmocka_unit_test_teardown(pessimistic_never_lets_go, stop),
        cmocka_unit_test_teardown(errors_name_the_rule_the_place_and_the_cure, stop),
        cmocka_unit_test_teardown(a_version_check_that_the_rules_do_not_know_is_pointed_out, stop),
        cmocka_unit_test_teardown(a_record_has_the_statements_and_columns_but_no_value, stop),
        cmocka_unit_test_teardown(a_write_that_comes_both_with_and_without_a_read_is_on_record, stop),
        cmocka_unit_test(observe_mode_counts_a_write_with_no_read_once),
        cmocka_unit_test_teardown(lock_order_outlasts_any_number_of_savepoints_and_empty_updates, stop),
        cmocka_unit_test_teardown(a_locked_read_of_more_rows_than_are_remembered_still_protects_them, stop),
        cmocka_unit_test_teardown(a_standby_is_read_without_locks, stop),
        cmocka_unit_test_teardown(behind_a_pooler_the_timeout_holds_in_transactions_and_reaches_no_other_client, stop),
    };
    return cmocka_run_group_tests(tests, start_server, leave_server);
}
