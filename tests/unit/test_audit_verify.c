#include "tests/unit/audit_kit.h"

/* Two runs: lines 1 to 5 and 6 to 10. */
static const char *ten_records(const char *first_key, const char *second_key)
{
    const char *path = kit_new_path(), *const keys[] = {first_key, second_key};
    FOR_EACH (key, keys, COUNT_OF(keys)) {
        KitLog kit = kit_open((AuditOptions){.path = path, .key_path = *key});
        kit_refuse(&kit, 3);
        kit_close(&kit);
    }
    return path;
}

static const char *new_key(char letter)
{
    return scratch_file("key", formatted("0123456789abcdef%c\n", letter));
}

static const char *faults_of(const char *arguments)
{
    CommandResult result = audit_run("verify %s", arguments);
    assert_int_equal(result.status, 1);
    assert_contains(result.out, "FAILED");
    return result.out;
}

static const char *changed(const char *path, const char *script)
{
    const char *copy = kit_new_path();
    run_ok("sed '%s' %s > %s", script, path, copy);
    return copy;
}

static void each_change_is_named_by_its_line(void **state)
{
    static const struct {
        const char *script, *fault, *count;
    } cases[] = {
        {"3s/products/prodvcts/", ":3: seq 3 does not match its hash", "1 fault "},
        {"1s/observed/allowed/", ":1: seq 1 does not match its hash", "1 fault "},
        {"10s/\"count\":1/\"count\":2/", ":10: seq 10 does not match its hash", "1 fault "},
        {"3s/,\"rule\"/, \"rule\"/", ":3: seq 3 does not match its hash", "1 fault "},
        {"3d", ":3: seq 4 comes after seq 2: 1 record was removed", "1 fault "},
        {"5,6d", ":5: seq 7 comes after seq 4: 2 records were removed", "1 fault "},
        {"1d", ":1: seq 2 did not open its file", "1 fault "},
        {"1,5d", ":1: seq 6 did not open its file", "1 fault "},
        {"3p", ":4: seq 3 comes after seq 3: it was added", "1 fault "},
        {"2h;8G", ":9: seq 2 comes after seq 8: it was added", "1 fault "},
        {"1h;$G", ":11: this record is a copy", "1 fault "},
        {"3{h;d};4G", ":4: seq 3 comes after seq 4: it was added or moved", "2 faults"},
        {"3s/.*/oops/", ":3: not a record", "1 fault "},
        {"3G", ":4: not a record", "1 fault "},
        {"3s/\"v\":1/\"v\":2/", ":3: format version 2", "1 fault "},
        {"3s/\"seq\":3/\"seq\":9/", ":3: seq 9 comes after seq 2", "2 faults"},
        {"d", "there is no record", "1 fault "},
    };
    const char *path = ten_records(NULL, NULL);
    FOR_EACH (change, cases, COUNT_OF(cases)) {
        const char *faults = faults_of(changed(path, change->script));
        assert_contains(faults, change->fault);
        assert_contains(faults, formatted("FAILED: %s", change->count));
    }
}

static void a_cut_end_shows_against_the_published_head(void **state)
{
    const char *path = ten_records(NULL, NULL), *cut = changed(path, "9,$d");
    const char *head = kit_fields(path, "stop", "hash") + AUDIT_HASH_LENGTH + 1;
    assert_contains(audit_ok("verify --head %.12s %s", head, path), formatted("head: seq 10, hash %s", head));
    assert_contains(audit_ok("verify %s", cut), ":8: note: the chain ends with no stop record");
    assert_contains(faults_of(formatted("--head %s %s", head, cut)), ":8: no record has the hash");
}

static void a_signed_chain_needs_its_key_and_cannot_be_replaced(void **state)
{
    const char *key = new_key('a'), *path = ten_records(key, key);
    assert_contains(audit_ok("verify --audit-key %s %s", key, path), "OK: 10 records in 1 chain (HMAC");
    assert_contains(faults_of(path), "name it with --audit-key");
    assert_contains(faults_of(formatted("--audit-key %s %s", new_key('b'), path)), "name it with --audit-key");
    assert_contains(faults_of(formatted("--audit-key %s %s", key, changed(path, "3s/products/x/"))), ":3: seq 3");
    assert_contains(faults_of(formatted("--audit-key %s %s", key, ten_records(NULL, NULL))), "no key has signed");
    assert_contains(faults_of(formatted("--audit-key %s %s", key, ten_records(key, NULL))), "no key has signed");
}

static void a_key_can_be_added_or_changed_at_a_restart(void **state)
{
    const char *key = new_key('a'), *next = new_key('b');
    assert_contains(audit_ok("verify --audit-key %s %s", key, ten_records(NULL, key)), "OK: 10");
    assert_contains(audit_ok("verify --audit-key %s --audit-key %s %s", next, key, ten_records(key, next)), "OK: 10");
}

static void a_part_of_a_log_verifies_when_asked(void **state)
{
    const char *key = new_key('a'), *part = changed(ten_records(key, key), "1,6d");
    assert_contains(audit_ok("verify --partial --audit-key %s %s", key, part), "OK: 4 records");
    assert_contains(faults_of(formatted("--partial --audit-key %s %s", key, changed(part, "3s/products/x/"))),
                    ":3: seq 9");
}

static void rotated_files_come_in_any_order_and_a_missing_one_shows(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    for (int age = 11; age > 8; age--) {
        kit_refuse(&kit, 2);
        kit_rotate(&kit, age);
    }
    kit_close(&kit);
    const char *path = kit.path;
    run_ok("gzip %s.11 %s.10", path, path);
    assert_contains(audit_ok("verify %s* %s", path, path), "OK: 11 records in 1 chain ");
    assert_contains(audit_ok("verify %s - %s.*.gz < %s.9", path, path, path), "OK: 11 records in 1 chain ");
    assert_contains(faults_of(formatted("%s %s.9 %s.11.gz", path, path, path)),
                    "audit.jsonl.9:1: seq 7 comes after seq 3");
    run_ok("truncate -s -12 %s.10.gz", path);
    assert_contains(faults_of(formatted("%s*", path)), "the compressed data is damaged or cut short");
}

static void a_torn_last_line_is_a_note(void **state)
{
    const char *path = ten_records(NULL, NULL);
    run_ok("truncate -s -20 %s", path);
    assert_contains(audit_ok("verify %s", path), ":10: note: the last line is incomplete");
}

static void a_report_says_whether_the_chain_holds_whatever_its_filter(void **state)
{
    const char *path = ten_records(NULL, NULL), *edited = changed(path, "3s/products/prodvcts/");
    assert_contains(audit_ok("report --table none %s", path),
                    "\nThe hash chain holds over 10 records (SHA-256, no key).\n");
    const char *report = audit_ok("report --table none %s", edited);
    assert_contains(report,
                    "Warning: Faults in the hash chain, so records may have been edited, removed, added or moved: 1.");
    assert_contains(report, formatted("\n%s:3: seq 3 does not match its hash", edited));
    assert_lacks(report, "holds");
    assert_contains(audit_ok("report --html - %s", edited), ":3: seq 3 does not match its hash");
    assert_int_equal(audit_run("report --head 0123456789abcdef %s", path).status, 1);
    assert_contains(audit_ok("report --partial %s", changed(path, "1d")), "holds over 9 records");
}

static void a_report_checks_signed_records_only_with_their_key(void **state)
{
    const char *key = new_key('a'), *path = ten_records(key, key), *report = audit_ok("report %s", path);
    assert_contains(report, "Signed records that were not checked, for want of --audit-key: 10.");
    assert_lacks(report, "holds");
    assert_lacks(report, "Faults");
    assert_contains(audit_ok("report --audit-key %s %s", key, path), "holds over 10 records (HMAC-SHA-256).");
    assert_int_equal(audit_run("report --audit-key %s %s", new_key('b'), path).status, 1);
    assert_int_equal(audit_run("report --audit-key %s %s", key, changed(path, "3d")).status, 1);
    assert_int_equal(audit_run("report --audit-key %s %s", key, ten_records(NULL, NULL)).status, 1);
}

static void a_report_takes_several_instances_and_counts_missing_files(void **state)
{
    KitLog kits[2];
    FOR_EACH (kit, kits, COUNT_OF(kits)) {
        *kit = kit_open((AuditOptions){0});
        kit_add(kit, 1, (Finding){.table = kit->path});
        kit_rotate(kit, 2);
        kit_rotate(kit, 1);
        kit_close(kit);
    }
    const char *first = kits[0].path, *second = kits[1].path;
    const char *by_turns =
        scratch_file("all", run_ok("cat %s.2 %s.2 %s.1 %s.1 %s %s", first, second, first, second, first, second));
    assert_contains(audit_ok("report %s", by_turns), "holds over 10 records (SHA-256, no key).\n");
    assert_contains(audit_ok("report %s.2 %s %s*", first, first, second), "after records which were not given: 1.");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_change_is_named_by_its_line),
        cmocka_unit_test(a_cut_end_shows_against_the_published_head),
        cmocka_unit_test(a_signed_chain_needs_its_key_and_cannot_be_replaced),
        cmocka_unit_test(a_key_can_be_added_or_changed_at_a_restart),
        cmocka_unit_test(a_part_of_a_log_verifies_when_asked),
        cmocka_unit_test(rotated_files_come_in_any_order_and_a_missing_one_shows),
        cmocka_unit_test(a_torn_last_line_is_a_note),
        cmocka_unit_test(a_report_says_whether_the_chain_holds_whatever_its_filter),
        cmocka_unit_test(a_report_checks_signed_records_only_with_their_key),
        cmocka_unit_test(a_report_takes_several_instances_and_counts_missing_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
