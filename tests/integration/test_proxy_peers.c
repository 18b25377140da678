/* Clients that vanish, stop reading, or shut down their sending side. */
#include "proxy/upstream/startup.h"
#include "tests/integration/mock_upstream.h"
#include "tests/support/support.h"

#include <linux/filter.h>
#include <openssl/ssl.h>
#include <signal.h>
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

static void half_close(RawClient *client)
{
    raw_send(client);
    assert_int_equal(shutdown(client->socket, SHUT_WR), 0);
}

/* The types of all messages up to the close, but for ParameterStatus and the rows after the first. Closes it. */
static const char *replies_of(RawClient *client)
{
    const char *types = "";
    size_t rows = 0;
    for (char type = raw_read(client).type; type; type = raw_read(client).type) {
        rows += type == 'D';
        if (type != 'S' && (type != 'D' || rows == 1))
            types = formatted("%s%c", types, type);
    }
    raw_close(client);
    return formatted("%s, %zu rows", types, rows);
}

static void put_slow_write(RawClient *client)
{
    raw_put_query(client, "INSERT INTO stock SELECT 2, 0 FROM pg_sleep(0.05)");
}

static void put_held_statements(RawClient *client)
{
    raw_put_query(client, "BEGIN; SELECT amount FROM stock WHERE id = 1; UPDATE stock SET amount = 7 WHERE id = 1");
    raw_put_query(client, formatted("SELECT %400000d", 1));
    raw_put_query(client, "COMMIT");
}

static void put_open_transaction(RawClient *client)
{
    raw_put_query(client, "BEGIN; DELETE FROM stock");
}

static void put_long_result(RawClient *client)
{
    raw_put_query(client, "SELECT repeat('x', 10000) FROM generate_series(1, 2000)");
}

static void put_long_result_and_terminate(RawClient *client)
{
    put_long_result(client);
    wire_put_message(&client->out, 'X', (Text){0});
}

static void put_execute_without_sync(RawClient *client)
{
    raw_put_parse(client, "", "DELETE FROM stock");
    raw_put_bind(client, "", "", NULL);
    raw_put_execute(client, "", 0);
    wire_put_message(&client->out, 'H', (Text){0});
}

static void put_write_and_half_a_message(RawClient *client)
{
    put_slow_write(client);
    raw_put_query(client, "DELETE FROM stock WHERE id = 2");
    client->out.length -= strlen(" WHERE id = 2") + 1;
}

/* The login is part of the one packet. Gives the replies and what became of the table. */
static const char *outcome_of_half_close(int port, void (*put)(RawClient *client))
{
    db_run(observer, "TRUNCATE stock; INSERT INTO stock VALUES (1, 10)");
    RawClient client = raw_open(port);
    raw_put_startup(&client, "postgres", "postgres");
    put(&client);
    half_close(&client);
    const char *replies = replies_of(&client);
    return formatted("%s; %s", replies, db_run(observer, "BEGIN; LOCK stock; COMMIT; TABLE stock ORDER BY id"));
}

static void a_half_closed_client_gets_what_it_would_from_the_server(void **state)
{
    void (*const cases[])(RawClient *) = {put_slow_write,
                                          put_held_statements,
                                          put_open_transaction,
                                          put_long_result,
                                          put_long_result_and_terminate,
                                          put_execute_without_sync,
                                          put_write_and_half_a_message};
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port});
    assert_string_equal(outcome_of_half_close(proxy.port, put_slow_write), "RKZCZ, 0 rows; 1,10; 2,0");
    FOR_EACH (put, cases, COUNT_OF(cases))
        assert_string_equal(outcome_of_half_close(proxy.port, *put), outcome_of_half_close(server.port, *put));
    lockgate_stop(&proxy);
}

static void a_half_close_ends_a_session_whose_server_waits_for_more(void **state)
{
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port});
    RawClient copying = raw_login(proxy.port);
    raw_put_query(&copying, "COPY stock FROM STDIN");
    half_close(&copying);
    assert_string_equal(replies_of(&copying), "G, 0 rows");
    wait_for_end_of_backend(&copying);

    RawClient unflushed = raw_login(proxy.port);
    raw_put_parse(&unflushed, "", "SELECT 1");
    half_close(&unflushed);
    assert_string_equal(replies_of(&unflushed), "1, 0 rows");

    RawClient unauthenticated = raw_open(proxy.port);
    raw_put_startup(&unauthenticated, "clear", "postgres");
    buffer_append_char(&unauthenticated.out, 'p');
    half_close(&unauthenticated);
    assert_lacks(replies_of(&unauthenticated), "Z");
    lockgate_stop(&proxy);
}

static void a_half_closed_client_that_then_closes_has_its_statement_cancelled(void **state)
{
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port});
    RawClient client = raw_login(proxy.port);
    raw_put_query(&client, "SELECT pg_sleep(600)");
    half_close(&client);
    wait_for_event(&client, "PgSleep");
    assert_int_equal(raw_read(&client).type, 'S');
    raw_close(&client);
    wait_for_end_of_backend(&client);
    lockgate_stop(&proxy);
}

static void a_client_that_closes_while_the_server_stalls_in_a_row_has_its_statement_cancelled(void **state)
{
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port});
    RawClient client = raw_login(proxy.port);
    /* The server sends its buffer of 8 kB when that is full, which is in the second row. */
    raw_put_query(&client, "SELECT repeat('x', 5000), pg_sleep(n / 3 * 600) FROM generate_series(1, 3) n");
    assert_int_equal(raw_read_bytes(&client, 8000).length, 8000);
    wait_for_event(&client, "PgSleep");
    raw_close(&client);
    wait_for_end_of_backend(&client);
    lockgate_stop(&proxy);
}

static void a_half_closed_replication_client_gets_its_answer(void **state)
{
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port});
    RawClient client = raw_open(proxy.port);
    startup_put_packet(&client.out, 3 << 16, LITERAL("user\0postgres\0replication\0on\0\0"));
    raw_put_query(&client, "IDENTIFY_SYSTEM");
    half_close(&client);
    assert_string_equal(replies_of(&client), "RKZTDCZ, 1 rows");
    lockgate_stop(&proxy);
}

static void a_close_notify_is_a_half_close_too(void **state)
{
    TestCertificate own = certificate_make();
    Lockgate proxy = lockgate_start((LockgateOptions){
        .upstream_port = server.port, .flags = formatted("--tls-cert %s --tls-key %s", own.certificate, own.key)});
    RawClient client = raw_open(proxy.port);
    startup_put_packet(&client.out, STARTUP_SSL, (Text){0});
    assert_true(text_is(raw_read_bytes(&client, 1), "S"));
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *ssl = SSL_new(context);
    SSL_set_fd(ssl, client.socket);
    assert_int_equal(SSL_connect(ssl), 1);
    raw_put_startup(&client, "postgres", "postgres");
    raw_put_query(&client, "SELECT 'the answer' FROM pg_sleep(0.05)");
    assert_int_equal(SSL_write(ssl, client.out.data, (int)client.out.length), client.out.length);
    assert_int_equal(SSL_shutdown(ssl), 0);
    char block[1000];
    for (size_t size = 0; SSL_read_ex(ssl, block, sizeof block, &size);)
        buffer_append(&client.in, block, size);
    assert_non_null(memmem(client.in.data, client.in.length, "the answer", strlen("the answer")));
    SSL_free(ssl);
    SSL_CTX_free(context);
    raw_close(&client);
    lockgate_stop(&proxy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_vanished_client_is_dropped_but_a_peer_that_does_not_read_is_not),
        cmocka_unit_test(a_half_closed_client_gets_what_it_would_from_the_server),
        cmocka_unit_test(a_half_close_ends_a_session_whose_server_waits_for_more),
        cmocka_unit_test(a_half_closed_client_that_then_closes_has_its_statement_cancelled),
        cmocka_unit_test(a_client_that_closes_while_the_server_stalls_in_a_row_has_its_statement_cancelled),
        cmocka_unit_test(a_half_closed_replication_client_gets_its_answer),
        cmocka_unit_test(a_close_notify_is_a_half_close_too),
    };
    signal(SIGPIPE, SIG_IGN);
    server = postgres_start((PostgresOptions){.hba = "host all clear all password"});
    observer = db_connect(server.port);
    db_run(observer, "CREATE TABLE stock (id int PRIMARY KEY, amount int)");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    PQfinish(observer);
    return failures;
}
