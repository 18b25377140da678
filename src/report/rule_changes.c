#include "report/rule_changes.h"

#include "base/utf8.h"

static void copy_text(char *place, size_t size, Text text)
{
    text = utf8_cut(text, size - 1);
    memcpy(place, text.data, text.length);
    place[text.length] = '\0';
}

/* The files of several instances are read one after another, so records need not come in order of time. */
static void insert_by_time(Buffer *list, const RuleChange *change)
{
    BUFFER_PUSH(list, *change);
    if (list->failed)
        return;
    RuleChange *changes = BUFFER_ITEMS(list, RuleChange);
    size_t at = BUFFER_COUNT(list, RuleChange) - 1;
    for (; at > 0 && changes[at - 1].time_ms > change->time_ms; at--)
        changes[at] = changes[at - 1];
    changes[at] = *change;
    if (BUFFER_COUNT(list, RuleChange) > MOST_RULE_CHANGES)
        buffer_drop_front(list, sizeof *change);
}

void rule_changes_add(RuleChanges *changes, const Record *record, const Filter *filter)
{
    if (record->event != EVENT_START && record->event != EVENT_RELOAD)
        return;
    RuleChange change = {.time_ms = record->time_ms,
                         .kind = record->event == EVENT_START ? CHANGE_AT_START : CHANGE_AT_RELOAD};
    if (record->action == ACTION_REFUSED)
        change.kind = CHANGE_FAILED;
    copy_text(change.digest, sizeof change.digest, record->text[FIELD_RULES_DIGEST]);
    copy_text(change.cause, sizeof change.cause, text_trimmed(record->text[FIELD_DETAIL]));
    bool is_same = changes->knows_rules && strcmp(change.digest, changes->digest) == 0;
    changes->knows_rules = true;
    memcpy(changes->digest, change.digest, sizeof change.digest);
    if ((is_same && change.kind != CHANGE_FAILED) || !filter_covers_time(filter, change.time_ms))
        return;
    changes->count++;
    insert_by_time(&changes->latest, &change);
}

void rule_changes_free(RuleChanges *changes)
{
    buffer_free(&changes->latest);
}
