/* What a connection is doing and holding just now, as members of a JSON object. Statements have no values in them. */
#ifndef LOCKGATE_ENGINE_ACTIVITY_H
#define LOCKGATE_ENGINE_ACTIVITY_H

#include "base/json.h"
#include "track/execution.h"

/* Who is connected, its transaction and its locks. The caller owns the result. */
json_t *activity_of_engine(const Engine *engine, uint64_t now);
/* Adds the statement that is unanswered, or held back, and its place in the code. */
void activity_put_statement(json_t *activity, const Shape *shape, Text tags, uint64_t microseconds);
/* `holder` is a session, or 0 if it is not known. Gives the wait, which `activity` owns. */
json_t *activity_put_wait(json_t *activity, const char *kind, uint64_t holder);
/* Adds a wait if another session of this instance holds a lock that the statement has asked for. */
bool activity_put_lock_wait(json_t *activity, const Engine *engine, const Execution *execution);
/* Adds the statement that waits for a turn, and that wait. */
void activity_put_turn_wait(json_t *activity, const Engine *engine, uint64_t now);
/* Since when the connection has neither sent nor been answered anything. */
uint64_t activity_quiet_since(const Engine *engine);

#endif
