/* Replay and migrations, where an interleaving cannot say it: single messages, cancel, a pooler, autovacuum, a crowd.
 */
#include "tests/support/support.h"

#include <pthread.h>

#define ORDERED "lock_order: {tables: [wallets]}\n"
#define DEBIT(id) "UPDATE wallets SET cash = cash - 1 WHERE id = " #id
#define CREDIT(id) "UPDATE wallets SET cash = cash + 1 WHERE id = " #id

static Postgres server;
static PGconn *admin;

static Lockgate start(int upstream_port, const char *rules)
{
    db_run(admin, "DROP TABLE IF EXISTS wallets; CREATE TABLE wallets (id int PRIMARY KEY, cash int) "
                  "WITH (autovacuum_enabled = false); INSERT INTO wallets SELECT generate_series(1, 4), 100");
    return lockgate_start((LockgateOptions){.upstream_port = upstream_port, .rules = rules});
}

static void wait_for_answer(const char *sql, const char *expected)
{
    WAIT_UNTIL(strcmp(db_ask(admin, "%s", sql), expected) == 0);
}

/* It holds wallet 1 and waits for wallet 2, so the holder of that becomes a victim by asking for wallet 1. */
static PGconn *start_rival(const Lockgate *proxy, const char *ending)
{
    PGconn *rival = db_connect(proxy->port);
    db_run(rival, "BEGIN; " DEBIT(1));
    db_send(rival, CREDIT(2) "; %s", ending);
    wait_for_answer("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
    return rival;
}

static void assert_books(const char *expected)
{
    assert_answer(admin, "SELECT cash FROM wallets WHERE id < 3 ORDER BY id", expected);
}

static void put_run(RawClient *client, const char *name, const char *sql)
{
    if (sql)
        raw_put_parse(client, name, sql);
    raw_put_bind(client, "", name, NULL);
    raw_put_execute(client, "", 0);
}

static const char *sync_and_read(RawClient *client)
{
    raw_put_sync(client);
    return raw_read_until(client, 'Z');
}

static void finish(Lockgate *proxy, RawClient *victim, PGconn *rival)
{
    assert_string_equal(db_receive(rival), "COMMIT");
    PQfinish(rival);
    raw_close(victim);
    lockgate_stop(proxy);
}

static void a_victim_that_has_sent_no_sync_is_replayed(void **state)
{
    Lockgate proxy = start(server.port, ORDERED);
    RawClient victim = raw_login(proxy.port);
    put_run(&victim, "", "BEGIN");
    put_run(&victim, "closed", DEBIT(2));
    wire_put_message(&victim.out, 'C', (Text){"Sclosed", sizeof "Sclosed"});
    assert_string_equal(sync_and_read(&victim), "12C12C3Z");
    PGconn *rival = start_rival(&proxy, "COMMIT");
    put_run(&victim, "kept", CREDIT(1));
    wire_put_message(&victim.out, 'H', (Text){0});
    assert_string_equal(raw_read_until(&victim, 'C'), "12C");
    put_run(&victim, "kept", NULL);
    put_run(&victim, "closed", "COMMIT");
    assert_string_equal(sync_and_read(&victim), "2C12CZ");
    assert_books("101; 100");
    finish(&proxy, &victim, rival);
    assert_int_equal(lockgate_count_records(&proxy, "lock_order", "retried"), 1);
}

static void a_replay_that_differs_leaves_statements_prepared(void **state)
{
    Lockgate proxy = start(server.port, ORDERED);
    RawClient victim = raw_login(proxy.port);
    put_run(&victim, "", "BEGIN");
    put_run(&victim, "first", DEBIT(2) " RETURNING cash");
    assert_string_equal(sync_and_read(&victim), "12C12DCZ");
    put_run(&victim, "second", "SELECT 1");
    assert_string_equal(sync_and_read(&victim), "12DCZ");
    PGconn *rival = start_rival(&proxy, "COMMIT");
    put_run(&victim, "", CREDIT(1));
    put_run(&victim, "", "COMMIT");
    assert_string_equal(sync_and_read(&victim), "12EZ");
    assert_string_equal(victim.sqlstate, "40P01");
    put_run(&victim, "", "ROLLBACK");
    put_run(&victim, "second", NULL);
    assert_string_equal(sync_and_read(&victim), "12C2DCZ");
    assert_books("99; 101");
    finish(&proxy, &victim, rival);
}

/* The server has run the ROLLBACK by the time that lockgate sees the error. */
static void a_request_sent_behind_the_victim_runs_once(void **state)
{
    Lockgate proxy = start(server.port, NULL);
    RawClient victim = raw_login(proxy.port);
    raw_put_query(&victim, "SET deadlock_timeout = 20; BEGIN; " DEBIT(2));
    assert_string_equal(raw_read_until(&victim, 'Z'), "CCCZ");
    PGconn *rival = start_rival(&proxy, "COMMIT");
    put_run(&victim, "", CREDIT(1));
    raw_put_sync(&victim);
    put_run(&victim, "", "ROLLBACK");
    assert_string_equal(sync_and_read(&victim), "12EZ");
    assert_string_equal(victim.sqlstate, "40P01");
    assert_string_equal(raw_read_until(&victim, 'Z'), "12CZ");
    wait_for_answer("SELECT cash FROM wallets WHERE id < 3 ORDER BY id", "99; 101");
    finish(&proxy, &victim, rival);
}

/* Each round has one more use of the verify prelude, and one of them prepares it. */
static void a_prelude_that_the_victim_prepared_is_prepared_again(void **state)
{
    Lockgate proxy = start(server.port, ORDERED "strategy: optimistic\n");
    PGconn *victim = db_connect(proxy.port);
    for (int round = 0; round < 8; round++) {
        db_run(victim, "BEGIN; SELECT cash FROM wallets WHERE id = 3");
        db_run(victim, "UPDATE wallets SET cash = %d WHERE id = 3; " DEBIT(2), round + 1);
        PGconn *rival = start_rival(&proxy, "COMMIT");
        assert_answer(victim, CREDIT(1) "; COMMIT", "COMMIT");
        assert_string_equal(db_receive(rival), "COMMIT");
        PQfinish(rival);
    }
    assert_answer(victim, "SELECT count(*) FROM pg_prepared_statements", "1");
    assert_books("100; 100");
    PQfinish(victim);
    lockgate_stop(&proxy);
}

static void a_replay_can_be_cancelled(void **state)
{
    Lockgate proxy = start(server.port, ORDERED);
    PGconn *victim = db_connect(proxy.port);
    db_run(victim, "BEGIN; " DEBIT(2));
    PGconn *rival = start_rival(&proxy, "SELECT 1");
    db_send(victim, CREDIT(1));
    assert_string_equal(db_receive(rival), "1");
    db_wait_until_blocked(admin, victim);
    assert_int_equal(PQrequestCancel(victim), 1);
    assert_string_equal(db_receive(victim), "error 57014");
    assert_int_equal(PQtransactionStatus(victim), PQTRANS_INERROR);
    assert_answer(victim, "ROLLBACK; SELECT 1", "1");
    PQfinish(victim);
    PQfinish(rival);
    lockgate_stop(&proxy);
}

static void a_migration_names_the_holder_and_can_be_cancelled_in_a_pause(void **state)
{
    Lockgate proxy = start(server.port, NULL);
    PGconn *report = db_connect_with(server.port, "application_name=nightly");
    PGconn *migration = db_connect(proxy.port);
    db_run(report, "BEGIN; SELECT count(*) FROM wallets WHERE cash > 4711");
    db_send(migration, "ALTER TABLE wallets ADD memo text");
    json_t *record = lockgate_wait_for_record(&proxy, "lock_timeout", "retried");
    assert_contains(record_field(record, "detail"),
                    formatted("process %d (user postgres, application 'nightly')", PQbackendPID(report)));
    assert_contains(record_field(record, "related"), "FROM wallets WHERE cash > $1");
    wait_for_answer(formatted("SELECT state FROM pg_stat_activity WHERE pid = %d", PQbackendPID(migration)), "idle");
    assert_int_equal(PQrequestCancel(migration), 1);
    assert_string_equal(db_receive(migration), "error 57014");
    assert_sqlstate(migration, "SELECT memo FROM wallets", "42703");
    PQfinish(migration);
    PQfinish(report);
    lockgate_stop(&proxy);
}

static void both_work_in_front_of_a_pooler(void **state)
{
    Pgbouncer pool = pgbouncer_start(server.port, "transaction", "default_pool_size = 3\n");
    Lockgate proxy = start(pool.port, ORDERED);
    PGconn *client = db_connect(proxy.port);
    db_run(client, "BEGIN; " DEBIT(2));
    PGconn *rival = start_rival(&proxy, "COMMIT");
    assert_answer(client, CREDIT(1) "; COMMIT", "COMMIT");
    assert_string_equal(db_receive(rival), "COMMIT");
    assert_books("100; 100");

    db_run(rival, "BEGIN; TABLE wallets");
    assert_int_equal(PQsendQueryParams(client, "ALTER TABLE wallets ADD memo text", 0, NULL, NULL, NULL, NULL, 0), 1);
    lockgate_wait_for_record(&proxy, "lock_timeout", "retried");
    assert_books("100; 100");
    db_run(rival, "COMMIT");
    assert_string_equal(db_receive(client), "ALTER TABLE");
    assert_answer(client, "SHOW lock_timeout", "0");
    PQfinish(rival);
    PQfinish(client);
    lockgate_stop(&proxy);
    pgbouncer_stop(&pool);
}

/* At this cost limit the vacuum would take minutes. */
static void autovacuum_yields_to_a_migration(void **state)
{
    Lockgate proxy = start(server.port, NULL);
    db_run(admin,
           "INSERT INTO wallets SELECT generate_series(5, 50000); ALTER TABLE wallets SET (autovacuum_enabled = true, "
           "autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1)");
    db_run(admin, "SELECT pg_stat_force_next_flush()");
    wait_for_answer("SELECT count(*) FROM pg_locks WHERE relation = 'wallets'::regclass", "1");
    PGconn *migration = db_connect(proxy.port);
    db_run(migration, "SET deadlock_timeout = 300");
    assert_answer(migration, "DROP TABLE wallets", "DROP TABLE");
    assert_contains(record_field(lockgate_wait_for_record(&proxy, "lock_timeout", "retried"), "detail"), "autovacuum");
    PQfinish(migration);
    lockgate_stop(&proxy);
}

enum { CLIENTS = 8, TRANSFERS = 40 };

typedef struct {
    PGconn *connection;
    pthread_t thread;
    int number, commits;
} Payer;

static void *pay(void *argument)
{
    Payer *payer = argument;
    for (int i = 0; i < TRANSFERS; i++) {
        int from = (payer->number + i) % 4;
        db_ask(payer->connection, "BEGIN; UPDATE wallets SET cash = cash - 1 WHERE id = %d", 1 + from);
        db_ask(payer->connection, "UPDATE wallets SET cash = cash + 1 WHERE id = %d",
               1 + (from + 1 + payer->number % 3) % 4);
        payer->commits += strcmp(db_ask(payer->connection, "COMMIT"), "COMMIT") == 0;
    }
    return NULL;
}

/* Each client pays and credits every wallet equally often. */
static void transfers_in_any_order_all_commit_once(void **state)
{
    Lockgate proxy = start(server.port, ORDERED);
    Payer payers[CLIENTS];
    FOR_EACH (payer, payers, CLIENTS) {
        *payer = (Payer){.connection = db_connect_with(proxy.port, "options=-cdeadlock_timeout=100"),
                         .number = (int)(payer - payers)};
        assert_int_equal(pthread_create(&payer->thread, NULL, pay, payer), 0);
    }
    FOR_EACH (payer, payers, CLIENTS) {
        pthread_join(payer->thread, NULL);
        PQfinish(payer->connection);
        assert_int_equal(payer->commits, TRANSFERS);
    }
    assert_answer(admin, "SELECT min(cash), max(cash) FROM wallets", "100,100");
    lockgate_wait_for_record(&proxy, "lock_order", "retried");
    lockgate_stop(&proxy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_victim_that_has_sent_no_sync_is_replayed),
        cmocka_unit_test(a_replay_that_differs_leaves_statements_prepared),
        cmocka_unit_test(a_request_sent_behind_the_victim_runs_once),
        cmocka_unit_test(a_prelude_that_the_victim_prepared_is_prepared_again),
        cmocka_unit_test(a_replay_can_be_cancelled),
        cmocka_unit_test(a_migration_names_the_holder_and_can_be_cancelled_in_a_pause),
        cmocka_unit_test(both_work_in_front_of_a_pooler),
        cmocka_unit_test(autovacuum_yields_to_a_migration),
        cmocka_unit_test(transfers_in_any_order_all_commit_once),
    };
    server =
        postgres_start((PostgresOptions){.settings = "deadlock_timeout = 1h\nautovacuum = on\nautovacuum_naptime = 1"});
    admin = db_connect(server.port);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    PQfinish(admin);
    return failures;
}
