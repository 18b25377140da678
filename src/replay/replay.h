/* Talks to the server in a session's place, from an error until the server is back where the session believes it to be.
 * It has no clock and no policy: it halts at each choice, for its owner to make.
 *
 *     the error -> UNDONE -- replay_repeat --> CAUGHT_UP -- replay_resume --> RESUMED
 *                   | ^ ^                          |
 *                   | | +-- replay_undo, or a reply that differs
 *                   | +---- replay_ask
 *                   +------ replay_abandon --> ABANDONED
 *
 * Each arrow passes through BUSY. Messages for the server are appended to `out`. */
#ifndef LOCKGATE_REPLAY_REPLAY_H
#define LOCKGATE_REPLAY_REPLAY_H

#include "replay/rerun.h"

/* Ahead of statements that are retried without the rest of their transaction. */
#define REPLAY_SAVEPOINT "SAVEPOINT \"<lockgate attempt>\""

typedef struct Replay Replay;

/* What the journal starts with. */
typedef enum {
    REPLAY_FROM_BEGIN,
    REPLAY_FROM_SAVEPOINT, /* REPLAY_SAVEPOINT */
    REPLAY_FROM_RELEASE,   /* the RELEASE of an earlier one, and then REPLAY_SAVEPOINT */
} ReplayOrigin;

typedef enum {
    REPLAY_BUSY,      /* give it the server's next reply */
    REPLAY_UNDONE,    /* rolled back */
    REPLAY_CAUGHT_UP, /* all that came before the failed statement has the same replies again */
    REPLAY_RESUMED,   /* the server's next reply is the session's */
    REPLAY_ABANDONED, /* the server is as the error left it: give the session an error, and then the next reply */
    REPLAY_LOST,      /* neither can be reached: close the connection */
} ReplayState;

/* NULL if the transaction cannot be sent again. */
Replay *replay_start(const Journal *journal, const Failure *failure, ReplayOrigin origin, Buffer *out);
void replay_free(Replay *replay);
ReplayState replay_state(const Replay *replay);
/* A reply was not what it had been, and not for a deadlock or a lock timeout. */
bool replay_has_differed(const Replay *replay);
/* For any but an asynchronous reply. False if it is the session's after all; the state is then RESUMED. */
bool replay_take(Replay *replay, char type, Text body, Buffer *out);

void replay_repeat(Replay *replay, Buffer *out);
void replay_resume(Replay *replay, Buffer *out);
void replay_undo(Replay *replay, Buffer *out);
void replay_abandon(Replay *replay, Buffer *out);
/* Runs a statement that leaves nothing behind. Its failure is ignored. */
void replay_ask(Replay *replay, const char *sql, const Text *parameters, size_t count, Buffer *out);
/* The body of the first DataRow that it gave; empty if none. */
Text replay_answer(const Replay *replay);

#endif
