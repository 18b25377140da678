/* The writer over restarts and rotations, and when the file cannot be had or written. */
#include "tests/unit/audit_kit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *open_error(AuditOptions options)
{
    Buffer error = {0};
    assert_null(audit_log_open(&options, &error));
    const char *text = kept(buffer_text(&error));
    buffer_free(&error);
    return text;
}

static void serve_once(const char *path, uint64_t refusals)
{
    KitLog kit = kit_open((AuditOptions){.path = path});
    kit_refuse(&kit, refusals);
    kit_close(&kit);
}

static void a_restart_continues_the_chain(void **state)
{
    const char *path = kit_new_path();
    serve_once(path, 1);
    serve_once(path, 1);
    assert_string_equal(kit_fields(path, NULL, "seq"), "1 2 3 4 5 6");
    assert_contains(audit_ok("verify %s", path), "OK: 6 records in 1 chain ");
}

static void a_line_torn_at_any_kind_of_place_is_accounted_for(void **state)
{
    static const char *const fragments[] = {"{", "{\"v\":1,\"seq\":3,\"ti", "{\"v\":1,\"seq\":3,\"tags\":{}", "\xc3"};
    FOR_EACH (fragment, fragments, COUNT_OF(fragments)) {
        const char *path = kit_new_path();
        serve_once(path, 0);
        file_put(path, formatted("%s%s", file_contents(path), *fragment));
        serve_once(path, 0);
        assert_string_equal(kit_fields(path, NULL, "rule"), "start stop start torn_line stop");
        assert_string_equal(kit_fields(path, "torn_line", "bytes"), formatted("%zu", strlen(*fragment)));
        assert_string_equal(kit_fields(path, "torn_line", "fragment"), **fragment == '{' ? *fragment : "\\xc3");
        assert_contains(audit_ok("verify %s", path), "OK: 5 records");
    }
}

static void a_record_that_lacks_only_its_line_end_is_kept(void **state)
{
    const char *path = kit_new_path();
    serve_once(path, 0);
    run_ok("truncate -s -1 %s", path);
    serve_once(path, 0);
    assert_string_equal(kit_fields(path, NULL, "rule"), "start stop start stop");
    assert_contains(audit_ok("verify %s", path), "OK: 4 records");
}

static void rotation_continues_the_chain_and_each_file_verifies_alone(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    kit_refuse(&kit, 2);
    kit_rotate(&kit, 1);
    kit_close(&kit);
    assert_string_equal(kit_fields(kit.path, NULL, "rule"), "reopen stop");
    assert_contains(audit_ok("verify %s %s.1", kit.path, kit.path), "OK: 5 records in 1 chain ");
    assert_contains(audit_ok("verify %s", kit.path), "the check begins at seq 4");
}

static void a_file_that_was_copied_and_truncated_goes_on(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    kit_flush(&kit);
    run_ok("cp %s %s.1 && : > %s", kit.path, kit.path, kit.path);
    kit_refuse(&kit, 1);
    kit_close(&kit);
    assert_contains(audit_ok("verify %s", kit.path), "OK: 3 records");
    assert_contains(audit_ok("verify %s*", kit.path), "OK: 4 records in 1 chain ");
}

static void a_restart_on_an_empty_file_begins_a_new_chain(void **state)
{
    const char *path = kit_new_path();
    serve_once(path, 1);
    run_ok("mv %s %s.1", path, path);
    serve_once(path, 0);
    const char *verdict = audit_ok("verify %s*", path);
    assert_contains(verdict, "audit.jsonl:1: note: a new chain begins");
    assert_contains(verdict, "OK: 5 records in 2 chains");
}

static void a_failed_reopen_keeps_the_old_file(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    kit_flush(&kit);
    run_ok("mv %s %s.1 && mkdir %s", kit.path, kit.path, kit.path);
    audit_log_reopen(kit.log);
    WAIT_UNTIL(strstr(kit_messages(), "stays in the old file"));
    kit_refuse(&kit, 1);
    kit_close(&kit);
    assert_string_equal(kit_fields(formatted("%s.1", kit.path), NULL, "rule"), "start stale_write stop");
}

static void what_cannot_be_used_is_named_and_left_alone(void **state)
{
    const char *rules = scratch_file("rules.yaml", "mode: observe\nwatch: all");
    assert_contains(open_error((AuditOptions){.path = rules}), "something other than audit records");
    assert_string_equal(file_contents(rules), "mode: observe\nwatch: all");
    assert_contains(open_error((AuditOptions){.path = formatted("%s/no/log", scratch_folder())}), "No such file");
    assert_contains(open_error((AuditOptions){.key_path = scratch_file("key", "short\n")}), "16 to 4096 bytes");
    assert_contains(open_error((AuditOptions){.key_path = scratch_folder()}), "Is a directory");
}

static void a_log_that_never_started_stays_empty(void **state)
{
    const char *path = kit_new_path();
    Buffer error = {0};
    assert_true(audit_log_close(audit_log_open(&(AuditOptions){.path = path}, &error), KIT_PATIENCE_MS));
    assert_string_equal(run_ok("wc -c < %s", path), "0\n");
}

static void a_second_instance_is_refused(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    assert_contains(open_error((AuditOptions){.path = kit.path}), "in use by another lockgate");
    kit_close(&kit);
}

static void limit_file_size(rlim_t bytes)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = bytes == RLIM_INFINITY ? limit.rlim_max : bytes;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

/* A log with a small queue, whose disk is full until limit_file_size(RLIM_INFINITY). */
static KitLog open_on_full_disk(void)
{
    KitLog kit = kit_open((AuditOptions){.queue_limit = 256 << 10});
    kit_flush(&kit);
    limit_file_size(3000);
    kit_refuse(&kit, 50);
    WAIT_UNTIL(kit.sink->is_failing(kit.sink));
    return kit;
}

static void on_a_full_disk_like_refusals_are_folded_and_none_is_lost(void **state)
{
    KitLog kit = open_on_full_disk();
    kit_refuse(&kit, 19950);
    kit_add(&kit, 500, (Finding){.rule = RULE_UNLOCKED_READ});
    limit_file_size(RLIM_INFINITY);
    WAIT_UNTIL(!kit.sink->is_failing(kit.sink));
    kit_close(&kit);
    assert_int_equal(kit_total(kit.path, "records_dropped"), 0);
    assert_int_equal(kit_total(kit.path, "stale_write"), 20000);
    assert_contains(kit_fields(kit.path, "stale_write", "folded"), "true");
    assert_int_equal(kit_total(kit.path, "unlocked_read"), 500);
    assert_contains(kit_messages(), "can be written again");
    assert_contains(audit_ok("verify %s", kit.path), "OK");
}

enum { FLOOD = 20000 }; /* distinct statements: more than can wait or be folded */

typedef enum { ONE_SESSION, MANY_SESSIONS, MANY_APPLICATIONS } FloodKind;

static void flood(const KitLog *kit, Finding finding, FloodKind kind)
{
    char name[32];
    for (int number = 0; number < FLOOD; number++) {
        snprintf(name, sizeof name, "name_%d", number);
        finding.statement = name;
        finding.session = kind == ONE_SESSION ? 1 : 100 + (uint64_t)number;
        finding.application = kind == MANY_APPLICATIONS ? name : finding.application;
        kit->sink->record(kit->sink, 0, &finding);
    }
}

static void a_flood_pushes_out_only_its_own_records_and_they_are_counted(void **state)
{
    const Finding noisy = {
        .rule = RULE_APPEND_ONLY, .database = "shop", .user = "app", .application = "web", .client = "10.0.0.1:5"};
    /* The nearest neighbour that each kind of flood leaves alone. */
    const Finding neighbours[] = {
        [ONE_SESSION] = {.user = "app", .application = "web", .client = "10.0.0.1:6"},
        [MANY_SESSIONS] = {.user = "app", .application = "jobs", .client = "10.0.0.1:6"},
        [MANY_APPLICATIONS] = {.user = "app", .application = "web", .client = "10.0.0.2:5"},
    };
    for (FloodKind kind = 0; kind < COUNT_OF(neighbours); kind++) {
        KitLog kit = open_on_full_disk();
        Finding quiet = neighbours[kind];
        quiet.rule = RULE_VERSION_CHECK;
        quiet.session = 2;
        quiet.database = noisy.database;
        flood(&kit, noisy, kind);
        for (int count = 0; count < 5; count++)
            kit.sink->record(kit.sink, 0, &quiet);
        quiet.rule = RULE_UNLOCKED_READ;
        kit_add(&kit, 500, quiet);
        flood(&kit, noisy, kind);
        uint64_t dropped = audit_log_status(kit.log).dropped;
        limit_file_size(RLIM_INFINITY);
        kit_close(&kit);
        assert_string_equal(kit_fields(kit.path, "version_check", "session"), "2 2 2 2 2");
        assert_int_equal(kit_total(kit.path, "unlocked_read"), 500);
        assert_true(dropped > 0);
        assert_int_equal(kit_total(kit.path, "records_dropped"), dropped);
        assert_int_equal(kit_total(kit.path, "append_only") + dropped, 2 * FLOOD);
        assert_contains(audit_ok("verify %s", kit.path), "OK");
    }
}

static void a_blocked_stream_holds_up_neither_findings_nor_the_stop(void **state)
{
    const char *path = kit_new_path();
    assert_int_equal(mkfifo(path, 0600), 0);
    int reader = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    KitLog kit = kit_open((AuditOptions){.path = path});
    kit_refuse(&kit, 5000);
    WAIT_UNTIL(strstr(kit_messages(), "nothing is reading it"));
    assert_true(kit.sink->is_failing(kit.sink));
    assert_false(audit_log_close(kit.log, 1));
    close(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_restart_continues_the_chain),
        cmocka_unit_test(a_line_torn_at_any_kind_of_place_is_accounted_for),
        cmocka_unit_test(a_record_that_lacks_only_its_line_end_is_kept),
        cmocka_unit_test(rotation_continues_the_chain_and_each_file_verifies_alone),
        cmocka_unit_test(a_file_that_was_copied_and_truncated_goes_on),
        cmocka_unit_test(a_restart_on_an_empty_file_begins_a_new_chain),
        cmocka_unit_test(a_failed_reopen_keeps_the_old_file),
        cmocka_unit_test(what_cannot_be_used_is_named_and_left_alone),
        cmocka_unit_test(a_log_that_never_started_stays_empty),
        cmocka_unit_test(a_second_instance_is_refused),
        cmocka_unit_test(on_a_full_disk_like_refusals_are_folded_and_none_is_lost),
        cmocka_unit_test(a_flood_pushes_out_only_its_own_records_and_they_are_counted),
        cmocka_unit_test(a_blocked_stream_holds_up_neither_findings_nor_the_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
