/* A connection on its way to AuthenticationOk. greeting.c reads the first packets, and login.c takes it from there. */
#ifndef LOCKGATE_PROXY_WORKER_LOGIN_H
#define LOCKGATE_PROXY_WORKER_LOGIN_H

#include "proxy/auth/authentication.h"
#include "proxy/worker/connection.h"

typedef struct Login {
    uint64_t deadline;               /* 0 for none */
    Buffer from_client, from_server; /* input that is not dealt with yet */
    Buffer startup;                  /* the StartupMessage, whole */
    bool has_asked_ssl, has_asked_gss, is_direct_tls, is_replication;
    uint64_t hash; /* see host_search_start() */
    Authentication authentication;

    /* A login can try several servers, and the client must seem to hear from one. */
    HostSearch search;
    Dial *dial;
    bool may_retry_with_tls;
    Buffer negotiation;        /* this server's NegotiateProtocolVersion, which waits for its first request */
    uint64_t told_negotiation; /* the hash of the one, or the lack of one, that the client has heard; else 0 */
    Buffer welcome;            /* what followed AuthenticationOk, until it is clear that this server suits */
    Buffer error;              /* for the client if no server is left: the latest from one that was reached */
} Login;

/* After the StartupMessage. */
void login_start(Connection *connection);
/* Keeps input from the client, leaving no stray copy of it. False if that failed and the connection is closed. */
MUST_CHECK bool login_collect(Connection *connection, Text input);
/* Tells the client and the audit log, and closes the connection. */
void login_refuse(Connection *connection, const Refusal *refusal);
/* See connection_review(). */
void login_review(Connection *connection);
/* Wipes it too. NULL is fine. */
void login_free(Login *login);

#endif
