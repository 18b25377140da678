/* Clients that lockgate takes to be on another host. The program moves into a network namespace of its own, whose
 * loopback device gets a second address; where it may not, the tests are skipped. */
#include "tests/integration/cancel_check.h"
#include "tests/support/support.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define REMOTE "198.51.100.1"

static bool has_namespace;
static Postgres server, tls_server;
static TestCertificate own;

static bool enter_user_namespace(void)
{
    const char *user_map = formatted("%u %u 1", getuid(), getuid());
    const char *group_map = formatted("%u %u 1", getgid(), getgid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0)
        return false;
    file_put("/proc/self/uid_map", user_map);
    file_put("/proc/self/setgroups", "deny");
    file_put("/proc/self/gid_map", group_map);
    return true;
}

static bool enter_network_namespace(void)
{
    if (getuid() == 0 ? unshare(CLONE_NEWNET) != 0 : !enter_user_namespace())
        return false;
    struct ifreq alias = {.ifr_name = "lo:1"};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(REMOTE)};
    memcpy(&alias.ifr_addr, &address, sizeof address);
    int control = socket(AF_INET, SOCK_DGRAM, 0);
    bool is_set = ioctl(control, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) == 0 &&
                  ioctl(control, SIOCSIFADDR, &alias) == 0;
    close(control);
    return is_set;
}

static Lockgate start_with(const char *environment, const char *upstream, const char *flags)
{
    if (!has_namespace)
        skip();
    int port = port_reserve();
    Lockgate proxy = {.port = port, .audit_path = scratch_file("audit.jsonl", "")};
    proxy.child = child_start("env %s %s serve --listen '*:%d' --upstream '%s' --audit-log %s %s", environment,
                              lockgate_program(), port, upstream, proxy.audit_path, flags);
    lockgate_wait_for_message(&proxy, "listening on");
    return proxy;
}

static Lockgate start(const char *flags)
{
    return start_with("", formatted("postgresql://127.0.0.1:%d", server.port), flags);
}

static const char *remote_url(const Postgres *upstream, const char *parameters)
{
    return formatted("postgresql://" REMOTE ":%d?%s", upstream->port, parameters);
}

static const char *tls_flags(void)
{
    return formatted("--tls-cert %s --tls-key %s", own.certificate, own.key);
}

/* "in", or the error. */
static const char *log_in(const Lockgate *proxy, const char *keywords)
{
    PGconn *db = db_try_connect(proxy->port, keywords);
    const char *outcome = PQstatus(db) == CONNECTION_OK ? db_ask(db, "SELECT 'in'") : kept(text_of(PQerrorMessage(db)));
    PQfinish(db);
    return outcome;
}

static void a_remote_client_needs_a_password_that_a_local_one_does_not(void **state)
{
    Lockgate proxy = start("");
    assert_string_equal(log_in(&proxy, "host=127.0.0.1"), "in");
    assert_string_equal(log_in(&proxy, "host=" REMOTE " user=app password=secret"), "in");
    assert_contains(log_in(&proxy, "host=" REMOTE), "--allow-remote-trust");
    assert_contains(log_in(&proxy, "host=" REMOTE " replication=true"), "--allow-remote-trust");
    json_t *record = lockgate_wait_for_record(&proxy, "login", "refused");
    assert_contains(record_field(record, "client"), REMOTE ":");
    assert_string_equal(record_field(record, "sqlstate"), "28000");
    lockgate_stop(&proxy);
}

static void nothing_that_a_refused_client_sent_early_is_run(void **state)
{
    Lockgate proxy = start("");
    struct sockaddr_in address = {AF_INET, htons((uint16_t)proxy.port), {inet_addr(REMOTE)}, {0}};
    RawClient client = {.socket = socket(AF_INET, SOCK_STREAM, 0)};
    assert_int_equal(connect(client.socket, (struct sockaddr *)&address, sizeof address), 0);
    raw_put_startup(&client, "postgres", "postgres");
    raw_put_query(&client, "CREATE TABLE slipped_in ()");
    assert_string_equal(raw_read_until(&client, 'Z'), "E");
    raw_close(&client);
    lockgate_stop(&proxy);
    PGconn *db = db_connect(server.port);
    WAIT_UNTIL(strcmp(db_ask(db, "SELECT count(*) FROM pg_stat_activity WHERE client_port > 0"), "1") == 0);
    assert_sqlstate(db, "TABLE slipped_in", "42P01");
    PQfinish(db);
}

static void with_a_certificate_a_remote_client_needs_tls_but_its_cancel_does_not(void **state)
{
    Lockgate proxy = start(tls_flags());
    assert_string_equal(log_in(&proxy, "host=127.0.0.1 sslmode=disable"), "in");
    assert_contains(log_in(&proxy, "host=" REMOTE " user=app password=secret sslmode=disable"),
                    "--allow-remote-plaintext");

    PGconn *waiter = db_connect_with(proxy.port, "host=" REMOTE " user=app password=secret sslmode=require");
    assert_cancel_works(&server, waiter);
    lockgate_stop(&proxy);
}

static void flags_lift_both_refusals(void **state)
{
    Lockgate proxy = start(formatted("--tls-cert %s --tls-key %s --allow-remote-trust --allow-remote-plaintext",
                                     own.certificate, own.key));
    assert_string_equal(log_in(&proxy, "host=" REMOTE " sslmode=disable"), "in");
    lockgate_stop(&proxy);
}

static void the_server_decides_on_a_plain_client_from_another_host(void **state)
{
    const char *modes[] = {"", "sslmode=allow"};
    FOR_EACH (mode, modes, COUNT_OF(modes)) {
        Lockgate proxy = start_with("", remote_url(&tls_server, *mode), "");
        assert_contains(log_in(&proxy, "host=" REMOTE " user=tls_only password=secret"), "no pg_hba.conf entry");
        assert_string_equal(log_in(&proxy, "host=" REMOTE " user=app password=secret"), "in");
        assert_string_equal(log_in(&proxy, "host=127.0.0.1 user=tls_only password=secret"), "in");
        lockgate_stop(&proxy);
    }
}

static void an_upstream_that_requires_tls_gets_no_plain_client_from_another_host_without_the_flag(void **state)
{
    const char *client = "host=" REMOTE " user=tls_only password=secret";
    const char *ways[][2] = {{"", "sslmode=require"}, {"PGSSLMODE=require", ""}};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        Lockgate proxy = start_with(ways[i][0], remote_url(&tls_server, ways[i][1]), "");
        assert_contains(log_in(&proxy, client), "--allow-remote-plaintext");
        assert_string_equal(record_field(lockgate_wait_for_record(&proxy, "login", "refused"), "user"), "tls_only");
        assert_string_equal(log_in(&proxy, formatted("%s host=127.0.0.1", client)), "in");
        lockgate_stop(&proxy);
    }
    Lockgate proxy = start_with("", remote_url(&tls_server, "sslmode=require"), "--allow-remote-plaintext");
    assert_string_equal(log_in(&proxy, client), "in");
    lockgate_stop(&proxy);
}

static void a_clear_password_from_tls_leaves_for_another_host_in_plain_text_only_if_the_url_says_so(void **state)
{
    const char *refused = "write sslmode=disable in --upstream";
    const struct {
        const char *environment, *upstream, *flags, *expected;
    } cases[] = {
        {"", remote_url(&server, ""), "", refused},
        {"", remote_url(&server, ""), "--login password", refused},
        {"", remote_url(&server, "sslmode=allow"), "", refused},
        {"PGSSLMODE=disable", remote_url(&server, ""), "", refused},
        {"", remote_url(&server, "sslmode=disable"), "", NULL},
        {"", formatted("postgresql://127.0.0.1:%d", server.port), "", NULL},
        {"", remote_url(&tls_server, ""), "", NULL},
        {"", remote_url(&tls_server, "sslmode=allow"), "", NULL},
    };
    FOR_EACH (each, cases, COUNT_OF(cases)) {
        Lockgate proxy = start_with(each->environment, each->upstream, formatted("%s %s", tls_flags(), each->flags));
        /* Under `prefer`, a refusal with the wrong code would have libpq send the password with no TLS at all. */
        PGconn *db = db_try_connect(proxy.port, "user=clear password=secret sslmode=prefer");
        if (each->expected) {
            assert_contains(PQerrorMessage(db), each->expected);
        } else {
            assert_true(PQsslInUse(db));
            assert_answer(db, "SELECT ssl = current_setting('ssl')::bool FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
                          "t");
        }
        PQfinish(db);
        assert_string_equal(log_in(&proxy, "user=app password=secret sslmode=require channel_binding=disable"), "in");
        lockgate_stop(&proxy);
    }
}

static void by_default_it_listens_on_loopback_only(void **state)
{
    if (!has_namespace)
        skip();
    Lockgate proxy = {.port = 6543};
    proxy.child = child_start("%s serve --upstream postgresql://127.0.0.1:%d", lockgate_program(), server.port);
    lockgate_wait_for_message(&proxy, "listening on 127.0.0.1:6543;");
    assert_string_equal(log_in(&proxy, ""), "in");
    assert_contains(log_in(&proxy, "host=" REMOTE), "Connection refused");
    lockgate_stop(&proxy);
}

/* Here, because no name server can be reached from the namespace. */
static void a_name_that_does_not_resolve_fails_the_login_and_not_the_start(void **state)
{
    if (!has_namespace)
        skip();
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream = "postgresql://db.invalid"});
    assert_contains(log_in(&proxy, ""), "cannot connect to the upstream server");
    lockgate_wait_for_message(&proxy, "upstream server at db.invalid:5432");
    lockgate_stop(&proxy);
}

static Postgres start_server(bool has_tls)
{
    Postgres started = postgres_start((PostgresOptions){.settings = "listen_addresses = '127.0.0.1," REMOTE "'",
                                                        .hba = "host all app all scram-sha-256\n"
                                                               "host all clear all password\n"
                                                               "hostssl all tls_only all scram-sha-256",
                                                        .tls = has_tls});
    PGconn *db = db_connect(started.port);
    db_run(db, "CREATE USER app PASSWORD 'secret'; CREATE USER clear PASSWORD 'secret';"
               "CREATE USER tls_only PASSWORD 'secret'");
    PQfinish(db);
    return started;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_remote_client_needs_a_password_that_a_local_one_does_not),
        cmocka_unit_test(nothing_that_a_refused_client_sent_early_is_run),
        cmocka_unit_test(with_a_certificate_a_remote_client_needs_tls_but_its_cancel_does_not),
        cmocka_unit_test(flags_lift_both_refusals),
        cmocka_unit_test(the_server_decides_on_a_plain_client_from_another_host),
        cmocka_unit_test(an_upstream_that_requires_tls_gets_no_plain_client_from_another_host_without_the_flag),
        cmocka_unit_test(a_clear_password_from_tls_leaves_for_another_host_in_plain_text_only_if_the_url_says_so),
        cmocka_unit_test(by_default_it_listens_on_loopback_only),
        cmocka_unit_test(a_name_that_does_not_resolve_fails_the_login_and_not_the_start),
    };
    has_namespace = enter_network_namespace();
    if (has_namespace) {
        own = certificate_make();
        server = start_server(false);
        tls_server = start_server(true);
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
