/* A statement with marked values, as libpq wants it. For client.c. */
#ifndef LOCKGATE_TESTS_CLIENT_CALL_H
#define LOCKGATE_TESTS_CLIENT_CALL_H

#include "base/arena.h"
#include "tests/integration/client.h"

enum { CALL_MOST_PARAMETERS = 32, CALL_TEXT = 0, CALL_BINARY = 1 };

/* All zeroes is an empty call. */
typedef struct {
    Buffer sql;
    char name[24]; /* "" for the unnamed statement */
    int count;
    const char *texts[CALL_MOST_PARAMETERS];
    const char *values[CALL_MOST_PARAMETERS];
    Oid types[CALL_MOST_PARAMETERS];
    int lengths[CALL_MOST_PARAMETERS];
    int formats[CALL_MOST_PARAMETERS];
    Arena storage;
} ClientCall;

/* Each marked value becomes a literal or a text parameter, as the mode says. A second statement follows a semicolon. */
void client_call_append(ClientCall *call, const char *sql, ClientMode mode);
void client_call_use_bigints(ClientCall *call);
/* Makes the parameters binary, in the types of the statement's description. */
void client_call_use_types(ClientCall *call, const PGresult *description, PGconn *converter);
void client_call_free(ClientCall *call);

/* Has the server turn a value of this format into the other one. The result lives until the program ends. */
Text client_call_convert(PGconn *converter, Oid type, Text value, int format);

#endif
