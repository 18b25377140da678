/* Which failures are worth another attempt, and what the engine has to know of one. Otherwise it sees only a wait. */
#ifndef LOCKGATE_ENGINE_RETRIES_H
#define LOCKGATE_ENGINE_RETRIES_H

#include "track/execution.h"

typedef enum {
    RETRY_NONE,
    RETRY_DEADLOCK,     /* the server's or lockgate's */
    RETRY_OUT_OF_ORDER, /* lock_order.wait ran out, which may or may not be a deadlock */
    RETRY_MIGRATION,
} RetryCause;

/* Borrowed; it changes only between transactions. */
const ClientPolicy *engine_policy(const Engine *engine);
/* `execution` is NULL if a Parse failed. */
RetryCause engine_retry_cause(const Engine *engine, const Execution *execution, Text error);
/* The SET that lifts the bound by which lockgate made this statement a victim; NULL if it has none. */
const char *engine_lifting_sql(const Engine *engine, Execution *execution);

/* The transaction is rolled back, so it is part of no cycle. */
void engine_suspend_wait(Engine *engine);
/* It has its earlier locks again. False if the statement's wait would close a cycle once more. */
bool engine_resume_wait(Engine *engine, const Execution *execution);
/* The replay was given up, which may have cost the server some prepared preludes. */
void engine_forget_preludes(Engine *engine);

bool engine_wants_attempts(const Engine *engine, const Shape *shape);
/* Makes the statement's wait one short attempt. Gives for how many milliseconds attempts may go on. */
uint32_t engine_bound_attempt(const Engine *engine, Execution *execution, bool holds_table);

void engine_report_replay(Engine *engine, const Execution *execution);
/* `holder` describes who is in the way, and `statement` is its latest. Either may be empty. */
void engine_report_attempts(Engine *engine, const Execution *execution, Text holder, Text statement);

#endif
