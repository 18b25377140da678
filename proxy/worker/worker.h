/* One thread with one event loop. A connection stays on its worker for life, and relaying touches nothing that
 * another worker writes. Other threads reach a worker only through its mailbox and its counters. */
#ifndef LOCKGATE_PROXY_WORKER_WORKER_H
#define LOCKGATE_PROXY_WORKER_WORKER_H

#include "proxy/net/jobs.h"
#include "proxy/upstream/dial.h"
#include "proxy/upstream/host_search.h"
#include "proxy/upstream/routes.h"
#include "proxy/worker/census.h"
#include "proxy/worker/settings.h"
#include "session/session.h"

/* Texts are read in one queue for each class of size, so that a large one never holds up a small one. */
typedef enum { TEXT_SMALL, TEXT_MEDIUM, TEXT_LARGE, TEXT_CLASSES } TextClass;

enum { WORKER_SESSION_JOBS = TEXT_CLASSES, WORKER_LOGIN_JOBS = 1 };

/* What all workers share. */
typedef struct {
    ServerOptions options;
    SessionShared *sessions;
    Routes routes;
    FirstHost first_host;
    atomic_uint admitted; /* connections that count towards max_connections */
    atomic_long last_upstream_notice, last_handshake_notice;
    BacklogBudget budget;
} WorkerShared;

/* Any thread may read these. */
typedef struct {
    _Atomic uint64_t connections; /* open now, or on their way to this worker */
    _Atomic uint64_t accepted, logins, upstream_failures, cancels;
} WorkerCounters;

typedef struct {
    pthread_mutex_t lock;
    uv_async_t bell;
    struct Arrival *arrivals;
    struct Connection *woken;
    ProxySettings settings; /* empty unless there are new ones */
    Census *census;         /* NULL unless one waits for this worker */
    uint64_t drain_deadline;
    bool is_closed;
} Mailbox;

typedef struct {
    WorkerShared *shared;
    uv_loop_t loop;
    ProxySettings settings;
    FindingSink *sink;
    SessionHost *sessions;
    SessionIo io;
    JobQueue session_jobs[TEXT_CLASSES], login_jobs;
    struct Connection *connections;
    uint64_t drain_start, drain_deadline; /* 0 while it serves */
    WorkerCounters counters;
    Mailbox mailbox;
    uv_timer_t channel_review;
    pthread_t thread;
    atomic_bool has_ended;
    ChannelHost channels;
} Worker;

/* Starts the thread. NULL, with errno, if the system has no room for it. */
MUST_CHECK Worker *worker_start(WorkerShared *shared, const ProxySettings *settings, FindingSink *sink);

/* For other threads. */
void worker_give_client(Worker *worker, int fd, const Address *peer);
void worker_give_settings(Worker *worker, const ProxySettings *settings);
/* Has its worker review the Connection soon. */
void worker_wake(void *connection);
/* It answers once, even if it has ended. One census at a time. */
void worker_ask_census(Worker *worker, Census *census);
/* The thread ends when its last connection has. Give it no client afterwards. */
void worker_drain(Worker *worker, uint64_t deadline);
/* Waits for the thread to end. */
void worker_free(Worker *worker);

/* For its own thread. */
DialRequest worker_dial_request(Worker *worker, const Endpoint *server, void (*on_done)(void *, const DialResult *),
                                void *owner);
/* Before a connection is freed, once nobody can wake it any more. */
void worker_forget(struct Connection *connection);
/* After a connection has closed. */
void worker_end_if_drained(Worker *worker);

static inline void worker_count(_Atomic uint64_t *counter)
{
    atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}

/* Microseconds of the monotonic clock. */
static inline uint64_t worker_now(void)
{
    return uv_hrtime() / 1000;
}

#endif
