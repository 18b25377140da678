/* `audit suggest`. */
#include "config/rules.h"
#include "tests/unit/audit_kit.h"

/* The column's name lasts until the next call. */
static Finding overwrite(const char *table, const char *column, ReadPlace read)
{
    static const char *columns[1];
    columns[0] = column;
    return (Finding){.rule = RULE_UNLOCKED_WRITE,
                     .action = ACTION_OBSERVED,
                     .table = table,
                     .columns = columns,
                     .column_count = 1,
                     .read = read,
                     .statement = formatted("UPDATE t SET %s = $1 WHERE id = $2", column)};
}

static const Rules *suggested_rules(const char *flags, const char *path)
{
    const char *yaml = audit_ok("suggest %s %s", flags, path);
    Buffer faults = {0};
    const Rules *rules = rules_parse(text_of(yaml), "suggested", &faults);
    if (!rules)
        FAIL("%s\n%s", buffer_string(&faults), yaml);
    buffer_free(&faults);
    return rules;
}

static void an_empty_log_gives_valid_rules_in_either_mode(void **state)
{
    for (Mode mode = MODE_ENFORCE; mode <= MODE_OBSERVE; mode++) {
        const Rules *rules = suggested_rules(mode == MODE_OBSERVE ? "--observe" : "", scratch_file("log", ""));
        assert_int_equal(rules->defaults.mode, mode);
        rules_release(rules);
    }
}

static void a_guard_needs_evidence_and_is_never_on_a_clock(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    kit_add(&kit, 50, overwrite("s.t", "price", READ_IN_TRANSACTION));
    kit_add(&kit, 50, overwrite("s.t", "credit", READ_NONE));
    kit_add(&kit, 1, overwrite("s.t", "stock", READ_IN_TRANSACTION));
    kit_add(&kit, 1, overwrite("s.u", "items", READ_IN_TRANSACTION));
    kit_add(&kit, 1, overwrite("s.u", "max_items", READ_IN_TRANSACTION));
    Finding pooled = overwrite("s.v", "num_stars", READ_POOLED);
    pooled.rule = RULE_STALE_WRITE;
    kit_add(&kit, 1, pooled);
    static const char *const stale[] = {"likes", "updated_unix", "last_used"};
    FOR_EACH (name, stale, COUNT_OF(stale)) {
        Finding finding = overwrite("s.t", *name, READ_IN_TRANSACTION);
        finding.rule = RULE_STALE_WRITE;
        finding.sqlstate = name == stale ? "40001" : NULL;
        kit_add(&kit, 1, finding);
    }
    kit_close(&kit);
    const char *yaml = audit_ok("suggest %s", kit.path);
    assert_contains(yaml, "now and then:\n#   40001 s.t: races lost: 1. Turns prevent most; retry the rest\n#     "
                          "UPDATE t SET likes = $1");
    assert_lacks(yaml, "num_stars");
    assert_contains(yaml, "guard: [stock, likes]  # stock: read, then overwritten; likes: changed between");
    assert_contains(yaml, "guard: [items]");
    assert_contains(yaml, "#   ALTER TABLE s.t ADD CHECK (stock >= 0);");
    assert_lacks(yaml, "merge");
}

static void merge_is_only_mentioned_in_a_comment(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    Finding finding = overwrite("s.t", "stock", READ_IN_TRANSACTION);
    finding.rule = RULE_STALE_WRITE;
    kit_add(&kit, 1, finding);
    kit_close(&kit);
    const char *yaml = audit_ok("suggest %s", kit.path);
    assert_contains(yaml, "\n# Where each write only adds or takes an amount, `strategy: merge`");
    assert_ptr_equal(strstr(strstr(yaml, "merge") + 1, "merge"), NULL);
}

/* The column's name lasts until the next call. */
static Finding checked_insert(const char *table, const char *column, const char *read, ReadPlace place)
{
    Finding finding = overwrite(formatted("s.%s", table), column, place);
    finding.rule = RULE_UNLOCKED_CHECK;
    finding.related = read;
    finding.statement = formatted("INSERT INTO %s (%s) VALUES ($1)", table, column);
    return finding;
}

static void serialize_by_needs_each_read_that_it_binds_to_be_a_check(void **state)
{
    static const struct {
        const char *table, *column, *read;
        ReadPlace place;
    } seen[] = {
        {"uses", "buyer", "SELECT count(*) FROM uses WHERE voucher = $1 AND buyer = $2", READ_IN_TRANSACTION},
        {"uses", "voucher", "SELECT count(*) FROM uses WHERE voucher = $1", READ_IN_TRANSACTION},
        {"uses", "voucher", "SELECT count(*) FROM uses WHERE voucher = $1", READ_POOLED},
        {"seats", "flight", "SELECT $1 FROM seats WHERE flight = $2 AND is_held = $3 LIMIT $4", READ_IN_TRANSACTION},
        {"notes", "post_id", "SELECT * FROM notes WHERE post_id = $1", READ_IN_TRANSACTION},
        {"likes", "post", "SELECT $1 FROM likes WHERE post = $2 AND fan = $3", READ_IN_TRANSACTION},
        {"likes", "post", "SELECT fan FROM likes WHERE post = $1 ORDER BY fan", READ_IN_TRANSACTION},
        {"hours", "task", "SELECT sum(spent) FROM hours WHERE task = $1", READ_EARLIER},
    };
    KitLog kit = kit_open((AuditOptions){0});
    FOR_EACH (each, seen, COUNT_OF(seen))
        kit_add(&kit, 1, checked_insert(each->table, each->column, each->read, each->place));
    kit_close(&kit);
    assert_string_equal(
        audit_ok("suggest %s | sed -n '/^tables/,$p' | sed 's/  # .*//; /^# [A-Z]/d; /^$/d'; echo end", kit.path),
        "tables:\n  s.uses:\n    serialize_by: [voucher]\n  s.seats:\n    serialize_by: [flight]\n"
        "#   s.likes: {serialize_by: [post]}\n#   s.hours: {serialize_by: [task]}\n"
        "#   ALTER TABLE s.uses ADD UNIQUE (buyer, voucher);  -- if there may be only one\nend\n");
}

static void one_stray_read_does_not_make_a_client_a_pool(void **state)
{
    static const char read[] = "SELECT sum(spent) FROM hours WHERE task = $1";
    KitLog kit = kit_open((AuditOptions){0});
    kit_add(&kit, 20, checked_insert("hours", "task", read, READ_EARLIER));
    kit_add(&kit, 1, checked_insert("hours", "task", read, READ_POOLED));
    kit_close(&kit);
    assert_contains(audit_ok("suggest %s", kit.path), "  s.hours:\n    serialize_by: [task]");
}

static void a_serialize_by_that_fails_writes_after_a_page_comes_first(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    Finding finding = checked_insert("notes", "post", "SELECT * FROM notes WHERE post = $1 ORDER BY id", READ_EARLIER);
    finding.rule = RULE_STALE_CHECK;
    finding.sqlstate = "40001";
    finding.column_count = 0;
    kit_add(&kit, 1, finding);
    kit_close(&kit);
    const char *rules = scratch_file("rules.yaml", "tables: {notes: {serialize_by: [post]}}\n");
    assert_contains(audit_ok("suggest --rules %s %s", rules, kit.path),
                    "Change these first:\n#   40001 s.notes: under serialize_by it fails");
}

static const char PRESENT[] = "mode: observe\n"
                              "timeouts: &short {lock: 500 ms}\n"
                              "Tables:\n"
                              "  T: {guard: balance, version: v}\n"
                              "  '\"a.b\"': {append_only: yes}\n"
                              "lock_order: {tables: [u, t]}\n"
                              "clients:\n"
                              "  - {match: {user: 'migr*'}, mode: observe}\n"
                              "  - {match: {application: [web]}, timeouts: {<<: *short, transaction: 2s}}\n";

static void the_present_rules_are_kept_and_extended(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    kit_add(&kit, 1, overwrite("s.t", "stock", READ_EARLIER));
    kit_add_order(&kit, "s.t", "s.x", ROWS_UNSTATED);
    kit_add_order(&kit, "s.x", "s.t", ROWS_UNSTATED);
    kit_add_order(&kit, "s.x", "s.y", ROWS_UNSTATED);
    kit_close(&kit);
    const char *flags = formatted("--rules %s", scratch_file("rules.yaml", PRESENT));
    const Rules *rules = suggested_rules(flags, kit.path);
    const TableRule *table = rules_next_for_table(rules, "s", "t", NULL);
    assert_int_equal(table->guard_count, 2);
    assert_string_equal(formatted("%s %s %s", table->guard[0], table->guard[1], table->version), "balance stock v");
    assert_int_equal(table->rank, 2);
    assert_int_equal(rules_next_for_table(rules, "s", "x", NULL)->rank, 3);
    assert_null(rules_next_for_table(rules, "s", "y", NULL));
    assert_true(rules_next_for_table(rules, "s", "a.b", NULL)->append_only);
    const ClientPolicy *web = rules_for_client(rules, &(ClientIdentity){"app", "shop", "web", "local"});
    assert_true(web->mode == MODE_ENFORCE && web->outside_transaction == OUTSIDE_VERIFY);
    assert_true(web->timeouts.lock == 500 && web->timeouts.transaction == 2000);
    assert_int_equal(rules_for_client(rules, &(ClientIdentity){"migrator", "shop", "", "local"})->mode, MODE_OBSERVE);
    rules_release(rules);

    const char *once = scratch_file("once.yaml", audit_ok("suggest %s %s", flags, kit.path));
    assert_string_equal(audit_ok("suggest --rules %s %s | sed 's/ *#.*//' | tr -d ' \n[],-'", once, kit.path),
                        run_ok("sed 's/ *#.*//' %s | tr -d ' \n[],-'", once));
}

static void a_bad_or_emptied_rules_file_is_not_extended(void **state)
{
    const char *log = scratch_file("log", ""), *path = scratch_file("rules.yaml", "tables: {t: {gaurd: [n]}}\n");
    CommandResult result = audit_run("suggest --rules %s %s", path, log);
    assert_int_equal(result.status, 2);
    assert_contains(result.err, "rules.yaml:1: unknown key 'gaurd'");
    assert_contains(audit_run("suggest --rules %s %s > %s", path, log, path).err, "the file is empty");
}

static void what_would_be_refused_comes_first(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    Finding finding = overwrite("s.t", "stock", READ_IN_TRANSACTION);
    finding.fingerprint = 0x3f9a0c1d22e4b7a5;
    kit_add(&kit, 9, finding);
    finding.read = READ_NONE;
    finding.application = "admin";
    kit_add(&kit, 2, finding);
    Finding change = {.rule = RULE_APPEND_ONLY,
                      .action = ACTION_OBSERVED,
                      .sqlstate = "LG004",
                      .table = "s.ledger",
                      .statement = "DELETE FROM ledger"};
    kit_add(&kit, 1, change);
    change.user = "migrator";
    change.statement = "TRUNCATE ledger";
    kit_add(&kit, 1, change);
    kit_close(&kit);
    const char *yaml = audit_ok("suggest --rules %s %s", scratch_file("rules.yaml", PRESENT), kit.path);
    assert_ptr_equal(strstr(yaml, "# Would still be refused. Change these first:\n#   LG001 s.t: the same statement"),
                     yaml);
    assert_contains(yaml, "#     user app, database shop, application admin; seen: 2\n"
                          "#   LG004 s.ledger: append_only\n#     DELETE FROM ledger\n");
    assert_lacks(yaml, "TRUNCATE");
    assert_lacks(yaml, "allow:");
}

static void a_pool_is_allowed_only_what_verify_still_refuses(void **state)
{
    static const char record[] =
        "{\"v\":1,\"time\":\"2020-01-0%d\",\"rule\":\"unlocked_write\",\"action\":\"observed\","
        "\"user\":\"a\",\"database\":\"d\",\"table\":\"s.t\",\"columns\":[\"status\"],\"fingerprint\":"
        "\"3f9a0c1d22e4b7a5\",%s}\n";
    static const char refused[] = "\"read\":\"none\",\"sqlstate\":\"LG001\"",
                      guard[] = "tables: {t: {guard: status}}\n";
    const char *first = formatted("%s%s", formatted(record, 1, "\"read\":\"earlier\",\"related\":\"SELECT\""),
                                  formatted(record, 1, refused));
    const char *yaml = audit_ok("suggest --rules %s %s", scratch_file("rules", guard), scratch_file("log", first));
    assert_contains(yaml, "outside_transaction: verify");
    assert_lacks(yaml, "allow:");

    const char *rules = scratch_file("rules", yaml);
    first = formatted("%s{\"v\":1,\"time\":\"2020-01-02\",\"rule\":\"reload\"}\n", first);
    yaml = audit_ok("suggest --rules %s %s", rules,
                    scratch_file("log", formatted("%s%s", first, formatted(record, 3, "\"read\":\"none\""))));
    assert_contains(yaml, "# Nothing in the log would be refused");
    assert_contains(yaml, "now and then:\n#   LG001 s.t: it has passed on other connections' reads");
    assert_lacks(yaml, "allow:");
    yaml = audit_ok("suggest --rules %s %s", rules,
                    scratch_file("log", formatted("%s%s", first, formatted(record, 3, refused))));
    assert_contains(yaml, "allow:\n  - fingerprint: 3f9a0c1d22e4b7a5");
}

static void the_suggested_order_follows_most_traffic_and_names_the_rest(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    kit_add_order(&kit, "s.b", "s.a", ROWS_UNSTATED);
    kit_add_order(&kit, "s.a", "s.b", ROWS_UNSTATED);
    kit_add_order(&kit, "s.a", "s.b", ROWS_UNSTATED);
    kit_add_order(&kit, "s.z", "s.a", ROWS_UNSTATED);
    kit_add_order(&kit, "advisory:k", "s.z", ROWS_UNSTATED);
    kit_add_order(&kit, "pg_temp_3.t", "s.z", ROWS_UNSTATED);
    kit_close(&kit);
    assert_contains(audit_ok("suggest %s", kit.path),
                    "\n    - s.z\n    - s.a\n    - s.b\n\n# Does not fit: s.b before s.a\n"
                    "#   first  UPDATE s.b /* first */\n#   then   UPDATE s.a /* then */\n");
}

static void only_clients_that_read_outside_the_transaction_may_verify(void **state)
{
    static const struct {
        const char *application;
        ReadPlace read;
        OutsideTransaction expected;
    } cases[] = {
        {"django", READ_EARLIER, OUTSIDE_VERIFY},         {"", READ_EARLIER, OUTSIDE_VERIFY},
        {"a: \"[b]?\\\nc", READ_EARLIER, OUTSIDE_VERIFY}, {"tx ", READ_EARLIER, OUTSIDE_REJECT},
        {"prisma", READ_POOLED, OUTSIDE_VERIFY},          {"blind", READ_NONE, OUTSIDE_REJECT},
        {"tx", READ_IN_TRANSACTION, OUTSIDE_REJECT},      {"*", READ_EARLIER, OUTSIDE_REJECT},
    };
    KitLog kit = kit_open((AuditOptions){0});
    FOR_EACH (client, cases, COUNT_OF(cases)) {
        Finding finding = overwrite("s.t", "stock", client->read);
        finding.application = client->application;
        kit_add(&kit, 2, finding);
    }
    kit_close(&kit);
    const Rules *rules = suggested_rules("", kit.path);
    FOR_EACH (client, cases, COUNT_OF(cases)) {
        ClientIdentity identity = {"app", "shop", client->application, "local"};
        assert_int_equal(rules_for_client(rules, &identity)->outside_transaction, client->expected);
    }
    rules_release(rules);
    assert_contains(audit_ok("suggest %s", kit.path), "no `match` names this client");
}

static void any_name_comes_back_from_the_suggested_rules(void **state)
{
    static const char *const names[] = {"Order Items",    "a.b", "null", "x: [y] #z", "it's \"q\"",
                                        "\xc3\xa9\n\x01", "*",   "- a"};
    KitLog kit = kit_open((AuditOptions){0});
    FOR_EACH (name, names, COUNT_OF(names)) {
        Finding finding = overwrite(formatted("s.%s", *name), *name, READ_IN_TRANSACTION);
        finding.rule = RULE_STALE_WRITE;
        kit_add(&kit, 1, finding);
        finding.database = "other";
        kit_add(&kit, 1, finding);
        kit_add_order(&kit, "S.ORDER ITEMS", finding.table, ROWS_DESCENDING);
    }
    kit_close(&kit);
    const Rules *rules = suggested_rules("", kit.path);
    assert_int_equal(rules->table_count, COUNT_OF(names));
    FOR_EACH (name, names, COUNT_OF(names)) {
        const TableRule *rule = rules_next_for_table(rules, "s", *name, NULL);
        assert_true(rule && rule->rank && rule->guard_count == 1);
        assert_string_equal(rule->guard[0], *name);
    }
    rules_release(rules);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_log_gives_valid_rules_in_either_mode),
        cmocka_unit_test(a_guard_needs_evidence_and_is_never_on_a_clock),
        cmocka_unit_test(merge_is_only_mentioned_in_a_comment),
        cmocka_unit_test(serialize_by_needs_each_read_that_it_binds_to_be_a_check),
        cmocka_unit_test(one_stray_read_does_not_make_a_client_a_pool),
        cmocka_unit_test(a_serialize_by_that_fails_writes_after_a_page_comes_first),
        cmocka_unit_test(the_present_rules_are_kept_and_extended),
        cmocka_unit_test(a_bad_or_emptied_rules_file_is_not_extended),
        cmocka_unit_test(what_would_be_refused_comes_first),
        cmocka_unit_test(a_pool_is_allowed_only_what_verify_still_refuses),
        cmocka_unit_test(the_suggested_order_follows_most_traffic_and_names_the_rest),
        cmocka_unit_test(only_clients_that_read_outside_the_transaction_may_verify),
        cmocka_unit_test(any_name_comes_back_from_the_suggested_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
