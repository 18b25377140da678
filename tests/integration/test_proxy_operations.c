/* Running it: variables, metrics, reload, draining and take-over. */
#include "tests/support/support.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static Postgres server;
static int metrics_port;

static Lockgate start(const char *rules, const char *flags)
{
    metrics_port = port_reserve();
    return lockgate_start((LockgateOptions){.upstream_port = server.port,
                                            .rules = rules,
                                            .flags = formatted("--metrics-listen %d %s", metrics_port, flags)});
}

static const char *http(const char *request)
{
    RawClient client = raw_open(metrics_port);
    buffer_append_string(&client.out, request);
    const char *response = kept(raw_read_bytes(&client, 1 << 20));
    raw_close(&client);
    return response;
}

static const char *get(const char *path)
{
    return http(formatted("GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", path));
}

static void wait_for_metric(const char *line)
{
    WAIT_UNTIL(strstr(get("/metrics"), formatted("\nlockgate_%s\n", line)));
}

static void variables_stand_in_for_flags_and_port_0_is_reported(void **state)
{
    Lockgate proxy = {.child = child_start("env LOCKGATE_UPSTREAM=%s LOCKGATE_LISTEN=127.0.0.1:0 %s serve", server.url,
                                           lockgate_program())};
    lockgate_wait_for_message(&proxy, "each client names its own");
    PGconn *db = db_connect(atoi(child_err(proxy.child) + strlen("lockgate: listening on 127.0.0.1:")));
    assert_answer(db, "SELECT 1", "1");
    PQfinish(db);
    lockgate_stop(&proxy);
    assert_contains(child_out(proxy.child), "\"rule\":\"start\"");
}

static void wrong_usage_and_bad_rules_stop_the_start_with_status_2(void **state)
{
    const char *rules = scratch_file("rules.yaml", "mode: enforce\nwacth: all\n");
    const char *cases[][2] = {{"", "--upstream"},
                              {"--upstream postgresql://app:hunter2@127.0.0.1", "take the password out"},
                              {formatted("--upstream %s --rules %s", server.url, rules), "rules.yaml:2:"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CommandResult result = run("%s serve --listen 0 %s", lockgate_program(), cases[i][0]);
        assert_int_equal(result.status, 2);
        assert_contains(result.err, cases[i][1]);
        assert_lacks(result.err, "hunter2");
    }
    assert_contains(run_ok("%s help serve", lockgate_program()), "Examples:");
}

static void connections_spread_evenly_over_the_workers(void **state)
{
    Lockgate proxy = start(NULL, "--workers 3");
    RawClient clients[12];
    FOR_EACH (client, clients, COUNT_OF(clients))
        *client = raw_login(proxy.port);
    for (int worker = 0; worker < 3; worker++)
        wait_for_metric(formatted("worker_connections{worker=\"%d\"} 4", worker));
    wait_for_metric("logins_total 12");
    FOR_EACH (client, clients, COUNT_OF(clients))
        raw_close(client);
    wait_for_metric("connections 0");
    lockgate_stop(&proxy);
}

static void metrics_count_statements_and_findings_and_keep_names_as_text(void **state)
{
    Lockgate proxy = start("tables: {'\"odd\\\"\"name\"': {append_only: true}}", "");
    PGconn *db = db_connect(proxy.port);
    db_run(db, "CREATE TABLE \"odd\\\"\"name\" (id int)");
    assert_sqlstate(db, "DELETE FROM \"odd\\\"\"name\"", "LG004");
    PQfinish(db);
    wait_for_metric("findings_total{rule=\"append_only\",action=\"refused\",table=\"public.odd\\\\\\\"name\"} 1");
    wait_for_metric("refusals_total 1");
    wait_for_metric("statements_total 2");
    assert_lacks(get("/metrics"), "\nlockgate_statement_duration_seconds_count 0\n");
    if (run("command -v promtool").status == 0) {
        run_ok("promtool check metrics < %s", scratch_file("metrics", strstr(get("/metrics"), "# HELP")));
        run_ok("promtool check rules docker/alerts.yml");
    }
    lockgate_stop(&proxy);
}

static void check_names_are_metrics(const char *text, const char *metrics)
{
    for (const char *name = text; (name = strstr(name, "lockgate_")); name++) {
        int length = (int)strspn(name, "abcdefghijklmnopqrstuvwxyz_");
        assert_contains(metrics, formatted("%.*s", length, name));
    }
}

static void the_manual_and_the_alerts_name_the_metrics_that_there_are(void **state)
{
    Lockgate proxy = start(NULL, "");
    const char *metrics = get("/metrics");
    const char *manual = file_contents("docs/metrics.md");
    check_names_are_metrics(file_contents("docker/alerts.yml"), metrics);
    check_names_are_metrics(manual, metrics);
    for (const char *line = metrics; (line = strstr(line, "# TYPE "));) {
        line += strlen("# TYPE ");
        assert_contains(manual, formatted("`%.*s`", (int)strcspn(line, " "), line));
    }
    lockgate_stop(&proxy);
}

static void http_answers_what_it_knows_and_refuses_the_rest(void **state)
{
    Lockgate proxy = start(NULL, "");
    RawClient silent = raw_open(metrics_port);
    assert_contains(get("/healthz"), "HTTP/1.1 200 OK");
    assert_contains(get("/readyz?verbose"), "\r\n\r\nok\n");
    assert_lacks(http("HEAD /readyz HTTP/1.0\r\n\r\n"), "ok\n");
    assert_contains(get("/other"), "HTTP/1.1 404");
    assert_contains(http("DELETE /metrics HTTP/1.0\r\n\r\n"), "HTTP/1.1 405");
    assert_contains(http("GET /healthz nonsense\r\n\r\n"), "HTTP/1.1 400");
    assert_contains(get(formatted("/%020000d", 0)), "HTTP/1.1 414");
    lockgate_stop(&proxy);
    raw_close(&silent);
}

static void silent_peers_make_way_for_a_probe(void **state)
{
    Lockgate proxy = start(NULL, "");
    RawClient silent[100];
    FOR_EACH (peer, silent, COUNT_OF(silent))
        *peer = raw_open(metrics_port);
    assert_contains(get("/healthz"), "HTTP/1.1 200 OK");
    assert_int_equal(raw_read_bytes(&silent[0], 1).length, 0);
    buffer_append_string(&silent[99].out, "GET /healthz HTTP/1.0\r\n\r\n");
    assert_contains(kept(raw_read_bytes(&silent[99], 1000)), "200 OK");
    lockgate_stop(&proxy);
    FOR_EACH (peer, silent, COUNT_OF(silent))
        raw_close(peer);
}

static void a_reload_applies_after_the_open_transaction_and_a_bad_file_changes_nothing(void **state)
{
    Lockgate proxy = start("mode: enforce", "");
    PGconn *db = db_connect(proxy.port);
    db_run(db, "CREATE TABLE ledger (id int)");
    db_run(db, "BEGIN");
    file_put(proxy.rules_path, "tables: {ledger: {append_only: true}}");
    child_signal(proxy.child, SIGHUP);
    lockgate_wait_for_message(&proxy, "lockgate: reloaded");
    assert_answer(db, "DELETE FROM ledger", "DELETE 0");
    db_run(db, "COMMIT");
    assert_sqlstate(db, "DELETE FROM ledger", "LG004");

    file_put(proxy.rules_path, "tabels: {}");
    child_signal(proxy.child, SIGHUP);
    lockgate_wait_for_message(&proxy, "stay in force");
    lockgate_wait_for_message(&proxy, "rules.yaml:1:");
    wait_for_metric("last_reload_successful 0");
    assert_sqlstate(db, "DELETE FROM ledger", "LG004");

    file_put(proxy.rules_path, "");
    child_signal(proxy.child, SIGHUP);
    lockgate_wait_for_message(&proxy, "the file is empty");
    assert_sqlstate(db, "DELETE FROM ledger", "LG004");
    PQfinish(db);
    lockgate_stop(&proxy);
    assert_int_equal(lockgate_count_records(&proxy, "reload", NULL), 3);
}

static void a_reload_takes_up_a_new_certificate_and_a_rotated_log(void **state)
{
    TestCertificate used = certificate_make();
    TestCertificate renewed = certificate_make();
    const char *trusting_renewed = formatted("sslmode=verify-full sslrootcert=%s", renewed.certificate);
    Lockgate proxy = start(NULL, formatted("--tls-cert %s --tls-key %s", used.certificate, used.key));
    PGconn *older = db_connect_with(proxy.port, "sslmode=require");
    lockgate_wait_for_record(&proxy, "start", NULL);
    assert_int_equal(rename(proxy.audit_path, formatted("%s.1", proxy.audit_path)), 0);
    file_put(used.certificate, file_contents(renewed.certificate));
    file_put(used.key, file_contents(renewed.key));
    child_signal(proxy.child, SIGHUP);
    lockgate_wait_for_message(&proxy, "lockgate: reloaded");
    PQfinish(db_connect_with(proxy.port, trusting_renewed));

    file_put(used.key, "damaged");
    child_signal(proxy.child, SIGHUP);
    lockgate_wait_for_message(&proxy, "as a key");
    PQfinish(db_connect_with(proxy.port, trusting_renewed));
    lockgate_wait_for_record(&proxy, "reload", NULL);
    assert_answer(older, "SELECT 1", "1");
    PQfinish(older);
    lockgate_stop(&proxy);
}

static RawClient session_after(int port, const char *sql)
{
    RawClient client = raw_login(port);
    raw_put_query(&client, sql);
    assert_lacks(raw_read_until(&client, 'Z'), "E");
    return client;
}

static void assert_shut_down(RawClient *client)
{
    assert_string_equal(raw_read_until(client, 'Z'), "E");
    assert_string_equal(client->sqlstate, "57P01");
    raw_close(client);
}

static void sigterm_ends_idle_sessions_and_lets_a_transaction_commit(void **state)
{
    Lockgate proxy = start(NULL, "--drain-timeout 10min");
    RawClient idle = session_after(proxy.port, "SELECT 1");
    RawClient unused = raw_login(proxy.port);
    RawClient busy = session_after(proxy.port, "BEGIN; CREATE TABLE drained AS SELECT 1");
    child_signal(proxy.child, SIGTERM);
    assert_shut_down(&idle);
    assert_shut_down(&unused);
    assert_contains(get("/readyz"), "HTTP/1.1 503");
    assert_contains(get("/healthz"), "HTTP/1.1 200");
    assert_int_equal(PQping(proxy.url), PQPING_NO_RESPONSE);

    raw_put_query(&busy, "COMMIT");
    assert_string_equal(raw_read_until(&busy, 'Z'), "CZ");
    assert_shut_down(&busy);
    child_wait_ok(proxy.child);
    assert_int_equal(lockgate_count_records(&proxy, "stop", NULL), 1);
    assert_string_equal(run_ok("%s -XAt %s -c 'TABLE drained'", postgres_program("psql"), server.url), "1\n");
}

static void the_deadline_or_a_second_signal_ends_running_statements_in_the_server_too(void **state)
{
    const char *sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    PGconn *observer = db_connect(server.port);
    for (int signals_twice = 0; signals_twice <= 1; signals_twice++) {
        Lockgate proxy = start(NULL, signals_twice ? "--drain-timeout 10min" : "--drain-timeout 100ms");
        RawClient busy = raw_login(proxy.port);
        raw_put_query(&busy, "SELECT pg_sleep(600)");
        raw_send(&busy);
        WAIT_UNTIL(strcmp(db_ask(observer, "%s", sleepers), "1") == 0);
        child_signal(proxy.child, SIGTERM);
        lockgate_wait_for_message(&proxy, "stopping");
        if (signals_twice)
            child_signal(proxy.child, SIGTERM);
        assert_shut_down(&busy);
        child_wait_ok(proxy.child);
        assert_answer(observer, sleepers, "0");
    }
    PQfinish(observer);
}

static const char *command_for_same_place(const Lockgate *proxy)
{
    return formatted("%s serve --listen %d --upstream postgresql://127.0.0.1:%d", lockgate_program(), proxy->port,
                     server.port);
}

static void a_second_instance_cannot_share_the_port_by_accident(void **state)
{
    Lockgate proxy = start(NULL, "");
    CommandResult second = run("%s", command_for_same_place(&proxy));
    assert_int_equal(second.status, 1);
    assert_contains(second.err, "Address already in use");
    assert_contains(second.err, "--take-over");
    lockgate_stop(&proxy);
}

static void a_successor_gets_every_new_connection_and_continues_the_log(void **state)
{
    Lockgate current = start(NULL, "");
    lockgate_wait_for_message(&current, "listening on");
    for (size_t generation = 1; generation <= 2; generation++) {
        PGconn *earlier = db_connect(current.port);
        db_run(earlier, "BEGIN");
        Lockgate successor = current;
        successor.child = child_start("%s --metrics-listen %d --audit-log %s --take-over",
                                      command_for_same_place(&current), metrics_port, current.audit_path);
        lockgate_wait_for_message(&successor, "listening on");
        for (int i = 0; i < 20; i++) {
            if (i == 10)
                child_signal(current.child, SIGTERM);
            PGconn *db = db_connect(current.port);
            assert_answer(db, "SELECT 1", "1");
            PQfinish(db);
        }
        wait_for_metric("logins_total 20");
        assert_answer(earlier, "COMMIT", "COMMIT");
        PQfinish(earlier);
        child_wait_ok(current.child);
        WAIT_UNTIL(lockgate_count_records(&successor, "start", NULL) == generation + 1);
        current = successor;
    }
    lockgate_stop(&current);
}

static void both_sides_of_a_connection_have_keepalive(void **state)
{
    Lockgate proxy = start(NULL, "");
    PGconn *db = db_connect(proxy.port);
    const int ports[] = {proxy.port, atoi(db_ask(db, "SELECT inet_client_port()"))};
    /* An established socket from this local port, whose running timer is the keepalive's. */
    FOR_EACH (port, ports, COUNT_OF(ports))
        WAIT_UNTIL(run("grep -Eq ': 0100007F:%04X 0100007F:.... 01 [^ ]+ 02:' /proc/net/tcp", *port).status == 0);
    PQfinish(db);
    lockgate_stop(&proxy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_stand_in_for_flags_and_port_0_is_reported),
        cmocka_unit_test(wrong_usage_and_bad_rules_stop_the_start_with_status_2),
        cmocka_unit_test(connections_spread_evenly_over_the_workers),
        cmocka_unit_test(metrics_count_statements_and_findings_and_keep_names_as_text),
        cmocka_unit_test(the_manual_and_the_alerts_name_the_metrics_that_there_are),
        cmocka_unit_test(http_answers_what_it_knows_and_refuses_the_rest),
        cmocka_unit_test(silent_peers_make_way_for_a_probe),
        cmocka_unit_test(a_reload_applies_after_the_open_transaction_and_a_bad_file_changes_nothing),
        cmocka_unit_test(a_reload_takes_up_a_new_certificate_and_a_rotated_log),
        cmocka_unit_test(sigterm_ends_idle_sessions_and_lets_a_transaction_commit),
        cmocka_unit_test(the_deadline_or_a_second_signal_ends_running_statements_in_the_server_too),
        cmocka_unit_test(a_second_instance_cannot_share_the_port_by_accident),
        cmocka_unit_test(a_successor_gets_every_new_connection_and_continues_the_log),
        cmocka_unit_test(both_sides_of_a_connection_have_keepalive),
    };
    server = postgres_start((PostgresOptions){0});
    return cmocka_run_group_tests(tests, NULL, NULL);
}
