#include "audit/finding.h"

static const char *const rule_names[RULE_COUNT] = {
    [RULE_STALE_WRITE] = "stale_write",
    [RULE_UNLOCKED_WRITE] = "unlocked_write",
    [RULE_UNLOCKED_READ] = "unlocked_read",
    [RULE_LOCK_OUTSIDE_TRANSACTION] = "lock_outside_transaction",
    [RULE_LOCK_ORDER] = "lock_order",
    [RULE_ORDER_SEEN] = "order_seen",
    [RULE_APPEND_ONLY] = "append_only",
    [RULE_VERSION_CHECK] = "version_check",
    [RULE_VERSION_CONFLICT] = "version_conflict",
    [RULE_UNREADABLE] = "unreadable",
    [RULE_COMMIT_AFTER_ERROR] = "commit_after_error",
    [RULE_LONG_TRANSACTION] = "long_transaction",
    [RULE_ABANDONED_TRANSACTION] = "abandoned_transaction",
    [RULE_LOCK_TIMEOUT] = "lock_timeout",
    [RULE_DEADLOCK] = "deadlock",
    [RULE_UNMATCHED_RULE] = "unmatched_rule",
    [RULE_SCHEMA_CHANGED] = "schema_changed",
    [RULE_AUDIT_UNAVAILABLE] = "audit_unavailable",
    [RULE_LIMIT] = "limit",
    [RULE_PROTOCOL] = "protocol",
    [RULE_LOGIN] = "login",
};

static const char *const action_names[ACTION_COUNT] = {
    [ACTION_REFUSED] = "refused",   [ACTION_LOCKED] = "locked",         [ACTION_VERIFIED] = "verified",
    [ACTION_BOUNDED] = "bounded",   [ACTION_TERMINATED] = "terminated", [ACTION_ALLOWED] = "allowed",
    [ACTION_OBSERVED] = "observed",
};

const char *rule_name(Rule rule)
{
    return rule_names[rule];
}

const char *action_name(Action action)
{
    return action_names[action];
}
