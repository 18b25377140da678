/* Where the PostgreSQL servers are, and how to secure the way there. It holds no credentials. */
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

/* The values of target_session_attrs. */
typedef enum {
    ATTRS_ANY,
    ATTRS_READ_WRITE,
    ATTRS_READ_ONLY,
    ATTRS_PRIMARY,
    ATTRS_STANDBY,
    ATTRS_PREFER_STANDBY
} SessionAttrs;

typedef struct {
    const char *name; /* a host name, an IP address, or the folder of a Unix socket */
    uint16_t port;
    Address address;   /* of length 0 for a host name, which is resolved for each connection */
    const char *label; /* for messages */
} UpstreamHost;

/* One server. */
typedef struct {
    const UpstreamHost *host;
    Address address; /* of length 0 for wherever the host is now */
} Endpoint;

typedef struct {
    const UpstreamHost *hosts;
    size_t host_count;
    SessionAttrs attrs;
    SslMode ssl_mode;      /* it does not apply to Unix sockets */
    bool url_disables_tls; /* and not just the environment */
    TlsFiles tls;
    uint32_t connect_timeout_ms; /* for each address; 0 for none */
    const char *label;           /* for messages */
    bool names_login;            /* the URL had a user or a database, which are not used */
    Arena memory;
} Upstream;

/* Reads a URL or a libpq connection string, and PGSSLMODE, PGSSLROOTCERT and PGSSLCRL for what that leaves out. On
 * failure `error` says what to do, and there is nothing to free. */
MUST_CHECK bool upstream_parse(Upstream *upstream, const char *url, Buffer *error);
/* The server that a libpq connection reached, and the way it was secured. */
MUST_CHECK bool upstream_of_connection(Upstream *upstream, PGconn *connection, Buffer *error);
void upstream_free(Upstream *upstream);

#endif
