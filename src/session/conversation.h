/* The inside of a Session, shared by the files of this folder.
 *
 *     client -> from_client.c -> simple_query.c, extended.c -> (the engine's verdict) -> injected.c, the message ->
 * server |                                                     |
 *                                      +------------------ the queue of Expected ------------+
 *                                                                   |
 *     client <------------------------------------------------ from_server.c <------------------------- server
 *
 * A client's message that cannot be judged yet stays at the head of its framer, and is taken up afresh later. */
#ifndef LOCKGATE_SESSION_CONVERSATION_H
#define LOCKGATE_SESSION_CONVERSATION_H

#include "session/expected.h"
#include "session/names.h"
#include "session/retry_state.h"
#include "session/session.h"
#include "sql/known_texts.h"
#include "state/pipeline.h"
#include "wire/framer.h"

enum { LONGEST_STATEMENT = 64 << 20, MOST_EXPECTED = 16384 };

#define TOO_LONG "a statement may be at most 64 MiB long; send its data as parameters, or with COPY"

struct SessionShared {
    EngineShared *engines;
    size_t buffered_limit;
    _Atomic size_t buffered;
};

struct SessionHost {
    SessionShared *shared;
    EngineHost *engines;
    SessionCounters counters;
    Script script;
    KnownTexts known_texts;
    Buffer parameters, fields, error, sql;
    size_t journal_bytes; /* of its sessions, roughly */
};

typedef enum {
    PAUSE_NONE,
    PAUSE_FOR_NOTHING, /* the message is to be read again at once */
    PAUSE_FOR_REPLIES, /* until none is due */
    PAUSE_FOR_ROOM,    /* until the queue is half empty */
    PAUSE_FOR_COPY,    /* until the server says whether a COPY starts, which decides what a Sync means */
    PAUSE_FOR_JOB,
    PAUSE_FOR_TURN, /* until the next tick */
} Pause;

/* The extended-protocol messages since the last Sync. */
typedef enum {
    SEGMENT_EMPTY,
    SEGMENT_PARSED, /* nothing that a Sync would end */
    SEGMENT_BOUND,
    SEGMENT_SKIPPED, /* one failed, and the server ignores the rest */
} Segment;

/* How the client's statement could go on after an error in a lookup. */
typedef enum { SHIELD_NONE, SHIELD_SYNC, SHIELD_SAVEPOINT } Shield;

/* The value of client_encoding. */
typedef struct {
    char text[24];
} EncodingName;

/* How far the client's message at the head has come. */
typedef struct {
    Script *script; /* owned, unless it is the host's */
    const char *text;
    size_t job_start, job_length; /* of its text, in the framer's backlog */
    bool wants_job;
    unsigned lookups;
    Shield shield; /* of the latest round */
    bool lacks_catalog;
    Sequel sequel;

    /* A Query that goes to the server in pieces. */
    size_t next, sent_bytes;
    long sent_characters;
    bool has_looked_ahead;
    bool is_split;   /* its ReadyForQuery is for lockgate to send */
    bool is_wrapped; /* a BEGIN of lockgate's holds its implicit transaction open */
    bool has_failed;
    EncodingName encoding; /* that the text is in */
    char *last_tag;        /* see `defers_tag` */
} Progress;

struct Session {
    SessionHost *host;
    SessionIo *io;            /* during a call */
    Engine *engine;           /* owned */
    const Pipeline *pipeline; /* the engine's */
    Framer client, server;
    ExpectedQueue expected;
    Names names;
    Retry retry;

    Pause pause;
    Segment segment;
    bool has_own_execute, has_clients_execute; /* in this segment */
    Progress progress;
    bool needs_flush; /* the server may be sitting on replies */
    size_t copies_due;
    bool is_copying_in;
    bool is_cancelled;       /* the message at the head is to fail */
    uint8_t failed_timeouts; /* attempts in a row to set lock_timeout */
    char status;             /* of the latest ReadyForQuery */
    EncodingName encoding;
    Buffer withheld; /* from the client, until the rest of a split Query is answered */
    bool is_urgent;  /* the output of this call has something that the server would not hold back */

    bool is_over, needs_cancel;
    bool has_terminated, has_lost_client, has_passed_fatal;
    size_t buffered; /* its part of the shared count */
    char *cancel_key;
    size_t cancel_key_length;
};

static inline Buffer *to_server(Session *session)
{
    return outlet_buffer(&session->io->to_server);
}

static inline Buffer *to_client(Session *session)
{
    return outlet_buffer(&session->io->to_client);
}

/* The message at the head has to wait. Gives false, for its handler to return. */
static inline bool session_pause(Session *session, Pause pause)
{
    if (session->needs_flush)
        wire_put_message(to_server(session), 'H', (Text){0});
    session->needs_flush = false;
    session->pause = pause;
    return false;
}

static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount, memory_order_relaxed);
}

void histogram_add(Histogram *histogram, uint64_t microseconds);
/* Records why, tells the client and closes: for when going on would mean guessing. */
void session_give_up(Session *session, Rule rule, const char *sqlstate, const char *message);

/* `error` is for the client, unless it is NULL or incomplete, or the client is in the middle of a message. */
void session_end(Session *session, const Buffer *error);

#endif
