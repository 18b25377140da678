#include "report/filter.h"

#include "audit/clock.h"

#include <stdlib.h>

typedef struct {
    RecordField field;
    Text value;
} FilterCondition;

const char *filter_add(Filter *filter, RecordField field, Text value)
{
    if (field == FIELD_RULE && rule_named(value) == RULE_COUNT && event_named(value) == EVENT_COUNT)
        return "there is no such rule";
    if (field == FIELD_ACTION && action_named(value) == ACTION_COUNT)
        return "there is no such action";
    if (field == FIELD_SESSION && (!value.length || strspn(value.data, "0123456789") < value.length))
        return "a session is a number";
    FilterCondition condition = {field, value};
    BUFFER_PUSH(&filter->conditions, condition);
    return NULL;
}

bool filter_parse_time(const char *text, int64_t now_ms, int64_t *time_ms)
{
    static const struct {
        const char *name;
        int64_t seconds;
    } units[] = {{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}};
    char *unit;
    long long amount = strtoll(text, &unit, 10);
    FOR_EACH (known, units, COUNT_OF(units))
        if (unit != text && amount >= 0 && amount <= INT32_MAX && strcmp(unit + (*unit == ' '), known->name) == 0) {
            *time_ms = now_ms - amount * known->seconds * 1000;
            return true;
        }
    return clock_parse(text_of(text), time_ms);
}

/* As in the rules file: with or without its schema, in any letter case. */
static bool names_table(Text value, Text table)
{
    const char *dot = strchr(table.data, '.');
    return text_is_ignoring_case(value, table.data) || (dot && text_is_ignoring_case(value, dot + 1));
}

static bool holds(const FilterCondition *condition, const Record *record)
{
    if (condition->field == FIELD_TABLE)
        return names_table(condition->value, record->text[FIELD_TABLE]) ||
               names_table(condition->value, record->text[FIELD_RELATED_TABLE]);
    return text_equals(condition->value, record->text[condition->field]);
}

bool filter_matches(const Filter *filter, const Record *record)
{
    if (record->time_ms < filter->since_ms || (filter->until_ms && record->time_ms >= filter->until_ms))
        return false;
    uint64_t asked = 0, met = 0;
    FOR_EACH (condition, BUFFER_ITEMS(&filter->conditions, FilterCondition),
              BUFFER_COUNT(&filter->conditions, FilterCondition)) {
        asked |= UINT64_C(1) << condition->field;
        met |= (uint64_t)holds(condition, record) << condition->field;
    }
    return asked == met;
}

void filter_free(Filter *filter)
{
    buffer_free(&filter->conditions);
}
