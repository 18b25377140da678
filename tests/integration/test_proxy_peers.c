/* Clients that vanish, stop reading, or shut down their sending side. */
#include "tests/integration/mock_upstream.h"
#include "tests/support/support.h"

#include <linux/filter.h>
#include <sys/socket.h>

static Postgres server;
static PGconn *observer;

static void wait_for_answer(const char *sql, const char *expected)
{
    WAIT_UNTIL(strcmp(db_ask(observer, "%s", sql), expected) == 0);
}

static void wait_for_event(const RawClient *client, const char *event)
{
    wait_for_answer(formatted("SELECT wait_event FROM pg_stat_activity WHERE pid = %u", client->backend_pid), event);
}

static void wait_for_end_of_backend(const RawClient *client)
{
    wait_for_answer(formatted("SELECT count(*) FROM pg_stat_activity WHERE pid = %u", client->backend_pid), "0");
}

/* From here on its socket drops whatever arrives, and so acknowledges nothing. */
static void vanish(const RawClient *client)
{
    struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    struct sock_fprog program = {.len = 1, .filter = &drop};
    assert_int_equal(setsockopt(client->socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program), 0);
}

static void vanish_during(int port, const char *sql)
{
    RawClient client = raw_login(port);
    db_run(observer, "SELECT pg_advisory_lock(1)");
    raw_put_query(&client, formatted("BEGIN; SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(1); %s", sql));
    raw_send(&client);
    wait_for_event(&client, "advisory");
    vanish(&client);
    db_run(observer, "SELECT pg_advisory_unlock(1)");
    wait_for_end_of_backend(&client);
    raw_close(&client);
}

/* The vanished clients are the clock: by the time that they are dropped, the others have stalled for longer. */
static void a_vanished_client_is_dropped_but_a_peer_that_does_not_read_is_not(void **state)
{
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .flags = "--peer-timeout 3s"});
    RawClient reader = raw_login(proxy.port);
    raw_put_query(&reader, "SELECT repeat('x', 10000) FROM generate_series(1, 4000)");
    raw_send(&reader);
    wait_for_event(&reader, "ClientWrite");

    db_run(observer, "SELECT pg_advisory_lock(2)");
    PGconn *writer = db_connect(proxy.port);
    db_run(writer, "SET lock_timeout = 0");
    assert_true(PQenterPipelineMode(writer) && PQsetnonblocking(writer, true) == 0);
    const char *value = formatted("%20000000d", 1);
    assert_true(PQsendQueryParams(writer, "SELECT pg_advisory_xact_lock(2)", 0, NULL, NULL, NULL, NULL, 0));
    assert_true(PQsendQueryParams(writer, "SELECT length($1::text)", 1, NULL, &value, NULL, NULL, 0));
    assert_true(PQpipelineSync(writer));
    /* Timer 4 probes a closed window. */
    WAIT_UNTIL(PQflush(writer) >= 0 &&
               run("grep -Eq ' 0100007F:%04X 01 [^ ]+ 04:' /proc/net/tcp", server.port).status == 0);

    vanish_during(proxy.port, "SELECT 'a short reply'");
    vanish_during(proxy.port, "SELECT repeat('a long reply', 1000) FROM generate_series(1, 4000)");
    vanish_during(proxy.port, "SELECT 'no reply', pg_sleep(600)");

    assert_int_equal(strlen(raw_read_until(&reader, 'Z')), strlen("TCZ") + 4000);
    db_run(observer, "SELECT pg_advisory_unlock(2)");
    WAIT_UNTIL(PQflush(writer) == 0);
    assert_string_equal(db_receive(writer), "");
    assert_string_equal(db_receive(writer), "20000000");
    PQfinish(writer);
    raw_close(&reader);
    lockgate_stop(&proxy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_vanished_client_is_dropped_but_a_peer_that_does_not_read_is_not),
    };
    server = postgres_start((PostgresOptions){0});
    observer = db_connect(server.port);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    PQfinish(observer);
    return failures;
}
