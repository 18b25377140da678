/* The writer: what a record holds, folding, and counting. */
#include "tests/unit/audit_kit.h"

#include <pthread.h>
#include <sys/stat.h>

static const Finding verified = {
    .rule = RULE_UNLOCKED_WRITE, .action = ACTION_VERIFIED, .session = 7, .table = "public.t"};
static const Finding order = {
    .rule = RULE_ORDER_SEEN, .action = ACTION_OBSERVED, .table = "s.b", .related_table = "s.a"};

static const char *logged_field(Finding finding, const char *field)
{
    KitLog kit = kit_open((AuditOptions){0});
    kit.sink->record(kit.sink, 0, &finding);
    kit_close(&kit);
    return kit_fields(kit.path, rule_name(finding.rule), field);
}

static void a_record_holds_every_member_that_is_set(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    kit_add(&kit, 1,
            (Finding){.rule = RULE_LOCK_ORDER,
                      .action = ACTION_BOUNDED,
                      .session = 4,
                      .client = "10.0.0.1:5",
                      .table = "s.b",
                      .columns = (const char *[]){"x", "y"},
                      .column_count = 2,
                      .statement = "then",
                      .fingerprint = 0xabc,
                      .related = "first",
                      .related_table = "s.a",
                      .holder = 9,
                      .prelude = "SET",
                      .sqlstate = "40P01",
                      .detail = "Why.",
                      .tags = text_of("route='%2Fa'"),
                      .related_tags = text_of("job:J"),
                      .read = READ_POOLED,
                      .rows = ROWS_DESCENDING,
                      .duration_ms = 12});
    kit_add(&kit, 1, (Finding){.rule = RULE_LIMIT, .user = "", .database = "", .application = ""});
    kit_close(&kit);
    const char *log = file_contents(kit.path);
    assert_contains(log,
                    "Z\",\"rule\":\"lock_order\",\"action\":\"bounded\",\"count\":1,\"session\":4,"
                    "\"client\":\"10.0.0.1:5\",\"holder\":9,\"duration_ms\":12,\"user\":\"app\",\"database\":\"shop\","
                    "\"application\":\"web\",\"table\":\"s.b\",\"columns\":[\"x\",\"y\"],\"statement\":\"then\","
                    "\"fingerprint\":\"0000000000000abc\",\"related\":\"first\",\"related_table\":\"s.a\","
                    "\"read\":\"pooled\",\"rows\":\"descending\",\"prelude\":\"SET\",\"sqlstate\":\"40P01\","
                    "\"detail\":\"Why.\",\"tags\":{\"route\":\"/a\"},\"related_tags\":{\"job\":\"J\"},\"hash\":\"");
    assert_contains(log, "\"rule\":\"limit\",\"action\":\"refused\",\"count\":1,\"hash\":\"");
    assert_string_equal(kit_fields(kit.path, NULL, "seq"), "1 2 3 4");
}

static void the_hash_is_what_the_manual_says(void **state)
{
    const char *key = scratch_file("key", "0123456789abcdef\r\n");
    const char *const digests[] = {"", "-hmac 0123456789abcdef"};
    for (int is_keyed = 0; is_keyed <= 1; is_keyed++) {
        KitLog kit = kit_open((AuditOptions){.key_path = is_keyed ? key : NULL});
        kit_close(&kit);
        const char *input = formatted("printf %%s%%s %s \"$(sed -n '2s/,\"hash\":.*//p' %s)\"",
                                      kit_fields(kit.path, "start", "hash"), kit.path);
        assert_contains(run_ok("%s | openssl dgst -sha256 %s", input, digests[is_keyed]),
                        kit_fields(kit.path, "stop", "hash"));
    }
}

static void tags_keep_places_and_drop_what_is_personal(void **state)
{
    static const char *const cases[][2] = {
        {"controller='carts',traceparent='00-5bd6-01',user_id='7',route='%2Fbuy%2F%3Cid%3E'",
         "{\"controller\":\"carts\",\"route\":\"/buy/<id>\"}"},
        {" application:Shop, request_id:abc,line:/app/cart.rb:12:in `buy' ",
         "{\"application\":\"Shop\",\"line\":\"/app/cart.rb:12:in `buy'\"}"},
        {"route='a%%2Fb',file='it\\'s, here',action='100%'",
         "{\"route\":\"a/b\",\"file\":\"it's, here\",\"action\":\"100%\"}"},
        {"email='a,route=x',job='%ff", "{\"job\":\"\\\\xff\"}"},
        {"just words", ""},
    };
    FOR_EACH (pair, cases, COUNT_OF(cases))
        assert_string_equal(logged_field((Finding){.tags = text_of((*pair)[0])}, "tags"), (*pair)[1]);
}

static void odd_bytes_stay_text(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    kit_add(&kit, 1, (Finding){.application = "\xc3\xa9\xff\xed\xa0\x80\n\"\x1b\x7f\xc2\x9b\xc3"});
    kit_close(&kit);
    assert_string_equal(kit_fields(kit.path, "stale_write", "application"),
                        "\xc3\xa9\\xff\\xed\\xa0\\x80\n\"\x1b\x7f\xc2\x9b\\xc3");
    assert_null(strpbrk(file_contents(kit.path), "\x1b\x7f\x9b\xff"));
}

static void a_long_statement_is_cut_between_characters(void **state)
{
    Buffer statement = {0};
    for (int count = 0; count < 100000; count++)
        buffer_append_string(&statement, "\xe2\x82\xac");
    assert_string_equal(logged_field((Finding){.statement = buffer_string(&statement)}, "statement"),
                        formatted("%.8190s...", statement.data));
    buffer_free(&statement);
}

static void the_first_is_written_at_once_and_repeats_at_stop(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    assert_false(kit.sink->repeat(kit.sink, 5));
    kit.sink->record(kit.sink, 5, &verified);
    for (int count = 0; count < 41; count++)
        assert_true(kit.sink->repeat(kit.sink, 5));
    assert_false(kit.sink->repeat(kit.sink, 0));
    WAIT_UNTIL(kit_total(kit.path, "unlocked_write") == 1);
    kit_close(&kit);
    assert_string_equal(kit_fields(kit.path, NULL, "rule"), "start unlocked_write unlocked_write stop");
    assert_string_equal(kit_fields(kit.path, "unlocked_write", "count"), "1 41");
    assert_string_equal(kit_fields(kit.path, "unlocked_write", "session"), "7 ");
    assert_contains(kit_messages(), formatted("ends at seq 4 with hash %s", kit_fields(kit.path, "stop", "hash")));
}

static void repeats_are_written_each_period(void **state)
{
    KitLog kit = kit_open((AuditOptions){.fold_period_ms = 10});
    kit_add(&kit, 100, verified);
    WAIT_UNTIL(kit_total(kit.path, "unlocked_write") == 100);
    kit_close(&kit);
    assert_int_equal(kit_total(kit.path, "unlocked_write"), 100);
}

static void threads_share_one_first_record(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    FindingSink *other = audit_log_new_sink(kit.log);
    kit.sink->record(kit.sink, 5, &verified);
    other->record(other, 5, &verified);
    assert_true(other->repeat(other, 5));
    assert_true(kit.sink->repeat(kit.sink, 5));
    kit_close(&kit);
    assert_string_equal(kit_fields(kit.path, "unlocked_write", "count"), "1 3");
}

enum { THREADS = 3, FINDINGS_EACH = 60000, MANY_KEYS = 9000 };

static void *find_much(void *argument)
{
    FindingSink *sink = argument;
    for (uint64_t count = 0; count < FINDINGS_EACH; count++) {
        uint64_t key = 1 + (count % 6 ? count % 5 : count / 6 % MANY_KEYS);
        if (!sink->repeat(sink, key))
            sink->record(sink, key, &verified);
    }
    return NULL;
}

static void add_count(void *list, const AuditCount *count)
{
    buffer_printf(list, "%s %s %s %llu\n", rule_name(count->rule), action_name(count->action), count->table,
                  (unsigned long long)count->count);
}

static const char *counts_of(const KitLog *kit)
{
    Buffer list = {0};
    audit_log_visit_counts(kit->log, add_count, &list);
    const char *text = kept(buffer_text(&list));
    buffer_free(&list);
    return text;
}

static void counts_add_up_over_threads_and_more_keys_than_fit(void **state)
{
    KitLog kit = kit_open((AuditOptions){.fold_period_ms = 2});
    pthread_t threads[THREADS];
    FOR_EACH (thread, threads, THREADS)
        assert_int_equal(pthread_create(thread, NULL, find_much, audit_log_new_sink(kit.log)), 0);
    FOR_EACH (thread, threads, THREADS)
        pthread_join(*thread, NULL);
    assert_string_equal(counts_of(&kit), "unlocked_write verified public.t 180000\n");
    kit_close(&kit);
    assert_int_equal(kit_total(kit.path, "unlocked_write"), THREADS * FINDINGS_EACH);
    assert_contains(audit_ok("verify %s", kit.path), "OK");
}

static void an_order_is_written_once_for_each_file(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    FindingSink *other = audit_log_new_sink(kit.log);
    kit.sink->record(kit.sink, UINT64_MAX, &order);
    kit.sink->record(kit.sink, UINT64_MAX - 1, &order);
    for (uint64_t key = 1; key <= MANY_KEYS; key++)
        kit.sink->record(kit.sink, key, &verified);
    assert_false(kit.sink->repeat(kit.sink, UINT64_MAX));
    kit.sink->record(kit.sink, UINT64_MAX, &order);
    other->record(other, UINT64_MAX, &order);
    kit_flush(&kit);
    assert_string_equal(kit_fields(kit.path, "order_seen", "count"), "1 1");
    assert_lacks(counts_of(&kit), "order_seen");

    kit_rotate(&kit, 1);
    assert_true(other->repeat(other, UINT64_MAX));
    assert_true(kit.sink->repeat(kit.sink, UINT64_MAX));
    kit_close(&kit);
    assert_string_equal(kit_fields(kit.path, "order_seen", "count"), "1");
}

static void metrics_have_a_bounded_number_of_tables(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    for (int number = 0; number < AUDIT_COUNTED_TABLES + 50; number++)
        kit_add(&kit, 2, (Finding){.rule = RULE_DEADLOCK, .table = formatted("s.\xff%d", number)});
    kit_add(&kit, 1, (Finding){.rule = RULE_DEADLOCK, .table = "advisory:a"});
    kit_add(&kit, 1, (Finding){.rule = RULE_DEADLOCK, .table = "advisory:b"});
    assert_contains(counts_of(&kit),
                    "deadlock refused s.\\xff199 2\ndeadlock refused other 100\ndeadlock refused advisory 2\n");
    kit_close(&kit);
}

static void reloads_are_recorded_with_the_rules_in_force(void **state)
{
    KitLog kit = kit_open((AuditOptions){0});
    audit_log_reloaded(kit.log, "aaaa", text_of("mode: observe\n"), NULL);
    audit_log_reloaded(kit.log, "aaaa", (Text){0}, "rules.yaml:3: unknown key");
    audit_log_reopen(kit.log);
    kit_flush(&kit);
    AuditStatus status = audit_log_status(kit.log);
    kit_close(&kit);
    assert_string_equal(kit_fields(kit.path, NULL, "rule"), "start reload reload stop");
    assert_string_equal(kit_fields(kit.path, "reload", "action"), "observed refused");
    assert_string_equal(kit_fields(kit.path, "reload", "rules_digest"), "aaaa aaaa");
    assert_string_equal(kit_fields(kit.path, "reload", "detail"), "rules.yaml:3: unknown key");
    assert_int_equal(status.seq, 3);
    assert_int_equal(status.written, 3);
    assert_string_equal(kit_fields(kit.path, "reload", "hash") + AUDIT_HASH_LENGTH + 1, status.head);
}

static void only_the_owner_can_read_the_file(void **state)
{
    const char *path = scratch_file("audit.jsonl", "");
    assert_int_equal(chmod(path, 0644), 0);
    const char *const paths[] = {path, kit_new_path()};
    FOR_EACH (name, paths, COUNT_OF(paths)) {
        KitLog kit = kit_open((AuditOptions){.path = *name});
        kit_close(&kit);
        assert_string_equal(run_ok("stat -c %%a %s", *name), "600\n");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_holds_every_member_that_is_set),
        cmocka_unit_test(the_hash_is_what_the_manual_says),
        cmocka_unit_test(tags_keep_places_and_drop_what_is_personal),
        cmocka_unit_test(odd_bytes_stay_text),
        cmocka_unit_test(a_long_statement_is_cut_between_characters),
        cmocka_unit_test(the_first_is_written_at_once_and_repeats_at_stop),
        cmocka_unit_test(repeats_are_written_each_period),
        cmocka_unit_test(threads_share_one_first_record),
        cmocka_unit_test(counts_add_up_over_threads_and_more_keys_than_fit),
        cmocka_unit_test(an_order_is_written_once_for_each_file),
        cmocka_unit_test(metrics_have_a_bounded_number_of_tables),
        cmocka_unit_test(reloads_are_recorded_with_the_rules_in_force),
        cmocka_unit_test(only_the_owner_can_read_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
