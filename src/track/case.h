/* One statement before the checks, and what they may ask and say of it. */
#ifndef LOCKGATE_TRACK_CASE_H
#define LOCKGATE_TRACK_CASE_H

#include "track/execution.h"
#include "track/request.h"

typedef enum {
    CASE_OF_READ = 1 << 0,          /* it locks and changes nothing, outside BEGIN */
    CASE_OF_READ_IN_BLOCK = 1 << 1, /* the same, inside it */
    CASE_OF_CHANGE = 1 << 2,        /* it may write or lock */
    CASE_OF_TABLES =
        CASE_OF_READ | CASE_OF_READ_IN_BLOCK | CASE_OF_CHANGE, /* it has a plan, and its values are known */
    CASE_OF_NO_TABLE = 1 << 3,                                 /* SELECT pg_advisory_xact_lock(1) */
    CASE_UNREAD = 1 << 4,                                      /* it has a plan, but its values are out of sight */
    CASE_OF_BLOCK = 1 << 5,                                    /* DO */
    CASE_OF_COMMIT = 1 << 6,
    CASE_OF_DESTRUCTION = 1 << 7, /* DROP TABLE, and its kin in sql/destruction.h */
} CaseKind;

/* All is borrowed. */
typedef struct {
    Engine *engine;
    Execution *execution;
    const StatementRequest *request;
    Arguments arguments; /* of the statement whose facts the execution has: for EXECUTE, the prepared one */
    bool is_allowed;     /* it carries lockgate:allow, or is under `allow` in the rules */
    CaseKind kind;
    struct LockIntent *intents; /* the locks that it would add, in the execution's arena */
    size_t intent_count;
} Case;

/* Refuses the statement, or in observe mode notes that it would have been. The verdict is copied. With no SQLSTATE, it
 * gets the usual one of its rule. */
void case_refuse(Case *subject, Verdict verdict);
void case_note(Case *subject, Verdict verdict);
/* Of a statement inside this one. NULL if names must be looked up first. */
Plan *case_find_plan(const Case *subject, Shape *shape);
/* Whether this table's rules are enforced for this client, and not just observed. */
bool case_enforces(const Case *subject, const Target *target);
/* The same for any table that the statement writes; or reads, if it writes none. */
bool case_is_enforced(const Case *subject);
/* Whether it runs in a transaction that holds more than this statement. */
bool case_is_in_transaction(const Case *subject);

/* A migration fills the column that it has just added. */
bool case_is_adding(const Case *subject, const Column *column);
/* Whether lockgate may lock rows of this table now without failing a statement that would have worked. */
bool case_may_lock(const Case *subject, const Target *target);
/* Whether a prelude of this statement on this table is bound to fail: one has of late, and not for a conflict. */
bool case_prelude_fails(const Case *subject, const Target *target);
/* Ends this attempt at a verdict. The next finds the results of this one prelude under `engine->probe`. */
MUST_CHECK Need case_probe(Case *subject, Prelude *prelude);
/* For case_prelude_fails(). */
uint64_t failure_key(const Engine *engine, const Execution *execution, const Target *target);
PlanContext case_plan_context(const Case *subject);
/* Borrowed from the shape. NULL if names must be looked up first: they are added to the engine's lookup. */
Plan *engine_find_plan(Engine *engine, Shape *shape, const Facts *facts, PlanContext *context);

#endif
