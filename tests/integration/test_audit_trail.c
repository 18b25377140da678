/* What an auditor can tell from the log, and whether the line in a refusal's hint does what it says. */
#include "tests/support/support.h"

#define AUDITED "tables: {items: {guard: [qty], audit_writes: true}}\naudit_tags: [user_id]\n"

static Postgres server;
static PGconn *direct, *client;
static Lockgate proxy;

static void start(const char *rules)
{
    db_run(direct, "DROP TABLE IF EXISTS items; CREATE TABLE items (id int PRIMARY KEY, qty int, owner text);"
                   "INSERT INTO items SELECT id, 10, 'owner' || id / 2 FROM generate_series(1, 1000) id");
    proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = rules});
    client = db_connect(proxy.port);
}

static void stop(void)
{
    PQfinish(client);
    lockgate_stop(&proxy);
}

/* One line for each committed_write of the finished log, with these two fields. */
static const char *list_writes(const char *first, const char *second)
{
    const char *list = "";
    for (const char *rest = file_contents(proxy.audit_path); rest && *rest;) {
        json_t *record = json_loads(string_cut(rest, "\n", &rest), 0, NULL);
        if (strcmp(record_field(record, "rule"), "committed_write") == 0)
            list = formatted("%s%s %s\n", list, record_field(record, first), record_field(record, second));
        json_decref(record);
    }
    return list;
}

static void only_committed_writes_of_guarded_columns_are_recorded(void **state)
{
    start(AUDITED);
    db_run(client, "UPDATE items SET qty = qty - 1 WHERE id = 1");
    db_run(client, "UPDATE items SET owner = 'x' WHERE id = 2");
    db_run(client, "UPDATE items SET qty = qty - 1 WHERE id = 5000");
    db_run(client, "BEGIN; UPDATE items SET qty = qty - 1 WHERE id = 3; ROLLBACK");
    assert_sqlstate(client, "UPDATE items SET qty = qty - 1 WHERE id = 4; SELECT 1 / 0", "22012");
    db_run(client,
           "BEGIN; UPDATE items SET qty = qty - 1 WHERE id = 5; SAVEPOINT s;"
           "UPDATE items SET qty = qty - 1 WHERE id = 6; ROLLBACK TO s; DELETE FROM items WHERE id = 7; COMMIT");
    db_run(client, "UPDATE items SET qty = qty - 1 WHERE owner = 'owner4'");
    db_run(client, "INSERT INTO items VALUES (2000, 1, 'new')");
    db_run(client, "BEGIN; UPDATE items SET qty = qty - 1 WHERE id = 10");
    stop();
    assert_string_equal(list_writes("keys", "row_count"), "[{\"id\":\"1\"}] 1\n"
                                                          "[{\"id\":\"5\"}] 1\n"
                                                          "[{\"id\":\"7\"}] 1\n"
                                                          "[{\"id\":\"8\"},{\"id\":\"9\"}] 2\n"
                                                          "[{\"id\":\"2000\"}] 1\n");
}

static void a_write_through_a_view_has_the_key_of_the_table(void **state)
{
    start(AUDITED);
    db_run(client, "CREATE VIEW stock AS SELECT id AS item, qty AS units FROM items");
    db_run(client, "UPDATE stock SET units = units - 1 WHERE item = 7");
    db_run(client, "DROP VIEW stock");
    stop();
    assert_string_equal(list_writes("keys", "columns"), "[{\"id\":\"7\"}] [\"qty\"]\n");
}

static void a_bulk_write_has_every_key_on_record(void **state)
{
    start(AUDITED);
    db_run(client, "UPDATE items SET qty = qty + 1");
    stop();
    size_t count = 0;
    for (const char *at = list_writes("keys", "row_count"); (at = strstr(at, "{\"id\"")); at++)
        count++;
    assert_int_equal(count, 1000);
}

static void a_record_says_who_and_why_and_the_start_has_the_rules(void **state)
{
    start(AUDITED);
    db_run(client, "UPDATE items SET qty = 987654 WHERE id = 1 /*user_id='42',session_id='secret'*/"
                   "/*lockgate='allow',reason='stock%%20take'*/");
    db_run(client, "UPDATE items SET qty = 987654 WHERE id = 1 /*lockgate='allow',user_id='43'*/");
    const json_t *allowed = lockgate_wait_for_record(&proxy, "unlocked_write", "allowed");
    assert_string_equal(record_field(allowed, "reason"), "stock take");
    assert_string_equal(record_field(allowed, "backend_pid"), formatted("%d", PQbackendPID(client)));
    assert_string_equal(record_field(lockgate_wait_for_record(&proxy, "start", NULL), "rules"), AUDITED);
    stop();
    assert_string_equal(list_writes("audit_tags", "reason"),
                        "{\"user_id\":\"42\"} stock take\n{\"user_id\":\"43\"} \n");
    assert_lacks(file_contents(proxy.audit_path), "secret");
    assert_lacks(file_contents(proxy.audit_path), "987654");
    run_ok("%s audit verify %s", lockgate_program(), proxy.audit_path);
    run_ok("%s audit report %s", lockgate_program(), proxy.audit_path);
}

static void assert_hint_lets_through(const char *rules, const char *sql, const char *sqlstate, const char *answer)
{
    static const char LEAD[] = "add to the rules: ";
    start(rules);
    assert_sqlstate(client, sql, sqlstate);
    const char *hint = formatted("%s", db_error_field(PG_DIAG_MESSAGE_HINT));
    assert_contains(hint, LEAD);
    stop();
    const char *line = strstr(hint, LEAD) + strlen(LEAD);
    bool adds_table = strncmp(line, "tables: {", strlen("tables: {")) == 0;
    start(adds_table ? formatted("%.*s, %s", (int)strlen(rules) - 1, rules, line + strlen("tables: {"))
                     : formatted("%s\n%s", rules, line));
    assert_answer(client, sql, answer);
    stop();
}

static void the_line_in_a_hint_lets_the_statement_through(void **state)
{
    assert_hint_lets_through("tables: {items: {guard: [qty]}}", "UPDATE items SET qty = 5 WHERE id = 1", "LG001",
                             "UPDATE 1");
    assert_contains(file_contents(proxy.audit_path), "\"reason\":\"WHY\"");
    assert_hint_lets_through("tables: {items: {guard: [qty]}}", "DO 'BEGIN UPDATE items SET qty = 5; END'", "LG006",
                             "DO");
    assert_hint_lets_through("tables: {items: {append_only: true}}", "DELETE FROM items WHERE id = 1", "LG004",
                             "DELETE 1");
    assert_hint_lets_through("tables: {items: {append_only: true}}", "DROP TABLE items", "LG004", "DROP TABLE");
}

static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){0});
    direct = db_connect(server.port);
    return 0;
}

static int leave_server(void **state)
{
    PQfinish(direct);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_committed_writes_of_guarded_columns_are_recorded),
        cmocka_unit_test(a_write_through_a_view_has_the_key_of_the_table),
        cmocka_unit_test(a_bulk_write_has_every_key_on_record),
        cmocka_unit_test(a_record_says_who_and_why_and_the_start_has_the_rules),
        cmocka_unit_test(the_line_in_a_hint_lets_the_statement_through),
    };
    return cmocka_run_group_tests(tests, start_server, leave_server);
}
