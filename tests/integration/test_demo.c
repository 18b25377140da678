/* `lockgate demo`: ten buyers in parallel, with real outcomes and nothing left behind. */
#include "tests/support/support.h"

#include <signal.h>
#include <stdio.h>

static Postgres server;
static PGconn *admin;

typedef struct {
    int direct, gated;
} Figures;

static Figures figures(const char *printed, const char *section, const char *label)
{
    assert_contains(printed, section);
    assert_contains(strstr(printed, section), label);
    Figures found = {0};
    assert_int_equal(
        sscanf(strstr(strstr(printed, section), label) + strlen(label), "%d %d", &found.direct, &found.gated), 2);
    return found;
}

static void assert_only_direct_buyers_oversell(const char *printed)
{
    const char *sections[] = {"In a transaction", "Outside a transaction"};
    FOR_EACH (section, sections, COUNT_OF(sections)) {
        Figures sold = figures(printed, *section, "pairs sold");
        Figures left = figures(printed, *section, "stock left");
        Figures missing = figures(printed, *section, "never deducted");
        assert_int_equal(sold.gated, 5);
        assert_int_equal(figures(printed, *section, "sold out").gated, 5);
        assert_int_equal(left.gated, 0);
        assert_int_equal(missing.gated, 0);
        assert_true(missing.direct > 0);
        assert_int_equal(missing.direct, 2 * sold.direct + left.direct - 10);
    }
}

static const char *demo_schemas(void)
{
    return db_run(admin, "SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'lockgate%%'");
}

static void ten_buyers_oversell_directly_and_buy_five_pairs_through_lockgate(void **state)
{
    const char *printed = run_ok("%s demo --database %s", lockgate_program(), server.url);
    assert_only_direct_buyers_oversell(printed);
    assert_int_equal(figures(printed, "In a transaction", "40001").gated, 0);
    assert_contains(printed, "unlocked_read, delayed: ");
    assert_string_equal(demo_schemas(), "0");
}

static void an_ordinary_role_with_a_password_and_tls_is_enough(void **state)
{
    db_run(admin, "CREATE ROLE shopper LOGIN PASSWORD 'p @ss'; GRANT CREATE ON DATABASE postgres TO shopper");
    assert_only_direct_buyers_oversell(
        run_ok("PGHOSTADDR=127.0.0.1 PGHOST=localhost PGPORT=%d PGUSER=shopper PGPASSWORD='p @ss' PGDATABASE=postgres "
               "PGSSLMODE=verify-full PGSSLROOTCERT=%s PGCHANNELBINDING=require %s demo",
               server.port, server.tls.certificate, lockgate_program()));
}

static void an_interrupted_demo_removes_its_schema(void **state)
{
    Child *demo = child_start("%s demo --database %s", lockgate_program(), server.url);
    WAIT_UNTIL(*child_out(demo));
    child_signal(demo, SIGINT);
    assert_in_range(child_wait(demo).status, 0, 1);
    assert_string_equal(demo_schemas(), "0");
}

static void a_role_that_may_not_create_a_schema_is_told_so(void **state)
{
    db_run(admin, "CREATE ROLE visitor LOGIN");
    CommandResult result = run("%s demo --database '%s?user=visitor'", lockgate_program(), server.url);
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "permission denied for database postgres");
}

static void wrong_usage_and_a_missing_server_have_their_own_statuses(void **state)
{
    assert_int_equal(run("%s demo --databse x", lockgate_program()).status, 2);
    assert_int_equal(run("%s demo %s", lockgate_program(), server.url).status, 2);
    assert_int_equal(run("%s demo --database postgresql://127.0.0.1:%d", lockgate_program(), port_reserve()).status, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_buyers_oversell_directly_and_buy_five_pairs_through_lockgate),
        cmocka_unit_test(an_ordinary_role_with_a_password_and_tls_is_enough),
        cmocka_unit_test(an_interrupted_demo_removes_its_schema),
        cmocka_unit_test(a_role_that_may_not_create_a_schema_is_told_so),
        cmocka_unit_test(wrong_usage_and_a_missing_server_have_their_own_statuses),
    };
    server = postgres_start((PostgresOptions){.tls = true, .hba = "host all shopper all scram-sha-256"});
    admin = db_connect(server.port);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    PQfinish(admin);
    return failures;
}
