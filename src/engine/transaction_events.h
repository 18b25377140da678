/* Follows the transaction as statements are sent, answered and failed. */
#ifndef LOCKGATE_ENGINE_TRANSACTION_EVENTS_H
#define LOCKGATE_ENGINE_TRANSACTION_EVENTS_H

#include "track/execution.h"

void engine_send(Engine *engine, Execution *execution);
/* A Sync, or the end of a Query. */
void engine_send_sync(Engine *engine);
/* A statement is on its way that could not be judged at all. */
void engine_send_unknown(Engine *engine);
/* The statement succeeded, or its portal was suspended. */
void engine_complete(Engine *engine, Execution *execution, int64_t rows);
/* The rows that it has just given end in an error, and drivers throw those away. engine_fail() does this for its
 * execution.
 */
void engine_withdraw_rows(Engine *engine, const Execution *execution);
/* ReadyForQuery, for all statements up to `serial`. */
void engine_ready(Engine *engine, char status, uint64_t serial);
/* No reply is due any more. */
void engine_settle(Engine *engine);
void engine_client_gone(Engine *engine);
/* The prediction will not hold past the next Sync. */
void engine_unsettle(Engine *engine);
/* It no longer holds. */
void engine_doubt(Engine *engine);
/* Frees what is kept of the transaction outside its read set, locks and lock history. */
void engine_forget_transaction(Engine *engine);
/* The server has failed a statement. `by` is the rule that made it, or RULE_COUNT. */
void engine_abort(Engine *engine, Execution *execution, Rule by);

#endif
