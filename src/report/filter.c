#include "report/filter.h"

#include "audit/clock.h"
#include "base/duration.h"

#include <assert.h>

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

static bool parse_time(const char *text, int64_t now_ms, int64_t *time_ms)
{
    Duration age;
    if (!duration_parse(text, &age) || !age.unit.length)
        return clock_parse(text_of(text), time_ms);
    /* No record is older than 1970, and 0 would mean no bound. */
    *time_ms = age.milliseconds < (double)now_ms ? now_ms - (int64_t)age.milliseconds : 1;
    return true;
}

bool filter_set_since(Filter *filter, const char *text, int64_t now_ms)
{
    return parse_time(text, now_ms, &filter->since_ms);
}

bool filter_set_until(Filter *filter, const char *text, int64_t now_ms)
{
    enum { DAY_MS = 24 * 60 * 60 * 1000 };
    int64_t midnight_ms;
    bool is_whole_day = clock_parse(text_of(text), &midnight_ms) && !strpbrk(text, "T ");
    if (!is_whole_day)
        return parse_time(text, now_ms, &filter->until_ms);
    filter->until_ms = midnight_ms + DAY_MS;
    return true;
}

bool filter_covers_time(const Filter *filter, int64_t time_ms)
{
    return time_ms >= filter->since_ms && (!filter->until_ms || time_ms < filter->until_ms);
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
    if (!filter_covers_time(filter, record->time_ms))
        return false;
    static_assert(FIELDS <= 64, "each field has a bit");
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
