/* Logins and TLS, on both sides of lockgate. */
#include "proxy/upstream/startup.h"
#include "tests/integration/mock_upstream.h"
#include "tests/support/support.h"

#include <openssl/ssl.h>
#include <signal.h>

static Postgres server;
static TestCertificate own;

static const char *const users[] = {"scram", "md5", "clear"};

static Lockgate start(const char *url_options, const TestCertificate *tls, const char *flags)
{
    return lockgate_start((LockgateOptions){
        .upstream = formatted("postgresql://127.0.0.1:%d?%s", server.port, url_options),
        .flags = tls ? formatted("--tls-cert %s --tls-key %s %s", tls->certificate, tls->key, flags) : flags});
}

/* "tls/plain" and the like, for the client's side and the server's; or the error. */
static const char *log_in(const Lockgate *proxy, const char *keywords)
{
    PGconn *db = db_try_connect(proxy->port, keywords);
    const char *outcome = kept(text_of(PQerrorMessage(db)));
    if (PQstatus(db) == CONNECTION_OK)
        outcome = formatted("%s/%s", PQsslInUse(db) ? "tls" : "plain",
                            db_ask(db, "SELECT CASE WHEN ssl THEN 'tls' ELSE 'plain' END FROM pg_stat_ssl "
                                       "WHERE pid = pg_backend_pid()"));
    PQfinish(db);
    return outcome;
}

static void check_every_method(const Lockgate *proxy, const char *keywords, const char *expected)
{
    FOR_EACH (user, users, COUNT_OF(users)) {
        assert_string_equal(log_in(proxy, formatted("user=%s password=secret %s", *user, keywords)), expected);
        assert_contains(log_in(proxy, formatted("user=%s password=wrong %s", *user, keywords)),
                        "password authentication failed");
    }
}

static void logins_are_relayed_to_a_plain_upstream(void **state)
{
    Lockgate proxy = start("sslmode=disable", &own, "");
    check_every_method(&proxy, "sslmode=disable", "plain/plain");
    check_every_method(&proxy, "sslmode=require", "tls/plain");
    lockgate_stop(&proxy);
}

static void logins_are_relayed_to_a_tls_upstream(void **state)
{
    Lockgate proxy = start("", &own, "");
    check_every_method(&proxy, "sslmode=disable", "plain/tls");
    check_every_method(&proxy, "sslmode=require channel_binding=disable", "tls/tls");
    lockgate_stop(&proxy);
}

static void the_servers_own_certificate_keeps_channel_binding(void **state)
{
    Lockgate proxy = start("sslmode=require", &server.tls, "");
    check_every_method(&proxy, "sslmode=require", "tls/tls");
    assert_string_equal(log_in(&proxy, "user=scram password=secret channel_binding=require"), "tls/tls");
    lockgate_stop(&proxy);
}

static void binding_that_cannot_work_names_the_ways_out_and_is_not_retried_in_plain_text(void **state)
{
    Lockgate proxy = start("", &own, "");
    const char *error = log_in(&proxy, "user=scram password=secret sslmode=prefer");
    assert_contains(error, "channel_binding=disable");
    assert_contains(error, "--login password");
    assert_contains(error, "--tls-cert");
    assert_string_equal(record_field(lockgate_wait_for_record(&proxy, "login", "refused"), "user"), "scram");
    lockgate_stop(&proxy);
}

static void password_login_works_with_every_method_and_leaves_no_password_behind(void **state)
{
    const char *modes[][2] = {{"sslmode=require", "tls/tls"}, {"sslmode=disable", "tls/plain"}};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        Lockgate proxy = start(modes[i][0], &own, "--login password");
        check_every_method(&proxy, "sslmode=require", modes[i][1]);
        lockgate_stop(&proxy);
        assert_lacks(file_contents(proxy.audit_path), "secret");
        assert_lacks(child_err(proxy.child), "secret");
    }
}

static void password_login_normalizes_a_password_as_the_server_does(void **state)
{
    const char *passwords[] = {
        "cafe\u0301\u00ad\u2168", /* composed, dropped, spelt out */
        "\u00e9\x07",             /* prohibited */
        "\u2168\xff",             /* not UTF-8 */
        "\u2168\U0001f600",       /* unassigned in Unicode 3.2 */
        "a\u200bb",               /* a zero-width space */
        "\u00ad\u2060",           /* nothing is left */
        "a\u0340",                /* prohibited only before it is normalized */
        "\u05d0\u2168\u05d0",     /* both directions */
        "\u05d0\ufb1d",           /* right-to-left at its end only before it is normalized */
        "\u05d0\u2122\u05d0",     /* both directions only afterwards */
        "a\u2135",                /* the same, the other way round */
        "\U0002f868",             /* normalized otherwise since Unicode 3.2 */
        "\u1100\u0301\u1161",
    };
    Lockgate proxy = start("", &own, "--login password");
    PGconn *admin = db_connect(server.port);
    FOR_EACH (password, passwords, COUNT_OF(passwords)) {
        char *verifier = PQencryptPasswordConn(admin, *password, "accented", "scram-sha-256");
        db_run(admin, "ALTER USER accented PASSWORD '%s'", verifier);
        PQfreemem(verifier);
        assert_string_equal(log_in(&proxy, formatted("user=accented password='%s' sslmode=require", *password)),
                            "tls/tls");
    }
    PQfinish(admin);
    lockgate_stop(&proxy);
}

static void password_login_never_asks_for_a_password_outside_tls(void **state)
{
    Lockgate proxy = start("", &own, "--login password");
    assert_contains(log_in(&proxy, "user=clear password=secret sslmode=disable"), "only inside TLS");
    RawClient client = raw_open(proxy.port);
    raw_put_startup(&client, "scram", "postgres");
    assert_true(text_equals(raw_read(&client).body, LITERAL("\0\0\0\x0aSCRAM-SHA-256\0\0")));
    raw_close(&client);
    lockgate_stop(&proxy);
}

static void a_client_can_verify_lockgates_certificate(void **state)
{
    Lockgate proxy = start("", &own, "");
    assert_string_equal(log_in(&proxy, formatted("sslmode=verify-full sslrootcert=%s", own.certificate)), "tls/tls");
    assert_contains(log_in(&proxy, formatted("sslmode=verify-full sslrootcert=%s", server.tls.certificate)),
                    "certificate verify failed");
    lockgate_wait_for_message(&proxy, "the TLS handshake with 127.0.0.1:");
    lockgate_stop(&proxy);
}

static void the_upstreams_certificate_is_checked_as_libpq_would(void **state)
{
    const struct {
        const char *host, *mode, *roots, *expected;
    } cases[] = {
        {"127.0.0.1", "verify-full", server.tls.certificate, "plain/tls"},
        {"localhost", "verify-full", server.tls.certificate, "plain/tls"},
        {"127.0.0.2", "verify-ca", server.tls.certificate, "plain/tls"},
        {"127.0.0.2", "verify-full", server.tls.certificate, "IP address mismatch"},
        {"127.1", "verify-full", server.tls.certificate, "hostname mismatch"},
        {"127.0.0.1", "verify-ca", own.certificate, "self-signed certificate"},
        {"127.0.0.1", "require", own.certificate, "self-signed certificate"},
        {"127.0.0.1", "prefer", own.certificate, "self-signed certificate"},
        {"127.0.0.1", "verify-full", "system", "self-signed certificate"},
    };
    FOR_EACH (each, cases, COUNT_OF(cases)) {
        Lockgate proxy =
            lockgate_start((LockgateOptions){.upstream = formatted("postgresql://%s:%d?sslmode=%s&sslrootcert=%s",
                                                                   each->host, server.port, each->mode, each->roots)});
        assert_contains(log_in(&proxy, ""), each->expected);
        lockgate_stop(&proxy);
    }
}

static void an_address_may_be_the_common_name_of_the_upstreams_certificate(void **state)
{
    const char *folder = scratch_folder();
    TestCertificate named = {formatted("%s/crt", folder), formatted("%s/key", folder)};
    run_ok("openssl req -x509 -nodes -subj /CN=127.0.0.1 -newkey ed25519 -out %s -keyout %s", named.certificate,
           named.key);
    Lockgate inner = start("", &named, "");
    Lockgate outer = lockgate_start(
        (LockgateOptions){.upstream = formatted("postgresql://127.0.0.1:%d?sslmode=verify-full&sslrootcert=%s",
                                                inner.port, named.certificate)});
    assert_string_equal(log_in(&outer, ""), "plain/tls");
    lockgate_stop(&outer);
    lockgate_stop(&inner);
}

static void a_revoked_upstream_certificate_is_refused(void **state)
{
    const char *folder = scratch_folder();
    const char *authority =
        formatted("openssl ca -config ca.cnf -cert %s -keyfile %s -md sha256", server.tls.certificate, server.tls.key);
    file_put(formatted("%s/ca.cnf", folder), "[ca]\ndefault_ca = test\n[test]\ndatabase = index\n");
    run_ok("cd %s && touch index && %s -revoke %s && %s -gencrl -crldays 1 -out crl", folder, authority,
           server.tls.certificate, authority);
    Lockgate proxy = start(formatted("sslrootcert=%s&sslcrl=%s/crl", server.tls.certificate, folder), NULL, "");
    assert_contains(log_in(&proxy, ""), "certificate revoked");
    lockgate_stop(&proxy);
}

static void lockgate_shows_its_own_certificate_to_a_server_that_wants_one(void **state)
{
    Lockgate proxy = start("", NULL, "");
    assert_contains(log_in(&proxy, "user=certified"), "requires a valid client certificate");
    lockgate_stop(&proxy);
    proxy = start(formatted("sslcert=%s&sslkey=%s", own.certificate, own.key), NULL, "");
    assert_string_equal(log_in(&proxy, "user=certified"), "plain/tls");
    lockgate_stop(&proxy);
}

static void allow_moves_up_to_tls_but_prefer_never_moves_down(void **state)
{
    Lockgate proxy = start("sslmode=allow", NULL, "");
    assert_string_equal(log_in(&proxy, ""), "plain/plain");
    assert_string_equal(log_in(&proxy, "user=tls_only"), "plain/tls");
    lockgate_stop(&proxy);
    proxy = start("sslmode=prefer", NULL, "");
    assert_contains(log_in(&proxy, "user=plain_only"), "pg_hba.conf rejects");
    lockgate_stop(&proxy);
}

static void allow_moves_up_to_tls_for_protocol_3_2_which_is_negotiated_once(void **state)
{
    Lockgate proxy = start("sslmode=allow", NULL, "");
    RawClient client = raw_open(proxy.port);
    startup_put_packet(&client.out, 3 << 16 | 2, LITERAL("user\0tls_only\0database\0postgres\0_pq_.unknown\0on\0\0"));
    assert_string_equal(raw_read_until(&client, 'R'), "vR");
    assert_contains(raw_read_until(&client, 'Z'), "KZ");
    raw_close(&client);
    lockgate_stop(&proxy);
}

static void libpqs_variables_secure_the_way_unless_the_url_overrides_them(void **state)
{
    const char *right = formatted("PGSSLROOTCERT=%s", server.tls.certificate);
    const char *wrong = formatted("PGSSLROOTCERT=%s", own.certificate);
    const char *cases[][3] = {
        {"PGSSLMODE=disable", "", "plain/plain"},
        {"PGSSLMODE=disable", "sslmode=require", "plain/tls"},
        {wrong, "", "self-signed certificate"},
        {wrong, formatted("sslrootcert=%s", server.tls.certificate), "plain/tls"},
        {formatted("PGSSLMODE=verify-ca %s", right), "", "plain/tls"},
        {formatted("PGSSLMODE=verify-full %s", right), "", "IP address mismatch"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Lockgate proxy = lockgate_start(
            (LockgateOptions){.environment = cases[i][0],
                              .upstream = formatted("postgresql://127.0.0.2:%d?%s", server.port, cases[i][1])});
        assert_contains(log_in(&proxy, ""), cases[i][2]);
        lockgate_stop(&proxy);
    }
}

static void an_upstream_that_declines_tls_or_says_too_much_gets_no_startup_message(void **state)
{
    const char *answers[][2] = {{"N", "does not offer TLS"}, {"SR", "does not answer as PostgreSQL"}};
    MockUpstream mock = mock_listen();
    Lockgate proxy = lockgate_start(
        (LockgateOptions){.upstream = formatted("postgresql://127.0.0.1:%d?sslmode=require", mock.port)});
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        RawClient client = raw_open(proxy.port);
        raw_put_startup(&client, "postgres", "postgres");
        raw_send(&client);
        RawClient upstream = mock_accept(&mock);
        mock_read_packet(&upstream);
        buffer_append_string(&upstream.out, answers[i][0]);
        assert_int_equal(raw_read_bytes(&upstream, 1).length, 0);
        assert_contains(wire_error_field(raw_read(&client).body, 'M').data, answers[i][1]);
        raw_close(&upstream);
        raw_close(&client);
    }
    lockgate_stop(&proxy);
    mock_close(&mock);
}

/* The type of the first reply to a StartupMessage sent in direct TLS; 0 if there is none. */
static char first_reply_in_direct_tls(int port, const char *alpn)
{
    RawClient client = raw_open(port);
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *ssl = SSL_new(context);
    SSL_set_fd(ssl, client.socket);
    SSL_set_alpn_protos(ssl, (const unsigned char *)alpn, (unsigned)strlen(alpn));
    raw_put_startup(&client, "postgres", "postgres");
    char type = 0;
    if (SSL_connect(ssl) == 1) {
        SSL_write(ssl, client.out.data, (int)client.out.length);
        SSL_read(ssl, &type, 1);
    }
    SSL_free(ssl);
    SSL_CTX_free(context);
    raw_close(&client);
    return type;
}

static void direct_tls_needs_the_postgresql_alpn(void **state)
{
    Lockgate proxy = start("", &own, "");
    assert_int_equal(first_reply_in_direct_tls(proxy.port, "\x0apostgresql"), 'R');
    assert_int_equal(first_reply_in_direct_tls(proxy.port, ""), 'E');
    assert_int_equal(first_reply_in_direct_tls(proxy.port, "\x02h2"), 0);
    lockgate_stop(&proxy);
}

static void plain_text_sent_along_with_an_ssl_request_is_refused(void **state)
{
    Lockgate proxy = start("", &own, "");
    RawClient client = raw_open(proxy.port);
    startup_put_packet(&client.out, STARTUP_SSL, (Text){0});
    raw_put_startup(&client, "postgres", "postgres");
    assert_string_equal(raw_read_until(&client, 'Z'), "E");
    assert_string_equal(client.sqlstate, "08P01");
    raw_close(&client);
    lockgate_stop(&proxy);
}

static void a_query_sent_with_the_password_runs_after_the_login(void **state)
{
    Lockgate proxy = start("", NULL, "");
    RawClient client = raw_open(proxy.port);
    raw_put_startup(&client, "clear", "postgres");
    wire_put_message(&client.out, 'p', LITERAL("secret\0"));
    raw_put_query(&client, formatted("SELECT %30000d", 1));
    assert_contains(raw_read_until(&client, 'Z'), "KZ");
    assert_string_equal(raw_read_until(&client, 'Z'), "TDCZ");
    raw_close(&client);
    lockgate_stop(&proxy);
}

static void a_password_message_may_be_as_long_as_the_server_allows_and_no_longer(void **state)
{
    Lockgate proxy = start("", NULL, "");
    for (int length = 65000; length <= 66000; length += 1000) {
        RawClient client = raw_open(proxy.port);
        raw_put_startup(&client, "clear", "postgres");
        wire_put_message(&client.out, 'p', (Text){formatted("%*d", length, 1), (size_t)length + 1});
        assert_string_equal(raw_read_until(&client, 'Z'), "RE");
        assert_string_equal(client.sqlstate, length == 65000 ? "28P01" : "08P01");
        raw_close(&client);
    }
    lockgate_stop(&proxy);
}

static void large_messages_pass_whole_through_tls_on_both_sides(void **state)
{
    Lockgate proxy = start("", &own, "");
    PGconn *db = db_connect_with(proxy.port, "sslmode=require");
    const char *text = db_ask(db, "SELECT string_agg(n::text, ' ') FROM generate_series(1, 1500000) n");
    assert_string_equal(db_ask(db, "SELECT '%s' = string_agg(n::text, ' ') FROM generate_series(1, 1500000) n", text),
                        "t");
    PQfinish(db);
    lockgate_stop(&proxy);
}

static void a_certificate_that_cannot_be_used_stops_the_start(void **state)
{
    const char *cases[][3] = {{own.certificate, server.tls.key, "as a key"},
                              {own.key, own.key, "as a certificate"},
                              {"/missing.pem", own.key, "No such file"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CommandResult result =
            run("%s serve --listen 0 --upstream postgresql://127.0.0.1:%d --tls-cert %s --tls-key %s",
                lockgate_program(), server.port, cases[i][0], cases[i][1]);
        assert_int_equal(result.status, 1);
        assert_contains(result.err, cases[i][2]);
        assert_string_equal(result.out, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logins_are_relayed_to_a_plain_upstream),
        cmocka_unit_test(logins_are_relayed_to_a_tls_upstream),
        cmocka_unit_test(the_servers_own_certificate_keeps_channel_binding),
        cmocka_unit_test(binding_that_cannot_work_names_the_ways_out_and_is_not_retried_in_plain_text),
        cmocka_unit_test(password_login_works_with_every_method_and_leaves_no_password_behind),
        cmocka_unit_test(password_login_normalizes_a_password_as_the_server_does),
        cmocka_unit_test(password_login_never_asks_for_a_password_outside_tls),
        cmocka_unit_test(a_client_can_verify_lockgates_certificate),
        cmocka_unit_test(the_upstreams_certificate_is_checked_as_libpq_would),
        cmocka_unit_test(an_address_may_be_the_common_name_of_the_upstreams_certificate),
        cmocka_unit_test(a_revoked_upstream_certificate_is_refused),
        cmocka_unit_test(lockgate_shows_its_own_certificate_to_a_server_that_wants_one),
        cmocka_unit_test(allow_moves_up_to_tls_but_prefer_never_moves_down),
        cmocka_unit_test(allow_moves_up_to_tls_for_protocol_3_2_which_is_negotiated_once),
        cmocka_unit_test(libpqs_variables_secure_the_way_unless_the_url_overrides_them),
        cmocka_unit_test(an_upstream_that_declines_tls_or_says_too_much_gets_no_startup_message),
        cmocka_unit_test(direct_tls_needs_the_postgresql_alpn),
        cmocka_unit_test(plain_text_sent_along_with_an_ssl_request_is_refused),
        cmocka_unit_test(a_query_sent_with_the_password_runs_after_the_login),
        cmocka_unit_test(a_password_message_may_be_as_long_as_the_server_allows_and_no_longer),
        cmocka_unit_test(large_messages_pass_whole_through_tls_on_both_sides),
        cmocka_unit_test(a_certificate_that_cannot_be_used_stops_the_start),
    };
    signal(SIGPIPE, SIG_IGN);
    own = certificate_make();
    server = postgres_start((PostgresOptions){
        .settings = formatted("listen_addresses = '127.0.0.1,127.0.0.2'\nssl_ca_file = '%s'", own.certificate),
        .hba = "host all scram,accented all scram-sha-256\n"
               "host all md5 all md5\n"
               "hostssl all certified all trust clientcert=verify-ca\n"
               "host all clear all password\n"
               "hostnossl all tls_only all reject\n"
               "hostssl all plain_only all reject",
        .tls = true});
    PGconn *db = db_connect(server.port);
    db_run(db, "CREATE USER scram PASSWORD 'secret'; CREATE USER clear PASSWORD 'secret';"
               "CREATE USER accented; CREATE USER tls_only; CREATE USER plain_only; CREATE USER certified;"
               "SET password_encryption = md5; CREATE USER md5 PASSWORD 'secret'");
    PQfinish(db);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
