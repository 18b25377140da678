/* What a session tells the audit log. Every pointer is borrowed for the call, and may be NULL or empty. Text need not
 * be valid UTF-8. It never holds a row value. */
#ifndef LOCKGATE_AUDIT_FINDING_H
#define LOCKGATE_AUDIT_FINDING_H

#include "base/text.h"

#include <stdint.h>

typedef enum {
    RULE_STALE_WRITE,
    RULE_UNLOCKED_WRITE,
    RULE_UNLOCKED_READ,
    RULE_LOCK_OUTSIDE_TRANSACTION,
    RULE_LOCK_ORDER,
    RULE_ORDER_SEEN, /* no fault: `related` locked `related_table`, and then `statement` locked `table` */
    RULE_APPEND_ONLY,
    RULE_VERSION_CHECK,
    RULE_VERSION_CONFLICT,
    RULE_UNREADABLE,
    RULE_COMMIT_AFTER_ERROR,
    RULE_LONG_TRANSACTION,
    RULE_ABANDONED_TRANSACTION,
    RULE_LOCK_TIMEOUT,
    RULE_DEADLOCK,
    RULE_UNMATCHED_RULE,    /* the rules name `table` or `columns`, and this database has none */
    RULE_SCHEMA_CHANGED,    /* a prelude failed because the schema was not what lockgate had read */
    RULE_AUDIT_UNAVAILABLE, /* a guarded write was refused because the log cannot be written */
    RULE_LIMIT,             /* a stated limit was passed */
    RULE_PROTOCOL,          /* lockgate lost track of a conversation, and closed it */
    RULE_LOGIN,             /* lockgate itself kept a client out */
    RULE_COUNT,
} Rule;

typedef enum {
    ACTION_REFUSED,
    ACTION_LOCKED,
    ACTION_VERIFIED,
    ACTION_BOUNDED,
    ACTION_TERMINATED,
    ACTION_ALLOWED,
    ACTION_OBSERVED,
    ACTION_COUNT,
} Action;

/* Where the read that an overwrite rests on took place. */
typedef enum {
    READ_UNSTATED,
    READ_NONE,           /* "none": this connection made none */
    READ_EARLIER,        /* "earlier": before this transaction */
    READ_POOLED,         /* "pooled": the same, but this write often comes with no read, so guard the column */
    READ_IN_TRANSACTION, /* "transaction" */
} ReadPlace;

/* How the rows of two locks on one table compare. */
typedef enum {
    ROWS_UNSTATED,
    ROWS_ASCENDING,
    ROWS_DESCENDING,
    ROWS_UPGRADED /* one row, shared then exclusive */
} RowOrder;

typedef struct {
    Rule rule;
    Action action;
    uint64_t session;
    const char *user, *database, *application, *client;
    const char *table; /* "schema.name"; an advisory lock is "advisory:" and a name for its key */
    const char *const *columns;
    size_t column_count;
    const char *statement;
    uint64_t fingerprint;
    const char *related; /* the read, the earlier lock, or the holder's statement */
    const char *related_table;
    uint64_t holder; /* the session that held the lock; 0 if unknown */
    const char *prelude;
    const char *sqlstate;
    const char *detail;      /* one sentence */
    Text tags, related_tags; /* as in Statement */
    ReadPlace read;
    RowOrder rows;
    uint64_t duration_ms; /* how long the transaction was open */
} Finding;

const char *rule_name(Rule rule);
const char *action_name(Action action);

/* Where one thread's findings go. */
typedef struct FindingSink {
    /* Counts a repeat of the finding first given with this key, with no lock and no allocation. False if the key is new
     * here: then build the finding and give it to `record`. */
    bool (*repeat)(struct FindingSink *sink, uint64_t key);
    /* Key 0: a record of its own, never folded. Never blocks. */
    void (*record)(struct FindingSink *sink, uint64_t key, const Finding *finding);
    /* Whether records are being lost just now. */
    bool (*is_failing)(struct FindingSink *sink);
} FindingSink;

#endif
