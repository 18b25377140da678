/* When the rules changed, from the digests in the `start` and `reload` records. All zeroes is an empty list. */
#ifndef LOCKGATE_REPORT_RULE_CHANGES_H
#define LOCKGATE_REPORT_RULE_CHANGES_H

#include "audit/log.h"
#include "report/filter.h"

enum { MOST_RULE_CHANGES = 1000 };

typedef enum { CHANGE_AT_START, CHANGE_AT_RELOAD, CHANGE_FAILED } RuleChangeKind;

typedef struct {
    int64_t time_ms;
    RuleChangeKind kind;
    char digest[AUDIT_HASH_LENGTH + 1]; /* of the rules in force after it; "" for the defaults */
    char cause[AUDIT_NAME_LIMIT + 1];   /* why it failed */
} RuleChange;

typedef struct {
    Buffer latest;  /* RuleChange, oldest first */
    uint64_t count; /* with those that MOST_RULE_CHANGES has pushed out */
    bool knows_rules;
    char digest[AUDIT_HASH_LENGTH + 1];
} RuleChanges;

/* Give it every record, filtered or not: it has to know the rules before `--since`, and a change has no table. */
void rule_changes_add(RuleChanges *changes, const Record *record, const Filter *filter);
void rule_changes_free(RuleChanges *changes);

#endif
