/* Statements of lockgate's own, as extended-protocol messages.
 *
 * They go under a name, since an unnamed one would replace the client's. They are closed before use as well as after,
 * since an error makes the server skip the Close that follows it. And they are never followed by a Query without a Sync
 * between: after an error that would hang, and from PostgreSQL 18 on it would not commit. */
#ifndef LOCKGATE_SESSION_INJECTED_H
#define LOCKGATE_SESSION_INJECTED_H

#include "engine/timeouts.h"
#include "session/expected.h"
#include "session/session.h"

void injected_send_prelude(Session *session, Execution *execution, Prelude *prelude);
void injected_send_timeout(Session *session, const TimeoutChange *change);
void injected_send_query(Session *session, const char *sql, Expected result, Purpose ready);
/* One step towards what the engine needs. False if it has to wait for the answer. */
bool injected_supply(Session *session, Need need, bool may_sync);
void injected_send_statement(Session *session, Text sql, const Value *parameters, size_t count, Expected entry);
void injected_send_sync(Session *session);
void injected_check_rules(Session *session);
/* Their formats and values, as a Bind has them. */
void injected_put_parameters(Buffer *out, const Value *parameters, size_t count);

#endif
