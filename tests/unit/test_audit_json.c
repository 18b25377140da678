/* `audit report --json`. */
#include "tests/unit/audit_kit.h"

#include <stdlib.h>

static json_t *report_of(const char *arguments)
{
    const char *text = audit_ok("report --json %s", arguments);
    json_error_t error;
    json_t *report = json_loads(text, 0, &error);
    if (!report)
        FAIL("%s: %s", error.text, text);
    return report;
}

/* The value at a path such as "paths.0.table", as record_field() gives it. */
static const char *member(const json_t *value, const char *path)
{
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        value = json_is_array(value) ? json_array_get(value, strtoul(path, NULL, 10))
                                     : json_object_getn(value, path, (size_t)(dot - path));
    return record_field(value, path);
}

static void it_has_what_the_text_has_as_data(void **state)
{
    static const char *const cases[][2] = {
        {"records", "16"},
        {"chain.holds", "true"},
        {"totals.0.rule", "stale_write"},
        {"totals.0.count", "40"},
        {"paths.0.table", "public.products"},
        {"paths.0.columns", "[\"stock\"]"},
        {"paths.0.harm", "lost"},
        {"paths.0.count", "100"},
        {"paths.0.related", "SELECT stock FROM products WHERE id = $1"},
        {"paths.0.at", "controller=carts, action=buy"},
        {"paths.0.outcomes.1.rule", "stale_write"},
        {"paths.0.outcomes.1.count", "30"},
        {"paths.1.at", "null"},
        {"transactions.0.longest_ms", "61234"},
        {"tables.0.conflicts", "30"},
        {"cycles.0.orders.1.first", "public.products"},
        {"cycles.0.orders.1.statements.0.then", "UPDATE public.orders /* then */"},
        {"cycles.1.orders.1.rows", "descending"},
        {"rule_changes.0.cause", "start"},
        {"rule_changes.0.rules_digest", "null"},
    };
    const char *path = kit_sample_log("web", "public.products");
    json_t *report = report_of(path);
    FOR_EACH (pair, cases, COUNT_OF(cases))
        assert_string_equal(member(report, (*pair)[0]), (*pair)[1]);
    json_decref(report);
    assert_contains(audit_ok("report --json %s", path), "\"conflict_rate\":0.3,");
}

static void lists_and_statements_are_whole_and_odd_names_stay_text(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    const char *statement = "SELECT a, b, c, d, e, f, g, h FROM t";
    for (int number = 0; number < 30; number++)
        kit_add(&kit, 1,
                (Finding){.table = formatted("s.t%d", number),
                          .statement = statement,
                          .application = "\"\x1b\xff",
                          .columns = (const char *[]){"x, y", "z"},
                          .column_count = 2});
    kit_close(&kit);
    json_t *all = report_of(kit.path), *top = report_of(formatted("--top 3 %s", kit.path));
    assert_int_equal(json_array_size(json_object_get(all, "paths")), 30);
    assert_int_equal(json_array_size(json_object_get(top, "paths")), 3);
    assert_string_equal(member(all, "paths.0.statement"), statement);
    assert_string_equal(member(all, "paths.0.columns"), "[\"x, y\",\"z\"]");
    assert_string_equal(member(all, "paths.0.application"), "\"\x1b\\xff");
    json_decref(all);
    json_decref(top);
}

static void a_broken_chain_and_an_empty_log_do_not_hold(void **state)
{
    const char *path = kit_sample_log("web", "s.t");
    run_ok("sed -i 3d %s", path);
    json_t *broken = report_of(path), *empty = report_of(scratch_file("log", ""));
    assert_string_equal(member(broken, "chain.holds"), "false");
    assert_contains(member(broken, "chain.faults"), ":3: seq 4 comes after seq 2");
    assert_string_equal(member(empty, "chain.holds"), "false");
    assert_string_equal(member(empty, "first"), "null");
    assert_string_equal(member(empty, "paths"), "[]");
    json_decref(broken);
    json_decref(empty);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_has_what_the_text_has_as_data),
        cmocka_unit_test(lists_and_statements_are_whole_and_odd_names_stay_text),
        cmocka_unit_test(a_broken_chain_and_an_empty_log_do_not_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
