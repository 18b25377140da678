/* One client and its server connection. It passes through three stages, each of which owns the channels' events:
 *
 *     greeting.c   TLS, cancel requests, the StartupMessage, admission
 *     login.c      the way to the server, and authentication
 *     relay.c      from AuthenticationOk on: the session, or plain bytes for replication */
#ifndef LOCKGATE_PROXY_WORKER_CONNECTION_H
#define LOCKGATE_PROXY_WORKER_CONNECTION_H

#include "proxy/auth/refusal.h"
#include "proxy/worker/worker.h"

typedef struct Connection {
    struct Connection *prev, *next;
    Worker *worker;
    Channel *client, *server;
    struct Login *login;   /* NULL once it is relayed */
    Session *session;      /* NULL before that, and for replication */
    uint64_t wake_time;    /* for which the timer runs; 0 if it does not */
    uint64_t unused_since; /* when it logged in, until the client has sent something; else 0 */
    uint64_t probe_time;   /* when a client whose input has ended is next written to */
    size_t streamed;       /* from the server since the client last spoke */
    bool is_half_closed;   /* the client's input has ended, and all of it is relayed */
    bool is_resting;       /* the server is not read until the timer fires */
    bool is_admitted, is_closed;
    atomic_bool is_cancelled; /* a CancelRequest has come, on any worker */
    bool is_woken;            /* it is in the mailbox, under whose lock this and the next are */
    struct Connection *next_woken;
    unsigned holds;
    Route *route;
    char *user, *database, *application;
    Address peer;
    Endpoint upstream;
    uv_timer_t timer;
} Connection;

/* Takes over the socket. */
void connection_open(Worker *worker, int fd, const Address *peer);
/* The one way out. The memory stays valid until the loop's next turn, and while a job holds it. */
void connection_close(Connection *connection);
void connection_hold(Connection *connection);
void connection_release(Connection *connection);

/* Does what is due by the clock or because the worker drains. */
void connection_review(Connection *connection);
/* Has it reviewed at this time or sooner. The timer is touched only to bring it forward. 0 is never. */
void connection_wake_at(Connection *connection, uint64_t time);

/* Writes a refusal of this client to the audit log. */
void connection_record(const Connection *connection, const Refusal *refusal);

static inline bool connection_is_remote_and_plain(const Connection *connection)
{
    return !connection->client->tls && !address_is_local(&connection->peer);
}

#endif
