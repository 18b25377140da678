/* What a session keeps so that it can send a transaction again. All zeroes is a new one. */
#ifndef LOCKGATE_SESSION_RETRY_STATE_H
#define LOCKGATE_SESSION_RETRY_STATE_H

#include "engine/retries.h"
#include "replay/replay.h"

/* The statement that takes its table lock in short attempts. */
typedef struct {
    uint64_t serial; /* of its execution; 0 if there is none */
    uint64_t gives_up_at;
    unsigned attempts;
} Migration;

/* What the replies in the journal have shown. */
typedef struct {
    bool is_unrepeatable; /* a rollback does not undo all of it */
    bool may_differ;      /* it has had results that depend on data */
    uint64_t busy_time;
} JournalContents;

typedef struct {
    JournalContents contents;
    ReplayOrigin origin;
    bool has_savepoint; /* REPLAY_SAVEPOINT is not yet released */
    bool has_locked_table;
    bool keeps_table; /* it locked one ahead of that savepoint */
    uint64_t resumed_at;
    unsigned attempts; /* after deadlocks */
    uint64_t gives_up_at;
    uint64_t reported; /* one more than the statements answered when a replay was last logged */
    Migration migration;
} RetryTransaction;

typedef struct {
    Journal journal;
    size_t recorded;  /* of this call's bytes for the server: they are in the journal, or are a replay's */
    size_t accounted; /* the journal's part of the host's count */
    RetryTransaction transaction;
    bool request_has_result; /* one that could differ, since the last ReadyForQuery */
    bool is_cancelled;

    /* From an error until the server is back in step. */
    Replay *replay; /* owned */
    RetryCause cause;
    Buffer error; /* the message */
    uint64_t repeats_at;
    enum { INQUIRY_NONE, INQUIRY_DUE, INQUIRY_SENT } inquiry;
} Retry;

#endif
