/* Where the PostgreSQL server is, and how to secure the way there. It holds no credentials. */
#ifndef LOCKGATE_PROXY_UPSTREAM_UPSTREAM_H
#define LOCKGATE_PROXY_UPSTREAM_UPSTREAM_H

#include "base/arena.h"
#include "proxy/net/address.h"
#include "proxy/net/tls.h"

#include <libpq-fe.h>

typedef enum {
    SSLMODE_DISABLE,
    SSLMODE_ALLOW,
    SSLMODE_PREFER,
    SSLMODE_REQUIRE,
    SSLMODE_VERIFY_CA,
    SSLMODE_VERIFY_FULL
} SslMode;

typedef struct {
    const char *host; /* a name, an IP address, or the folder of a Unix socket */
    uint16_t port;
    bool is_name;    /* it is resolved for each connection */
    Address address; /* unless it is a name */
    SslMode ssl_mode;
    TlsFiles tls;
    uint32_t connect_timeout_ms; /* for each address; 0 for none */
    const char *label;           /* for messages */
    bool names_login;            /* the URL had a user or a database, which are not used */
    Arena memory;
} Upstream;

/* Reads a URL or a libpq connection string. On failure `error` says what to do, and there is nothing to free. */
MUST_CHECK bool upstream_parse(Upstream *upstream, const char *url, Buffer *error);
/* The server that a libpq connection reached, and the way it was secured. */
MUST_CHECK bool upstream_of_connection(Upstream *upstream, PGconn *connection, Buffer *error);
void upstream_free(Upstream *upstream);

#endif
