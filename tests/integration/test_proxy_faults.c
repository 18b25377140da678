/* Upstreams and clients that fail, and the limits on connections and memory. */
#include "proxy/server.h"
#include "proxy/worker/worker.h"
#include "tests/integration/cancel_check.h"
#include "tests/integration/mock_upstream.h"
#include "tests/support/support.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static Postgres server;

static Lockgate start(const char *flags)
{
    return lockgate_start((LockgateOptions){.upstream_port = server.port, .flags = flags});
}

static RawClient begin_login(int port)
{
    RawClient client = raw_open(port);
    raw_put_startup(&client, "postgres", "postgres");
    raw_send(&client);
    return client;
}

/* The client's next message must be its last: gives "SQLSTATE message", and closes it. */
static const char *last_words(RawClient *client)
{
    RawMessage error = raw_read(client);
    assert_int_equal(error.type, 'E');
    assert_true(text_is(wire_error_field(error.body, 'S'), "FATAL"));
    const char *words = formatted("%s %s", client->sqlstate, wire_error_field(error.body, 'M').data);
    assert_int_equal(raw_read(client).type, 0);
    raw_close(client);
    return words;
}

static void wait_for_answer(PGconn *db, const char *sql, const char *expected)
{
    WAIT_UNTIL(strcmp(db_ask(db, "%s", sql), expected) == 0);
}

static void clients_are_told_while_the_upstream_restarts_and_get_in_afterwards(void **state)
{
    Lockgate proxy = start("");
    RawClient idle = raw_login(proxy.port);
    postgres_stop(&server);
    assert_contains(last_words(&idle), "57P01");
    RawClient late = begin_login(proxy.port);
    assert_string_equal(last_words(&late), "57P03 lockgate: cannot connect to the upstream server: Connection refused");
    assert_int_equal(PQping(proxy.url), PQPING_REJECT);
    lockgate_wait_for_message(&proxy, formatted("upstream server at 127.0.0.1:%d", server.port));
    postgres_restart(&server);
    PGconn *db = db_connect(proxy.port);
    assert_answer(db, "SELECT 1", "1");
    PQfinish(db);
    lockgate_stop(&proxy);
}

static void an_upstream_that_hangs_is_given_up_on(void **state)
{
    MockUpstream mock = mock_listen();
    Lockgate on_connect = lockgate_start(
        (LockgateOptions){.upstream = formatted("postgresql://127.0.0.1:%d?connect_timeout=1", mock.port)});
    Lockgate on_login = lockgate_start((LockgateOptions){.upstream = mock.url, .flags = "--login-timeout 200ms"});
    RawClient first = begin_login(on_connect.port);
    RawClient second = begin_login(on_login.port);
    RawClient silent = raw_open(on_login.port);
    assert_contains(last_words(&first), "57P03 lockgate: cannot connect to the upstream server: the connection timed");
    assert_contains(last_words(&second), "57014 lockgate: limit: the login took too long");
    assert_contains(last_words(&silent), "--login-timeout");
    lockgate_wait_for_record(&on_login, "limit", NULL);
    lockgate_stop(&on_connect);
    lockgate_stop(&on_login);
    mock_close(&mock);
}

static void an_upstream_that_dies_or_babbles_during_the_login_gives_an_error(void **state)
{
    const Text replies[] = {LITERAL(""),
                            LITERAL("R\0\0\0\x08\0"),
                            LITERAL("HTTP/1.1 400 Bad Request\r\n"),
                            LITERAL("Z\0\0\0\x05I"),
                            LITERAL("R\0\0\0\x03"),
                            LITERAL("R\0\0\0\x04")};
    MockUpstream mock = mock_listen();
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream = mock.url});
    FOR_EACH (reply, replies, COUNT_OF(replies)) {
        RawClient client = begin_login(proxy.port);
        RawClient upstream = mock_accept(&mock);
        mock_read_packet(&upstream);
        buffer_append_text(&upstream.out, *reply);
        raw_send(&upstream);
        raw_close(&upstream);
        assert_contains(last_words(&client), "57P03 lockgate:");
    }
    lockgate_stop(&proxy);
    mock_close(&mock);
}

static void a_backend_that_is_killed_mid_reply_ends_in_an_error(void **state)
{
    Lockgate proxy = start("");
    RawClient client = raw_login(proxy.port);
    raw_put_query(&client, "DO $$ BEGIN RAISE NOTICE 'begun'; PERFORM pg_sleep(600); END $$");
    assert_int_equal(raw_read(&client).type, 'N');
    kill((pid_t)client.backend_pid, SIGKILL);
    assert_contains(last_words(&client), "08006");
    WAIT_UNTIL(strstr(child_err(server.child), "reinitializing") && PQping(server.url) == PQPING_OK);
    client = raw_login(proxy.port);
    raw_close(&client);
    lockgate_stop(&proxy);
}

/* A client that holds an advisory lock, and whose statement will not end by itself. */
static RawClient hold_lock_and_sleep(int port, PGconn *observer)
{
    RawClient client = raw_login(port);
    raw_put_query(&client, "SELECT pg_advisory_lock(5), pg_sleep(600)");
    raw_send(&client);
    wait_for_answer(observer, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1");
    return client;
}

static void wait_until_locks_are_free(PGconn *observer)
{
    wait_for_answer(observer, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'", "0");
}

/* Sends queries until they have stopped moving for a moment, and gives their size. */
static size_t send_until_stuck(RawClient *client)
{
    size_t total = 0;
    while (total < 200 << 20 && poll(&(struct pollfd){.fd = client->socket, .events = POLLOUT}, 1, 200) == 1) {
        if (!client->out.length)
            raw_put_query(client, formatted("SELECT 1 %60000s", ""));
        ssize_t size = send(client->socket, client->out.data, client->out.length, MSG_DONTWAIT);
        assert_true(size > 0);
        buffer_drop_front(&client->out, (size_t)size);
        total += (size_t)size;
    }
    return total;
}

static void a_client_that_vanishes_mid_statement_frees_its_locks(void **state)
{
    Pgbouncer pool = pgbouncer_start(server.port, "session", NULL);
    PGconn *observer = db_connect(server.port);
    const int upstreams[] = {server.port, pool.port};
    FOR_EACH (upstream, upstreams, COUNT_OF(upstreams)) {
        Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = *upstream});
        RawClient client = hold_lock_and_sleep(proxy.port, observer);
        raw_close(&client);
        wait_until_locks_are_free(observer);
        lockgate_stop(&proxy);
    }
    PQfinish(observer);
    pgbouncer_stop(&pool);
}

static void a_client_is_held_back_by_a_busy_server_and_noticed_if_it_vanishes_then(void **state)
{
    Lockgate proxy = start("");
    PGconn *observer = db_connect(server.port);
    RawClient client = hold_lock_and_sleep(proxy.port, observer);
    assert_true(send_until_stuck(&client) < 100 << 20);
    setsockopt(client.socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    raw_close(&client);
    wait_until_locks_are_free(observer);
    PQfinish(observer);
    lockgate_stop(&proxy);
}

static void a_client_that_says_goodbye_without_waiting_has_its_last_write_run(void **state)
{
    Lockgate proxy = start("");
    PGconn *observer = db_connect(server.port);
    db_run(observer, "CREATE TABLE parting (id int PRIMARY KEY, amount int); INSERT INTO parting VALUES (1, 0)");
    RawClient client = raw_login(proxy.port);
    raw_put_query(&client, "UPDATE parting SET amount = 7 WHERE id = 1");
    wire_put_message(&client.out, 'X', (Text){0});
    raw_send(&client);
    raw_close(&client);
    wait_for_answer(observer, "SELECT amount FROM parting", "7");
    PQfinish(observer);
    lockgate_stop(&proxy);
}

static void a_statement_that_overruns_max_buffered_is_refused_and_others_go_on(void **state)
{
    Lockgate proxy = start("--max-buffered 2MB");
    PGconn *neighbour = db_connect(proxy.port);
    RawClient client = raw_login(proxy.port);
    raw_put_query(&client, formatted("SELECT %3000000d", 1));
    assert_contains(last_words(&client), "53200");
    lockgate_wait_for_record(&proxy, "limit", NULL);
    assert_string_equal(db_ask(neighbour, "SELECT %500000d", 1), "1");
    PQfinish(neighbour);
    lockgate_stop(&proxy);
}

static void a_client_that_stops_reading_a_gigabyte_costs_under_8_megabytes(void **state)
{
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .flags = "--workers 1"});
    PGconn *neighbour = db_connect(proxy.port);
    RawClient client = raw_login(proxy.port);
    assert_answer(neighbour, "SELECT 1", "1");
    long before = lockgate_resident_kilobytes(&proxy);
    raw_put_query(&client, "SELECT repeat('x', 10000), generate_series(1, 100000)");
    raw_send(&client);
    for (int seen = 0; seen < 20; seen++)
        wait_for_answer(neighbour, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite'", "1");
    assert_in_range(labs(lockgate_resident_kilobytes(&proxy) - before), 0, 8 << 10);

    assert_int_equal(raw_read(&client).type, 'T');
    for (int row = 1; row <= 3000; row++) {
        WireReader values = wire_reader(raw_read(&client).body);
        wire_read_u16(&values);
        assert_int_equal(wire_read_value(&values).length, 10000);
        assert_true(text_is(wire_read_value(&values), formatted("%d", row)));
    }
    raw_close(&client);
    PQfinish(neighbour);
    lockgate_stop(&proxy);
}

static void past_max_connections_logins_are_refused_but_cancels_pass(void **state)
{
    Lockgate proxy = start("--max-connections 1");
    PGconn *waiter = db_connect(proxy.port);
    RawClient extra = begin_login(proxy.port);
    assert_contains(last_words(&extra), "53300 lockgate: limit: too many connections");
    assert_string_equal(record_field(lockgate_wait_for_record(&proxy, "limit", "refused"), "user"), "postgres");

    assert_cancel_works(&server, waiter);
    WAIT_UNTIL(PQping(proxy.url) == PQPING_OK &&
               run("%s -X %s -c ''", postgres_program("psql"), proxy.url).status == 0);
    lockgate_stop(&proxy);
}

/* With an odd and an even number left, accept() and socket() each get to be the call that fails. */
static void when_descriptors_run_out_new_clients_are_told_and_old_ones_go_on(void **state)
{
    for (rlim_t limit = 40; limit <= 41; limit++) {
        Lockgate proxy = start("--workers 1");
        RawClient clients[20] = {raw_login(proxy.port)};
        assert_int_equal(prlimit(child_pid(proxy.child), RLIMIT_NOFILE, &(struct rlimit){limit, limit}, NULL), 0);
        size_t count = 1;
        do {
            assert_true(count < COUNT_OF(clients));
            clients[count++] = begin_login(proxy.port);
        } while (strchr(raw_read_until(&clients[count - 1], 'Z'), 'Z'));
        assert_string_equal(clients[count - 1].sqlstate, "53300");
        assert_contains(record_field(lockgate_wait_for_record(&proxy, "limit", NULL), "detail"), "file descriptors");

        raw_put_query(&clients[0], "SELECT 1");
        assert_string_equal(raw_read_until(&clients[0], 'Z'), "TDCZ");
        FOR_EACH (client, clients, count)
            raw_close(client);
        WAIT_UNTIL(run("%s -X %s -c 'SELECT 1'", postgres_program("psql"), proxy.url).status == 0);
        lockgate_stop(&proxy);
    }
}

/* A sink is called on its worker's thread, which is where a failure has to be planted. */
static atomic_ulong planted_failure;

static bool plant_failure(FindingSink *sink, uint64_t key)
{
    alloc_fail_nth(atomic_exchange(&planted_failure, 0));
    return true;
}

static void ignore_finding(FindingSink *sink, uint64_t key, const Finding *finding)
{
}

static bool is_never_failing(FindingSink *sink)
{
    return false;
}

static RawClient connect_to_worker(Worker *worker)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    fcntl(pair[1], F_SETFL, O_NONBLOCK);
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = PATIENCE_SECONDS}, sizeof(struct timeval));
    worker_give_client(worker, pair[1], &(Address){.local.sun_family = AF_UNIX});
    return (RawClient){.socket = pair[0], .sqlstate = ""};
}

/* Whether a client got its answer in spite of the failure. If it did not, it must have been closed. */
static bool survives_failure(Worker *worker, unsigned long nth)
{
    atomic_store(&planted_failure, nth);
    RawClient client = connect_to_worker(worker);
    buffer_append_string(&client.out, "not PostgreSQL");
    raw_read_until(&client, 'Z');
    raw_close(&client);

    client = connect_to_worker(worker);
    raw_put_startup(&client, "postgres", "postgres");
    raw_put_query(&client, "SELECT 1");
    raw_read_until(&client, 'Z');
    const char *replies = raw_read_until(&client, 'Z');
    raw_close(&client);
    if (strchr(replies, 'Z'))
        assert_string_equal(replies, "TDCZ");
    return strchr(replies, 'Z');
}

static void a_failed_allocation_at_any_point_ends_one_connection_at_most(void **state)
{
    Upstream upstream;
    assert_true(upstream_parse(&upstream, formatted("host=localhost port=%d sslmode=disable", server.port), NULL));
    WorkerShared shared = {.options = server_default_options(),
                           .sessions = session_shared_new(&(SessionOptions){0}),
                           .routes.lock = PTHREAD_MUTEX_INITIALIZER,
                           .budget.limit = SIZE_MAX};
    shared.options.upstream = &upstream;
    FindingSink sink = {plant_failure, ignore_finding, is_never_failing};
    ProxySettings settings = {.rules = rules_default()};
    Worker *worker = worker_start(&shared, &settings, &sink);
    unsigned failures = 0;
    for (unsigned long nth = 1, in_a_row = 0; in_a_row < 30; nth++) {
        assert_true(nth < 2000);
        in_a_row = survives_failure(worker, nth) ? in_a_row + 1 : 0;
        failures += in_a_row == 0;
    }
    assert_true(failures >= 5);
    worker_drain(worker, 1);
    worker_free(worker);
    assert_int_equal(atomic_load(&shared.admitted), 0);
    settings_release(&settings);
    session_shared_free(shared.sessions);
    upstream_free(&upstream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clients_are_told_while_the_upstream_restarts_and_get_in_afterwards),
        cmocka_unit_test(an_upstream_that_hangs_is_given_up_on),
        cmocka_unit_test(an_upstream_that_dies_or_babbles_during_the_login_gives_an_error),
        cmocka_unit_test(a_backend_that_is_killed_mid_reply_ends_in_an_error),
        cmocka_unit_test(a_client_that_vanishes_mid_statement_frees_its_locks),
        cmocka_unit_test(a_client_is_held_back_by_a_busy_server_and_noticed_if_it_vanishes_then),
        cmocka_unit_test(a_client_that_says_goodbye_without_waiting_has_its_last_write_run),
        cmocka_unit_test(a_statement_that_overruns_max_buffered_is_refused_and_others_go_on),
        cmocka_unit_test(a_client_that_stops_reading_a_gigabyte_costs_under_8_megabytes),
        cmocka_unit_test(past_max_connections_logins_are_refused_but_cancels_pass),
        cmocka_unit_test(when_descriptors_run_out_new_clients_are_told_and_old_ones_go_on),
        cmocka_unit_test(a_failed_allocation_at_any_point_ends_one_connection_at_most),
    };
    server = postgres_start((PostgresOptions){0});
    return cmocka_run_group_tests(tests, NULL, NULL);
}
