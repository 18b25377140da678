/* Tells lockgate's errors from the server's, and words them. */
#ifndef LOCKGATE_ENGINE_FAILURE_H
#define LOCKGATE_ENGINE_FAILURE_H

#include "track/execution.h"

/* The server's error, during `execution` and its `prelude` if those are not NULL. If the client is to get another error
 * in its place, that is appended to `replacement`. */
void engine_fail(Engine *engine, Execution *execution, const Prelude *prelude, Text error, Buffer *replacement);
/* Whether the body of an ErrorResponse says that a wait passed lock_timeout. */
bool failure_is_lock_timeout(Text error);
/* The table whose lock the statement most likely waited for. Both may be NULL. */
const Target *failure_locking_target(const Execution *execution);

#endif
