/* What `serve` is told: flags, variables, the upstream's URL and addresses. */
#include "cli/serve_flags.h"
#include "tests/support/support.h"

#include <stdlib.h>

/* Gives the error; "" if there is none. */
static const char *parse(ServeFlags *flags, const char *line)
{
    char *words[16] = {"serve"};
    int count = 1;
    for (char *rest = (char *)kept(text_of(line)); rest && *rest;)
        words[count++] = strsep(&rest, " ");
    Buffer error = {0};
    bool is_parsed = serve_flags_parse(flags, count, words, &error);
    assert_int_equal(is_parsed, error.length == 0);
    const char *message = kept(buffer_text(&error));
    buffer_free(&error);
    return message;
}

static void the_defaults_are_the_safe_ones(void **state)
{
    ServeFlags flags;
    assert_string_equal(parse(&flags, "--upstream u"), "");
    assert_string_equal(flags.server.listen, "127.0.0.1:6543");
    assert_int_equal(flags.server.login, LOGIN_RELAY);
    assert_false(flags.server.allows_remote_trust || flags.server.allows_remote_plaintext || flags.server.takes_over);
    assert_null(flags.server.metrics_listen);
}

static void a_flag_wins_over_its_variable(void **state)
{
    const char *variables[][2] = {{"LOCKGATE_UPSTREAM", "from-variable"},
                                  {"LOCKGATE_WORKERS", "bad"},
                                  {"LOCKGATE_REQUIRE_AUDIT", "True"},
                                  {"LOCKGATE_TAKE_OVER", "1"},
                                  {"LOCKGATE_MAX_BUFFERED", "2GB"},
                                  {"LOCKGATE_DRAIN_TIMEOUT", "1.5 min"},
                                  {"LOCKGATE_RULES", ""}};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        setenv(variables[i][0], variables[i][1], 1);
    ServeFlags flags;
    assert_contains(parse(&flags, ""), "LOCKGATE_WORKERS must be a number");
    assert_string_equal(parse(&flags, "--workers=3 --take-over=false"), "");
    assert_string_equal(flags.upstream, "from-variable");
    assert_int_equal(flags.server.workers, 3);
    assert_true(flags.server.requires_audit);
    assert_false(flags.server.takes_over);
    assert_int_equal(flags.server.max_buffered, 2UL << 30);
    assert_int_equal(flags.drain_timeout_ms, 90000);
    assert_null(flags.rules);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i][0]);
}

static void a_bad_flag_says_what_to_write(void **state)
{
    const char *cases[][2] = {{"--workers 0", "from 1 to 256"},
                              {"--workers -1", "from 1 to 256"},
                              {"--max-buffered 100", "such as 256MB"},
                              {"--drain-timeout 30", "with its unit"},
                              {"--peer-timeout 0", "from 2s to 1h"},
                              {"--login scram", "relay or password"},
                              {"--login password", "add --tls-cert"},
                              {"--tls-key k", "both --tls-cert and --tls-key"},
                              {"--listen 1 --listen 2", "with commas"},
                              {"--rules", "--rules needs a value"},
                              {"--password=x", "there is no flag --password"},
                              {"stray", "only flags"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ServeFlags flags;
        assert_contains(parse(&flags, formatted("--upstream u %s", cases[i][0])), cases[i][1]);
    }
}

static void the_manual_has_every_flag(void **state)
{
    char *help = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&help, &size);
    serve_flags_print_help(out);
    fclose(out);
    const char *manual = file_contents("docs/deployment.md");
    for (const char *flag = help; (flag = strstr(flag, "\n  --"));) {
        flag += strlen("\n  ");
        assert_contains(manual, formatted("| `%.*s", (int)strcspn(flag, " "), flag));
    }
    free(help);
}

static void a_url_is_read_as_libpq_reads_it_or_refused_with_the_cause(void **state)
{
    const char *cases[][2] = {
        {"postgresql://db", "db:5432 mode 2"},
        {"postgres://app@[::1]:5433/shop?sslmode=require", "[::1]:5433 mode 3"},
        {"host=10.0.0.1 port=6432 sslmode=disable", "10.0.0.1:6432 mode 0"},
        {"postgresql://%2Frun%2Fpostgresql:5433?sslmode=require", "/run/postgresql/.s.PGSQL.5433 mode 0"},
        {"postgresql://db?sslrootcert=system", "db:5432 mode 5"},
        {"postgresql://db?password=hunter2", "take the password out"},
        {"postgresql://app:hunter2%zz@db", "write it as postgresql://"},
        {"db:5432", "write it as postgresql://"},
        {"postgresql://", "names no host"},
        {"postgresql://a,[::1]:5433,c", "a:5432, [::1]:5433, c:5432 mode 2"},
        {"host=/run,b port=7 sslmode=require", "/run/.s.PGSQL.7, b:7 mode 3"},
        {"host=a,b,c port=1,2", "one for each"},
        {"host=a,,c", "names no host"},
        {"postgresql://a,b?target_session_attrs=master", "target_session_attrs must be"},
        {"postgresql://db:70000", "from 1 to 65535"},
        {"postgresql://db?sslmode=requier", "must be disable, allow"},
        {"postgresql://db?sslmode=verify-full", "add sslrootcert"},
        {"postgresql://db?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"},
        {"postgresql://db?options=-cwork_mem%3D1", "does not use 'options'"},
    };
    setenv("HOME", scratch_folder(), 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Upstream upstream;
        Buffer outcome = {0};
        if (upstream_parse(&upstream, cases[i][0], &outcome)) {
            buffer_printf(&outcome, "%s mode %d", upstream.label, upstream.ssl_mode);
            upstream_free(&upstream);
        }
        assert_contains(buffer_string(&outcome), cases[i][1]);
        assert_lacks(buffer_string(&outcome), "hunter2");
        buffer_free(&outcome);
    }
}

static void places_to_listen_on(void **state)
{
    const char *cases[][2] = {{"7000", "127.0.0.1:7000"},       {"*:7000", "0.0.0.0:7000"},
                              {":7000", "0.0.0.0:7000"},        {"[::1]:7000", "[::1]:7000"},
                              {"/tmp", "/tmp/.s.PGSQL.6543"},   {"/missing/socket", "/missing/socket"},
                              {"::1", "write HOST:PORT"},       {"localhost", "write HOST:PORT"},
                              {"127.0.0.1:65536", "HOST:PORT"}, {formatted("/%0120d", 0), "too long"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Buffer addresses = {0};
        Buffer outcome = {0};
        if (address_parse_listen(cases[i][0], 6543, &addresses, &outcome)) {
            FOR_EACH (address, BUFFER_ITEMS(&addresses, Address), BUFFER_COUNT(&addresses, Address))
                buffer_printf(&outcome, "%s ", address_text(address).text);
        }
        assert_contains(buffer_string(&outcome), cases[i][1]);
        buffer_free(&addresses);
        buffer_free(&outcome);
    }
}

static void only_loopback_counts_as_this_host(void **state)
{
    const char *hosts[] = {"127.0.0.1", "127.255.0.9", "::1", "128.0.0.1", "10.0.0.127", "fe80::1", "::ffff:10.0.0.1"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        Address address;
        assert_true(address_from_ip(&address, hosts[i], 1));
        assert_int_equal(address_is_local(&address), i < 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_defaults_are_the_safe_ones),
        cmocka_unit_test(a_flag_wins_over_its_variable),
        cmocka_unit_test(a_bad_flag_says_what_to_write),
        cmocka_unit_test(the_manual_has_every_flag),
        cmocka_unit_test(a_url_is_read_as_libpq_reads_it_or_refused_with_the_cause),
        cmocka_unit_test(places_to_listen_on),
        cmocka_unit_test(only_loopback_counts_as_this_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
