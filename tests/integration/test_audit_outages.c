/* The audit log of a serving lockgate that is killed, runs out of disk, is not read, or meets another. */
#include "tests/unit/audit_kit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static const char rules[] = "tables: {accounts: {guard: [balance]}}\n";
static const char blind_write[] = "UPDATE accounts SET balance = 5 WHERE id = 1";
static const char relative_write[] = "UPDATE accounts SET balance = balance + 1 WHERE id = 1";

static Postgres server;

static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){0});
    PGconn *direct = db_connect(server.port);
    db_run(direct, "CREATE TABLE accounts (id int PRIMARY KEY, balance int); INSERT INTO accounts VALUES (1, 0)");
    PQfinish(direct);
    return 0;
}

static const char *serve_command(int port, const char *flags)
{
    return formatted("%s serve --upstream postgresql://127.0.0.1:%d --listen 127.0.0.1:%d --rules %s %s",
                     lockgate_program(), server.port, port, scratch_file("rules.yaml", rules), flags);
}

static Lockgate serve(const char *log, const char *flags)
{
    Lockgate proxy = {.port = port_reserve(), .audit_path = log};
    proxy.child = child_start("%s", serve_command(proxy.port, flags ? flags : formatted("--audit-log %s", log)));
    child_wait_for_port(proxy.child, proxy.port);
    return proxy;
}

static void cause_refusals(int port, const char *statement, int count)
{
    PGconn *client = db_connect(port);
    while (count-- > 0)
        assert_sqlstate(client, statement, "LG001");
    PQfinish(client);
}

/* Any file then fails to grow as it does on a full disk, in the middle of a write too. */
static void limit_file_size(const Lockgate *proxy, rlim_t bytes)
{
    struct rlimit limit = {bytes, RLIM_INFINITY};
    assert_int_equal(prlimit(child_pid(proxy->child), RLIMIT_FSIZE, &limit, NULL), 0);
}

static const char *metrics_of(int port)
{
    RawClient client = raw_open(port);
    buffer_append_string(&client.out, "GET /metrics HTTP/1.0\r\n\r\n");
    const char *page = kept(raw_read_bytes(&client, 1 << 20));
    raw_close(&client);
    return page;
}

static void after_a_kill_the_chain_goes_on_and_the_torn_line_is_on_record(void **state)
{
    const char *log = kit_new_path();
    Lockgate proxy = serve(log, NULL);
    cause_refusals(proxy.port, blind_write, 3);
    WAIT_UNTIL(lockgate_count_records(&proxy, "unlocked_write", "refused") == 3);
    child_signal(proxy.child, SIGKILL);
    assert_int_equal(child_wait(proxy.child).status, 128 + SIGKILL);
    run_ok("truncate -s -30 %s", log);

    proxy = serve(log, NULL);
    lockgate_wait_for_record(&proxy, "torn_line", NULL);
    lockgate_stop(&proxy);
    assert_string_equal(kit_fields(log, NULL, "rule"), "start unlocked_write unlocked_write start torn_line stop");
    assert_contains(kit_fields(log, "torn_line", "fragment"), "UPDATE accounts SET balance = $1");
    assert_contains(child_err(proxy.child), kit_fields(log, "stop", "hash"));
    assert_contains(audit_ok("verify --head %s %s", kit_fields(log, "stop", "hash"), log), "OK: 6 records in 1 chain ");
}

static void repeats_reach_the_file_with_no_stop_and_outlast_a_kill(void **state)
{
    const char *log = kit_new_path();
    Lockgate proxy = serve(log, NULL);
    PGconn *client = db_connect(proxy.port);
    for (int count = 0; count < 50; count++)
        db_run(client, "%s /* lockgate:allow */", blind_write);
    WAIT_UNTIL(kit_total(log, "unlocked_write") == 50);
    child_signal(proxy.child, SIGKILL);
    assert_int_equal(child_wait(proxy.child).status, 128 + SIGKILL);
    PQfinish(client);
    assert_contains(audit_ok("verify %s", log), "OK");
}

static void a_full_disk_stalls_nothing_and_what_is_dropped_is_counted(void **state)
{
    enum { REFUSALS = 4300 }; /* of 8 KiB each: more than may wait or be folded */
    const char *log = kit_new_path();
    int metrics_port = port_reserve();
    Lockgate proxy = serve(log, formatted("--audit-log %s --metrics-listen 127.0.0.1:%d", log, metrics_port));
    limit_file_size(&proxy, 20000);
    Buffer long_write = {0};
    buffer_append_string(&long_write, "UPDATE accounts SET balance = 5 WHERE id = 1 RETURNING id");
    while (long_write.length < 9000)
        buffer_printf(&long_write, ", id AS a_name_that_is_about_as_long_as_a_name_can_be_%zu", long_write.length);
    PGconn *client = db_connect(proxy.port);
    Buffer distinct = {0};
    for (int number = 0; number < REFUSALS; number++) {
        buffer_clear(&distinct);
        buffer_printf(&distinct, "%s /*line='%d'*/", buffer_string(&long_write), number);
        assert_sqlstate(client, buffer_string(&distinct), "LG001");
    }
    buffer_free(&distinct);
    buffer_free(&long_write);
    assert_answer(client, relative_write, "UPDATE 1");
    PQfinish(client);
    const char *metrics = metrics_of(metrics_port);
    assert_contains(metrics, "\nlockgate_audit_failing 1\n");

    limit_file_size(&proxy, RLIM_INFINITY);
    WAIT_UNTIL(strstr(metrics_of(metrics_port), "\nlockgate_audit_failing 0\n"));
    lockgate_stop(&proxy);
    unsigned long long dropped = kit_total(log, "records_dropped");
    assert_true(dropped > 0);
    assert_contains(metrics, formatted("\nlockgate_audit_records_dropped_total %llu\n", dropped));
    assert_int_equal(kit_total(log, "unlocked_write") + dropped, REFUSALS);
    assert_contains(audit_ok("verify %s", log), "OK");
}

static void require_audit_refuses_guarded_writes_until_the_log_works(void **state)
{
    const char *log = kit_new_path();
    Lockgate proxy = serve(log, formatted("--audit-log %s --require-audit", log));
    PGconn *client = db_connect(proxy.port);
    assert_answer(client, relative_write, "UPDATE 1");
    limit_file_size(&proxy, 4000);
    cause_refusals(proxy.port, blind_write, 1);
    WAIT_UNTIL(db_ask(client, blind_write) && strstr(child_err(proxy.child), "cannot write the audit log"));
    assert_contains(db_ask(client, relative_write), "error ");
    assert_contains(db_error_field(PG_DIAG_MESSAGE_PRIMARY), "audit_unavailable");
    assert_answer(client, "SELECT id FROM accounts", "1");

    limit_file_size(&proxy, RLIM_INFINITY);
    lockgate_wait_for_message(&proxy, "can be written again");
    assert_answer(client, relative_write, "UPDATE 1");
    PQfinish(client);
    lockgate_stop(&proxy);
    assert_true(kit_total(log, "audit_unavailable") > 0);
}

static void standard_output_that_nobody_reads_stalls_nothing(void **state)
{
    const char *pipe_path = formatted("%s/pipe", scratch_folder()), *log = kit_new_path();
    assert_int_equal(mkfifo(pipe_path, 0600), 0);
    int idle_reader = open(pipe_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    Lockgate proxy = serve(log, formatted("> %s", pipe_path));
    cause_refusals(proxy.port, blind_write, 500);
    lockgate_wait_for_message(&proxy, "nothing is reading it");
    cause_refusals(proxy.port, blind_write, 10);

    Child *reader = child_start("cat %s > %s", pipe_path, log);
    lockgate_stop(&proxy);
    child_wait_ok(reader);
    close(idle_reader);
    assert_int_equal(kit_total(log, "unlocked_write"), 510);
    assert_contains(audit_ok("verify %s", log), "OK");
}

static void a_second_instance_on_the_file_refuses_to_start(void **state)
{
    const char *log = kit_new_path();
    Lockgate proxy = serve(log, NULL);
    CommandResult second = run("%s", serve_command(port_reserve(), formatted("--audit-log %s", log)));
    assert_int_equal(second.status, 1);
    assert_contains(second.err, "in use by another lockgate");
    lockgate_stop(&proxy);
    assert_string_equal(kit_fields(log, NULL, "rule"), "start stop");
}

static void a_successor_that_is_killed_during_the_drain_loses_no_record(void **state)
{
    const char *log = kit_new_path();
    Lockgate old = serve(log, NULL), successor = old;
    lockgate_wait_for_record(&old, "start", NULL);
    PGconn *draining = db_connect(old.port);
    db_run(draining, "BEGIN");
    successor.child = child_start("%s", serve_command(old.port, formatted("--audit-log %s --take-over", log)));
    lockgate_wait_for_message(&successor, "listening");
    child_signal(old.child, SIGTERM);
    lockgate_wait_for_message(&old, "stopping");
    cause_refusals(old.port, blind_write, 2);
    WAIT_UNTIL(kit_total(log, "unlocked_write") == 2);
    child_signal(successor.child, SIGKILL);
    assert_int_equal(child_wait(successor.child).status, 128 + SIGKILL);
    assert_sqlstate(draining, blind_write, "LG001");
    PQfinish(draining);
    child_wait_ok(old.child);
    assert_string_equal(kit_fields(log, NULL, "rule"), "start start unlocked_write unlocked_write unlocked_write stop");
    assert_contains(audit_ok("verify %s", log), "OK: 6 records in 1 chain ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_a_kill_the_chain_goes_on_and_the_torn_line_is_on_record),
        cmocka_unit_test(repeats_reach_the_file_with_no_stop_and_outlast_a_kill),
        cmocka_unit_test(a_full_disk_stalls_nothing_and_what_is_dropped_is_counted),
        cmocka_unit_test(require_audit_refuses_guarded_writes_until_the_log_works),
        cmocka_unit_test(standard_output_that_nobody_reads_stalls_nothing),
        cmocka_unit_test(a_second_instance_on_the_file_refuses_to_start),
        cmocka_unit_test(a_successor_that_is_killed_during_the_drain_loses_no_record),
    };
    return cmocka_run_group_tests(tests, start_server, NULL);
}
