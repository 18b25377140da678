/* Two writers of one file, as during a take-over. */
#include "tests/unit/audit_kit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

static const char *new_key(char letter)
{
    return scratch_file("key", formatted("0123456789abcdef%c\n", letter));
}

static KitLog open_and_flush(AuditOptions options)
{
    KitLog kit = kit_open(options);
    kit_flush(&kit);
    return kit;
}

static void write_one(const KitLog *kit, Rule rule)
{
    kit_add(kit, 1, (Finding){.rule = rule});
    kit_flush(kit);
}

static void both_write_at_once_and_either_may_end_first(void **state)
{
    const char *key = new_key('a');
    KitLog old = open_and_flush((AuditOptions){.key_path = key});
    KitLog successor = open_and_flush((AuditOptions){.path = old.path, .key_path = key, .takes_over = true});
    write_one(&successor, RULE_DEADLOCK);
    write_one(&old, RULE_LIMIT);
    write_one(&old, RULE_LOGIN);
    kit_close(&successor);
    kit_close(&old);
    assert_string_equal(kit_fields(old.path, NULL, "rule"), "start start deadlock limit login stop stop");
    int pid = getpid();
    assert_string_equal(kit_fields(old.path, NULL, "pid"), formatted("%d %d  %d  %d %d", pid, pid, pid, pid, pid));
    assert_contains(audit_ok("verify --audit-key %s %s", key, old.path), "OK: 7 records in 1 chain ");
}

static void busy_writers_keep_one_chain_through_rotations(void **state)
{
    enum { ROUNDS = 20, EACH = 300 };
    KitLog kits[2] = {open_and_flush((AuditOptions){0})};
    const char *path = kits[0].path;
    kits[1] = open_and_flush((AuditOptions){.path = path, .takes_over = true});
    for (int round = 0; round < ROUNDS; round++) {
        FOR_EACH (kit, kits, COUNT_OF(kits))
            kit_refuse(kit, EACH);
        assert_int_equal(rename(path, formatted("%s.%d", path, 100 - round)), 0);
        audit_log_reopen(kits[round % 2].log);
        if (round % 3 == 0)
            audit_log_reopen(kits[1 - round % 2].log);
        WAIT_UNTIL(*file_contents(path));
        FOR_EACH (kit, kits, COUNT_OF(kits))
            write_one(kit, RULE_DEADLOCK);
    }
    FOR_EACH (kit, kits, COUNT_OF(kits))
        kit_close(kit);
    assert_contains(audit_ok("verify %s*", path), " records in 1 chain ");
    assert_string_equal(run_ok("cat %s* | grep -c stale_write", path), formatted("%d\n", 2 * ROUNDS * EACH));
}

static void a_writer_follows_one_that_rotated_and_left(void **state)
{
    KitLog old = open_and_flush((AuditOptions){0});
    KitLog successor = open_and_flush((AuditOptions){.path = old.path, .takes_over = true});
    kit_rotate(&old, 1);
    kit_close(&old);
    write_one(&successor, RULE_DEADLOCK);
    kit_close(&successor);
    assert_string_equal(kit_fields(formatted("%s.1", old.path), NULL, "rule"), "start start");
    assert_contains(audit_ok("verify %s*", old.path), "OK: 7 records in 1 chain ");
}

static void a_line_torn_by_the_other_writer_is_accounted_for(void **state)
{
    KitLog kit = open_and_flush((AuditOptions){0});
    run_ok("printf '{\"v\":1,\"seq\":2,\"ti' >> %s", kit.path);
    write_one(&kit, RULE_DEADLOCK);
    kit_close(&kit);
    assert_string_equal(kit_fields(kit.path, NULL, "rule"), "start deadlock torn_line stop");
    assert_contains(audit_ok("verify %s", kit.path), "OK: 4 records");
}

static void a_successor_with_another_key_waits_and_follows_a_rotation(void **state)
{
    const char *key = new_key('a');
    KitLog old = open_and_flush((AuditOptions){0});
    KitLog successor = kit_open((AuditOptions){.path = old.path, .key_path = key, .takes_over = true});
    kit_add(&successor, 1, (Finding){.rule = RULE_DEADLOCK});
    WAIT_UNTIL(strstr(kit_messages(), "records wait in memory"));
    kit_rotate(&old, 1);
    write_one(&old, RULE_LIMIT);
    AuditStatus status = audit_log_status(successor.log);
    assert_true(status.is_waiting && !status.is_failing && status.queued == 2);
    kit_close(&old);
    kit_close(&successor);
    assert_string_equal(kit_fields(old.path, NULL, "rule"), "reopen limit stop start deadlock stop");
    assert_contains(audit_ok("verify --audit-key %s %s*", key, old.path), "OK: 7 records in 1 chain ");
}

/* Release 0.1.0 holds the write lock for as long as it runs. */
static void a_writer_that_keeps_the_lock_is_waited_for(void **state)
{
    const char *path = scratch_file("audit.jsonl", "");
    int holder = open(path, O_RDWR | O_CLOEXEC);
    assert_int_equal(flock(holder, LOCK_EX), 0);
    Buffer error = {0};
    assert_null(audit_log_open(&(AuditOptions){.path = path}, &error));
    assert_contains(buffer_string(&error), "in use by another lockgate");
    buffer_free(&error);
    KitLog successor = kit_open((AuditOptions){.path = path, .takes_over = true});
    WAIT_UNTIL(audit_log_status(successor.log).is_waiting);
    assert_string_equal(file_contents(path), "");
    close(holder);
    kit_close(&successor);
    assert_string_equal(kit_fields(path, NULL, "rule"), "start stop");
}

/* If the writer went on from the file's end in these cases, its next record would vouch for the change. */
static void a_running_writer_signs_over_no_change_to_its_file(void **state)
{
    static const char *const changes[] = {
        "cat $unsigned > $log",                             /* all written anew, and longer */
        "tail -n 1 $unsigned >> $log",                      /* a record added */
        "head -n 1 $log > $log.new && cat $log.new > $log", /* the end cut off */
    };
    const char *key = new_key('a');
    KitLog forged = kit_open((AuditOptions){0});
    kit_refuse(&forged, 1);
    kit_close(&forged);
    FOR_EACH (change, changes, COUNT_OF(changes)) {
        KitLog kit = kit_open((AuditOptions){.key_path = key});
        write_one(&kit, RULE_DEADLOCK);
        run_ok("env unsigned=%s log=%s sh -c '%s'", forged.path, kit.path, *change);
        kit_close(&kit);
        assert_contains(audit_run("verify --audit-key %s %s", key, kit.path).out, "FAILED");
    }
}

static void a_shorter_copy_under_the_name_is_not_followed(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    write_one(&kit, RULE_DEADLOCK);
    run_ok("mv %s %s.1 && head -n 1 %s.1 > %s", kit.path, kit.path, kit.path, kit.path);
    kit_close(&kit);
    assert_string_equal(kit_fields(formatted("%s.1", kit.path), NULL, "rule"), "start deadlock stop");
    assert_string_equal(kit_fields(kit.path, NULL, "rule"), "start");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_write_at_once_and_either_may_end_first),
        cmocka_unit_test(busy_writers_keep_one_chain_through_rotations),
        cmocka_unit_test(a_writer_follows_one_that_rotated_and_left),
        cmocka_unit_test(a_line_torn_by_the_other_writer_is_accounted_for),
        cmocka_unit_test(a_successor_with_another_key_waits_and_follows_a_rotation),
        cmocka_unit_test(a_writer_that_keeps_the_lock_is_waited_for),
        cmocka_unit_test(a_running_writer_signs_over_no_change_to_its_file),
        cmocka_unit_test(a_shorter_copy_under_the_name_is_not_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
