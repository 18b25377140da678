/* The test support library itself, against PostgreSQL alone. */
#include "tests/support/support.h"

static Postgres server;

static void a_command_gives_its_status_and_output(void **state)
{
    CommandResult result = run("cat %s; echo two >&2; exit 3", scratch_file("words.txt", "one"));
    assert_int_equal(result.status, 3);
    assert_string_equal(result.out, "one");
    assert_string_equal(result.err, "two\n");
}

static void answers_are_put_into_words(void **state)
{
    PGconn *db = db_connect(server.port);
    assert_answer(db, "VALUES (1, 10), (2, NULL)", "1,10; 2,null");
    assert_answer(db, "BEGIN; SELECT 1 WHERE false", "SELECT 0");
    assert_sqlstate(db, "SELECT 1 / 0", "22012");
    assert_contains(db_error_field(PG_DIAG_MESSAGE_PRIMARY), "division by zero");
    db_run(db, "ROLLBACK");
    PQfinish(db);
}

static void a_blocked_statement_is_answered_later(void **state)
{
    PGconn *holder = db_connect(server.port);
    PGconn *waiter = db_connect(server.port);
    db_run(holder, "SELECT pg_advisory_lock(%d)", 1);
    db_send(waiter, "SELECT 'got it' FROM pg_advisory_lock(1)");
    db_wait_until_blocked(holder, waiter);
    PQfinish(holder);
    assert_string_equal(db_receive(waiter), "got it");
    PQfinish(waiter);
}

static void the_options_reach_the_server(void **state)
{
    PGconn *db = db_connect_with(server.port, formatted("sslmode=verify-full sslrootcert=%s", server.tls.certificate));
    assert_answer(db, "SHOW work_mem", "5MB");
    PQfinish(db);
    db = db_try_connect(server.port, "user=stranger");
    assert_contains(PQerrorMessage(db), "pg_hba.conf rejects");
    PQfinish(db);
}

static void the_raw_client_sees_each_message(void **state)
{
    RawClient client = raw_login(server.port);
    raw_put_parse(&client, "", "SELECT generate_series(1, $1::int)");
    raw_put_bind(&client, "", "", (const char *[]){"3", NULL});
    raw_put_describe(&client, 'P', "");
    raw_put_execute(&client, "", 2);
    raw_put_sync(&client);
    assert_string_equal(raw_read_until(&client, 'Z'), "12TDDsZ");
    raw_put_query(&client, formatted("SELECT pg_terminate_backend(%u)", client.backend_pid));
    assert_lacks(raw_read_until(&client, 'Z'), "Z");
    assert_string_equal(client.sqlstate, "57P01");
    raw_close(&client);
}

static void pgbouncer_lends_one_server_connection_to_two_clients(void **state)
{
    Pgbouncer pool = pgbouncer_start(server.port, "transaction", "default_pool_size = 1");
    PGconn *first = db_connect(pool.port);
    PGconn *second = db_connect(pool.port);
    assert_answer(second, "SELECT pg_backend_pid()", db_run(first, "SELECT pg_backend_pid()"));
    PQfinish(first);
    PQfinish(second);
    pgbouncer_stop(&pool);
}

static void a_standby_follows_its_primary_through_a_restart(void **state)
{
    Postgres standby = postgres_start_standby(&server);
    postgres_restart(&server);
    postgres_restart(&standby);
    run_ok("%s -X %s -c 'CREATE TABLE copied AS SELECT 7'", postgres_program("psql"), server.url);
    PGconn *db = db_connect(standby.port);
    WAIT_UNTIL(strcmp(db_ask(db, "TABLE copied"), "7") == 0);
    assert_sqlstate(db, "DELETE FROM copied", "25006");
    PQfinish(db);
    postgres_stop(&standby);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_gives_its_status_and_output),
        cmocka_unit_test(answers_are_put_into_words),
        cmocka_unit_test(a_blocked_statement_is_answered_later),
        cmocka_unit_test(the_options_reach_the_server),
        cmocka_unit_test(the_raw_client_sees_each_message),
        cmocka_unit_test(pgbouncer_lends_one_server_connection_to_two_clients),
        cmocka_unit_test(a_standby_follows_its_primary_through_a_restart),
    };
    server = postgres_start(
        (PostgresOptions){.settings = "work_mem = 5MB", .hba = "host all stranger all reject", .tls = true});
    return cmocka_run_group_tests(tests, NULL, NULL);
}
