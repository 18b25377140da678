/* A batch goes to the server without waiting for each reply, and is checked all the same. */
#include "tests/integration/mock_upstream.h"
#include "tests/support/support.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

enum { BATCH = 50 };

static Postgres server;
static Lockgate proxy;
static PGconn *direct;
static MockUpstream relay;
static RawClient client, relay_ends[2]; /* lockgate's, then the server's */
static pthread_t relay_thread;
static atomic_int round_trips;

static void *relay_bytes(void *unused)
{
    static char bytes[1 << 16];
    struct pollfd ends[] = {{relay_ends[0].socket, POLLIN, 0}, {relay_ends[1].socket, POLLIN, 0}};
    for (int last = 1; poll(ends, 2, -1) > 0;) {
        int from = !ends[0].revents;
        ssize_t size = recv(ends[from].fd, bytes, sizeof bytes, 0);
        round_trips += last > from;
        last = from;
        if (size <= 0 || send(ends[!from].fd, bytes, (size_t)size, MSG_NOSIGNAL) != size)
            break;
    }
    return NULL;
}

static int start(void **state)
{
    server = postgres_start((PostgresOptions){0});
    direct = db_connect(server.port);
    db_run(direct, "CREATE TABLE accounts (id int PRIMARY KEY, code text UNIQUE, n int);"
                   "INSERT INTO accounts SELECT g, g, 1 FROM generate_series(1, 50) g;"
                   "CREATE TABLE stock (LIKE accounts INCLUDING ALL); INSERT INTO stock TABLE accounts;"
                   "CREATE TABLE logged (LIKE accounts INCLUDING ALL); INSERT INTO logged TABLE accounts;"
                   "CREATE TABLE entries (account int REFERENCES accounts);"
                   "CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN IF pg_trigger_depth() = 1 THEN "
                   "UPDATE logged SET n = n + 1 WHERE id = new.id + 1; END IF; RETURN NULL; END';"
                   "CREATE TRIGGER bump AFTER UPDATE ON logged FOR EACH ROW EXECUTE FUNCTION bump()");
    relay = mock_listen();
    proxy = lockgate_start(
        (LockgateOptions){.upstream = relay.url, .rules = "strategy: optimistic\ntables: {accounts: {guard: [n]}}\n"});
    client = raw_open(proxy.port);
    raw_put_startup(&client, "postgres", "postgres");
    assert_true(raw_send(&client));
    relay_ends[0] = mock_accept(&relay);
    relay_ends[1] = raw_open(server.port);
    assert_int_equal(pthread_create(&relay_thread, NULL, relay_bytes, NULL), 0);
    raw_read_until(&client, 'Z');
    return 0;
}

static int stop(void **state)
{
    PQfinish(direct);
    raw_close(&client);
    pthread_join(relay_thread, NULL);
    FOR_EACH (end, relay_ends, 2)
        raw_close(end);
    mock_close(&relay);
    lockgate_stop(&proxy);
    return 0;
}

static void ask(const char *sql)
{
    raw_put_query(&client, sql);
    assert_lacks(raw_read_until(&client, 'Z'), "E");
}

static void put_statement(const char *sql, int id)
{
    raw_put_parse(&client, "", sql);
    raw_put_bind(&client, "", "", (const char *[]){formatted("%d", id), NULL});
    raw_put_execute(&client, "", 0);
}

/* Gives how many statements succeeded. */
static int finish_batch(void)
{
    int count = 0;
    raw_put_sync(&client);
    for (const char *type = raw_read_until(&client, 'Z'); *type; type++)
        count += *type == 'C';
    return count;
}

static void begin_with_read(const char *table)
{
    ask(formatted("ROLLBACK; BEGIN; SELECT * FROM %s", table));
    round_trips = 0;
}

static int send_batch(const char *sql)
{
    for (int id = 1; id <= BATCH; id++)
        put_statement(sql, id);
    return finish_batch();
}

static void a_stale_row_is_found_in_a_batch_that_waits_for_no_reply(void **state)
{
    static const char *const TABLES[] = {"accounts", "stock"};
    static const char *const SEARCHES[] = {"id = $1", "id = $1 RETURNING *", "code = $1", "code = $1 RETURNING n"};
    FOR_EACH (table, TABLES, COUNT_OF(TABLES)) {
        FOR_EACH (search, SEARCHES, COUNT_OF(SEARCHES)) {
            begin_with_read(*table);
            db_run(direct, "UPDATE %s SET n = n + 1 WHERE id = 40", *table);
            assert_int_equal(send_batch(formatted("UPDATE %s SET n = 99 WHERE %s", *table, *search)), 39);
            assert_string_equal(client.sqlstate, "40001");
            assert_in_range(round_trips, 1, 3);
        }
    }
}

static void what_a_trigger_did_earlier_in_the_batch_is_no_conflict(void **state)
{
    begin_with_read("logged");
    assert_int_equal(send_batch("UPDATE logged SET n = $1 WHERE id = $1"), BATCH);
    assert_in_range(round_trips, 1, 3);
}

static void a_row_that_the_batch_writes_twice_is_no_conflict(void **state)
{
    begin_with_read("stock");
    put_statement("UPDATE stock SET n = 7 WHERE code = $1", 1);
    put_statement("UPDATE stock SET n = 8 WHERE code = $1", 1);
    put_statement("UPDATE stock SET n = 9 WHERE id = $1", 2);
    put_statement("UPDATE stock SET n = 10 WHERE code = $1", 2);
    assert_int_equal(finish_batch(), 4);
}

static void statements_that_each_commit_wait_for_no_reply(void **state)
{
    static const char *const STATEMENTS[] = {"UPDATE accounts SET n = n + 1 WHERE id = $1",
                                             "INSERT INTO entries VALUES ($1)"};
    ask("ROLLBACK");
    FOR_EACH (sql, STATEMENTS, COUNT_OF(STATEMENTS)) {
        round_trips = 0;
        for (int id = 1; id <= BATCH; id++) {
            put_statement(*sql, id);
            raw_put_sync(&client);
        }
        for (int id = 1; id <= BATCH; id++)
            assert_string_equal(raw_read_until(&client, 'Z'), "12CZ");
        assert_in_range(round_trips, 1, 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stale_row_is_found_in_a_batch_that_waits_for_no_reply),
        cmocka_unit_test(what_a_trigger_did_earlier_in_the_batch_is_no_conflict),
        cmocka_unit_test(a_row_that_the_batch_writes_twice_is_no_conflict),
        cmocka_unit_test(statements_that_each_commit_wait_for_no_reply),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
