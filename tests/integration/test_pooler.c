/* lockgate in front of PgBouncer. */
#include "tests/support/support.h"

static Postgres server;
static Pgbouncer pool;
static Lockgate proxy;
static PGconn *direct;

static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){.settings = "log_statement = all"});
    direct = db_connect(server.port);
    db_run(direct, "CREATE TABLE accounts (id int PRIMARY KEY, n int); INSERT INTO accounts VALUES (1, 10)");
    return 0;
}

static int stop_server(void **state)
{
    PQfinish(direct);
    return 0;
}

/* With one server connection, a client that pins it shuts out the next. */
static void start_pool(const char *mode)
{
    pool = pgbouncer_start(server.port, mode,
                           "default_pool_size = 1\nquery_wait_timeout = 10\nignore_startup_parameters = options");
    proxy = lockgate_start(
        (LockgateOptions){.upstream_port = pool.port,
                          .rules = "tables: {accounts: {guard: [n]}}\nstrategy: pessimistic\ntimeouts: {lock: 7s}\n"});
}

static int stop_pool(void **state)
{
    lockgate_stop(&proxy);
    pgbouncer_stop(&pool);
    return 0;
}

static const char *ask_extended(PGconn *client, const char *sql)
{
    assert_true(PQsendQueryParams(client, sql, 0, NULL, NULL, NULL, NULL, 0));
    return db_receive(client);
}

static void assert_pool_is_free(void)
{
    PGconn *other = db_connect(pool.port);
    assert_answer(other, "SELECT 1", "1");
    PQfinish(other);
}

static void a_client_that_has_sent_nothing_pins_no_server_connection(void **state)
{
    start_pool("session");
    PGconn *idle = db_connect(proxy.port);
    assert_pool_is_free();
    PQfinish(idle);
}

static void a_client_between_transactions_pins_no_server_connection(void **state)
{
    static const char *const STATEMENTS[] = {"TABLE accounts", "UPDATE accounts SET n = n + 0",
                                             "TABLE missing",  "UPDATE accounts SET n = 0 WHERE id = 1",
                                             "SELEC",          ""};
    start_pool("transaction");
    PGconn *client = db_connect(proxy.port);
    FOR_EACH (sql, STATEMENTS, COUNT_OF(STATEMENTS)) {
        ask_extended(client, *sql);
        assert_pool_is_free();
        db_ask(client, "%s", *sql);
        assert_pool_is_free();
        PQclear(PQprepare(client, "", *sql, 0, NULL));
        assert_pool_is_free();
    }
    PQfinish(client);
}

static void a_pipeline_of_transactions_gets_all_its_replies(void **state)
{
    start_pool("transaction");
    RawClient client = raw_login(proxy.port);
    for (int i = 0; i < 10; i++) {
        raw_put_parse(&client, "", "UPDATE accounts SET n = n + 0 WHERE id = 1");
        raw_put_bind(&client, "", "", NULL);
        raw_put_execute(&client, "", 0);
        raw_put_sync(&client);
    }
    for (int i = 0; i < 10; i++)
        assert_string_equal(raw_read_until(&client, 'Z'), "12CZ");
    assert_pool_is_free();
    raw_close(&client);
}

static void a_lock_timeout_that_the_pooler_drops_gives_way_to_lockgates(void **state)
{
    start_pool("transaction");
    PGconn *client = db_connect_with(proxy.port, "options='-c lock_timeout=3s'");
    assert_answer(client, "UPDATE accounts SET n = n + 0 RETURNING current_setting('lock_timeout')", "7s");
    PQfinish(client);
}

static const char *text_of_locking_prelude(PGconn *client)
{
    size_t logged = strlen(child_err(server.child));
    db_run(client, "BEGIN");
    assert_string_equal(ask_extended(client, "SELECT n FROM accounts WHERE id = 1"), "10");
    db_run(client, "COMMIT");
    const char *log = kept(text_of(child_err(server.child) + logged)), *rest = NULL;
    const char *line = strrchr(string_cut(log, "FOR NO KEY UPDATE", &rest), '\n');
    assert_non_null(rest);
    return strstr(line, "execute");
}

/* From 1.21 on, PgBouncer would answer the same text with the statement that it prepared for the old type. */
static void a_prelude_has_another_text_once_a_type_has_changed(void **state)
{
    start_pool("transaction");
    PGconn *client = db_connect(proxy.port);
    const char *before = text_of_locking_prelude(client);
    assert_string_equal(text_of_locking_prelude(client), before);
    db_run(client, "ALTER TABLE accounts ALTER n TYPE bigint");
    assert_string_not_equal(text_of_locking_prelude(client), before);
    PQfinish(client);
}

#define TEST(name) cmocka_unit_test_teardown(name, stop_pool)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_client_that_has_sent_nothing_pins_no_server_connection),
        TEST(a_client_between_transactions_pins_no_server_connection),
        TEST(a_pipeline_of_transactions_gets_all_its_replies),
        TEST(a_lock_timeout_that_the_pooler_drops_gives_way_to_lockgates),
        TEST(a_prelude_has_another_text_once_a_type_has_changed),
    };
    return cmocka_run_group_tests(tests, start_server, stop_server);
}
