/* One libpq connection that sends batches of statements in each of the ways that drivers have, and keeps a transcript.
 * In a statement, {8} or {'a'} marks a value that can be a parameter.
 *
 * Any thread may use one: only client_answer() and a `converter` can fail a test. The caller owns it, and it must not
 * move while it is connected. */
#ifndef LOCKGATE_TESTS_CLIENT_H
#define LOCKGATE_TESTS_CLIENT_H

#include "tests/integration/dice.h"

#include <libpq-fe.h>

typedef enum {
    CLIENT_LITERALS, /* simple queries */
    CLIENT_QUOTED_LITERALS,
    CLIENT_UNNAMED, /* unnamed statements, text parameters */
    CLIENT_PREPARED,
    CLIENT_BINARY, /* binary parameters and results */
    CLIENT_PREPARED_BINARY,
    CLIENT_MODE_COUNT
} ClientMode;

/* Numbers for the templates of client_add_template(), by letter. */
typedef struct {
    long of[26];
} Values;
#define VALUE(values, letter) ((values).of[(letter) - 'a'])

typedef struct {
    PGconn *connection;
    ClientMode mode;
    bool is_bundling; /* a batch goes as one string or one pipeline, and not one by one */
    /* Borrowed, direct and idle. With it, the binary values of prepared statements have the types that the server
     * describes. Without it, every binary parameter is a bigint. */
    PGconn *converter;
    Dice *fate; /* if set, the client now and then vanishes while it awaits an answer */

    PGresult *last;    /* the latest result of the latest batch */
    char sqlstate[8];  /* of that batch: "" if all went well, else also "closed" or "silent" */
    Buffer transcript; /* all that was sent and received; the caller clears it */
    long vanishings;

    Buffer batch;    /* statements, each ended by a NUL */
    Buffer prepared; /* hashes of statements */
    bool is_busy;
} Client;

/* As postgres, with more libpq keywords or NULL. Closes its old connection, if it has one. */
bool client_connect(Client *client, int port, const char *keywords);
void client_close(Client *client);

void client_add(Client *client, const char *sql);
/* `$a` to `$z` stand for values that can be parameters; `#a` to `#z` are always written in. */
void client_add_template(Client *client, const char *sql, const Values *values);
/* Sends the batch, and reads the answers. Nothing runs after a statement that fails. False if one did. */
bool client_run(Client *client);

/* The same in two steps, for a batch that may wait. It travels in one packet. */
void client_send(Client *client);
/* True once all answers have come. It waits this long for more of them. */
bool client_poll(Client *client, int milliseconds);

/* The batch's error, or else its last result, in the words of tests/support/db.h. */
const char *client_answer(const Client *client);
/* A bigint of the latest result. */
long client_number(const Client *client, int row, int column);

#endif
