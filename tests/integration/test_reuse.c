/* Preludes that are prepared on the server, in both protocols. */
#include "tests/support/support.h"

#include <stdlib.h>

static const char OURS[] = "SELECT count(*) FROM pg_prepared_statements WHERE name LIKE '<lockgate %'";

static Postgres server;
static Lockgate proxy;
static PGconn *admin, *db;
static bool is_extended;

static int start_servers(void **state)
{
    server = postgres_start((PostgresOptions){0});
    admin = db_connect(server.port);
    return 0;
}

static int stop_servers(void **state)
{
    PQfinish(admin);
    return 0;
}

static int start_afresh(void **state)
{
    is_extended = *state != NULL;
    db_run(admin, "DROP TABLE IF EXISTS shelf; CREATE TABLE shelf (code text PRIMARY KEY, stock int, price numeric);"
                  "INSERT INTO shelf VALUES ('o''x$a', 0, 1.5)");
    proxy = lockgate_start((LockgateOptions){.upstream_port = server.port,
                                             .rules = "tables: {shelf: {guard: stock, strategy: pessimistic}}"});
    db = db_connect(proxy.port);
    return 0;
}

static int stop_proxy(void **state)
{
    PQfinish(db);
    lockgate_stop(&proxy);
    return 0;
}

static const char *ask_of_row(const char *sql)
{
    const char *code = "o'x$a";
    if (is_extended)
        assert_true(PQsendQueryParams(db, formatted("%s WHERE code = $1", sql), 1, NULL, &code, NULL, NULL, 0));
    else
        db_send(db, "%s WHERE code = 'o''x$a'", sql);
    return db_receive(db);
}

static void count_up_under_lock(int times)
{
    for (int i = 0; i < times; i++) {
        db_run(db, "BEGIN");
        long stock = strtol(ask_of_row("SELECT stock FROM shelf"), NULL, 10);
        assert_sqlstate(admin, "SELECT FROM shelf FOR SHARE NOWAIT", "55P03");
        assert_string_equal(ask_of_row(formatted("UPDATE shelf SET stock = %ld", stock + 1)), "UPDATE 1");
        db_run(db, "COMMIT");
    }
}

static void a_prepared_lock_is_made_again_after_each_way_of_losing_it(void **state)
{
    static const char *const LOSSES[] = {"DEALLOCATE ALL", "DISCARD ALL",
                                         "DO $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$", "DEALLOCATE \"<lockgate 4>\""};
    FOR_EACH (loss, LOSSES, COUNT_OF(LOSSES)) {
        count_up_under_lock(8);
        assert_answer(db, OURS, "1");
        db_run(db, "%s", *loss);
    }
    count_up_under_lock(8);
    db_run(db, "ALTER TABLE shelf ALTER code TYPE varchar(20)");
    count_up_under_lock(8);
    assert_answer(admin, "SELECT stock FROM shelf", "48");
}

static void a_prepared_verify_finds_every_conflict_and_no_other(void **state)
{
    for (int i = 0; i < 30; i++) {
        bool has_conflict = i % 5 == 0;
        ask_of_row("SELECT price FROM shelf");
        if (has_conflict)
            db_run(admin, "UPDATE shelf SET price = price + 0.25");
        assert_string_equal(ask_of_row(formatted("UPDATE shelf SET price = %d", i)),
                            has_conflict ? "error 40001" : "UPDATE 1");
    }
    assert_string_not_equal(db_ask(db, "%s", OURS), "0");
}

static void a_preparation_that_an_error_skipped_is_not_relied_on(void **state)
{
    for (int i = 0; i < 15; i++) {
        assert_sqlstate(db, "BEGIN; SELECT 1 / 0; SELECT stock FROM shelf WHERE code = 'x'", "22012");
        db_run(db, "ROLLBACK");
        count_up_under_lock(i % 2);
    }
    assert_answer(admin, "SELECT stock FROM shelf", "7");
}

#define IN_BOTH_PROTOCOLS(test) \
    cmocka_unit_test_setup_teardown(test, start_afresh, stop_proxy), \
        cmocka_unit_test_prestate_setup_teardown(test, start_afresh, stop_proxy, &is_extended)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_BOTH_PROTOCOLS(a_prepared_lock_is_made_again_after_each_way_of_losing_it),
        IN_BOTH_PROTOCOLS(a_prepared_verify_finds_every_conflict_and_no_other),
        IN_BOTH_PROTOCOLS(a_preparation_that_an_error_skipped_is_not_relied_on),
    };
    return cmocka_run_group_tests(tests, start_servers, stop_servers);
}
