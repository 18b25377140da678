/* The policy of one connection: it judges each statement before it is sent, and learns from the replies. It knows
 * nothing of messages, so `serve` and `explain` drive the same code.
 *
 * Statements may be sent well ahead of their replies. What a statement does to the *transaction* is therefore applied
 * twice: to `predicted` when it is sent, and to `confirmed` when it is answered. Up to the next Sync the prediction is
 * exact, since after an error the server skips the rest. What was *seen* is learned from replies alone. Where a verdict
 * could turn on a reply that is still due, the warden does not guess: it says what it needs, and is asked again. */
#ifndef LOCKGATE_POLICY_WARDEN_H
#define LOCKGATE_POLICY_WARDEN_H

#include "policy/reuse.h"
#include "policy/trail.h"
#include "state/habits.h"
#include "wire/message.h"

enum { DATABASE_SLOTS = 256, LOGIN_SLOTS = 64, MOST_SAVEPOINTS = 1000000 };

/* Types whose text depends on the same settings. The others can contain values of any type. */
typedef enum { STYLE_OF_TEXT, STYLE_OF_NUMBERS, STYLE_OF_OTHERS, STYLE_COUNT } Style;

/* One per process; safe on any thread. */
typedef struct {
    Habits habits;
    Waits waits[DATABASE_SLOTS];
    _Atomic uint64_t sessions;
    _Atomic uint64_t schema_generations[DATABASE_SLOTS];
    _Atomic uint64_t checked_rules[DATABASE_SLOTS];
    bool requires_audit;
} WardenShared;

/* A recent answer to "does this role or database set lock_timeout to 0?", which is slow to ask. */
typedef struct {
    uint64_t login, generation, expires_at;
    bool sets_zero;
} LoginAnswer;

/* One per thread. */
typedef struct {
    WardenShared *shared;
    const Rules *rules;
    FindingSink *sink;
    ShapeCache *shapes;
    Catalog *catalog;
    Run *free_runs;
    size_t free_run_count;
    LoginAnswer logins[LOGIN_SLOTS];
    /* Scratch space that no call keeps. */
    Arena arena;
    OperandScratch operands;
    Buffer sql, parameters, places, requests, sightings;
} WardenHost;

typedef struct {
    char *name;
    uint64_t serial;
    TransactionLevel level;
} Savepoint;

typedef struct {
    WardenHost *host;
    uint64_t session;
    char *user, *database, *application, *address, *client, *schema;
    uint64_t login_id;    /* a hash of user and database */
    uint64_t identity_id; /* and of the application */
    size_t database_slot;
    const Rules *rules;
    const ClientPolicy *policy;
    uint64_t checked_rules; /* one more than the id of those last held against the database */
    uint64_t now;

    Dialect dialect;
    uint64_t encoding_id;
    uint32_t backend_pid;
    bool is_standby;
    bool is_pooled; /* a pooler sits between here and the server, so nothing may outlast a transaction */
    bool has_logged_in, has_new_identity;
    Settings login;

    Transaction predicted, confirmed;
    bool is_unsure;     /* `predicted` cannot be trusted until all replies are in */
    bool is_unsettling; /* it will be so after the next Sync */
    Buffer savepoints;
    uint64_t serial, sent, answered;
    /* The latest statements that end a transaction or roll part of it back; that write; and that change what has been
     * seen in any way other than by a write of rows known by primary key. */
    uint64_t boundary_at, written_at, murky_at;

    Memory memory;
    Locks locks;
    Trail trail;
    Reuse reuse;
    uint64_t restyled_at[STYLE_COUNT]; /* the text of values seen before this may have been written another way */
    uint64_t started_at, active_at;
    uint64_t lock_hold_time; /* of the transaction that just ended, until someone takes it */
    bool has_reported_duration;
    Rule aborted_by; /* RULE_COUNT: lockgate did not abort this transaction */
    Shape *last_write, *failed_statement;
    uint32_t last_bound;
    bool has_restyled; /* in this transaction, whose end may undo that */
    bool has_asked_xid;

    bool has_temporary_tables;
    uint64_t schema_changes; /* this session's own */
    CatalogLookup *lookup;
    CatalogView lookup_view;
    Run *probe; /* its preludes list the rows of the write that is being judged */
} Warden;

typedef struct {
    const char *user, *database, *application, *address, *client;
    bool sets_lock_timeout;
} WardenStart;

WardenShared *warden_shared_new(bool requires_audit);
void warden_shared_free(WardenShared *shared);
void warden_host_init(WardenHost *host, WardenShared *shared, const Rules *rules, FindingSink *sink);
void warden_host_set_rules(WardenHost *host, const Rules *rules);
void warden_host_free(WardenHost *host);
void warden_init(Warden *warden, WardenHost *host, const WardenStart *start);
void warden_free(Warden *warden);
/* A ParameterStatus. */
void warden_hear_parameter(Warden *warden, Text name, Text value);
/* Takes up new rules, if no transaction is under way. */
void warden_refresh_rules(Warden *warden);
/* True once for each database and set of rules: the caller then looks for rules that match nothing. */
bool warden_claims_rules_check(Warden *warden);
void warden_hear_unmatched(Warden *warden, Text field);

Run *run_new(Warden *warden);
Run *run_retain(Run *run);
void run_release(Warden *warden, Run *run);

/* Before a statement is sent. */

typedef enum { SEQUEL_UNKNOWN, SEQUEL_NONE, SEQUEL_MORE } Sequel;

typedef struct {
    const Statement *statement;
    const Value *parameters;
    size_t parameter_count;
    const Statement *executed; /* the prepared statement that an EXECUTE names, if there is one */
    size_t described_fields;   /* of its result, if the server has said; else 0 */
    bool is_spliced;           /* preludes go into the text, so they can have no parameters */
    Sequel sequel;             /* whether more follows before the Sync, or the end of the Query */
    bool has_looked_up;        /* it is being asked again after a lookup */
    bool accepts_old_answers;  /* a lookup would cost more than a round trip */
    bool is_blind;             /* its need cannot be met: treat it as unreadable */
} Request;

typedef enum {
    NEED_NOTHING,
    NEED_REPLIES,  /* all that are due */
    NEED_SETTINGS, /* see warden_settings_sql() */
    NEED_CATALOG,  /* run `warden->lookup`, then call warden_finish_lookup() */
    NEED_ROWS,     /* run the preludes of `warden->probe` */
    NEED_SEQUEL,
} Need;

/* Unless it needs something, it gives a run, which is the caller's and has to be sent. */
MUST_CHECK Need warden_judge(Warden *warden, const Request *request, Run **run);
/* Adds the names that the statement will need to `warden->lookup`. False if those after it cannot be looked up yet. */
bool warden_look_ahead(Warden *warden, const Statement *statement);
void warden_finish_lookup(Warden *warden);
/* And the probe. */
void warden_drop_lookup(Warden *warden);
/* A run that only refuses, for a message past a stated limit. */
Run *warden_refuse_excess(Warden *warden, const char *message);

/* A query with one row, for warden_hear_settings(). Borrowed until the next call. */
const char *warden_settings_sql(Warden *warden);
/* No fields: the query failed. */
void warden_hear_settings(Warden *warden, const Text *fields, size_t count);

/* As it is sent and answered. */

void warden_send(Warden *warden, Run *run);
/* A Sync, or the end of a Query. */
void warden_send_sync(Warden *warden);
/* A statement is on its way that could not be judged at all. */
void warden_send_unknown(Warden *warden);

enum { ROWS_UNCOUNTED = -1 };

/* The rows of this FETCH are about to come, as rows of the run that declared the cursor. */
void run_resume(Run *cursor, const Run *fetch);
/* Nothing is to be read from the fields of its result. */
void run_ignore_values(Run *run);
/* The body of a RowDescription. */
void warden_describe(Warden *warden, Run *run, Text description);
/* `fields` has the first `known` of `count` values. Only while the run `wants_rows`. */
void warden_row(Warden *warden, Run *run, const Text *fields, size_t known, size_t count);
void warden_prelude_row(Warden *warden, Run *run, Prelude *prelude, const Text *fields, size_t count);
void warden_prelude_done(Warden *warden, Run *run, Prelude *prelude);
/* The statement succeeded, or its portal was suspended. */
void warden_complete(Warden *warden, Run *run, int64_t rows);

/* The server's error, during `run` and its `prelude` if those are not NULL. If the client is to get another error in
 * its place, that is appended to `replacement`. */
void warden_fail(Warden *warden, Run *run, const Prelude *prelude, Text error, Buffer *replacement);
/* The rows that it has just given end in an error, and drivers throw those away. warden_fail() does this for its run.
 */
void warden_withdraw_rows(Warden *warden, const Run *run);
/* ReadyForQuery, for all statements up to `serial`. */
void warden_ready(Warden *warden, char status, uint64_t serial);
/* No reply is due any more. */
void warden_settle(Warden *warden);
void warden_client_gone(Warden *warden);
/* Records why the connection is being closed, and appends the FATAL error that says so. */
void warden_report_closing(Warden *warden, Rule rule, const char *sqlstate, const char *message, Buffer *error);

#endif
