/* From observing real traffic to enforcing what its log suggests. */
#include "tests/unit/audit_kit.h"

#include <signal.h>
#include <stdlib.h>

enum { CLIENTS = 6, SALES_EACH = 15, STOCK = 1000 };

static Postgres server;
static PGconn *direct;

static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){0});
    direct = db_connect(server.port);
    db_run(direct,
           "CREATE TABLE \"Products\" (id int PRIMARY KEY, stock int); INSERT INTO \"Products\" VALUES (1, 0);"
           "CREATE TABLE accounts (id int PRIMARY KEY, balance int); INSERT INTO accounts VALUES (1, 0), (2, 0);"
           "CREATE TABLE uses (voucher int, buyer int); CREATE TABLE bills (number int);"
           "CREATE TABLE stays (room int, starts int, ends int); CREATE EXTENSION btree_gist;"
           "CREATE TABLE orders (id int PRIMARY KEY, total int); INSERT INTO orders VALUES (1, 0)");
    return 0;
}

static int stop_server(void **state)
{
    PQfinish(direct);
    return 0;
}

static const char sale[] =
    "SELECT stock FROM \"Products\" WHERE id = 1 \\gset\n"
    "\\set left :stock - 1\n"
    "\\sleep 2 ms\n"
    "UPDATE \"Products\" SET stock = :left WHERE id = 1 /*controller='carts',user_id='31337'*/;\n";

/* Every sale has to go through. Gives how many of them left no trace. */
static int lost_sales(const Lockgate *proxy, const char *application, const char *script)
{
    db_run(direct, "UPDATE \"Products\" SET stock = %d", STOCK);
    const char *out =
        run_ok("PGAPPNAME=%s %s -n -c%d -t%d --max-tries=10000 -f %s '%s'", application, postgres_program("pgbench"),
               CLIENTS, SALES_EACH, scratch_file("sale.sql", script), proxy->url);
    assert_contains(out, formatted("actually processed: %d/", CLIENTS * SALES_EACH));
    return atoi(db_run(direct, "SELECT stock FROM \"Products\"")) - (STOCK - CLIENTS * SALES_EACH);
}

static void reload(const Lockgate *proxy, size_t times_so_far)
{
    child_signal(proxy->child, SIGHUP);
    WAIT_UNTIL(lockgate_count_records(proxy, "reload", "observed") > times_so_far);
}

static void the_suggested_rules_end_the_observed_race(void **state)
{
    const char *in_transaction = formatted("BEGIN;\n%sCOMMIT;\n", sale);
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = "mode: observe\n"});
    assert_true(lost_sales(&proxy, "checkout", in_transaction) > 0);
    assert_true(lost_sales(&proxy, "kiosk", sale) > 0);
    reload(&proxy, 0);

    const char *report = audit_ok("report %s", proxy.audit_path);
    assert_contains(report, "1. Read, then overwrite on public.Products (stock): ");
    assert_contains(report, "stale, and let through");
    assert_contains(report, "read       SELECT stock FROM \"Products\" WHERE id = $1");
    assert_contains(report, "at         controller=carts\n");
    assert_contains(report, "above 10%: guard the columns");

    const char *rules = audit_ok("suggest %s", proxy.audit_path);
    assert_contains(rules, "guard: [stock]  # stock: changed between a read and a write");
    assert_contains(rules, "application: kiosk}\n    outside_transaction: verify");
    assert_lacks(rules, "application: checkout");
    file_put(proxy.rules_path, rules);
    run_ok("%s check %s", lockgate_program(), proxy.rules_path);
    run_ok("%s check %s --database '%s'", lockgate_program(), proxy.rules_path, server.url);
    reload(&proxy, 1);

    assert_int_equal(lost_sales(&proxy, "checkout", in_transaction), 0);
    assert_int_equal(lost_sales(&proxy, "kiosk", sale), 0);
    lockgate_stop(&proxy);
    assert_contains(kit_fields(proxy.audit_path, "reload", "rules_digest"),
                    run_ok("sha256sum < %s | head -c 64", proxy.rules_path));
    assert_lacks(file_contents(proxy.audit_path), "user_id");
    assert_contains(audit_ok("verify %s", proxy.audit_path), "OK");
}

static void the_suggested_rules_allow_a_deliberate_overwrite_and_no_other(void **state)
{
    static const char count[] = "UPDATE accounts SET balance = 0 WHERE id IN (1, 2)";
    const char *present = "mode: observe\ntables: {accounts: {guard: [balance]}}\n";
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = present});
    PGconn *client = db_connect(proxy.port);
    db_run(client, "%s", count);
    lockgate_wait_for_record(&proxy, "unlocked_write", "observed");
    const char *rules = audit_ok("suggest --rules %s %s", proxy.rules_path, proxy.audit_path);
    assert_contains(rules, "# Nothing in the log would be refused");
    file_put(proxy.rules_path, rules);
    reload(&proxy, 0);
    WAIT_UNTIL(strcmp(db_ask(client, "UPDATE accounts SET balance = 0 WHERE id = 1"), "error LG001") == 0);
    assert_answer(client, count, "UPDATE 2");
    PQfinish(client);
    lockgate_stop(&proxy);
}

static void checks_before_inserts_get_serialize_by_and_constraints_that_run(void **state)
{
    static const char *const script[] = {
        "SELECT 1 FROM uses WHERE voucher = 1 AND buyer = 2",
        "INSERT INTO uses (voucher, buyer) VALUES (1, 2)",
        "SELECT max(number) FROM bills",
        "INSERT INTO bills (number) VALUES (1)",
        "SELECT 1 FROM stays WHERE room = 1 AND starts < 9 AND ends > 5 LIMIT 1",
        "INSERT INTO stays (room, starts, ends) VALUES (1, 5, 9)",
    };
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = "mode: observe\n"});
    PGconn *client = db_connect(proxy.port);
    FOR_EACH (statement, script, COUNT_OF(script))
        db_run(client, "%s", *statement);
    PQfinish(client);
    lockgate_stop(&proxy);
    const char *report = audit_ok("report %s", proxy.audit_path);
    assert_contains(report, "Check, then insert on public.uses");
    assert_contains(report, "key        the whole table\n");
    assert_contains(report, "add UNIQUE (voucher, buyer), and handle its error");

    const char *rules = audit_ok("suggest %s", proxy.audit_path), *path = scratch_file("rules.yaml", rules);
    assert_contains(rules, "  public.uses:\n    serialize_by: [voucher]");
    assert_contains(rules, "  public.bills:\n    serialize_by: table");
    assert_contains(rules, "  public.stays:\n    serialize_by: [room]");
    run_ok("%s check %s --database '%s'", lockgate_program(), path, server.url);
    db_run(direct, "%s", run_ok("sed -n 's/^#   ALTER/ALTER/p' %s", path));
    assert_sqlstate(direct, script[1], "23505");
    assert_answer(direct, "INSERT INTO uses VALUES (1, 3)", "INSERT 0 1");
    assert_sqlstate(direct, script[3], "23505");
    assert_sqlstate(direct, "INSERT INTO stays VALUES (1, 8, 12)", "23P01");
}

static void run_alone(const Lockgate *proxy, const char *first, const char *then)
{
    PGconn *client = db_connect(proxy->port);
    db_run(client, "BEGIN");
    db_run(client, "%s", first);
    db_run(client, "%s", then);
    db_run(client, "COMMIT");
    PQfinish(client);
}

static void opposite_code_paths_show_as_a_cycle_after_one_run_each(void **state)
{
    static const char charge[] = "UPDATE accounts SET balance = balance - 1 WHERE id = 1";
    static const char total[] = "UPDATE orders SET total = total + 1 WHERE id = 1";
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port});
    run_alone(&proxy, charge, total);
    run_alone(&proxy, total, charge);
    lockgate_stop(&proxy);
    const char *report = audit_ok("report %s", proxy.audit_path);
    assert_contains(report, " 1  lock-order cycles");
    assert_contains(report, "Cycle 1: public.accounts -> public.orders -> public.accounts: can deadlock");
    assert_contains(report, "first      UPDATE orders SET total = total + $1 WHERE id = $2\n"
                            "   then       UPDATE accounts SET balance = balance - $1 WHERE id = $2\n");
    const char *rules = audit_ok("suggest %s", proxy.audit_path);
    assert_contains(rules,
                    "- public.accounts\n    - public.orders\n\n# Does not fit: public.orders before public.accounts");
    run_ok("%s check %s --database '%s'", lockgate_program(), scratch_file("rules.yaml", rules), server.url);
}

static void one_code_path_that_takes_rows_both_ways_shows_as_a_cycle(void **state)
{
    static const char low[] = "UPDATE accounts SET balance = balance + 1 WHERE id = 1";
    static const char high[] = "UPDATE accounts SET balance = balance + 1 WHERE id = 2";
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port});
    run_alone(&proxy, low, high);
    run_alone(&proxy, high, low);
    lockgate_stop(&proxy);
    assert_contains(audit_ok("report %s", proxy.audit_path), "Cycle 1: rows of public.accounts in both orders");
}

static void a_deadlock_shows_both_sides(void **state)
{
    static const char charge[] = "UPDATE accounts SET balance = balance - 1 WHERE id = 1";
    static const char total[] = "UPDATE orders SET total = total + 1 WHERE id = 1";
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = "mode: observe\n"});
    PGconn *victim = db_connect(proxy.port), *other = db_connect(proxy.port);
    db_run(victim, "SET deadlock_timeout = '10ms'");
    db_run(other, "SET deadlock_timeout = '1h'");
    db_run(victim, "BEGIN; %s", total);
    db_run(other, "BEGIN; %s", charge);
    db_send(other, "%s", total);
    db_wait_until_blocked(direct, other);
    assert_sqlstate(victim, charge, "40P01");
    assert_string_equal(db_receive(other), "UPDATE 1");
    db_run(other, "COMMIT");
    PQfinish(victim);
    PQfinish(other);
    lockgate_stop(&proxy);
    const char *card = audit_ok("report %s | sed -n '/^1. Deadlock on public.accounts/,/fix/p'", proxy.audit_path);
    assert_contains(card, "first      UPDATE accounts SET balance = balance - $1 WHERE id = $2\n"
                          "   then       UPDATE orders SET total = total + $1 WHERE id = $2\n");
    assert_contains(card, "first      UPDATE orders SET total = total + $1 WHERE id = $2\n"
                          "   then       UPDATE accounts SET balance = balance - $1 WHERE id = $2\n");
    assert_contains(card, "enforcing  replays the victim's transaction");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_suggested_rules_end_the_observed_race),
        cmocka_unit_test(the_suggested_rules_allow_a_deliberate_overwrite_and_no_other),
        cmocka_unit_test(checks_before_inserts_get_serialize_by_and_constraints_that_run),
        cmocka_unit_test(opposite_code_paths_show_as_a_cycle_after_one_run_each),
        cmocka_unit_test(one_code_path_that_takes_rows_both_ways_shows_as_a_cycle),
        cmocka_unit_test(a_deadlock_shows_both_sides),
    };
    return cmocka_run_group_tests(tests, start_server, stop_server);
}
