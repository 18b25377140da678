/* The rules file, loaded. Immutable, with counted references that any thread may take and drop. Names are UTF-8. */
#ifndef LOCKGATE_CONFIG_RULES_H
#define LOCKGATE_CONFIG_RULES_H

#include "base/buffer.h"

#include <stdint.h>

typedef enum { MODE_ENFORCE, MODE_OBSERVE } Mode;
typedef enum { TABLE_MODE_UNSTATED, TABLE_MODE_ENFORCE, TABLE_MODE_OBSERVE } TableMode;
typedef enum { WATCH_NUMBERS, WATCH_ALL, WATCH_NONE } Watch;
typedef enum { OUTSIDE_REJECT, OUTSIDE_VERIFY } OutsideTransaction;
typedef enum { STRATEGY_UNSTATED, STRATEGY_AUTO, STRATEGY_PESSIMISTIC, STRATEGY_OPTIMISTIC, STRATEGY_MERGE } Strategy;
typedef enum { ON_VIOLATION_REPAIR, ON_VIOLATION_REJECT, ON_VIOLATION_WARN } OnViolation;

/* Milliseconds; 0 is off. */
typedef struct {
    uint32_t lock, lock_max, transaction, idle_in_transaction, turn, migration;
} Timeouts;

/* What a `clients` entry may override. */
typedef struct {
    Mode mode;
    Watch watch;
    uint32_t read_window; /* milliseconds; 0 is off: no read from before the transaction counts */
    OutsideTransaction outside_transaction;
    Timeouts timeouts;
    bool is_exempt; /* its own entry says `mode: observe`, which a table's `mode: enforce` does not override */
    bool replay;
} ClientPolicy;

typedef struct {
    const char **names;
    size_t count;
} ColumnNames;

/* One entry of `allow`. */
typedef struct {
    uint64_t fingerprint;
    const char *reason; /* may be NULL */
} Allowance;

typedef struct {
    const char **columns;
    size_t count;
    bool is_whole_table;
} SerializeBy;

/* One name under `tables`, under `lock_order.tables`, or under both. */
typedef struct {
    const char *schema; /* NULL: in every schema */
    const char *name;
#define TABLE_KEY(key, type, ...) type key;
#include "registry/rows.h"
    size_t guard_count;
    uint32_t rank; /* its place in lock_order.tables, from 1; 0 if it is not listed */
    int line;
} TableRule;

/* An entry of `clients` with `tables` or `strategy` has Rules of its own, which last as long as the file's. Its
 * `tables` are only those that it adds. */
typedef struct Rules {
    const struct Rules *top_level; /* NULL in the file's own */
    uint64_t id;                   /* differs from that of every other Rules in this process */
    const char *digest;            /* SHA-256 of the file, in hex; NULL for the defaults */
    Text text;                     /* of the file */
    ClientPolicy defaults;
    Strategy strategy; /* never unstated */
    OnViolation on_violation;
    uint32_t order_wait; /* milliseconds; 0 is off */
    const TableRule *tables;
    size_t table_count;
    const Allowance *allowances; /* by ascending fingerprint */
    size_t allowance_count;
    const char *audit_tags;                /* their keys, with commas between; NULL for none */
    bool has_table_modes, has_append_only; /* some table says so, here or at the top level */
    bool is_blank; /* the file is empty or all comments, as a failed save leaves it: no reason to drop rules in force */
} Rules;

typedef struct {
    const char *user;
    const char *database;
    const char *application;
    const char *address; /* numeric, without a port; "local" for a Unix socket */
} ClientIdentity;

/* What applies with no rules file. */
const Rules *rules_default(void);
/* NULL if the file is bad. Then `faults` has a line for each fault: "FILE:LINE: cause". */
MUST_CHECK const Rules *rules_load(const char *path, Buffer *faults);
MUST_CHECK const Rules *rules_parse(Text yaml, const char *file_name, Buffer *faults);
const Rules *rules_retain(const Rules *rules);
void rules_release(const Rules *rules);

/* Borrowed from the rules. */
const ClientPolicy *rules_for_client(const Rules *rules, const ClientIdentity *client);
/* The file's rules with what the client's entry adds. Borrowed from `rules`, which are the file's. */
const Rules *rules_as_seen_by(const Rules *rules, const ClientIdentity *client);
/* The file's own, from those of any client. */
static inline const Rules *rules_of_file(const Rules *rules)
{
    return rules->top_level ? rules->top_level : rules;
}
/* A client's own tables, and then the top level's. NULL after the last. */
const TableRule *rules_table_at(const Rules *rules, size_t place);
/* The rules for a table, in constant time: pass NULL as `after`, then the last result, until it gives NULL. Those that
 * name a schema come first, and a client's own before all others. A NULL `schema` (it is not known) matches them all.
 */
const TableRule *rules_next_for_table(const Rules *rules, const char *schema, const char *name, const TableRule *after);
/* How the file's names compare with the database's: letter case does not matter. */
bool rules_name_matches(const char *written, const char *actual);

#endif
