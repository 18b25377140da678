/* One conversation between a client and the server, from AuthenticationOk on, as a state machine with no socket and no
 * clock: bytes in, bytes and findings out. Times are microseconds of a monotonic clock.
 *
 *     SessionShared   one per process; safe on any thread
 *     SessionHost     one per thread: its caches and counters
 *     Session         one per connection; stays on its host's thread */
#ifndef LOCKGATE_SESSION_SESSION_H
#define LOCKGATE_SESSION_SESSION_H

#include "audit/finding.h"
#include "config/rules.h"
#include "track/request.h"
#include "turns/turn_table.h"
#include "wire/outlet.h"

#include <stdatomic.h>

typedef struct SessionShared SessionShared;
typedef struct SessionHost SessionHost;
typedef struct Session Session;

typedef struct {
    bool requires_audit;   /* refuse writes to guarded and append-only tables while the audit log is losing records */
    size_t buffered_limit; /* bytes of incomplete or held messages over all sessions; 0 for no limit */
} SessionOptions;

SessionShared *session_shared_new(const SessionOptions *options);
void session_shared_free(SessionShared *shared);
const TurnCounts *session_turn_counts(const SessionShared *shared);

/* Bucket i counts times up to 2^(i + 6) microseconds (64 us to about a minute); the last one counts the rest. */
enum { HISTOGRAM_BUCKETS = 22, HISTOGRAM_FIRST_SHIFT = 6 };

typedef struct {
    _Atomic uint64_t buckets[HISTOGRAM_BUCKETS];
    _Atomic uint64_t sum;
} Histogram;

/* Written by the host's thread alone; any thread may read. */
typedef struct {
    _Atomic uint64_t statements, preludes, catalog_lookups;
    _Atomic uint64_t shape_hits, shape_misses, shape_evictions, shape_bytes;
    Histogram statement_time, lock_hold_time, turn_wait_time;
} SessionCounters;

/* It takes its own reference to the rules, and borrows `shared` and `sink`. Free its sessions first. */
SessionHost *session_host_new(SessionShared *shared, const Rules *rules, FindingSink *sink);
void session_host_free(SessionHost *host);
/* Each session takes them up when it is next outside a transaction. */
void session_host_set_rules(SessionHost *host, const Rules *rules);
const SessionCounters *session_host_counters(const SessionHost *host);

typedef struct {
    Text startup;        /* the name and value strings of the StartupMessage, after its version word */
    const char *address; /* as in ClientIdentity */
    const char *client;  /* for the log: address and port */
                         /* Called on any thread, with locks held: have session_tick() called soon. May be NULL. */
    void (*wake)(void *context);
    void *wake_context;
} SessionStart;

/* Copies what it needs. Its first input from the server is whatever follows AuthenticationOk. */
Session *session_new(SessionHost *host, const SessionStart *start);
/* Any job of its must have come back. */
void session_free(Session *session);

/* Every call below that takes this may add to both outlets, which may then borrow the input or the session's memory:
 * send or copy their contents, and clear them, before the next call on any session of this host. */
typedef struct {
    uint64_t now;
    Outlet to_client, to_server;
} SessionIo;

/* Both take all of the input, cut anywhere. */
void session_from_client(Session *session, Text input, SessionIo *io);
void session_from_server(Session *session, Text input, SessionIo *io);
/* Call at or after `deadline`. An early call is harmless. */
void session_tick(Session *session, SessionIo *io);
/* The peer has gone. A client that is still there is told why, where the protocol allows. */
void session_client_gone(Session *session, SessionIo *io);
void session_server_gone(Session *session, SessionIo *io);
/* A CancelRequest for it is on its way to the server, which cannot cancel what lockgate still holds back. */
void session_cancel(Session *session, SessionIo *io);
/* Ends it from outside with a FATAL error. */
void session_terminate(Session *session, const char *sqlstate, const char *message, SessionIo *io);

/* Work that would hold up the event loop. */
typedef struct SessionJob SessionJob;

/* What the session wants of its driver. Look after every call. */
typedef struct {
    bool is_over;      /* send what is in the outlets, then close both sides */
    bool needs_cancel; /* with is_over: a statement may be running, and only a CancelRequest frees its locks */
    bool is_full;      /* stop reading from the client for now */
    bool is_idle;      /* no transaction is open and nothing is under way */
    bool has_job;      /* call session_take_job() */
    uint64_t deadline; /* 0: none */
} SessionStatus;

SessionStatus session_status(const Session *session);
/* `since` is 0 unless it is waiting for a turn. */
TurnWait session_turn_wait(const Session *session);
/* The body of the server's BackendKeyData; empty before it came. */
Text session_cancel_key(const Session *session);

SessionJob *session_take_job(Session *session);
/* Of the text that it will read. */
size_t session_job_size(const SessionJob *job);
/* On any thread. It touches nothing of the session's. */
void session_job_run(SessionJob *job);
/* Back on the host's thread, also if the session is over. Frees the job. */
void session_job_done(Session *session, SessionJob *job, SessionIo *io);

#endif
