#include "tests/support/support.h"

static Postgres server;
static PGconn *admin;

static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){.hba = "host all guarded 127.0.0.1/32 scram-sha-256\n"});
    admin = db_connect(server.port);
    db_run(admin, "CREATE ROLE app LOGIN; CREATE ROLE keeper; CREATE ROLE guarded LOGIN PASSWORD 'sesame'");
    return 0;
}

static int stop_server(void **state)
{
    PQfinish(admin);
    return 0;
}

static int start_afresh(void **state)
{
    db_run(admin, "DROP SCHEMA IF EXISTS public, \"o.ther\" CASCADE; CREATE SCHEMA public; CREATE SCHEMA \"o.ther\";"
                  "GRANT USAGE ON SCHEMA public TO PUBLIC;"
                  "CREATE TABLE accounts (id int PRIMARY KEY, owner text, balance numeric, lock_version int);"
                  "CREATE TABLE ledger (id int PRIMARY KEY, account int REFERENCES accounts ON DELETE CASCADE)");
    return 0;
}

static CommandResult check(const char *rules, const char *flags)
{
    return run("%s check %s --database 'postgresql://app@127.0.0.1:%d/postgres' %s", lockgate_program(),
               scratch_file("rules.yaml", rules), server.port, flags);
}

static const char *init_that_passes_check(const char *database)
{
    const char *url = formatted("postgresql://app@127.0.0.1:%d/%s", server.port, database);
    const char *rules = run_ok("%s init --database %s", lockgate_program(), url);
    assert_contains(run_ok("%s check %s --database %s", lockgate_program(), scratch_file("rules.yaml", rules), url),
                    "fits the schema (mode: observe");
    return rules;
}

static void init_finds_counters_versions_ledgers_and_an_order(void **state)
{
    db_run(admin, "CREATE TABLE \"Product\" (id int PRIMARY KEY, \"qtyOnHand\" int, min_stock int, price money);"
                  "CREATE TABLE orders (id int PRIMARY KEY, account int REFERENCES accounts);"
                  "CREATE TABLE items (o int REFERENCES orders, p int REFERENCES \"Product\", quantity int);"
                  "CREATE TABLE catalog (id int PRIMARY KEY); CREATE TABLE keyless (balance int)");
    const char *rules = init_that_passes_check("postgres");
    assert_contains(rules, "  accounts:\n    guard: [balance]  # looks like a balance\n    version: lock_version");
    assert_contains(rules, "  Product:\n    guard: [qtyOnHand] ");
    assert_contains(rules, "  ledger:\n    append_only: true");
    assert_contains(rules, "# keyless has a column to guard, but no primary or unique key");
    assert_contains(rules, "    - Product\n    - accounts\n    - orders\n    - items\n    - ledger\n\n");
    assert_lacks(rules, "quantity");
    assert_lacks(rules, "catalog");
}

static void init_knows_the_names_that_django_gives(void **state)
{
    db_run(admin, "CREATE TABLE django_admin_log (id int); CREATE TABLE shop_ledgerentry (id int)");
    db_run(admin,
           "CREATE TABLE edit_history (id int); CREATE TABLE tokens (id int PRIMARY KEY, last_used_unix bigint)");
    const char *rules = init_that_passes_check("postgres");
    assert_contains(rules, "  shop_ledgerentry:\n    append_only: true");
    assert_contains(rules, "\n# outside_transaction: verify\n");
    assert_lacks(rules, "django_admin_log");
    assert_contains(rules, "  # edit_history looks like a log");
    assert_lacks(rules, "last_used_unix");
}

static void init_passes_check_on_an_awkward_schema(void **state)
{
    db_run(admin, "CREATE TABLE \"o.ther\".accounts (id int PRIMARY KEY, \"stock, \"\"left\"\"\" int);"
                  "CREATE TABLE \"a\nb: #\033\" (id int PRIMARY KEY, balance int, \"Balance\" int);"
                  "CREATE TABLE twin (id int PRIMARY KEY, stock int); CREATE TABLE \"Twin\" (stock int);"
                  "CREATE TABLE \"null\" (id int PRIMARY KEY, other int REFERENCES \"null\", ring int);"
                  "CREATE TABLE ring (id int PRIMARY KEY, n int REFERENCES \"null\", quota int) PARTITION BY HASH (id);"
                  "CREATE TABLE ring_0 PARTITION OF ring FOR VALUES WITH (MODULUS 1, REMAINDER 0);"
                  "ALTER TABLE \"null\" ADD FOREIGN KEY (ring) REFERENCES ring; CREATE TABLE bare ()");
    const char *rules = init_that_passes_check("postgres");
    assert_contains(rules, "  '\"o.ther\".accounts':\n    guard: ['\"stock, \"\"left\"\"\"']");
    assert_contains(rules, "  public.accounts:");
    assert_contains(rules, "- ring  # its foreign keys form a cycle");
    assert_lacks(rules, "ring_0");
    assert_lacks(rules, "\033");
}

static void init_passes_check_on_an_empty_or_sql_ascii_database(void **state)
{
    db_run(admin, "CREATE DATABASE old TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'");
    assert_contains(init_that_passes_check("old"), "No name here suggests a rule");
    PGconn *old = db_connect_with(server.port, "dbname=old client_encoding=SQL_ASCII");
    db_run(old, "CREATE TABLE \"b\xE4r\" (id int PRIMARY KEY, stock int)");
    PQfinish(old);
    assert_contains(init_that_passes_check("old"), "bär");
}

static void check_without_a_database_gives_every_fault(void **state)
{
    CommandResult result = run("%s check %s", lockgate_program(), scratch_file("r.yaml", "mod: observe\nwatch: 1\n"));
    assert_int_equal(result.status, 2);
    assert_contains(result.err, "r.yaml:1: unknown key 'mod'");
    assert_contains(result.err, "r.yaml:2: watch takes");
    const char *out = run_ok("%s check %s", lockgate_program(), scratch_file("r.yaml", "tables: {a: {version: v}}"));
    assert_contains(out, "r.yaml:1: advice: version is demanded only");
    assert_contains(out, "r.yaml: valid");
    assert_contains(run_ok("%s check %s", lockgate_program(), scratch_file("r.yaml", "")), "the file is empty");
}

static void rules_that_do_not_fit_the_schema_fail(void **state)
{
    db_run(admin, "CREATE TABLE keyless (id int, n int); CREATE UNIQUE INDEX ON keyless (id) WHERE id > 0;"
                  "CREATE MATERIALIZED VIEW totals AS TABLE accounts");
    CommandResult result = check("tables:\n  acounts: {}\n  accounts: {guard: balanse, version: v}\n"
                                 "  keyless: {guard: n}\n  totals: {guard: balance}\nlock_order: {tables: shop.ledger}",
                                 "");
    assert_int_equal(result.status, 1);
    assert_contains(result.out, ":2: error: the database postgres has no table acounts; did you mean accounts?");
    assert_contains(result.out, ":3: error: public.accounts has no column balanse; did you mean balance?");
    assert_contains(result.out, ":3: error: public.accounts has no column v;");
    assert_contains(result.out, ":4: error: public.keyless has no usable key");
    assert_contains(result.out, ":5: error: public.totals is a materialized view");
    assert_contains(result.out,
                    ":6: error: the database postgres has no table shop.ledger; did you mean public.ledger?");
    assert_contains(result.out, "6 errors");
}

static void merge_needs_exact_numbers(void **state)
{
    db_run(admin, "CREATE DOMAIN cents AS numeric(14,2); CREATE DOMAIN price AS cents;"
                  "CREATE TABLE totals (id int PRIMARY KEY, a smallint, b price, c float8, d money, e int[])");
    static const char *const RULES[] = {"tables: {totals: {guard: [a, b, c, d, e], strategy: merge}}",
                                        "strategy: merge\ntables: {totals: {guard: [a, b, c, d, e]}}",
                                        ("tables: {totals: {guard: [a, b, c, d, e]}}\n"
                                         "clients: [{match: {user: postgres}, strategy: merge}]"),
                                        "tables: {totals: {guard: [a, b, c, d, e]}, public.totals: {strategy: merge}}"};
    FOR_EACH (rules, RULES, COUNT_OF(RULES)) {
        CommandResult result = check(*rules, "");
        assert_contains(result.out, "error: public.totals.c is no integer or numeric, so it cannot be merged");
        assert_contains(result.out, "3 errors");
        assert_int_equal(result.status, 1);
    }
}

static void ignored_columns_and_the_tables_of_this_databases_clients_are_checked(void **state)
{
    CommandResult result = check("tables: {accounts: {ignore: balanse}}\nclients:\n"
                                 "  - {match: {database: other}, tables: {elsewhere: {append_only: true}}}\n"
                                 "  - {match: {user: app}, tables: {accounts: {}, ledgr: {append_only: true}}}\n",
                                 "");
    assert_contains(result.out, ":1: error: public.accounts has no column balanse; did you mean balance?");
    assert_contains(result.out, ":4: error: the database postgres has no table ledgr; did you mean ledger?");
    assert_contains(result.out, "2 errors");
}

static void advice_alone_is_no_failure(void **state)
{
    db_run(admin, "ALTER TABLE accounts ENABLE ROW LEVEL SECURITY; CREATE TABLE \"o.ther\".accounts ();"
                  "CREATE VIEW recent AS TABLE ledger; CREATE TABLE heir () INHERITS (accounts);"
                  "CREATE FUNCTION post() RETURNS trigger LANGUAGE plpgsql AS"
                  " 'BEGIN UPDATE ONLY public . Accounts SET balance = 0; INSERT INTO ledger VALUES (1); END';"
                  "CREATE TRIGGER posting BEFORE UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION post()");
    CommandResult result = check("tables: {accounts: {guard: balance}, heir: {guard: balance}, recent: {}, "
                                 "ledger: {append_only: true}}\nclients: [{match: {user: [app, migrater]}}]",
                                 "");
    assert_int_equal(result.status, 0);
    assert_contains(result.out, "advice: public.accounts has row-level security");
    assert_contains(result.out, "advice: \"o.ther\".accounts has no column balance");
    assert_contains(result.out, "advice: public.recent is a view");
    assert_contains(result.out,
                    "the function public.post() (trigger posting on public.accounts) changes public.accounts");
    assert_contains(result.out, "the trigger posting on public.accounts can change");
    assert_contains(result.out, ":2: advice: this server has no user that matches migrater");
    assert_lacks(result.out, "changes public.ledger");
    assert_lacks(result.out, "matches app");
}

static void the_printed_sql_runs_and_closes_the_gaps(void **state)
{
    const char *rules =
        "tables:\n  accounts: {guard: balance}\n  ledger: {append_only: true}\n  log: {append_only: true}\n"
        "  \"\\\"a\\\\\\n\\eb\\\"\": {guard: [order]}\n";
    db_run(admin, "CREATE TABLE \"a\\\n\033b\" (id int PRIMARY KEY, \"order\" money);"
                  "CREATE TABLE log (id int) PARTITION BY HASH (id);"
                  "CREATE TABLE log_0 PARTITION OF log FOR VALUES WITH (MODULUS 1, REMAINDER 0);"
                  "ALTER TABLE ledger OWNER TO keeper; GRANT ALL ON ledger, accounts TO app WITH GRANT OPTION;"
                  "GRANT UPDATE (id) ON log_0 TO PUBLIC; INSERT INTO accounts VALUES (1, 'a', -5), (2, 'b', 5);"
                  "CREATE PROCEDURE purge(int) SECURITY DEFINER BEGIN ATOMIC DELETE FROM ledger; END;"
                  "CREATE FUNCTION put() RETURNS void LANGUAGE sql AS"
                  " 'INSERT INTO \"accounts\" VALUES (1) ON CONFLICT (id) DO UPDATE SET balance = 1'");
    const char *script = check(rules, "--sql").out;
    assert_lacks(script, "\033");
    db_run(admin, "%s", script);
    assert_contains(check(rules, "").out, "changes public.ledger");
    assert_lacks(check(rules, "").out, "\n    ");

    PGconn *app = db_connect_with(server.port, "user=app");
    assert_answer(app, "INSERT INTO ledger VALUES (1, 2)", "INSERT 0 1");
    assert_sqlstate(app, "UPDATE accounts SET balance = -1 WHERE id = 2", "23514");
    assert_sqlstate(app, "DELETE FROM accounts WHERE id = 2", "23503");
    const char *forbidden[] = {"DELETE FROM ledger", "UPDATE log_0 SET id = 1", "CALL purge(1)", "SELECT put()"};
    FOR_EACH (sql, forbidden, COUNT_OF(forbidden))
        assert_sqlstate(app, *sql, "42501");
    PQfinish(app);
}

static void the_environment_and_pgpass_can_name_the_database(void **state)
{
    const char *passwords = scratch_file("pgpass", "*:*:*:guarded:sesame\n");
    const char *environment = formatted(
        "env PGHOST=127.0.0.1 PGPORT=%d PGUSER=guarded PGDATABASE=postgres PGPASSFILE=%s", server.port, passwords);
    run_ok("chmod 600 %s", passwords);
    const char *rules = run_ok("%s %s init", environment, lockgate_program());
    assert_contains(run_ok("%s %s check %s -d ''", environment, lockgate_program(), scratch_file("r.yaml", rules)),
                    "fits the schema");
}

static void no_error_shows_a_password(void **state)
{
    const char *starts[] = {
        "--database postgresql://guarded:hunter2",
        "--database postgresql://guarded:hunter2%zz",
        "--database postgresql://guarded:x@hunter2",
        "--database postgresql://guarded:hunter2/x",
        formatted("--database postgresql://guarded:%d/hunter2", server.port),
        "--database postgress://guarded:hunter2",
        "--databse=postgresql://guarded:hunter2",
        "postgresql://guarded:hunter2",
    };
    FOR_EACH (start, starts, COUNT_OF(starts)) {
        /* However the URL is misread, only the test's own server can be reached. */
        CommandResult result = run("env PGHOSTADDR=127.0.0.1 PGPORT=%d %s init %s@127.0.0.1:%d/postgres", server.port,
                                   lockgate_program(), *start, server.port);
        assert_int_not_equal(result.status, 0);
        assert_contains(result.err, start == starts ? "password authentication failed" : "lockgate");
        assert_lacks(result.err, "hunter2");
    }
}

static void wrong_usage_says_what_to_do(void **state)
{
    const char *wrong[] = {"check", "check a b", "check a --sql", "check a --database", "check -x a", "init a"};
    FOR_EACH (words, wrong, COUNT_OF(wrong)) {
        CommandResult result = run("%s %s", lockgate_program(), *words);
        assert_int_equal(result.status, 2);
        assert_contains(result.err, "'lockgate ");
    }
    assert_contains(run_ok("%s init --help", lockgate_program()), "Examples:");
    assert_contains(run_ok("%s check --help", lockgate_program()), "Examples:");
}

#define TEST(name) cmocka_unit_test_setup(name, start_afresh)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(init_finds_counters_versions_ledgers_and_an_order),
        TEST(init_knows_the_names_that_django_gives),
        TEST(init_passes_check_on_an_awkward_schema),
        TEST(init_passes_check_on_an_empty_or_sql_ascii_database),
        TEST(check_without_a_database_gives_every_fault),
        TEST(rules_that_do_not_fit_the_schema_fail),
        TEST(merge_needs_exact_numbers),
        TEST(ignored_columns_and_the_tables_of_this_databases_clients_are_checked),
        TEST(advice_alone_is_no_failure),
        TEST(the_printed_sql_runs_and_closes_the_gaps),
        TEST(the_environment_and_pgpass_can_name_the_database),
        TEST(no_error_shows_a_password),
        TEST(wrong_usage_says_what_to_do),
    };
    return cmocka_run_group_tests(tests, start_server, stop_server);
}
