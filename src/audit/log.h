/* The audit log's writing side: findings in, chained JSON Lines out, on a thread of its own. Every function but open
 * and close may be called on any thread, and none but close waits for the disk.
 *
 *     open -> started -> (new_sink, reloaded, reopen, status, visit_counts)* -> workers end -> close
 *
 * The writer's thread blocks every signal. */
#ifndef LOCKGATE_AUDIT_LOG_H
#define LOCKGATE_AUDIT_LOG_H

#include "audit/finding.h"
#include "base/buffer.h"

typedef struct AuditLog AuditLog;

enum { AUDIT_HASH_LENGTH = 64 }; /* hex digits */

typedef struct {
    const char *path;     /* NULL or "-": standard output */
    const char *key_path; /* NULL: the chain is plain SHA-256, not an HMAC */
    /* Set this only if the process is taking over from one that is about to drain. A file that another process writes
     * is then no error: both write the one chain. If their keys differ, records wait until the other has stopped. */
    bool takes_over;
    /* One line for the operator (no newline), from the writer's thread or the caller's. NULL: standard error. */
    void (*say)(const char *message);
    uint32_t fold_period_ms; /* how often repeats are written; 0 for within a second */
    size_t queue_limit;      /* bytes of records that may wait; 0 for 32 MiB */
} AuditOptions;

/* NULL if the file or the key cannot be used; then `error` has one line that says what to do. Copies the options. */
MUST_CHECK AuditLog *audit_log_open(const AuditOptions *options, Buffer *error);

/* A sink for one thread. The log owns it, and it lasts until the log is closed. */
FindingSink *audit_log_new_sink(AuditLog *log);

/* Call once, before any finding, when the process is sure to serve. A log that is closed without it writes nothing.
 * `rules_digest` is NULL, and `rules` empty, for the default rules. */
void audit_log_started(AuditLog *log, const char *rules_digest, Text rules);
/* `fault` is NULL if the reload worked, and else says why not. The digest and text are of the rules now in force. */
void audit_log_reloaded(AuditLog *log, const char *rules_digest, Text rules, const char *fault);
/* After rotation: goes on in the file that now has the name. If that cannot be used it says so, and keeps the old. */
void audit_log_reopen(AuditLog *log);

/* Writes what is left and the stop record, says the chain's head, and frees the log and its sinks, which no thread may
 * use any more. False if records were still unwritten when the time ran out; it says how many. For a file, the
 * time counts from the last record written. NULL is fine. */
bool audit_log_close(AuditLog *log, uint32_t timeout_ms);

typedef struct {
    uint64_t written, dropped; /* records, by this process */
    uint64_t queued;           /* records that wait */
    bool is_failing;           /* as FindingSink.is_failing */
    bool is_waiting;           /* for another process to let go of the file */
    uint64_t seq;              /* of the chain's last record; 0 if there is none */
    char head[AUDIT_HASH_LENGTH + 1];
} AuditStatus;

AuditStatus audit_log_status(AuditLog *log);

enum { AUDIT_COUNTED_TABLES = 200 };

typedef struct {
    Rule rule;
    Action action;
    /* Valid UTF-8, but it may hold quotes and line ends. "" for none, "advisory" for every advisory lock, and "other"
     * for all after the first AUDIT_COUNTED_TABLES. */
    const char *table;
    uint64_t count;
} AuditCount;

/* Every finding up to this moment, whether written, folded or dropped. RULE_ORDER_SEEN is no finding, and is left out.
 * `visit` runs with no lock held. */
void audit_log_visit_counts(AuditLog *log, void (*visit)(void *context, const AuditCount *count), void *context);

#endif
