/* `audit report`. */
#include "report/shorten.h"
#include "report/summary.h"
#include "tests/unit/audit_kit.h"

#include <stdio.h>

static void assert_before(const char *text, const char *first, const char *second)
{
    assert_contains(text, first);
    assert_contains(strstr(text, first), second);
}

static Finding overwrite(const char *table, ReadPlace read)
{
    static const char *const columns[] = {"stock"};
    return (Finding){.rule = RULE_UNLOCKED_WRITE,
                     .action = ACTION_OBSERVED,
                     .table = table,
                     .columns = columns,
                     .column_count = 1,
                     .read = read,
                     .statement = "UPDATE"};
}

static void the_worst_path_comes_first_with_its_read_place_and_fix(void **state)
{
    const char *report = audit_ok("report %s", kit_sample_log("web", "public.products"));
    assert_contains(
        report, "1. Read, then overwrite on public.products (stock): 30 stale, and let through; 70 with no loss seen\n"
                "   read       SELECT stock FROM products WHERE id = $1\n"
                "   write      UPDATE products SET stock = $1 WHERE id = $2\n"
                "   at         controller=carts, action=buy\n"
                "   client     user app, database shop, application web\n");
    assert_before(report, "fix        Read with FOR UPDATE",
                  "2. Read, then overwrite on public.quotas (used): 10 stale");
    assert_contains(report, "40  stale writes let through");
    assert_before(report, "Long and abandoned transactions\n", "longest    61,234 ms");
}

static void above_a_tenth_of_conflicts_the_advice_is_to_guard(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    for (uint64_t stale = 10; stale <= 11; stale++) {
        Finding finding = overwrite(formatted("s.t%d", (int)stale), READ_IN_TRANSACTION);
        kit_add(&kit, 100 - stale, finding);
        kit_add(&kit, 500, overwrite(finding.table, READ_NONE));
        finding.rule = RULE_STALE_WRITE;
        kit_add(&kit, stale, finding);
    }
    kit_add(&kit, 3, (Finding){.rule = RULE_VERSION_CONFLICT, .action = ACTION_OBSERVED, .table = "s.v"});
    kit_close(&kit);
    const char *table = audit_ok("report %s | grep '^s\\.' | tr -s ' '", kit.path);
    assert_string_equal(table, "s.t11 11 89 11.0% 0 0 0 above 10%: guard the columns, so that reads take turns\n"
                               "s.t10 10 90 10.0% 0 0 0 up to 10%: verify and retry\n"
                               "s.v 3 0 - 0 0 0 no rate: version checks that succeed are not logged\n");
}

static Finding write_of(const char *column, const char *statement, ReadPlace read)
{
    static const char *columns[1];
    columns[0] = column;
    Finding finding = overwrite("s.t", read);
    finding.columns = columns;
    finding.statement = statement;
    finding.related = read == READ_NONE ? NULL : "SELECT * FROM t WHERE id = $1";
    return finding;
}

static void losses_come_before_races_and_races_before_guesses(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    Finding blind = write_of("stock", "blind", READ_NONE);
    blind.sqlstate = "LG001";
    kit_add(&kit, 900, blind);
    Finding stale = write_of("updated_unix", "clock", READ_IN_TRANSACTION);
    stale.rule = RULE_STALE_WRITE;
    kit_add(&kit, 800, stale);
    kit_add(&kit, 700,
            write_of("stock", "UPDATE t SET stock = $1, version = $2 WHERE id = $3 AND version = $4", READ_EARLIER));
    kit_add(&kit, 2, write_of("stock", "race", READ_EARLIER));
    stale = write_of("stock", "loss", READ_IN_TRANSACTION);
    stale.rule = RULE_STALE_WRITE;
    kit_add(&kit, 1, stale);
    kit_close(&kit);
    json_t *report = json_loads(audit_ok("report --json %s", kit.path), 0, NULL), *path;
    const char *ranking = "";
    size_t at;
    json_array_foreach (json_object_get(report, "paths"), at, path)
        ranking = formatted("%s%.6s %s %s; ", ranking, record_field(path, "statement"), record_field(path, "evidence"),
                            record_field(path, "enforcing"));
    json_decref(report);
    assert_string_equal(
        ranking, "loss loss waited; race risk waited; clock guess null; blind guess refused; UPDATE none null; ");
    assert_contains(audit_ok("report %s", kit.path), "enforcing  would have refused it (LG001)\n");
}

static void the_fix_fits_the_statement(void **state)
{
    static const char *const cases[][3] = {
        {"stock", "UPDATE t SET stock = $1 WHERE id = $2", "(SET stock = stock - $1)"},
        {"stock", "UPDATE t SET stock = stock - $1 WHERE id = $2", "add AND stock >= the amount"},
        {"lastSeenAt", "UPDATE t SET \"lastSeenAt\" = $1 WHERE id = $2", "None if lastSeenAt is a clock"},
        {"payState", "UPDATE t SET \"payState\" = $1 WHERE id = $2", "add AND \"payState\" = the value that was read"},
        {"num_stars", "UPDATE t SET num_stars = (SELECT count(*) FROM stars) WHERE id = $1", "recount in a later"},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        KitLog kit = kit_open((AuditOptions){0});
        kit_add(&kit, 1, write_of(cases[at][0], cases[at][1], READ_IN_TRANSACTION));
        kit_close(&kit);
        const char *fix = audit_ok("report %s | grep '^   fix'", kit.path);
        assert_contains(fix, cases[at][2]);
        if (at > 0)
            assert_lacks(fix, " - $1");
    }
}

static void cycles_are_found_and_nothing_else_is_one(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    static const char *const pairs[][2] = {{"s.a", "s.b"}, {"s.b", "s.c"},        {"s.c", "s.a"},
                                           {"s.c", "s.d"}, {"s.d", "s.e"},        {"s.c", "s.e"},
                                           {"s.e", "s.e"}, {"advisory:k", "s.z"}, {"s.z", "advisory:k"}};
    FOR_EACH (pair, pairs, COUNT_OF(pairs))
        kit_add_order(&kit, (*pair)[0], (*pair)[1], ROWS_UNSTATED);
    kit_add(&kit, 1, (Finding){.rule = RULE_ORDER_SEEN, .database = "other", .related_table = "s.e", .table = "s.d"});
    kit_add_order(&kit, "s.a", "s.a", ROWS_ASCENDING);
    kit_add_order(&kit, "s.b", "s.b", ROWS_DESCENDING);
    kit_add_order(&kit, "s.c", "s.c", ROWS_DESCENDING);
    kit_add_order(&kit, "s.c", "s.c", ROWS_ASCENDING);
    kit_add_order(&kit, "s.d", "s.d", ROWS_UPGRADED);
    kit_close(&kit);
    assert_string_equal(audit_ok("report %s | grep ^Cycle", kit.path),
                        "Cycle 1: s.a -> s.b -> s.c -> s.a in shop: can deadlock\n"
                        "Cycle 2: advisory:k -> s.z -> advisory:k in shop: can deadlock\n"
                        "Cycle 3: rows of s.c in both orders in shop: can deadlock\n"
                        "Cycle 4: a share lock on s.d is upgraded in shop: can deadlock\n");
    assert_contains(audit_ok("report %s", kit.path),
                    "   order      s.c, then s.a\n   first      UPDATE s.c /* first */\n"
                    "   then       UPDATE s.a /* then */\n");
}

static void an_empty_log_gives_an_empty_report(void **state)
{
    const char *path = scratch_file("log", "");
    assert_contains(audit_ok("report %s", path), "No records.");
    assert_contains(audit_ok("report --html - %s", path), "</html>");
}

static void long_lists_are_shortened_and_all_else_stays(void **state)
{
    static const char *const cases[][2] = {
        {"SELECT a, b, c, Stock, d, e, f, g FROM t", "SELECT a, Stock, ... 5 more, g FROM t"},
        {"SELECT t.a,t.b,t.c,t.d,t.e,t.f,t.g FROM t", "SELECT t.a, ... 5 more,t.g FROM t"},
        {"SELECT a, \"t\".\"b,\" AS \"t_b\", c::text, d as e, f, g, \"t\".\"stock\" AS s, h FROM t",
         "SELECT a, \"t\".\"stock\" AS s, ... 5 more, h FROM t"},
        {"UPDATE t SET a = $1, b = $2, c = $3, d = $4, e = $5, f = $6, n = n + $7, g = $8 WHERE id = $9",
         "UPDATE t SET a = $1, ... 5 more, n = n + $7, g = $8 WHERE id = $9"},
        {"INSERT INTO t (a, b, c, d, e, f, g) VALUES ($1, $2, $3, $4, $5, $6, $7)",
         "INSERT INTO t (a, ... 5 more, g) VALUES ($1, ... 5 more, $7)"},
        {"SELECT a, b, c, stock, d, e, f FROM t", NULL},
        {"SELECT a, b, c, d FROM t ORDER BY e, f, g, h", NULL},
        {"SELECT \"a, b, c, d, e, f, g, h\"", NULL},
        {"SELECT a,, b, \"c, d, e, f, g, h, i", NULL},
        {"", NULL},
    };
    FOR_EACH (pair, cases, COUNT_OF(cases)) {
        Buffer out = {0};
        shorten_lists(&out, (*pair)[0], (const char *[]){"stock"}, 1);
        assert_string_equal(buffer_string(&out), (*pair)[1] ? (*pair)[1] : (*pair)[0]);
        buffer_free(&out);
    }
}

static void a_report_shortens_lists_around_the_columns_at_risk(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    Finding finding = overwrite("s.t", READ_IN_TRANSACTION);
    finding.related = "SELECT a, b, c, stock, d, e, f, g FROM t";
    kit_add(&kit, 1, finding);
    kit_close(&kit);
    assert_contains(audit_ok("report %s", kit.path), "   read       SELECT a, stock, ... 5 more, g FROM t\n");
}

static void rule_changes_are_listed_and_restarts_with_the_same_rules_are_not(void **state)
{
    static const char *const events[] = {
        "\"start\"",
        "\"reload\",\"rules_digest\":\"aaaaaaaaaaaa0000\"",
        "\"reload\",\"rules_digest\":\"aaaaaaaaaaaa0000\"",
        "\"start\",\"rules_digest\":\"aaaaaaaaaaaa0000\"",
        "\"reload\",\"action\":\"refused\",\"rules_digest\":\"aaaaaaaaaaaa0000\",\"detail\":\"r.yaml:3: bad\\n\"",
        "\"start\",\"rules_digest\":\"bbbbbbbbbbbb0000\"",
    };
    const char *log = "";
    for (size_t at = 0; at < COUNT_OF(events); at++)
        log = formatted("%s{\"v\":1,\"time\":\"2020-01-0%zu\",\"rule\":%s}\n", log, at + 1, events[at]);
    const char *path = scratch_file("log", log), *rows = "grep ' 00:00:00  '";
    const char *last_two = "2020-01-05 00:00:00    aaaaaaaaaaaa  a reload failed: r.yaml:3: bad\n"
                           "2020-01-06 00:00:00    bbbbbbbbbbbb  start\n";
    assert_string_equal(audit_ok("report --table any %s | %s", path, rows),
                        formatted("2020-01-01 00:00:00    the defaults  start\n"
                                  "2020-01-02 00:00:00    aaaaaaaaaaaa  reload\n%s",
                                  last_two));
    assert_string_equal(audit_ok("report --since 2020-01-03 %s | %s", path, rows), last_two);
    assert_contains(audit_ok("report --top 2 %s", path), formatted("cause\n%s\n2 earlier", last_two));
}

static void the_page_never_overwrites_a_log(void **state)
{
    const char *path = kit_sample_log("web", "s.t"), *before = file_contents(path);
    assert_int_equal(audit_run("report --html %s %s", path, path).status, 2);
    assert_string_equal(file_contents(path), before);
    audit_ok("report --html %s.html %s", path, path);
    assert_string_equal(run_ok("stat -c %%a %s.html", path), "600\n");
}

static void a_flood_of_statements_takes_bounded_memory_and_hides_no_loss(void **state)
{
    Summary summary = {0};
    Record record = {.rule = RULE_UNLOCKED_WRITE, .action = ACTION_VERIFIED, .event = EVENT_COUNT, .count = 1};
    FOR_EACH (text, record.text, FIELDS)
        *text = text_of("");
    char statement[4000];
    for (int number = 0; number <= 20000; number++) {
        snprintf(statement, sizeof statement, "%3990d", number);
        record.text[FIELD_STATEMENT] = text_of(statement);
        record.time_ms = number * INT64_C(60000);
        if (number == 20000) {
            record.rule = RULE_STALE_WRITE;
            record.action = ACTION_OBSERVED;
        }
        summary_add(&summary, &record);
    }
    assert_in_range(summary.arena.size, 1, 25 << 20);
    assert_int_equal(summary.left_out + HASH_COUNT(summary.paths), 20001);
    uint64_t lost = 0, drawn = 0;
    for (const CodePath *path = keyed_first(summary.paths); path; path = keyed_next(path))
        lost += path->harm == HARM_LOST;
    for (int64_t bar = summary.timeline.first; bar <= summary.timeline.last; bar++)
        drawn += timeline_count(&summary.timeline, bar, SERIES_AT_RISK);
    assert_int_equal(lost, 1);
    assert_int_equal(drawn, 20000);
    assert_int_equal(timeline_count(&summary.timeline, 0, SERIES_AT_RISK), 6 * 60);
    summary_free(&summary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_worst_path_comes_first_with_its_read_place_and_fix),
        cmocka_unit_test(above_a_tenth_of_conflicts_the_advice_is_to_guard),
        cmocka_unit_test(losses_come_before_races_and_races_before_guesses),
        cmocka_unit_test(the_fix_fits_the_statement),
        cmocka_unit_test(cycles_are_found_and_nothing_else_is_one),
        cmocka_unit_test(an_empty_log_gives_an_empty_report),
        cmocka_unit_test(long_lists_are_shortened_and_all_else_stays),
        cmocka_unit_test(a_report_shortens_lists_around_the_columns_at_risk),
        cmocka_unit_test(rule_changes_are_listed_and_restarts_with_the_same_rules_are_not),
        cmocka_unit_test(the_page_never_overwrites_a_log),
        cmocka_unit_test(a_flood_of_statements_takes_bounded_memory_and_hides_no_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
