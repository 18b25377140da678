/* One client of an interleaving. It sends the same statements in any of the three ways that drivers do, and words the
 * answer as tests/support/db.h does. In a statement, {8} or {'a'} marks a value that can be a parameter. */
#ifndef LOCKGATE_TESTS_ACTOR_H
#define LOCKGATE_TESTS_ACTOR_H

#include "tests/support/db.h"

typedef enum {
    PROTOCOL_SIMPLE,   /* one Query, with literals */
    PROTOCOL_EXTENDED, /* unnamed statements, text parameters */
    PROTOCOL_PREPARED, /* named statements, binary parameters and results */
    PROTOCOL_COUNT,
} Protocol;

enum { MOST_PREPARED = 64 };

typedef struct {
    const char *name;
    Protocol protocol;
    PGconn *connection;
    PGconn *server; /* borrowed, direct and idle: it converts binary values and tells who waits */
    const char *prepared[MOST_PREPARED];
    size_t prepared_count;
    const char *answer;
    bool is_busy;
} Actor;

/* Statements joined by " ;; " travel in one packet. */
void actor_send(Actor *actor, const char *statements);
/* The first error, or else the last statement's result. With `notices_waits`, "waits" as soon as the server shows the
 * actor queueing for a lock; it can then be asked again. */
const char *actor_answer(Actor *actor, bool notices_waits);

#endif
