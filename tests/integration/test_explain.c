#include "tests/support/support.h"

static const char RULES[] = "tables: {products: {guard: [stock]}, ledger: {append_only: true}}\n"
                            "lock_order: {tables: [accounts, products], on_violation: reject}\n";

static Postgres server;
static PGconn *admin;

static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){0});
    admin = db_connect(server.port);
    db_run(admin,
           "CREATE TABLE products (id int PRIMARY KEY, name text, stock int);"
           "CREATE TABLE accounts (id int PRIMARY KEY, balance numeric); CREATE TABLE ledger (amount int);"
           "CREATE SCHEMA tenant; CREATE TABLE tenant.shelf (id int PRIMARY KEY, count int); CREATE SEQUENCE s;"
           "INSERT INTO products VALUES (1, 'anvil', 10), (2, 'bolt', 10); INSERT INTO accounts VALUES (1, 100)");
    return 0;
}

static int stop_server(void **state)
{
    PQfinish(admin);
    return 0;
}

static const char *explain(const char *rules, const char *script)
{
    return run_ok("%s explain %s --database %s < %s", lockgate_program(), scratch_file("rules.yaml", rules), server.url,
                  scratch_file("script.sql", script));
}

/* The first word of each verdict. */
static const char *verdicts(const char *script)
{
    static const char LABEL[] = "\n  verdict  ";
    const char *list = "";
    for (const char *at = explain(RULES, script); (at = strstr(at, LABEL));) {
        at += strlen(LABEL);
        list = formatted("%s%s%.*s", list, *list ? " " : "", (int)strcspn(at, " ,\n"), at);
    }
    return list;
}

static void a_keyed_read_takes_its_turn_and_covers_its_own_row_only(void **state)
{
    assert_string_equal(
        verdicts("BEGIN; SELECT stock FROM products WHERE id = 1; UPDATE products SET stock = 8 WHERE id = 1;"
                 "UPDATE products SET stock = 8 WHERE id = 2; COMMIT"),
        "pass pass verify refuse pass");
}

static void a_read_without_a_key_is_verified_for_the_rows_that_it_returns(void **state)
{
    assert_string_equal(
        verdicts("BEGIN; SELECT * FROM products WHERE name LIKE 'a%'; UPDATE products SET stock = 8 WHERE id = 1;"
                 "UPDATE products SET stock = 8 WHERE id = 2"),
        "pass pass verify refuse");
}

static void parameters_prepared_statements_and_the_search_path_are_followed(void **state)
{
    assert_string_equal(
        verdicts(
            "SELECT balance FROM accounts WHERE id = $1; UPDATE accounts SET balance = $1 WHERE id = $2;"
            "PREPARE p AS UPDATE products SET stock = $1 WHERE id = $2; EXECUTE p (8, 1);"
            "SET search_path = tenant; SELECT count FROM shelf WHERE id = 3; UPDATE shelf SET count = 1 WHERE id = 3"),
        "pass verify pass refuse pass pass verify");
}

static void each_statement_gets_its_line_reason_and_prelude(void **state)
{
    const char *out =
        explain(RULES, "\xEF\xBB\xBF"
                       "BEGIN;\r\n\r\nUPDATE products SET stock = stock - 1 WHERE id IN (2, 1);\r\n"
                       "UPDATE accounts SET balance = 0 /* \033[2J */ WHERE id = 1;\r\nDELETE FROM ledger;\r\n");
    assert_contains(out, "line 3: UPDATE products SET stock = stock - 1 WHERE id IN (2, 1)\n  verdict  sort\n");
    assert_contains(out, "public.products.stock is guarded: the new value is decided in the server");
    assert_contains(out, "ORDER BY \"products\".\"id\" FOR NO KEY UPDATE");
    assert_contains(out,
                    "refuse (LG003)\n  reason   lockgate: lock_order: public.accounts is locked after public.products");
    assert_contains(out, "line 5: DELETE FROM ledger\n  verdict  refuse (LG004)");
    assert_contains(out, "4 explained, 2 refused");
    assert_lacks(out, "\033");
}

static void observe_mode_says_what_enforce_would_refuse(void **state)
{
    assert_contains(explain("mode: observe\ntables: {products: {guard: stock}}", "UPDATE products SET stock = 8"),
                    "unlocked_write observed, under mode: enforce LG001");
}

static void it_changes_nothing_and_waits_for_no_row(void **state)
{
    db_run(admin, "BEGIN; SELECT FROM products FOR UPDATE");
    verdicts("UPDATE accounts SET balance = 0; INSERT INTO ledger VALUES (1); DROP TABLE accounts;"
             "SELECT nextval('s'), balance FROM accounts; SELECT * FROM products FOR SHARE; SELECT setval('s', 5);"
             "SET transaction_read_only = off; SELECT balance, nextval('s') INTO copied FROM accounts;"
             "SELECT pg_terminate_backend(pid), balance FROM accounts, pg_stat_activity");
    assert_answer(
        admin,
        "COMMIT; SELECT balance, (SELECT count(*) FROM ledger), nextval('s'), to_regclass('copied') FROM accounts",
        "100,0,1,null");
}

static void wrong_input_gets_the_right_status(void **state)
{
    const char *rules = scratch_file("rules.yaml", RULES);
    assert_int_equal(run("%s explain %s", lockgate_program(), rules).status, 2);
    assert_int_equal(
        run("%s explain %s -d %s", lockgate_program(), scratch_file("bad.yaml", "mod: x"), server.url).status, 2);
    CommandResult missing = run("%s explain %s missing.sql -d %s", lockgate_program(), rules, server.url);
    assert_int_equal(missing.status, 1);
    assert_contains(missing.err, "missing.sql: No such file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_keyed_read_takes_its_turn_and_covers_its_own_row_only),
        cmocka_unit_test(a_read_without_a_key_is_verified_for_the_rows_that_it_returns),
        cmocka_unit_test(parameters_prepared_statements_and_the_search_path_are_followed),
        cmocka_unit_test(each_statement_gets_its_line_reason_and_prelude),
        cmocka_unit_test(observe_mode_says_what_enforce_would_refuse),
        cmocka_unit_test(it_changes_nothing_and_waits_for_no_row),
        cmocka_unit_test(wrong_input_gets_the_right_status),
    };
    return cmocka_run_group_tests(tests, start_server, stop_server);
}
