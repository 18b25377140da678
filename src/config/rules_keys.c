#include "config/rules_keys.h"

#include "config/rules_clients.h"

#define STRATEGY_WORDS NULL, "auto", "pessimistic", "optimistic", "merge"

// clang-format off
#define POLICY_KEYS(at) \
    {"mode", VALUE_CHOICE, (at) + offsetof(ClientPolicy, mode), .words = {"enforce", "observe"}}, \
    {"watch", VALUE_CHOICE, (at) + offsetof(ClientPolicy, watch), .words = {"numbers", "all", "none"}}, \
    {"read_window", VALUE_DURATION, .offset = (at) + offsetof(ClientPolicy, read_window)}, \
    {"outside_transaction", VALUE_CHOICE, (at) + offsetof(ClientPolicy, outside_transaction), \
     .words = {"reject", "verify"}}, \
    {"replay", VALUE_SWITCH, .offset = (at) + offsetof(ClientPolicy, replay)}, \
    {"timeouts", VALUE_TIMEOUTS, (at) + offsetof(ClientPolicy, timeouts), .keys = TIMEOUT_KEYS}
// clang-format on

static const RulesKey TIMEOUT_KEYS[] = {
    {"lock", VALUE_DURATION, .offset = offsetof(Timeouts, lock)},
    {"lock_max", VALUE_DURATION, .offset = offsetof(Timeouts, lock_max)},
    {"transaction", VALUE_DURATION, .offset = offsetof(Timeouts, transaction)},
    {"idle_in_transaction", VALUE_DURATION, .offset = offsetof(Timeouts, idle_in_transaction)},
    {"turn", VALUE_DURATION, .offset = offsetof(Timeouts, turn)},
    {"migration", VALUE_DURATION, .offset = offsetof(Timeouts, migration)},
    {0},
};

static const RulesKey TABLE_KEYS[] = {
#define TABLE_KEY(key, type, ...) {#key, .offset = offsetof(TableRule, key), __VA_ARGS__},
#include "registry/rows.h"
    {0},
};

static const RulesKey ORDER_KEYS[] = {
    {"tables", .kind = VALUE_ORDER},
    {"on_violation", VALUE_CHOICE, offsetof(Rules, on_violation), .words = {"repair", "reject", "warn"}},
    {"wait", VALUE_DURATION, .offset = offsetof(Rules, order_wait)},
    {0},
};

static const RulesKey ALLOW_KEYS[] = {
    {"fingerprint", VALUE_FINGERPRINT, .offset = offsetof(Allowance, fingerprint)},
    {"reason", VALUE_PROSE, .offset = offsetof(Allowance, reason)},
    {0},
};

static const RulesKey MATCH_KEYS[] = {
    {"user", VALUE_PATTERNS, .offset = offsetof(ClientRule, user)},
    {"database", VALUE_PATTERNS, .offset = offsetof(ClientRule, database)},
    {"application", VALUE_PATTERNS, .offset = offsetof(ClientRule, application)},
    {"address", VALUE_NETWORKS, .offset = offsetof(ClientRule, address)},
    {0},
};

static const RulesKey CLIENT_KEYS[] = {
    {"match", VALUE_SECTION, .keys = MATCH_KEYS},
    POLICY_KEYS(offsetof(ClientRule, policy)),
    {"strategy", VALUE_CHOICE, offsetof(ClientRule, strategy), .words = {STRATEGY_WORDS}},
    {"tables", VALUE_TABLES, .keys = TABLE_KEYS},
    {0},
};

/* Read in this order, whatever the file's: `clients` start from what the keys above them say. */
const RulesKey RULES_KEYS[] = {
    POLICY_KEYS(offsetof(Rules, defaults)),
    {"strategy", VALUE_CHOICE, offsetof(Rules, strategy), .words = {STRATEGY_WORDS}},
    {"tables", VALUE_TABLES, .keys = TABLE_KEYS},
    {"lock_order", VALUE_SECTION, .keys = ORDER_KEYS},
    {"allow", VALUE_ALLOW, .keys = ALLOW_KEYS},
    {"audit_tags", VALUE_TAGS, .offset = offsetof(Rules, audit_tags)},
    {"clients", VALUE_CLIENTS, .keys = CLIENT_KEYS},
    {0},
};
