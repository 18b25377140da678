/* `lockgate explain`: plays a script to an engine, with a stand-in for the server that changes nothing. */
#ifndef LOCKGATE_CLI_EXPLAIN_H
#define LOCKGATE_CLI_EXPLAIN_H

#include "session/names.h"

#include <libpq-fe.h>

typedef struct {
    FindingSink sink; /* first, so that a finding can be traced back to here */
    PGconn *connection;
    PGresult *settings; /* at login */
    Engine *engine;
    Names names;
    Buffer findings; /* lines of output, for the statement under way */
    size_t refusals;
} Explanation;

#endif
