/* What the operator chose at the start. Every thread reads it, and none changes it. */
#ifndef LOCKGATE_PROXY_WORKER_OPTIONS_H
#define LOCKGATE_PROXY_WORKER_OPTIONS_H

#include "proxy/upstream/upstream.h"

typedef enum { LOGIN_RELAY, LOGIN_PASSWORD } LoginMode;

/* Start from server_default_options(). What it points to must last until the server has stopped. */
typedef struct {
    const Upstream *upstream;
    const char *listen;         /* places as in address_parse_listen(), with commas between; port 0 picks a free one */
    const char *metrics_listen; /* NULL for none */
    const char *admin_socket;   /* its path; NULL for none */
    const char *tls_certificate, *tls_key;
    LoginMode login;
    bool allows_remote_trust;     /* a client from another host may get in with no password */
    bool allows_remote_plaintext; /* a client from another host may do without TLS where either side has it */
    bool takes_over;              /* from a process that listens on the same addresses */
    bool requires_audit;
    unsigned workers;
    unsigned max_connections;
    size_t max_buffered;       /* bytes: half for messages being collected, half for output that waits */
    uint32_t login_timeout_ms; /* 0 for none */
    uint32_t peer_timeout_ms;  /* until a peer that does not answer counts as gone */
} ServerOptions;

#endif
