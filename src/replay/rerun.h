/* What to send to bring the server back to the statement that failed, and what it has to answer.
 *
 *     [ step ][ step ][ step, cut ahead of the statement ]     [ the rest of the request ]
 *
 * A step goes only once the last one is answered as before, and none of them commits. The rest may commit, so it goes
 * only when nothing that the client has seen can still turn out otherwise. */
#ifndef LOCKGATE_REPLAY_RERUN_H
#define LOCKGATE_REPLAY_RERUN_H

#include "replay/journal.h"
#include "sql/encoding.h"

/* What the session knows of the statement that failed. */
typedef struct {
    size_t unread;       /* of the journal's replies: the error and what came behind it */
    size_t offset;       /* of the statement in its Query */
    Encoding encoding;   /* of that Query */
    bool is_in_block;    /* a BEGIN holds the transaction open */
    bool follows_result; /* of the same request, and one that could differ */
    const char *setting; /* a SET to run just ahead of it, inside a block; may be NULL */
} Failure;

/* Where it ends in `messages` and `replies`. */
typedef struct {
    size_t messages_end, replies_end;
    bool is_synced; /* ReadyForQuery ends it */
} RerunStep;

typedef struct {
    Buffer messages, replies;
    Buffer steps;  /* RerunStep. The last is the rest, and has only the replies that came ahead of the error */
    Buffer closes; /* messages that have to follow each rollback */
} Rerun;

/* Both take a whole journal. This one tells whether what has been answered so far could be sent again. */
bool rerun_is_possible(const Journal *journal, size_t unread);
/* False if the transaction cannot be sent again. Free the rerun either way. */
MUST_CHECK bool rerun_build(Rerun *rerun, const Journal *journal, const Failure *failure);
void rerun_free(Rerun *rerun);

#endif
