/* The catalog lookups of a running lockgate: how many it takes, and what the client sees when they fail. */
#include "tests/support/support.h"

enum { TENANTS = 30 };

static Postgres server;
static Lockgate proxy;
static PGconn *direct, *client;

static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){.settings = "log_statement = all"});
    direct = db_connect(server.port);
    db_run(direct,
           "CREATE ROLE app LOGIN; CREATE TABLE accounts (id int PRIMARY KEY, n int); CREATE TABLE notes (n int);"
           "INSERT INTO accounts VALUES (1, 10); GRANT ALL ON accounts, notes TO app");
    for (int i = 0; i < TENANTS; i++)
        db_run(direct, "CREATE SCHEMA t%d CREATE TABLE a (id int PRIMARY KEY, n int); INSERT INTO t%d.a VALUES (1, 1)",
               i, i);
    return 0;
}

static int stop_server(void **state)
{
    PQfinish(direct);
    return 0;
}

static void start_proxy(int port, const char *more_rules, const char *keywords)
{
    proxy = lockgate_start((LockgateOptions){.upstream_port = port,
                                             .rules = formatted("tables: {accounts: {guard: [n]}}\n%s", more_rules),
                                             .flags = "--workers 1"});
    client = db_connect_with(proxy.port, keywords);
}

static int stop_proxy(void **state)
{
    PQfinish(client);
    lockgate_stop(&proxy);
    db_run(direct, "GRANT SELECT ON pg_index, pg_roles TO PUBLIC; TRUNCATE notes");
    return 0;
}

static size_t count_in_log(const char *part)
{
    size_t count = 0;
    for (const char *at = child_err(server.child); (at = strstr(at, part)); at++)
        count++;
    return count;
}

/* Gives how many names had to be looked up. */
static size_t visit_tenants(void)
{
    size_t before = count_in_log("pg_get_viewdef");
    for (int i = 0; i < TENANTS; i++) {
        db_run(client, "SET search_path = t%d", i);
        assert_answer(client, "SELECT n FROM a WHERE id = 1", "1");
    }
    return count_in_log("pg_get_viewdef") - before;
}

static const char *ask_extended(const char *sql)
{
    assert_true(PQsendQueryParams(client, sql, 0, NULL, NULL, NULL, NULL, 0));
    return db_receive(client);
}

static void answers_outlast_what_changes_no_shared_table(void **state)
{
    start_proxy(server.port, "", "");
    PGconn *job = db_connect(proxy.port);
    assert_int_equal(visit_tenants(), TENANTS);
    db_run(job, "CREATE TEMP TABLE x (id int PRIMARY KEY, t text CHECK (t > ''))");
    assert_in_range(visit_tenants(), 0, 4);
    db_run(job, "CREATE INDEX ON x (t); DO 'BEGIN END'");
    assert_true(visit_tenants() < TENANTS);
    PQfinish(job);
}

static void a_change_of_a_shared_table_still_counts_at_once(void **state)
{
    start_proxy(server.port, "", "");
    db_run(direct, "CREATE VIEW t9.v AS SELECT 1 AS id, 1 AS n FROM notes");
    visit_tenants();
    assert_sqlstate(client, "UPDATE t9.v SET n = 5 WHERE id = 1", "55000");
    db_run(client, "DO 'BEGIN CREATE OR REPLACE VIEW t9.v AS TABLE public.accounts; END'");
    assert_int_equal(visit_tenants(), TENANTS);
    assert_sqlstate(client, "UPDATE t9.v SET n = 5 WHERE id = 1", "LG001");
    db_run(direct, "DROP VIEW t9.v");
}

static void a_read_that_shows_a_new_type_is_still_the_basis(void **state)
{
    start_proxy(server.port, "strategy: optimistic", "");
    db_run(client, "SELECT n FROM accounts WHERE id = 1");
    db_run(direct, "ALTER TABLE accounts ALTER n TYPE bigint");
    db_run(client, "BEGIN");
    db_run(client, "SELECT n FROM accounts WHERE id = 1");
    assert_answer(client, "UPDATE accounts SET n = 10 WHERE id = 1", "UPDATE 1");
    db_run(client, "COMMIT");
}

static void a_lookup_outlasts_a_short_statement_timeout_and_leaves_it_as_it_was(void **state)
{
    start_proxy(server.port, "", "options='-c statement_timeout=500ms'");
    /* Reading a view's definition waits for a lock on its table. */
    db_run(direct, "CREATE VIEW slow AS TABLE notes");
    PGconn *holder = db_connect(server.port);
    db_run(holder, "BEGIN; LOCK notes");
    db_send(client, "SELECT count(*) FROM slow");
    WAIT_UNTIL(
        !strcmp(db_run(direct, "SELECT count(*) FROM pg_locks WHERE waitstart < now() - interval '600ms'"), "1"));
    PQfinish(holder);
    assert_string_equal(db_receive(client), "0");
    assert_string_equal(ask_extended("SELECT current_setting('statement_timeout') FROM t1.a"), "500ms");
    db_run(client, "BEGIN");
    assert_string_equal(ask_extended("SELECT current_setting('statement_timeout') FROM t2.a"), "500ms");
    db_run(client, "COMMIT");
}

static void assert_recorded(const char *cause)
{
    assert_contains(record_field(lockgate_wait_for_record(&proxy, "lookup_failed", NULL), "detail"), cause);
}

/* The bits of `way`: in a transaction, in the extended protocol, behind a pooler. */
static void a_refused_lookup_fails_no_statement_on_a_table_without_rules(void **state)
{
    Pgbouncer pool = pgbouncer_start(server.port, "transaction", NULL);
    for (int way = 0; way < 8; way++) {
        db_run(direct, "REVOKE SELECT ON pg_index FROM PUBLIC");
        start_proxy(way & 4 ? pool.port : server.port, "", "");
        db_run(client, "SET ROLE app");
        db_run(client, "%s", way & 1 ? "BEGIN; SET LOCAL application_name = kept" : "SELECT");
        const char *insert = "INSERT INTO notes VALUES (1) RETURNING current_setting('application_name') = 'kept'";
        assert_string_equal(way & 2 ? ask_extended(insert) : db_ask(client, "%s", insert), way & 1 ? "t" : "f");
        db_run(client, "UPDATE notes SET n = 2; COMMIT");
        assert_answer(direct, "TABLE notes", "2");
        assert_sqlstate(client, "UPDATE accounts SET n = 0 WHERE id = 1", "LG006");
        assert_contains(db_error_field(PG_DIAG_MESSAGE_DETAIL), "lookup_failed");
        assert_recorded("42501: permission denied for table pg_index");
        db_run(client, "RESET ROLE");
        stop_proxy(state);
    }
    pgbouncer_stop(&pool);
}

static void a_refused_lookup_fails_nothing_in_observe_mode(void **state)
{
    db_run(direct, "REVOKE SELECT ON pg_index FROM PUBLIC");
    start_proxy(server.port, "mode: observe", "user=app");
    assert_answer(client, "SET work_mem = '8MB'; SET search_path = public; UPDATE accounts SET n = 10", "UPDATE 1");
    assert_int_equal(PQtransactionStatus(client), PQTRANS_IDLE);
    assert_recorded("42501");
}

static void a_refused_check_for_changes_costs_no_protection(void **state)
{
    db_run(direct, "REVOKE SELECT ON pg_roles FROM PUBLIC");
    start_proxy(server.port, "", "user=app");
    db_run(client, "BEGIN");
    for (int i = 0; i < TENANTS; i++)
        db_run(client, "SET search_path = t%d, public; SELECT FROM notes", i);
    assert_recorded("the check for changes of the catalog failed with SQLSTATE 42501");
    assert_sqlstate(client, "UPDATE accounts SET n = 0 WHERE id = 1", "LG001");
}

#define TEST(name) cmocka_unit_test_teardown(name, stop_proxy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(answers_outlast_what_changes_no_shared_table),
        TEST(a_change_of_a_shared_table_still_counts_at_once),
        TEST(a_read_that_shows_a_new_type_is_still_the_basis),
        TEST(a_lookup_outlasts_a_short_statement_timeout_and_leaves_it_as_it_was),
        cmocka_unit_test(a_refused_lookup_fails_no_statement_on_a_table_without_rules),
        TEST(a_refused_lookup_fails_nothing_in_observe_mode),
        TEST(a_refused_check_for_changes_costs_no_protection),
    };
    return cmocka_run_group_tests(tests, start_server, stop_server);
}
