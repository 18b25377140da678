/* What a session tells the audit log. Every pointer is borrowed for the call, and may be NULL or empty. Text need not
 * be valid UTF-8. It holds no row value unless the rules ask for that. */
#ifndef LOCKGATE_AUDIT_FINDING_H
#define LOCKGATE_AUDIT_FINDING_H

#include "base/text.h"

#include <stdint.h>

typedef enum {
#define FINDING_KIND(rule, ...) rule,
#include "registry/rows.h"
    RULE_COUNT,
} Rule;

/* How bad a finding is, least first. */
typedef enum {
    HARM_NONE,    /* allowed, or only an order */
    HARM_HANDLED, /* at risk, and nothing went wrong */
    HARM_WARNED,  /* against the rules, and let through */
    HARM_FAILED,  /* the client got an error, or lost a race that it checks for */
    HARM_LOST,    /* a stale write went through */
} Harm;

/* What a finding is about. */
typedef enum {
    TOPIC_STATEMENT,
    TOPIC_TRANSACTION, /* a report lists these apart */
    TOPIC_OPERATION,   /* lockgate's own running: with no statement, only `detail` tells two such findings apart */
} FindingTopic;

enum { MOST_SQLSTATES = 6 };

/* One row of registry/rows.h. */
typedef struct {
    const char *name;
    const char *sqlstates[MOST_SQLSTATES]; /* the usual one first; all NULL if it raises no error */
    Harm harm;                             /* when it is only observed */
    FindingTopic topic;
    /* How a report words it. The labels stand before `related` and `statement`. */
    const char *title, *related_label, *statement_label, *fix;
} FindingKind;

typedef enum {
    ACTION_REFUSED,
    ACTION_LOCKED,
    ACTION_VERIFIED,
    ACTION_BOUNDED,
    ACTION_TERMINATED,
    ACTION_ALLOWED,
    ACTION_OBSERVED,
    ACTION_DELAYED,
    ACTION_MERGED,
    ACTION_RETRIED,
    ACTION_COUNT,
} Action;

/* Where the read that an overwrite rests on took place. */
typedef enum {
    READ_UNSTATED,
    READ_NONE,           /* "none": this connection made none */
    READ_EARLIER,        /* "earlier": before this transaction */
    READ_POOLED,         /* "pooled": the same, but this write often comes with no read, so guard the column */
    READ_IN_TRANSACTION, /* "transaction" */
    READ_PLACE_COUNT,
} ReadPlace;

/* How the rows of two locks on one table compare. */
typedef enum {
    ROWS_UNSTATED,
    ROWS_ASCENDING,
    ROWS_DESCENDING,
    ROWS_UPGRADED, /* one row, shared then exclusive */
    ROW_ORDER_COUNT,
} RowOrder;

typedef struct {
    Rule rule;
    Action action;
    uint64_t session;
    uint32_t backend_pid;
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
    const char *audit_tags;  /* as in Rules: which of `tags` are kept besides those that name a place */
    const char *reason;      /* given with an `allow` */
    const char *keys;        /* of the rows written: a JSON array */
    uint64_t row_count;
    ReadPlace read;
    RowOrder rows;
    uint64_t duration_ms; /* how long the transaction was open */
} Finding;

const FindingKind *rule_kind(Rule rule);
const char *rule_name(Rule rule);
const char *action_name(Action action);
/* These two give "" for what is unstated. */
const char *read_place_name(ReadPlace place);
const char *row_order_name(RowOrder order);
/* Whether this `table` of a finding stands for an advisory lock. */
bool is_advisory_lock(Text table);

/* Where one thread's findings go. */
typedef struct FindingSink {
    /* Counts a repeat of the finding first given with this key, with no lock and no allocation. False if the key is new
     * here: then build the finding and give it to `record`. */
    bool (*repeat)(struct FindingSink *sink, uint64_t key);
    /* Key 0: a record of its own, folded only if the queue has no room for it. Never blocks. */
    void (*record)(struct FindingSink *sink, uint64_t key, const Finding *finding);
    /* Whether records are being lost just now. */
    bool (*is_failing)(struct FindingSink *sink);
} FindingSink;

#endif
