/* What opens a connection, cancel requests, and PostgreSQL's own tools. */
#include "proxy/upstream/startup.h"
#include "tests/integration/cancel_check.h"
#include "tests/integration/mock_upstream.h"
#include "tests/support/support.h"

#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

static Postgres server;
static Lockgate proxy;

static void encryption_requests_are_declined_and_the_login_goes_on(void **state)
{
    RawClient client = raw_open(proxy.port);
    startup_put_packet(&client.out, STARTUP_GSS, (Text){0});
    assert_true(text_is(raw_read_bytes(&client, 1), "N"));
    startup_put_packet(&client.out, STARTUP_SSL, (Text){0});
    assert_true(text_is(raw_read_bytes(&client, 1), "N"));
    raw_put_startup(&client, "postgres", "postgres");
    assert_contains(raw_read_until(&client, 'Z'), "KZ");
    raw_close(&client);
}

static const char *log_in_with_protocol_3_2(int port)
{
    RawClient client = raw_open(port);
    startup_put_packet(&client.out, 3 << 16 | 2, LITERAL("user\0postgres\0_pq_.unknown\0on\0\0"));
    RawMessage negotiation = raw_read(&client);
    assert_int_equal(negotiation.type, 'v');
    WireReader reader = wire_reader(negotiation.body);
    uint32_t version = wire_read_u32(&reader);
    RawMessage key = raw_read(&client);
    while (key.type && key.type != 'K')
        key = raw_read(&client);
    const char *outcome = formatted("version %x, key of %zu", version, key.body.length);
    assert_int_equal(raw_read(&client).type, 'Z');
    raw_close(&client);
    return outcome;
}

static void protocol_3_2_is_negotiated_as_on_a_direct_connection(void **state)
{
    assert_string_equal(log_in_with_protocol_3_2(proxy.port), log_in_with_protocol_3_2(server.port));
}

static void startup_options_and_the_real_backend_pid_arrive(void **state)
{
    PGconn *db = db_connect_with(proxy.port, "application_name=shop options='-c work_mem=7MB'");
    assert_answer(db, "SELECT current_setting('application_name'), current_setting('work_mem'), pg_backend_pid()",
                  formatted("shop,7MB,%d", PQbackendPID(db)));
    PQfinish(db);
}

static void a_startup_message_may_come_byte_by_byte_with_queries_behind_it(void **state)
{
    RawClient whole = {0};
    raw_put_startup(&whole, "postgres", "postgres");
    raw_put_query(&whole, "SELECT 1");
    raw_put_query(&whole, "SELECT 1 WHERE false");
    RawClient client = raw_open(proxy.port);
    FOR_EACH (byte, whole.out.data, whole.out.length) {
        buffer_append_char(&client.out, *byte);
        raw_send(&client);
    }
    assert_contains(raw_read_until(&client, 'Z'), "KZ");
    assert_string_equal(raw_read_until(&client, 'Z'), "TDCZ");
    assert_string_equal(raw_read_until(&client, 'Z'), "TCZ");
    buffer_free(&whole.out);
    raw_close(&client);
}

static void a_bad_first_packet_gets_an_error_and_a_record(void **state)
{
    const struct {
        Text packet;
        const char *sqlstate;
    } cases[] = {
        {LITERAL("GET / HTTP/1.1\r\n\r\n"), "08P01"},
        {LITERAL("\0\0\x27\x15"), "08P01"},
        {LITERAL("\0\0\0\x07"), "08P01"},
        {LITERAL("\0\0\0\x08\0\x03\0\0"), "08P01"},
        {LITERAL("\0\0\0\x0e\0\x03\0\0user\0x"), "08P01"},
        {LITERAL("\0\0\0\x09\0\x02\0\0\0"), "0A000"},
    };
    FOR_EACH (each, cases, COUNT_OF(cases)) {
        RawClient client = raw_open(proxy.port);
        buffer_append_text(&client.out, each->packet);
        assert_string_equal(raw_read_until(&client, 'Z'), "E");
        assert_string_equal(client.sqlstate, each->sqlstate);
        raw_close(&client);
    }
    assert_contains(record_field(lockgate_wait_for_record(&proxy, "limit", NULL), "detail"), "startup packet");
}

static void a_cancel_stops_the_statement_and_the_session_goes_on(void **state)
{
    PGconn *waiter = db_connect(proxy.port);
    assert_cancel_works(&server, waiter);
}

static void psql_cancels_on_an_interrupt_also_inside_tls(void **state)
{
    Lockgate secure = lockgate_start(
        (LockgateOptions){.upstream_port = server.port,
                          .flags = formatted("--tls-cert %s --tls-key %s", server.tls.certificate, server.tls.key)});
    PGconn *db = db_connect(server.port);
    Child *psql =
        child_start("%s -X '%s?sslmode=require' -c 'SELECT pg_sleep(600)'", postgres_program("psql"), secure.url);
    WAIT_UNTIL(strcmp(db_ask(db, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "1") == 0);
    child_signal(psql, SIGINT);
    assert_contains(child_wait(psql).err, "canceling statement due to user request");
    PQfinish(db);
    lockgate_stop(&secure);
}

static void a_cancel_of_any_length_is_relayed_and_its_client_waits_for_the_server(void **state)
{
    MockUpstream mock = mock_listen();
    Lockgate relay = lockgate_start((LockgateOptions){.upstream = mock.url, .flags = "--workers 1"});
    const char *key = formatted("%0260d", 7);
    RawClient client = raw_open(relay.port);
    startup_put_packet(&client.out, STARTUP_CANCEL, text_of(key));
    raw_send(&client);
    RawClient upstream = mock_accept(&mock);
    assert_true(text_is(text_from(mock_read_packet(&upstream), sizeof(uint32_t)), key));

    /* Once the one worker has answered somebody else, it would have closed the client too. */
    RawClient other = raw_open(relay.port);
    startup_put_packet(&other.out, STARTUP_GSS, (Text){0});
    assert_true(text_is(raw_read_bytes(&other, 1), "N"));
    assert_int_equal(poll(&(struct pollfd){.fd = client.socket, .events = POLLIN}, 1, 0), 0);
    raw_close(&upstream);
    assert_int_equal(raw_read_bytes(&client, 1).length, 0);
    raw_close(&other);
    raw_close(&client);
    lockgate_stop(&relay);
    mock_close(&mock);
}

static void a_replication_connection_is_relayed_byte_for_byte(void **state)
{
    const Text parameters = LITERAL("user\0postgres\0replication\0tRu\0\0");
    MockUpstream mock = mock_listen();
    Lockgate relay = lockgate_start((LockgateOptions){.upstream = mock.url});
    RawClient client = raw_open(relay.port);
    startup_put_packet(&client.out, 3 << 16, parameters);
    buffer_append_string(&client.out, "no message");
    raw_send(&client);
    RawClient upstream = mock_accept(&mock);
    assert_true(text_equals(text_from(mock_read_packet(&upstream), sizeof(uint32_t)), parameters));
    mock_put_request(&upstream, 0, (Text){0});
    buffer_append_string(&upstream.out, "nor this");
    assert_true(text_is(raw_read_bytes(&upstream, strlen("no message")), "no message"));
    raw_close(&upstream);
    assert_int_equal(raw_read(&client).type, 'R');
    assert_true(text_is(raw_read_bytes(&client, 100), "nor this"));
    raw_close(&client);
    lockgate_stop(&relay);
    mock_close(&mock);
}

static void a_notification_reaches_an_idle_listener(void **state)
{
    RawClient listener = raw_login(proxy.port);
    raw_put_query(&listener, "LISTEN orders");
    assert_string_equal(raw_read_until(&listener, 'Z'), "CZ");
    run_ok("%s -X %s -c \"NOTIFY orders, 'paid'\"", postgres_program("psql"), proxy.url);
    RawMessage notification = raw_read(&listener);
    assert_int_equal(notification.type, 'A');
    assert_true(text_equals(text_from(notification.body, sizeof(uint32_t)), LITERAL("orders\0paid\0")));
    raw_close(&listener);
}

static void a_parallel_dump_restores_to_the_same_data(void **state)
{
    const char *summary = "SELECT (SELECT md5(string_agg(note, '' ORDER BY id)) FROM orders), "
                          "(SELECT sum(amount) FROM payments), md5(lo_get(4711))";
    const char *place = formatted("-h 127.0.0.1 -p %d -U postgres", proxy.port);
    const char *dump = formatted("%s/dump", scratch_folder());
    PGconn *db = db_connect(proxy.port);
    db_run(db, "CREATE TABLE orders AS SELECT id, md5(id::text) AS note FROM generate_series(1, 50000) id;"
               "CREATE TABLE payments AS SELECT id, id * 3 AS amount FROM generate_series(1, 50000) id;"
               "ALTER TABLE orders ADD PRIMARY KEY (id); SELECT lo_from_bytea(4711, repeat('x', 100000)::bytea)");
    db_run(db, "CREATE DATABASE restored");
    run_ok("%s %s -Fd -j2 --no-sync -f %s postgres", postgres_program("pg_dump"), place, dump);
    run_ok("%s %s -j2 -d restored %s", postgres_program("pg_restore"), place, dump);
    PGconn *restored = db_connect_with(server.port, "dbname=restored");
    assert_answer(restored, summary, db_run(db, "%s", summary));
    PQfinish(restored);
    PQfinish(db);
}

static void a_base_backup_verifies(void **state)
{
    const char *backup = formatted("%s/backup", scratch_folder());
    run_ok("%s -d %s -D %s --checkpoint=fast --no-sync", postgres_program("pg_basebackup"), proxy.url, backup);
    assert_contains(run_ok("%s %s", postgres_program("pg_verifybackup"), backup), "successfully verified");
}

static void unix_sockets_work_on_both_sides(void **state)
{
    const char *folder = scratch_folder();
    const char *path = formatted("%s/.s.PGSQL.6543", folder);
    const char *command = formatted("%s serve --listen %s --upstream 'postgresql://?host=%s&port=%d'",
                                    lockgate_program(), folder, server.folder, server.port);
    Lockgate crashed = {.child = child_start("%s", command)};
    lockgate_wait_for_message(&crashed, path);
    assert_contains(run("%s", command).err, "--take-over");
    child_signal(crashed.child, SIGKILL);
    child_wait(crashed.child);

    Lockgate local = {.child = child_start("%s", command)};
    lockgate_wait_for_message(&local, path);
    PGconn *db = db_connect_with(6543, formatted("host=%s", folder));
    assert_answer(db, "SELECT inet_client_addr()", "null");
    PQfinish(db);
    lockgate_stop(&local);
    assert_int_not_equal(access(path, F_OK), 0);
}

static bool has_ipv6(void)
{
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int probe = socket(AF_INET6, SOCK_STREAM, 0);
    if (probe < 0)
        return false;
    bool is_bound = bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
    close(probe);
    return is_bound;
}

static void ipv6_works_on_both_sides(void **state)
{
    if (!has_ipv6())
        skip();
    Lockgate six = {.port = port_reserve()};
    six.child = child_start("%s serve --listen '[::1]:%d,127.0.0.1:%d' --upstream 'postgresql://[::1]:%d'",
                            lockgate_program(), six.port, six.port, server.port);
    lockgate_wait_for_message(&six, formatted("listening on [::1]:%d, 127.0.0.1:%d", six.port, six.port));
    PGconn *db = db_connect_with(six.port, "host=::1");
    assert_answer(db, "SELECT inet_client_addr()", "::1");
    PQfinish(db);
    lockgate_stop(&six);
}

static void after_all_that_it_stops_cleanly(void **state)
{
    lockgate_stop(&proxy);
    assert_int_equal(lockgate_count_records(&proxy, "stop", NULL), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encryption_requests_are_declined_and_the_login_goes_on),
        cmocka_unit_test(protocol_3_2_is_negotiated_as_on_a_direct_connection),
        cmocka_unit_test(startup_options_and_the_real_backend_pid_arrive),
        cmocka_unit_test(a_startup_message_may_come_byte_by_byte_with_queries_behind_it),
        cmocka_unit_test(a_bad_first_packet_gets_an_error_and_a_record),
        cmocka_unit_test(a_cancel_stops_the_statement_and_the_session_goes_on),
        cmocka_unit_test(psql_cancels_on_an_interrupt_also_inside_tls),
        cmocka_unit_test(a_cancel_of_any_length_is_relayed_and_its_client_waits_for_the_server),
        cmocka_unit_test(a_replication_connection_is_relayed_byte_for_byte),
        cmocka_unit_test(a_notification_reaches_an_idle_listener),
        cmocka_unit_test(a_parallel_dump_restores_to_the_same_data),
        cmocka_unit_test(a_base_backup_verifies),
        cmocka_unit_test(unix_sockets_work_on_both_sides),
        cmocka_unit_test(ipv6_works_on_both_sides),
        cmocka_unit_test(after_all_that_it_stops_cleanly),
    };
    server = postgres_start((PostgresOptions){.settings = "listen_addresses = '127.0.0.1,::1'", .tls = true});
    proxy = lockgate_start((LockgateOptions){.upstream = formatted("postgresql://localhost:%d", server.port)});
    return cmocka_run_group_tests(tests, NULL, NULL);
}
