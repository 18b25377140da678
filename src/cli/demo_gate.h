/* The demo's own lockgate, inside this process. It listens on a Unix socket in a private folder, because it reaches the
 * server with this user's identity where that counts (peer authentication, a client certificate). */
#ifndef LOCKGATE_CLI_DEMO_GATE_H
#define LOCKGATE_CLI_DEMO_GATE_H

#include "base/alloc.h"

#include <jansson.h>
#include <libpq-fe.h>

typedef struct DemoGate DemoGate;

/* Stands in front of the server that `direct` reached, and borrows that connection. NULL if it failed, and has said
 * why. */
MUST_CHECK DemoGate *demo_gate_start(PGconn *direct, const char *rules_text);
/* Logs in through it as `direct` did. NULL if it failed, and has said why. The caller ends it with PQfinish(). */
MUST_CHECK PGconn *demo_gate_connect(const DemoGate *gate);
/* Frees it, and gives the records of its audit log as an array, which the caller owns. */
MUST_CHECK json_t *demo_gate_stop(DemoGate *gate);

#endif
