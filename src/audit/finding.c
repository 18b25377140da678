#include "audit/finding.h"

#include <assert.h>

static const FindingKind kinds[RULE_COUNT] = {
#define FINDING_KIND(rule, ...) [rule] = {__VA_ARGS__},
#include "registry/rows.h"
};

static const char *const action_names[ACTION_COUNT] = {
    [ACTION_REFUSED] = "refused",   [ACTION_LOCKED] = "locked",         [ACTION_VERIFIED] = "verified",
    [ACTION_BOUNDED] = "bounded",   [ACTION_TERMINATED] = "terminated", [ACTION_ALLOWED] = "allowed",
    [ACTION_OBSERVED] = "observed", [ACTION_MERGED] = "merged",         [ACTION_DELAYED] = "delayed",
    [ACTION_RETRIED] = "retried",
};

const FindingKind *rule_kind(Rule rule)
{
    assert(rule < RULE_COUNT);
    return &kinds[rule];
}

const char *rule_name(Rule rule)
{
    return rule_kind(rule)->name;
}

const char *action_name(Action action)
{
    assert(action < ACTION_COUNT);
    return action_names[action];
}

const char *read_place_name(ReadPlace place)
{
    static const char *const names[READ_PLACE_COUNT] = {[READ_UNSTATED] = "",
                                                        [READ_NONE] = "none",
                                                        [READ_EARLIER] = "earlier",
                                                        [READ_POOLED] = "pooled",
                                                        [READ_IN_TRANSACTION] = "transaction"};
    return names[place];
}

const char *row_order_name(RowOrder order)
{
    static const char *const names[ROW_ORDER_COUNT] = {[ROWS_UNSTATED] = "",
                                                       [ROWS_ASCENDING] = "ascending",
                                                       [ROWS_DESCENDING] = "descending",
                                                       [ROWS_UPGRADED] = "upgraded"};
    return names[order];
}

bool is_advisory_lock(Text table)
{
    Text prefix = text_of("advisory:");
    return table.length >= prefix.length && text_equals(text_slice(table, 0, prefix.length), prefix);
}
