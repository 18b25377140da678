/* `lockgate run`, with psql as the test suite. */
#include "tests/support/support.h"

#include <signal.h>

static Postgres server;

static const char RACE[] = "SELECT stock FROM products WHERE id = 1;\n"
                           "UPDATE products SET stock = 5 WHERE id = 1 /*controller='carts',line='12'*/;\n";
static const char LOCKED[] = "BEGIN; SELECT stock FROM products WHERE id = 1 FOR UPDATE;\n"
                             "UPDATE products SET stock = 6 WHERE id = 1; COMMIT;\n";
static const char VERSIONED[] =
    "SELECT stock, version FROM products WHERE id = 1 \\gset\n"
    "UPDATE products SET stock = 7, version = version + 1 WHERE id = 1 AND version = :version;\n";
static const char ATOMIC[] = "UPDATE products SET stock = stock - 1 WHERE id = 1 AND stock >= 1;\n";
static const char BLIND[] = "UPDATE products SET stock = 50 WHERE id = 2;\n";

static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){.hba = "host all shop 127.0.0.1/32 scram-sha-256\n"});
    PGconn *direct = db_connect(server.port);
    db_run(direct, "CREATE TABLE products (id int PRIMARY KEY, stock int, version int DEFAULT 0);"
                   "INSERT INTO products VALUES (1, 10), (2, 10); CREATE ROLE shop LOGIN PASSWORD 'p@ss/word'");
    PQfinish(direct);
    return 0;
}

static CommandResult gate(const char *flags, const char *script)
{
    return run("%s run --upstream postgresql://postgres@127.0.0.1:%d/postgres %s -- %s -XqAt -v ON_ERROR_STOP=1 -f %s",
               lockgate_program(), server.port, flags, postgres_program("psql"), scratch_file("suite.sql", script));
}

static void a_race_fails_the_run_though_nothing_raced(void **state)
{
    CommandResult result = gate("", RACE);
    assert_int_equal(result.status, 1);
    assert_string_equal(result.out, "10\n");
    assert_contains(result.err, "1. Read, then overwrite on public.products (stock)");
    assert_contains(result.err, "at         controller=carts, line=12\n");
    assert_contains(result.err, "lockgate run: 1 new unsafe pattern.");
}

static void correct_code_passes_with_the_status_of_the_suite(void **state)
{
    static const char *const scripts[] = {LOCKED, VERSIONED, ATOMIC, BLIND};
    FOR_EACH (script, scripts, COUNT_OF(scripts)) {
        CommandResult result = gate("", *script);
        assert_string_equal(result.err, "lockgate run: 0 new unsafe patterns\n");
        assert_int_equal(result.status, 0);
    }
    assert_int_equal(gate("", "SELECT 1/0;\n").status, 3);
}

static void a_baseline_accepts_its_patterns_on_any_line_and_no_others(void **state)
{
    const char *path = formatted("%s/baseline.json", scratch_folder()), *flags = formatted("--baseline %s", path);
    assert_int_equal(gate(flags, RACE).status, 2);
    assert_int_equal(gate(formatted("%s --write-baseline", flags), RACE).status, 0);
    const char *written = file_contents(path);
    assert_contains(written, "\"statement\": \"UPDATE products SET stock = $1 WHERE id = $2\",\n");

    static const char again[] = "%sSELECT stock FROM products WHERE id = 1;\n"
                                "UPDATE products SET stock = 9 WHERE id = 1 /*controller='%s',line='340'*/;\n";
    CommandResult result = gate(flags, formatted(again, "", "carts"));
    assert_int_equal(result.status, 0);
    assert_contains(result.err, "0 new unsafe patterns; 1 of the baseline's 1 were seen");
    result = gate(flags, formatted(again, RACE, "gifts"));
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "controller=gifts");
    assert_lacks(result.err, "controller=carts");

    assert_int_equal(gate(formatted("%s --write-baseline", flags), "SELECT 1/0;\n").status, 3);
    assert_string_equal(file_contents(path), written);
    file_put(path, "{\"version\": 1,\n<<<<<<< HEAD\n");
    result = gate(flags, RACE);
    assert_int_equal(result.status, 2);
    assert_contains(result.err, "baseline.json:2: ");
}

static void rules_are_only_observed_whatever_their_modes(void **state)
{
    const char *rules =
        scratch_file("rules.yaml", "mode: enforce\ntables: {products: {guard: [stock], mode: enforce}}\n"
                                   "clients: [{match: {user: postgres}, mode: enforce}]\n");
    const char *log = formatted("%s/audit.jsonl", scratch_folder());
    const char *flags = formatted("--rules %s --audit-log %s", rules, log);
    CommandResult result = gate(flags, formatted("%sSELECT stock FROM products WHERE id = 2;\n", BLIND));
    assert_int_equal(result.status, 1);
    assert_string_equal(result.out, "50\n");
    assert_contains(result.err, "would have refused it (LG001)");
    assert_int_equal(gate(flags, ATOMIC).status, 0);
    assert_contains(file_contents(log), "\"unlocked_write\"");
}

static void rows_locked_in_both_orders_fail_the_run(void **state)
{
    static const char pair[] = "BEGIN; UPDATE products SET stock = stock + 1 WHERE id = %d;\n"
                               "UPDATE products SET stock = stock + 1 WHERE id = %d; COMMIT;\n";
    CommandResult result = gate("", formatted("%s%s", formatted(pair, 1, 2), formatted(pair, 2, 1)));
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "Cycle 1: rows of public.products in both orders");
}

static void the_suite_gets_the_login_and_the_way_to_the_proxy(void **state)
{
    const char *show = scratch_file("show.sh", "echo \"$DATABASE_URL $PGHOST $PGUSER\" | sed \"s/:$PGPORT/:PORT/\"\n");
    const char *way = formatted("127.0.0.1:%d", server.port), *login = "shop:p%40ss%2Fword@";
    assert_string_equal(run_ok("%s run --upstream 'postgres://%s%s/postgres?sslmode=prefer&schema=x' sh %s",
                               lockgate_program(), login, way, show),
                        formatted("postgres://%s127.0.0.1:PORT/postgres?schema=x 127.0.0.1 shop\n", login));
    assert_contains(run_ok("DATABASE_URL='postgres://a@%s/b?sslmode=require' %s run --upstream postgresql://%s sh %s",
                           way, lockgate_program(), way, show),
                    "postgres://a@127.0.0.1:PORT/b ");
    assert_string_equal(
        run_ok("env -u DATABASE_URL PGUSER=shop PGPASSWORD=p@ss/word PGDATABASE=postgres %s run --upstream "
               "postgresql://%s sh -c 'exec env -i %s -XAt \"$DATABASE_URL\" -c \"SELECT user\"'",
               lockgate_program(), way, postgres_program("psql")),
        "shop\n");
}

static void a_suite_that_does_not_start_or_finish_fails(void **state)
{
    const char *start = formatted("%s run --upstream postgresql://127.0.0.1:%d", lockgate_program(), server.port);
    assert_int_equal(run("%s", start).status, 2);
    assert_int_equal(run("%s --write-baseline true", start).status, 2);
    assert_int_equal(run("%s -- ./no-such-suite", start).status, 127);
    Child *child = child_start("%s -- sh -c 'echo started; exec sleep 600'", start);
    WAIT_UNTIL(strstr(child_out(child), "started"));
    child_signal(child, SIGTERM);
    assert_int_equal(child_wait(child).status, 128 + SIGTERM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_race_fails_the_run_though_nothing_raced),
        cmocka_unit_test(correct_code_passes_with_the_status_of_the_suite),
        cmocka_unit_test(a_baseline_accepts_its_patterns_on_any_line_and_no_others),
        cmocka_unit_test(rules_are_only_observed_whatever_their_modes),
        cmocka_unit_test(rows_locked_in_both_orders_fail_the_run),
        cmocka_unit_test(the_suite_gets_the_login_and_the_way_to_the_proxy),
        cmocka_unit_test(a_suite_that_does_not_start_or_finish_fails),
    };
    return cmocka_run_group_tests(tests, start_server, NULL);
}
