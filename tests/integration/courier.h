/* Carries batches of statements over one libpq connection, in each of the ways that drivers have. It never fails a
 * test, so any thread may use one. The caller owns it.
 *
 * In a statement, `$a` to `$z` stand for `values`, sent as the manner says; `#a` to `#z` are always written in. */
#ifndef LOCKGATE_TESTS_COURIER_H
#define LOCKGATE_TESTS_COURIER_H

#include "tests/integration/dice.h"

#include <libpq-fe.h>

typedef enum {
    MANNER_LITERALS,
    MANNER_QUOTED_LITERALS,
    MANNER_UNNAMED,
    MANNER_PREPARED,
    MANNER_BINARY,
    MANNER_PREPARED_BINARY,
    MANNER_COUNT
} Manner;

typedef struct {
    long of[26];
} Values;
#define VALUE(values, letter) ((values).of[(letter) - 'a'])

typedef struct {
    PGconn *connection;
    Manner manner;
    bool is_bundling; /* a batch goes as one string or one pipeline, and not one by one */
    Dice *fate;       /* if set, the client now and then vanishes while it awaits an answer */

    PGresult *last;    /* the latest result of the latest batch */
    char sqlstate[8];  /* of that batch: "" if all went well, else also "closed" or "silent" */
    Buffer transcript; /* all that was sent and received; the caller clears it */
    long vanishings;

    Buffer queue;
    Buffer prepared;
} Courier;

/* Closes its old connection, if it has one. The courier must not move afterwards. */
bool courier_connect(Courier *courier, int port, const char *database);
void courier_close(Courier *courier);

void courier_add(Courier *courier, const char *sql, const Values *values);
/* Sends what was added, and reads the answers. Nothing runs after a statement that fails. */
bool courier_deliver(Courier *courier);
/* A bigint of the latest result. */
long courier_number(const Courier *courier, int row, int column);

#endif
