/* Any bytes give either rules that hold together, or a fault. */
#include "base/duration.h"
#include "config/rules_names.h"
#include "config/unmatched.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_found_and_written_back(const Rules *rules, const TableRule *rule)
{
    const TableRule *found = rules_next_for_table(rules, rule->schema ? rule->schema : "any", rule->name, NULL);
    assert(found == rule || rules_next_for_table(rules, "any", rule->name, found) == rule);

    Buffer yaml = {0};
    Buffer faults = {0};
    buffer_append_string(&yaml, "lock_order:\n  tables:\n  - ");
    rules_append_name(&yaml, rule->schema, rule->name);
    const Rules *again = rules_parse(buffer_text(&yaml), "again", &faults);
    assert(again && again->table_count == 1 && strcmp(again->tables[0].name, rule->name) == 0);
    rules_release(again);
    buffer_free(&yaml);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Text input = {(const char *)data, size};
    uint32_t milliseconds = 0;
    if (duration_parse_setting(input, &milliseconds))
        assert(milliseconds <= INT32_MAX);

    Buffer text = {0};
    const Rules *rules = rules_parse(input, "fuzz", &text);
    assert((rules == NULL) == (text.length > 0));
    assert(!strchr(buffer_string(&text), '\033'));
    if (rules) {
        for (size_t i = 0; i < rules->table_count; i++)
            check_found_and_written_back(rules, &rules->tables[i]);
        const Timeouts *timeouts = &rules_for_client(rules, &(ClientIdentity){"a", "b", "c", "10.0.0.1"})->timeouts;
        assert(timeouts->lock_max == 0 || timeouts->lock <= timeouts->lock_max);
        unmatched_append_parameter(&text, rules);
        assert(!text.failed);
    }
    rules_release(rules);
    buffer_free(&text);
    return 0;
}
