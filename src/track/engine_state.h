/* All that the engine knows, by how long it lasts: the process, a thread, a connection, a transaction. Sessions and
 * commands never see this; they go through src/engine. */
#ifndef LOCKGATE_TRACK_ENGINE_STATE_H
#define LOCKGATE_TRACK_ENGINE_STATE_H

#include "audit/held_findings.h"
#include "state/lock_history.h"
#include "state/pipeline.h"
#include "state/recent_commits.h"
#include "state/recent_tags.h"
#include "state/wait_graph.h"
#include "track/prelude_cache.h"
#include "track/request.h"
#include "turns/open_checks.h"
#include "turns/past_checks.h"
#include "turns/shared_reads.h"
#include "turns/turn_table.h"

enum { DATABASE_SLOTS = 256, LOGIN_SLOTS = 64 };

/* Types whose text depends on the same settings. The others can contain values of any type. */
typedef enum { STYLE_OF_TEXT, STYLE_OF_NUMBERS, STYLE_OF_OTHERS, STYLE_COUNT } Style;

/* One per process; safe on any thread. */
struct EngineShared {
    ShapeStats shape_stats;
    TurnTable turn_tables[DATABASE_SLOTS];
    TurnCounts turn_counts;
    SharedChecks checks;
    SharedReads reads;
    RequestChecks request_checks[REQUEST_CHECK_LISTS];
    RecentCommits recent_commits; /* of observed writes */
    WaitGraph wait_graph[DATABASE_SLOTS];
    _Atomic uint64_t sessions;
    _Atomic uint64_t schema_generations[DATABASE_SLOTS];
    _Atomic uint64_t checked_rules[DATABASE_SLOTS];
    _Atomic uint64_t first_rules_check; /* when */
    _Atomic bool has_merging_requests;  /* one has read a table under `merge` */
    bool requires_audit;
};

/* A recent answer to "does this role or database set lock_timeout to 0?", which is slow to ask. */
typedef struct {
    uint64_t login, generation, expires_at;
    bool sets_zero;
} LoginAnswer;

/* How the latest catalog lookup of a login, in one role, has ended. */
typedef struct {
    uint64_t role;
    uint64_t retry_at; /* 0: it succeeded */
} CatalogAccess;

/* One per thread. */
struct EngineHost {
    EngineShared *shared;
    const Rules *rules;
    FindingSink *sink;
    ShapeCache *shapes;
    Catalog *catalog;
    Execution *free_executions;
    size_t free_execution_count;
    LoginAnswer logins[LOGIN_SLOTS];
    CatalogAccess catalog_access[LOGIN_SLOTS];
    /* Storage that a function may clear and use. Nothing is passed through it, and no call keeps it. */
    Arena arena;
    OperandScratch operands;
    Buffer sql, parameters, places, requests, sightings;
};

typedef struct {
    char *name;
    uint64_t serial;
    TransactionLevel level;
} Savepoint;

/* Who is connected, and to what. The strings are owned. */
typedef struct {
    char *user, *database, *application, *address, *peer, *schema;
    uint64_t login_id;    /* a hash of user and database */
    uint64_t identity_id; /* and of the application */
    uint64_t client_id;   /* and of the address, as at login: the connections that share it may be one pool */
    uint64_t database_id, encoding_id;
    size_t database_slot;
    Dialect dialect;
    uint32_t backend_pid;
    bool is_standby;
    bool is_pooled;         /* a pooler sits between here and the server, so nothing may outlast a transaction */
    bool role_sets_timeout; /* ALTER ROLE or ALTER DATABASE sets lock_timeout */
    bool has_logged_in, has_new_identity;
    Settings login;
} ClientState;

/* What ends with the transaction. */
typedef struct {
    uint64_t started_at;
    Buffer savepoints; /* Savepoint */
    Locks locks;
    LockHistory lock_history;
    Buffer cells;                         /* that it has written while observed: see checks/observed_writes.c */
    uint64_t commit_asked_at;             /* or earlier */
    HeldFindings writes;                  /* for audit_writes */
    Rule aborted_by;                      /* RULE_COUNT: lockgate did not abort it */
    Shape *last_write, *failed_statement; /* held */
    bool has_reported_duration;
    bool has_restyled; /* it changed how values are written as text, which its end may undo */
    bool has_asked_xid;
    bool has_own_lock;
} TransactionState;

/* What names mean on this connection. */
typedef struct {
    bool has_temporary_tables;
    bool may_have_other_path; /* code in the server has run since search_path was last set, and may have changed it */
    uint64_t next_trial_at;
    uint64_t schema_changes; /* its own */
    CatalogLookup *lookup;   /* owned: under way */
    CatalogView lookup_view;
} CatalogContext;

/* The connection's checks, and the turns that they take. */
typedef struct {
    TurnTaker taker;
    bool may_hold; /* false: the taker surely has no turn */
    TurnWait wait;
    Execution *held_back; /* held: the statement that waits, for `lockgate top` */
    uint64_t waited;      /* microseconds, until someone takes them */
    OwnChecks own_checks;
    OpenChecks open_checks;
    Buffer uncommitted;  /* sharing.c */
    uint64_t written_at; /* the serial of the latest statement that may write */
    bool has_merged;     /* this transaction has stored another value than the client gave */
    size_t value_locks;  /* that this transaction has taken */
} TurnState;

struct Engine {
    EngineHost *host;
    uint64_t session;
    uint64_t now, active_at;
    ClientState client;
    const Rules *rules; /* held */
    const ClientPolicy *policy;
    uint64_t checked_rules; /* stands for the rules, schema and period that were last held against each other */

    Pipeline pipeline;
    TransactionState transaction;
    CatalogContext catalog;
    ReadSet read_set;
    TurnState turns;
    RecentTags recent_tags;
    PreludeCache prelude_cache;
    uint64_t restyled_at[STYLE_COUNT]; /* the text of values seen before this may have been written another way */
    uint64_t lock_hold_time;           /* of the transaction that just ended, until someone takes it */
    uint32_t last_bound;
    Execution *probe; /* held: its preludes list the rows of the write that is being judged */
};

/* Whether the rules of a table with this mode are enforced for this client. */
static inline bool engine_enforces(const Engine *engine, TableMode mode)
{
    return mode ? mode == TABLE_MODE_ENFORCE && !engine->policy->is_exempt : engine->policy->mode == MODE_ENFORCE;
}

/* Whether a statement at or after this serial is unanswered. */
static inline bool engine_awaits(const Engine *engine, uint64_t serial)
{
    return serial > engine->pipeline.answered;
}

/* Whether an unanswered COMMIT or ROLLBACK stands between the known locks and this statement. */
static inline bool engine_awaits_boundary(const Engine *engine)
{
    return engine_awaits(engine, engine->pipeline.boundary_at);
}

static inline TurnTable *engine_turn_table(const Engine *engine)
{
    return &engine->host->shared->turn_tables[engine->client.database_slot];
}

static inline uint64_t engine_turn_key(const Engine *engine, uint64_t row)
{
    return row ^ engine->client.database_id;
}

/* Whether the client has taken a lock of its own in this transaction. */
static inline bool engine_has_own_lock(const Engine *engine)
{
    return engine->transaction.has_own_lock;
}

static inline WaitGraph *engine_wait_graph(const Engine *engine)
{
    return &engine->host->shared->wait_graph[engine->client.database_slot];
}
/* Whether this transaction has kept all other writers off the table since that statement. */
bool engine_held_table_by(const Engine *engine, const Target *target, uint64_t serial);

static inline bool engine_holds_table(const Engine *engine, const Target *target)
{
    return engine_held_table_by(engine, target, UINT64_MAX);
}

PlanContext engine_plan_context(const Engine *engine);
/* The schema is not what the execution's plan was made from. */
void engine_distrust(Engine *engine, const Execution *execution);
/* Tells the statement's shape from the same shape of another user or application. */
static inline uint64_t stats_key(const Execution *execution, uint64_t client)
{
    return execution->shape->id ^ client;
}

/* Tells a row from the same row as another client uses it. */
static inline uint64_t stats_key_of_row(const Engine *engine, uint64_t row)
{
    return row ^ engine->client.identity_id;
}

#endif
