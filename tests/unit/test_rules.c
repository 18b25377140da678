#include "base/duration.h"
#include "config/rules_file.h"
#include "config/rules_names.h"
#include "tests/support/basics.h"

static const Rules *parsed(const char *yaml)
{
    Buffer faults = {0};
    const Rules *rules = rules_parse(text_of(yaml), "r.yaml", &faults);
    assert_string_equal(buffer_string(&faults), "");
    assert_non_null(rules);
    buffer_free(&faults);
    return rules;
}

static const char *faults_of_text(Text yaml)
{
    Buffer faults = {0};
    if (rules_parse(yaml, "r.yaml", &faults))
        FAIL("accepted: %s", kept(yaml));
    const char *text = kept(buffer_text(&faults));
    buffer_free(&faults);
    return text;
}

static const char *faults_of(const char *yaml)
{
    return faults_of_text(text_of(yaml));
}

static const TableRule *rule_for(const Rules *rules, const char *schema, const char *name)
{
    return rules_next_for_table(rules, schema, name, NULL);
}

static void a_file_with_no_keys_gives_the_defaults(void **state)
{
    const char *files[] = {"", "\n", "# nothing\n", "---\n", "{}", "\xEF\xBB\xBF", "tables:\nclients:\ntimeouts:\n"};
    FOR_EACH (file, files, COUNT_OF(files)) {
        const Rules *rules = parsed(*file);
        static const ClientPolicy expected = {
            MODE_ENFORCE,  WATCH_NUMBERS, 10000, OUTSIDE_REJECT, .timeouts = {30000, 0, 0, 60000, 1000, 600000},
            .replay = true};
        assert_memory_equal(&rules->defaults, &expected, sizeof expected);
        assert_memory_equal(&rules_default()->defaults, &expected, sizeof expected);
        assert_int_equal(rules->strategy, STRATEGY_AUTO);
        assert_int_equal(rules->on_violation, ON_VIOLATION_REPAIR);
        assert_int_equal(rules->is_blank, !strpbrk(*file, "{:"));
        assert_int_not_equal(rules->id, rules_default()->id);
        assert_null(rule_for(rules, "public", "accounts"));
        rules_release(rules);
    }
}

static void the_digest_is_the_sha256_of_the_file(void **state)
{
    const Rules *rules = parsed("");
    assert_string_equal(rules->digest, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    rules_release(rules_retain(rules));
    rules_release(rules);
    assert_null(rules_default()->digest);
}

static void every_key_reaches_its_field(void **state)
{
    const Rules *rules =
        parsed("mode: observe\nwatch: none\nread_window: off\noutside_transaction: verify\n"
               "strategy: optimistic\n"
               "timeouts: {lock: 1s, lock_max: 2s, transaction: 3s, idle_in_transaction: 4s, turn: 5s, "
               "migration: 6s}\n"
               "lock_order: {tables: [b, s.a], on_violation: warn, wait: 20ms}\n"
               "tables:\n"
               "  s.a: {guard: [x, y], version: v, strategy: pessimistic, nowait: true}\n"
               "  c: {append_only: true}\n");
    static const ClientPolicy expected = {
        MODE_OBSERVE, WATCH_NONE, 0, OUTSIDE_VERIFY, .timeouts = {1000, 2000, 3000, 4000, 5000, 6000}, .replay = true};
    assert_memory_equal(&rules->defaults, &expected, sizeof expected);
    assert_int_equal(rules->strategy, STRATEGY_OPTIMISTIC);
    assert_int_equal(rules->on_violation, ON_VIOLATION_WARN);
    assert_int_equal(rules->order_wait, 20);
    assert_int_equal(rules->table_count, 3);
    const TableRule *a = rule_for(rules, "s", "a");
    assert_int_equal(a->guard_count, 2);
    assert_string_equal(a->guard[1], "y");
    assert_string_equal(a->version, "v");
    assert_true(a->strategy == STRATEGY_PESSIMISTIC && a->nowait && !a->append_only && a->rank == 2 && a->line == 9);
    const TableRule *b = rule_for(rules, "s", "b");
    assert_true(b->rank == 1 && b->line == 7 && b->strategy == STRATEGY_UNSTATED);
    assert_true(rule_for(rules, "s", "c")->append_only);
    rules_release(rules);
}

static void assert_means_guarded_balance(Text yaml)
{
    Buffer faults = {0};
    const Rules *rules = rules_parse(yaml, "r.yaml", &faults);
    assert_string_equal(buffer_string(&faults), "");
    assert_int_equal(rules->defaults.mode, MODE_OBSERVE);
    const TableRule *rule = rule_for(rules, "public", "accounts");
    assert_true(rule->nowait && rule->guard_count == 1 && rules_name_matches(rule->guard[0], "balance"));
    buffer_free(&faults);
    rules_release(rules);
}

static void a_file_means_the_same_however_it_is_saved(void **state)
{
    const char *files[] = {
        "mode: observe\ntables:\n  accounts:\n    guard:\n    - balance\n    nowait: true",
        "\xEF\xBB\xBFmode: observe\r\ntables:\r\n  accounts: {guard: [balance], nowait: yes}\r\n",
        "mode: observe\rtables:\r  accounts: {guard: balance, nowait: On}\r",
        "MODE: Observe\nTables:\n  ACCOUNTS: {Guard: [Balance], NoWait: TRUE}\n",
        "---\nmode:\t' observe '\ntables: {\"public.accounts\": {guard: '\"balance\"', nowait: \"true\"}}\n...\n---\n",
        "{\"mode\": \"observe\", \"tables\": {\"accounts\": {\"guard\": [\"balance\"], \"nowait\": true}}}",
        "mode: observe\ntables:\n  a: &m {guard: [balance], nowait: no}\n  accounts: {nowait: yes, <<: *m}\n",
    };
    FOR_EACH (file, files, COUNT_OF(files))
        assert_means_guarded_balance(text_of(*file));

    Buffer wide = {0};
    buffer_append_string(&wide, "\xFF\xFE");
    for (const char *at = files[0]; *at; at++)
        buffer_append(&wide, (char[]){*at, 0}, 2);
    assert_means_guarded_balance(buffer_text(&wide));
    assert_contains(faults_of_text(text_from(buffer_text(&wide), 2)), "save the file as UTF-8");
    buffer_free(&wide);
}

static void durations_are_read_as_people_write_them(void **state)
{
    const struct {
        const char *written;
        uint32_t milliseconds;
    } cases[] = {{"2s", 2000},    {"'2 s'", 2000}, {"2 S", 2000},       {"1.5min", 90000}, {"2 Seconds", 2000},
                 {"010s", 10000}, {"500", 500},    {"1 hour", 3600000}, {"OFF", 0},        {"0", 0},
                 {"false", 0},    {"2000us", 2},   {"24d", 2073600000}, {".5s", 500}};
    FOR_EACH (one, cases, COUNT_OF(cases)) {
        const Rules *rules = parsed(formatted("read_window: %s", one->written));
        assert_int_equal(rules->defaults.read_window, one->milliseconds);
        rules_release(rules);
    }
}

static void settings_are_read_as_the_server_reads_them(void **state)
{
    const struct {
        const char *written;
        uint32_t milliseconds;
    } cases[] = {{"2", 2}, {" 1.5 min ", 90000}, {"0x10", 16}, {"010", 8}, {"1e3", 1000}, {"1.01min", 61000}, {"0", 0}};
    uint32_t milliseconds = 0;
    FOR_EACH (one, cases, COUNT_OF(cases)) {
        assert_true(duration_parse_setting(text_of(one->written), &milliseconds));
        assert_int_equal(milliseconds, one->milliseconds);
    }
    const char *bad[] = {"", "s", "-1", "2S", "off", "25d", "1e999", "2s x", "nan"};
    FOR_EACH (written, bad, COUNT_OF(bad))
        assert_false(duration_parse_setting(text_of(*written), &milliseconds));
}

static void each_fault_has_its_line_and_cause(void **state)
{
    const char *cases[][2] = {
        {"\nstratgy: auto", ":2: unknown key 'stratgy' in the rules file; did you mean 'strategy'?"},
        {"timeouts:\n  idle: 2s", ":2: unknown key 'idle' in timeouts; did you mean 'idle_in_transaction'?"},
        {"tables: {a: {append-only: true}}", "in the table 'a'; did you mean 'append_only'?"},
        {"guard: [a]", "it belongs under a table in tables"},
        {"timeouts:\n  mode: observe", "it belongs at the top level"},
        {"mode: observe\nMode: enforce", ":2: duplicate key 'mode': it is already set on line 1"},
        {"tables:\n  a: {}\n  A: {}", ":3: duplicate table 'A': it already has rules on line 2"},
        {"tables: {a: {guard: [x, X]}}", "duplicate column 'X'"},
        {"lock_order:\n  tables:\n  - a\n  - a",
         ":4: duplicate table 'a' in lock_order: it already has a place on line 3"},
        {"timeouts:\n  lock: 3s\n  lock_max: 1s", ":2: lock (3000ms) is above lock_max (1000ms)"},
        {"timeouts: {lock_max: 5s}\nclients: [{match: {user: a}, timeouts: {lock: 6s}}]", ":2: lock (6000ms) is above"},
        {"mode: on", "mode takes enforce or observe, but has 'on'"},
        {"mode:", "but has nothing"},
        {"mode:observe", "takes keys, written as in 'mode: ...', but has 'mode:observe'"},
        {"read_window: 10", "has no unit"},
        {"read_window: 5m", "is no duration"},
        {"read_window: 1,5s", "is no duration"},
        {"read_window: -1s", "is no duration"},
        {"read_window: 1us", "is less than 1ms"},
        {"read_window: 25d", "is longer than 24 days"},
        {"tables: {a: {nowait: maybe}}", "nowait takes true or false"},
        {"tables: [a]", "a key for each table"},
        {"tables: {a: [x]}", "the table 'a' takes keys"},
        {"tables:\n  a:\n    guard: x, y", ":3: the column name 'x, y' looks like several names"},
        {"tables:\n  a:\n    guard:\n", ":3: guard takes"},
        {"tables: {a: {guard: [a.x]}}", "has a dot"},
        {"tables: {a: {version: [x, y]}}", "version takes one column"},
        {"tables: {a.b.c: {}}", "has too many dots"},
        {"tables: {a.: {}}", "has an empty part"},
        {"tables: {'\"a': {}}", "is not closed"},
        {"tables: {shop.*: {}}", "looks like a pattern"},
        {"tables: {\u201Ca\u201D: {}}", "typographic"},
        {"tables:\n  \"A\".\"B\": {}", "in single quotes"},
        {"mode:\u00A0observe\nwatch: all", ":1: a no-break space follows the colon"},
        {"```yaml\nmode: observe", "remove the Markdown fence"},
        {"tables:\n\ta: {}", ":2: bad YAML"},
        {"tables:\r\n\ta: {}", "this line has a tab"},
        {"mode: observe\n# caf\xE9 \n", ":2: this is not UTF-8 text"},
        {"mode: \"ob\\0serve\"", "NUL"},
        {"mode: \"\\e[2J\"", "but has '\\u001b[2J'"},
        {"mode: observe\n---\nmode: enforce", ":2: a second YAML document"},
        {"tables: &t {a: *t}", "has no finished anchor"},
        {"clients: [{mode: observe}]", "must say whom it is for"},
        {"clients: [{match: {}, mode: observe}]", "must say whom it is for"},
        {"clients: [{match: {user: []}}]", "user is empty"},
        {"clients: [{match: {user: a}, audit_tags: id}]", "unknown key 'audit_tags' in an entry of clients"},
        {"clients: [{match: {address: 10.0.0.0/33}}]", "address takes an IP address"},
        {"clients: [{match: {address: localhost}}]", "address takes an IP address"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(faults_of(cases[i][0]), cases[i][1]);
}

static void all_faults_are_given_in_the_order_of_the_file(void **state)
{
    assert_string_equal(faults_of("clients: [{match: {user: a}, watch: 1}]\ntables: {a: {nowait: 2}}\nmode: 3\n"),
                        "r.yaml:1: watch takes numbers or all or none, but has '1'\n"
                        "r.yaml:2: nowait takes true or false, but has '2'\n"
                        "r.yaml:3: mode takes enforce or observe, but has '3'\n");
}

static void a_file_that_cannot_be_read_says_why(void **state)
{
    Buffer faults = {0};
    assert_null(rules_load(formatted("%s/none.yaml", scratch_folder()), &faults));
    assert_null(rules_load(scratch_folder(), &faults));
    assert_null(rules_load("/dev/zero", &faults));
    assert_contains(buffer_string(&faults), "none.yaml: cannot read the rules file: No such file");
    assert_contains(buffer_string(&faults), "Is a directory");
    assert_contains(buffer_string(&faults), "larger than 16 MB");
    buffer_free(&faults);
}

static void alias_bombs_and_deep_nesting_are_refused(void **state)
{
    Buffer yaml = {0};
    buffer_append_string(&yaml, "a0: &a0 {x: y}\n");
    for (int level = 1; level < 64; level++)
        buffer_printf(&yaml, "a%d: &a%d {<<: [*a%d, *a%d]}\n", level, level, level - 1, level - 1);
    assert_contains(faults_of(buffer_string(&yaml)), "more than 1000000 values");
    buffer_clear(&yaml);
    for (int level = 0; level < 1000000; level++)
        buffer_append_char(&yaml, '[');
    assert_contains(faults_of(buffer_string(&yaml)), "nested more than");
    buffer_free(&yaml);
}

static void an_inherited_lock_timeout_yields_to_lock_max(void **state)
{
    const Rules *rules = parsed("timeouts: {lock_max: 300ms}");
    assert_int_equal(rules->defaults.timeouts.lock, 300);
    rules_release(rules);
}

static const char *lines_of_rules_for(const Rules *rules, const char *schema, const char *name)
{
    const char *lines = "";
    for (const TableRule *rule = NULL; (rule = rules_next_for_table(rules, schema, name, rule));)
        lines = formatted("%s%d", lines, rule->line);
    return lines;
}

static void rules_with_a_schema_come_before_the_one_without(void **state)
{
    const Rules *rules = parsed("tables:\n  a.t:\n  t:\n  b.t:\n  a.u:\n  '\"a.t\"':\n  Ärzte:\n");
    assert_string_equal(lines_of_rules_for(rules, "A", "T"), "23");
    assert_string_equal(lines_of_rules_for(rules, "c", "t"), "3");
    assert_string_equal(lines_of_rules_for(rules, NULL, "t"), "423");
    assert_string_equal(lines_of_rules_for(rules, NULL, "u"), "5");
    assert_string_equal(lines_of_rules_for(rules, "b", "u"), "");
    assert_string_equal(lines_of_rules_for(rules, "b", "a.t"), "6");
    assert_string_equal(lines_of_rules_for(rules, "b", "äRZTE"), "7");
    assert_string_equal(lines_of_rules_for(rules, "b", "\xC4rzte"), "");
    rules_release(rules);
}

static void any_name_is_read_back_as_it_was_written(void **state)
{
    const char *names[] = {"plain",  "a.b", "it's", "say \"x\"", " pad ", "null", "#", "a: b",    "new\nline",
                           "a\\b\t", "*",   "[x]",  "<<",        "ünï",   "~",    "-", "\u2028x", "\xC2\x85"};
    FOR_EACH (name, names, COUNT_OF(names)) {
        Buffer yaml = {0};
        buffer_append_string(&yaml, "tables:\n  ");
        rules_append_name(&yaml, *name, *name);
        buffer_append_string(&yaml, ": {guard: [");
        rules_append_name(&yaml, NULL, *name);
        buffer_append_string(&yaml, "]}\n");
        const Rules *rules = parsed(buffer_string(&yaml));
        assert_string_equal(rules->tables[0].schema, *name);
        assert_string_equal(rules->tables[0].name, *name);
        assert_string_equal(rules->tables[0].guard[0], *name);
        rules_release(rules);
        buffer_free(&yaml);
    }
}

static void ten_thousand_tables_are_each_found(void **state)
{
    Buffer yaml = {0};
    buffer_append_string(&yaml, "tables:\n");
    for (int i = 0; i < 10000; i++)
        buffer_printf(&yaml, "  tenant_%d.accounts: {guard: [balance]}\n", i);
    const Rules *rules = parsed(buffer_string(&yaml));
    for (int i = 0; i < 10000; i++)
        assert_int_equal(rule_for(rules, formatted("tenant_%d", i), "accounts")->line, i + 2);
    rules_release(rules);
    buffer_free(&yaml);
}

static void the_first_matching_client_overrides_only_what_it_states(void **state)
{
    const Rules *rules = parsed("clients:\n"
                                "- {match: {user: [migrator, 'adm*'], database: shop}, read_window: 1s}\n"
                                "- {match: {application: 'job[1]?'}, read_window: 2s, timeouts: {lock: off}}\n"
                                "- {match: {address: [10.0.0.0/9, '2001:db8::/32']}, read_window: 3s}\n"
                                "- {match: {address: [local, '::ffff:192.0.2.1', 'fe80::1']}, read_window: 4s}\n"
                                "watch: all\ntimeouts: {transaction: 7s}\n");
    const struct {
        ClientIdentity client;
        uint32_t seconds;
    } cases[] = {
        {{"migrator", "shop", "job[1]?", "10.0.0.1"}, 1},
        {{"Admin", "shop", NULL, NULL}, 1},
        {{"migrator", "shop2", NULL, NULL}, 10},
        {{"migrator2", "shop", "job1x", "10.128.0.0"}, 10},
        {{"app", "shop", "job[1]?", "local"}, 2},
        {{.address = "10.127.255.255"}, 3},
        {{.address = "::ffff:10.0.0.1"}, 3},
        {{.address = "2001:db8:1::5"}, 3},
        {{.address = "2001:db9::5"}, 10},
        {{.address = "local"}, 4},
        {{.address = "192.0.2.1"}, 4},
        {{.address = "fe80::1%eth0"}, 4},
    };
    FOR_EACH (one, cases, COUNT_OF(cases)) {
        const ClientPolicy *policy = rules_for_client(rules, &one->client);
        assert_int_equal(policy->read_window, one->seconds * 1000);
        assert_int_equal(policy->watch, WATCH_ALL);
        assert_int_equal(policy->timeouts.transaction, 7000);
        assert_int_equal(policy->timeouts.lock, one->seconds == 2 ? 0 : 30000);
    }
    rules_release(rules);
}

static void a_bad_switch_is_a_fault_that_says_what_to_write(void **state)
{
    static const char *const files[][2] = {
        {"allow: [{fingerprint: 3f9a}]", "fingerprint takes the 16 hex digits"},
        {"allow: [{fingerprint: 0x9a0c1d22e4b7a5}]", "fingerprint takes the 16 hex digits"},
        {"allow: [{reason: why}]", "must have the fingerprint"},
        {"allow: [3f9a0c1d22e4b7a5]", "written as in 'fingerprint: ...'"},
        {"audit_tags: user_id, tenant", "as in [user_id, tenant]"},
        {"tables: {a: {max_waiters: 0}}", "a whole number from 1"},
        {"tables: {a: {max_waiters: -1}}", "a whole number from 1"},
        {"tables: {a: {ignore: [x, X]}}", "duplicate column 'X' in ignore"},
        {"clients: [{match: {user: a}, tables: {a: {gaurd: x}}}]", "did you mean 'guard'?"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        Buffer faults = {0};
        assert_null(rules_parse(text_of(files[i][0]), "r.yaml", &faults));
        assert_contains(buffer_string(&faults), files[i][1]);
        buffer_free(&faults);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_switch_is_a_fault_that_says_what_to_write),
        cmocka_unit_test(a_file_with_no_keys_gives_the_defaults),
        cmocka_unit_test(the_digest_is_the_sha256_of_the_file),
        cmocka_unit_test(every_key_reaches_its_field),
        cmocka_unit_test(a_file_means_the_same_however_it_is_saved),
        cmocka_unit_test(durations_are_read_as_people_write_them),
        cmocka_unit_test(settings_are_read_as_the_server_reads_them),
        cmocka_unit_test(each_fault_has_its_line_and_cause),
        cmocka_unit_test(all_faults_are_given_in_the_order_of_the_file),
        cmocka_unit_test(a_file_that_cannot_be_read_says_why),
        cmocka_unit_test(alias_bombs_and_deep_nesting_are_refused),
        cmocka_unit_test(an_inherited_lock_timeout_yields_to_lock_max),
        cmocka_unit_test(rules_with_a_schema_come_before_the_one_without),
        cmocka_unit_test(any_name_is_read_back_as_it_was_written),
        cmocka_unit_test(ten_thousand_tables_are_each_found),
        cmocka_unit_test(the_first_matching_client_overrides_only_what_it_states),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
