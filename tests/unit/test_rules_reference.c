/* Holds docs/rules.md and the ready-made files to the code. */
#include "config/rules.h"
#include "config/rules_keys.h"
#include "tests/support/basics.h"

#include <glob.h>

typedef void VisitKey(const RulesKey *key, const char *path, const char *text);

static size_t visit_keys(const RulesKey *keys, const char *prefix, VisitKey *visit, const char *text)
{
    size_t count = 0;
    for (const RulesKey *key = keys; key->name; key++) {
        const char *path = formatted("%s%s", prefix, key->name);
        if (strcmp(prefix, "clients.") == 0 && key->kind != VALUE_SECTION) {
            visit(key, NULL, text);
        } else if (key->keys) {
            count +=
                visit_keys(key->keys, formatted("%s.%s", path, key->kind == VALUE_TABLES ? "TABLE." : ""), visit, text);
        } else {
            visit(key, path, text);
            count++;
        }
    }
    return count;
}

static const char *between(const char *text, const char *opening, const char *closing)
{
    assert_contains(text, opening);
    text = strstr(text, opening) + strlen(opening);
    assert_contains(text, closing);
    return kept((Text){text, (size_t)(strstr(text, closing) - text)});
}

static const Rules *parsed(const char *yaml)
{
    Buffer faults = {0};
    const Rules *rules = rules_parse(text_of(yaml), "r.yaml", &faults);
    assert_string_equal(buffer_string(&faults), "");
    buffer_free(&faults);
    return rules;
}

static void assert_gives_the_defaults(const char *yaml)
{
    const Rules *rules = parsed(yaml);
    const Rules *defaults = rules_default();
    assert_memory_equal(&rules->defaults, &defaults->defaults, sizeof(ClientPolicy));
    assert_int_equal(rules->strategy, defaults->strategy);
    assert_int_equal(rules->on_violation, defaults->on_violation);
    assert_int_equal(rules->order_wait, defaults->order_wait);
    rules_release(rules);
}

static void assert_documented(const RulesKey *key, const char *path, const char *page)
{
    static const char *const kinds[] = {[VALUE_CHOICE] = "",
                                        [VALUE_SWITCH] = "switch",
                                        [VALUE_DURATION] = "duration",
                                        [VALUE_SERIALIZE_BY] = "up to 3 columns, or `table`",
                                        [VALUE_COLUMN] = "column",
                                        [VALUE_GUARD] = "columns",
                                        [VALUE_COLUMNS] = "columns",
                                        [VALUE_NUMBER] = "number",
                                        [VALUE_PROSE] = "text",
                                        [VALUE_TAGS] = "tags",
                                        [VALUE_FINGERPRINT] = "16 hex digits",
                                        [VALUE_PATTERNS] = "patterns",
                                        [VALUE_NETWORKS] = "addresses",
                                        [VALUE_ORDER] = "tables"};
    if (!path) {
        assert_contains(between(page, "An entry may set", "."), formatted("`%s`", key->name));
        return;
    }
    const char *values = kinds[key->kind];
    for (size_t i = 0; i < COUNT_OF(key->words); i++)
        if (key->words[i])
            values = formatted("%s%s`%s`", values, *values ? ", " : "", key->words[i]);
    const char *stated = between(page, formatted("\n| `%s` | %s |", path, values), "|");
    if (!strchr(stated, '`') || strstr(path, "TABLE"))
        return;
    const char *setting = formatted("%s: %s", key->name, between(stated, "`", "`"));
    assert_gives_the_defaults(strchr(path, '.') ? formatted("%s: {%s}", between(path, "", "."), setting) : setting);
}

static void the_reference_has_each_key_with_its_values_and_default(void **state)
{
    const char *page = file_contents("docs/rules.md");
    size_t rows = 0;
    for (const char *row = between(page, "## Keys", "\n## "); (row = strstr(row, "\n| `")); row++)
        rows++;
    assert_int_equal(visit_keys(RULES_KEYS, "", assert_documented, page), rows);
}

static void the_examples_in_the_reference_load(void **state)
{
    size_t count = 0;
    for (const char *at = file_contents("docs/rules.md"); (at = strstr(at, "```yaml")); at++, count++)
        rules_release(parsed(between(at, "```yaml", "```")));
    assert_true(count > 0);
}

static void assert_used(const RulesKey *key, const char *path, const char *file)
{
    assert_contains(path ? file : strstr(file, "\nclients:"), formatted("%s: ", key->name));
}

static void the_file_with_every_key_has_every_key_at_its_default(void **state)
{
    const char *file = file_contents("rules/every-key.yaml");
    visit_keys(RULES_KEYS, "", assert_used, file);
    assert_gives_the_defaults(file);
}

static void each_ready_made_file_loads_is_listed_and_exempts_restores(void **state)
{
    glob_t files;
    assert_int_equal(glob("rules/*.yaml", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const Rules *rules = parsed(file_contents(files.gl_pathv[i]));
        assert_contains(file_contents("docs/rules.md"), files.gl_pathv[i]);
        assert_int_equal(rules_for_client(rules, &(ClientIdentity){.user = "restorer"})->mode, MODE_OBSERVE);
        assert_int_equal(rules_for_client(rules, &(ClientIdentity){.user = "migrator"})->mode,
                         strstr(files.gl_pathv[i], "observe") ? MODE_OBSERVE : MODE_ENFORCE);
        rules_release(rules);
    }
    globfree(&files);
}

static void the_ledger_file_is_pessimistic_short_ordered_and_append_only(void **state)
{
    const Rules *rules = parsed(file_contents("rules/ledger.yaml"));
    assert_int_equal(rules->strategy, STRATEGY_PESSIMISTIC);
    assert_int_equal(rules->defaults.timeouts.transaction, 2000);
    assert_int_equal(rules_next_for_table(rules, "public", "accounts", NULL)->rank, 1);
    assert_true(rules_next_for_table(rules, "public", "journal_entries", NULL)->append_only);
    rules_release(rules);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_has_each_key_with_its_values_and_default),
        cmocka_unit_test(the_examples_in_the_reference_load),
        cmocka_unit_test(the_file_with_every_key_has_every_key_at_its_default),
        cmocka_unit_test(each_ready_made_file_loads_is_listed_and_exempts_restores),
        cmocka_unit_test(the_ledger_file_is_pessimistic_short_ordered_and_append_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
