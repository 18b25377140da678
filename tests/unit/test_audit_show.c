/* `audit show`, and what all the commands share: files, flags and damage. */
#include "tests/unit/audit_kit.h"

#include <signal.h>

#define VERSION_1 "tests/fixtures/audit-v1.jsonl"

static const char three_records[] =
    "{\"v\":1,\"seq\":1,\"time\":\"2020-01-02T08:00:00.000Z\",\"rule\":\"stale_write\",\"action\":\"refused\","
    "\"count\":1,"
    "\"session\":4,\"user\":\"ann\",\"table\":\"public.Products\",\"columns\":[\"a\",\"b\"],\"statement\":\"UPDATE\\n "
    "p\","
    "\"tags\":{\"route\":\"/x\",\"job\":\"J\"},\"later\":{\"user\":[1,{}]}}\n"
    "{\"v\":1,\"seq\":2,\"time\":\"2020-01-02T09:00:00.500Z\",\"rule\":\"unlocked_read\",\"action\":\"locked\","
    "\"count\":9,"
    "\"session\":5,\"user\":\"bob\",\"application\":\"web\",\"table\":\"shop.accounts\"}\r\n"
    "{\"v\":1,\"seq\":3,\"time\":\"2999-01-03T00:00:00.000Z\",\"rule\":\"stop\",\"action\":\"observed\",\"count\":1}\n";

static void records_read_as_lines(void **state)
{
    assert_string_equal(
        audit_ok("show %s", scratch_file("log", three_records)),
        "2020-01-02T08:00:00.000Z  stale_write refused  public.Products (a, b)  user=ann session=4"
        "  | UPDATE  p  | at: route=/x, job=J\n"
        "2020-01-02T09:00:00.500Z  unlocked_read locked x9  shop.accounts  user=bob application=web session=5\n"
        "2999-01-03T00:00:00.000Z  stop\n");
}

static void filters_choose_records(void **state)
{
    static const char *const cases[][2] = {
        {"--rule stop", "3"},
        {"--rule stop --rule stale_write", "13"},
        {"--action locked", "2"},
        {"--table products", "1"},
        {"--table shop.accounts", "2"},
        {"--table public.accounts", ""},
        {"--user ann --session 5", ""},
        {"--user bob --session 5 --application web", "2"},
        {"--since 2020-01-02T09:00:00.5Z", "23"},
        {"--until '2020-01-02 09:00:00.500'", "1"},
        {"--since 2020-01-02T10:30+02:00 --until 2020-01-03", "2"},
        {"--since 2020-01-02 --until 2020-01-02", "12"},
        {"--until 2020-01-01", ""},
        {"--until 2020-01-01-09:00", "1"},
        {"--until 2020-01-02T00:00", ""},
        {"--until 2999-01-02", "12"},
        {"--since 2h", "3"},
        {"--since 5m", "3"},
        {"--until '1 week'", "12"},
    };
    const char *path = scratch_file("log", three_records);
    FOR_EACH (pair, cases, COUNT_OF(cases))
        assert_string_equal(audit_ok("show --csv %s %s | sed 1d | cut -c2 | tr -d '\\n'", (*pair)[0], path),
                            (*pair)[1]);
}

static void json_output_is_the_log_itself(void **state)
{
    const char *path = kit_sample_log("\x1b\xff", "public.products");
    assert_string_equal(audit_ok("show --format json - < %s", path), file_contents(path));
}

static void names_stay_text_on_a_terminal_and_in_a_spreadsheet(void **state)
{
    const char *path = kit_sample_log("\t=cmd|\"x\",\x1b[2J\xc2\x9b\xe2\x80\xae\r\n", "public.\x1b]0;x\x07");
    static const char *const commands[] = {"show", "show --json", "show --csv", "report", "report --json", "suggest"};
    FOR_EACH (command, commands, COUNT_OF(commands))
        assert_null(strpbrk(audit_ok("%s %s", *command, path), "\x1b\x07\r\t\x9b\xae"));
    assert_contains(audit_ok("show --csv %s", path), ",\"' =cmd|\"\"x\"\",\\u001b[2J\\u009b\\u202e  \",");
}

static void a_committed_write_shows_who_changed_which_row_and_is_no_finding(void **state)
{
    const char *path = scratch_file(
        "log",
        "{\"v\":1,\"time\":\"2020-01-01\",\"rule\":\"committed_write\",\"action\":\"observed\",\"backend_pid\":77,"
        "\"keys\":[{\"id\":\"7\"}],\"audit_tags\":{\"user_id\":\"42\"},\"reason\":\"refund\",\"row_count\":1}\n");
    assert_contains(audit_ok("show %s", path), " backend_pid=77  | keys: id=7  | by: user_id=42  | reason: refund\n");
    assert_contains(audit_ok("show --csv %s", path), ",\"77\",\"user_id=42\",\"refund\",\"id=7\",\"1\"\n");
    assert_contains(audit_ok("report %s", path), "0 findings in 1 records");
}

static void a_damaged_line_is_named_and_hides_nothing(void **state)
{
    static const char *const damage[] = {
        "oops",
        "{\"v\":1,\"rule\":\"x",
        "[{}]",
        "{}",
        "{} {}",
        "{\"v\":2}",
        "{\"v\":1,\"rule\":\"a\",\"time\":\"2020-01-01\"} \"}",
        "{\"a\":{}",
        "{\"v\":1,\"rule\":\"a\",\"time\":\"2020-01-01\",\"count\":-1}",
    };
    const char *good = audit_ok("show %s", scratch_file("log", three_records));
    for (size_t at = 0; at <= COUNT_OF(damage); at++) {
        const char *line = at < COUNT_OF(damage) ? damage[at] : formatted("%3000000s", "x");
        const char *path = scratch_file("log", formatted("%s%s\n%s", three_records, line, three_records));
        CommandResult result = audit_run("show %s", path);
        assert_int_equal(result.status, 1);
        assert_string_equal(result.out, formatted("%s%s", good, good));
        assert_contains(result.err, formatted("%s:4: ", path));
        assert_ptr_equal(strchr(result.err, '\n'), strrchr(result.err, '\n'));
    }
}

static void follow_goes_through_a_rotation(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    Child *child = child_start("%s audit show --follow %s", lockgate_program(), kit.path);
    WAIT_UNTIL(strstr(child_out(child), "start"));
    run_ok("mv %s %s.1 && : > %s", kit.path, kit.path, kit.path);
    kit_refuse(&kit, 1);
    kit_flush(&kit);
    audit_log_reopen(kit.log);
    kit_close(&kit);
    WAIT_UNTIL(strstr(child_out(child), "stop"));
    child_signal(child, SIGTERM);
    assert_string_equal(child_wait(child).out, audit_ok("show %s*", kit.path));
}

static void progress_shows_on_a_terminal_only(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    kit_refuse(&kit, 9000);
    kit_close(&kit);
    assert_contains(run_ok("script -qec '%s audit verify %s' /dev/null", lockgate_program(), kit.path),
                    "\rreading: 8,192 records, 9");
    assert_string_equal(audit_run("report %s", kit.path).err, "");
}

static void wrong_usage_says_what_to_do(void **state)
{
    static const char *const cases[][2] = {
        {"", "Usage"},
        {"list x", "no command 'list'"},
        {"show", "name the log's files"},
        {"show --rule stale x", "stale_write"},
        {"show --since soon x", "2h"},
        {"show --format xml x", "text, json and csv"},
        {"verify --follow x", "no flag --follow"},
        {"verify --head abc x", "12 digits"},
        {"report --top 0 x", "from 1 up"},
        {"report --json --html - x", "not both"},
        {"report x --html", "a value is missing"},
    };
    FOR_EACH (pair, cases, COUNT_OF(cases)) {
        CommandResult result = audit_run("%s", (*pair)[0]);
        assert_int_equal(result.status, 2);
        assert_contains(result.err, (*pair)[1]);
    }
    assert_contains(audit_ok("report --help"), "Examples:");
    assert_contains(audit_run("show %s/none", scratch_folder()).err, "No such file");
    assert_contains(audit_run("show %s", scratch_folder()).err, "Is a directory");
}

/* The fixture never changes: every later release has to read it. */
static void a_log_of_format_version_1_is_read(void **state)
{
    assert_contains(audit_ok("verify " VERSION_1), "OK: ");
    assert_contains(audit_ok("verify --audit-key tests/fixtures/audit-v1.key tests/fixtures/audit-v1-signed.jsonl"),
                    "OK: ");
    assert_contains(audit_ok("show --rule stale_write " VERSION_1),
                    "stale_write observed x29  public.products (stock)");
    assert_contains(audit_ok("report " VERSION_1), "30 stale, and let through; 70 with no loss seen");
    assert_contains(audit_ok("report " VERSION_1), "The hash chain holds over 16 records");
    assert_contains(audit_ok("suggest " VERSION_1), "  public.products:\n    guard: [stock]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_read_as_lines),
        cmocka_unit_test(filters_choose_records),
        cmocka_unit_test(json_output_is_the_log_itself),
        cmocka_unit_test(names_stay_text_on_a_terminal_and_in_a_spreadsheet),
        cmocka_unit_test(a_committed_write_shows_who_changed_which_row_and_is_no_finding),
        cmocka_unit_test(a_damaged_line_is_named_and_hides_nothing),
        cmocka_unit_test(follow_goes_through_a_rotation),
        cmocka_unit_test(progress_shows_on_a_terminal_only),
        cmocka_unit_test(wrong_usage_says_what_to_do),
        cmocka_unit_test(a_log_of_format_version_1_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
