/* The proxy as a whole, on threads of its own: one that accepts clients and answers HTTP, and the workers that relay.
 * Those threads block every signal. Call these functions from one thread at a time.
 *
 *     server_start -> server_reload* -> server_drain* -> server_stop */
#ifndef LOCKGATE_PROXY_SERVER_H
#define LOCKGATE_PROXY_SERVER_H

#include "audit/log.h"
#include "policy/rules.h"
#include "proxy/upstream.h"

typedef struct Server Server;

enum { SERVER_DEFAULT_PORT = 6543, SERVER_MAX_WORKERS = 256 };

typedef enum { LOGIN_RELAY, LOGIN_PASSWORD } LoginMode;

/* Start from server_default_options(). What it points to must last until the server has stopped. */
typedef struct {
    const Upstream *upstream;
    const char *listen;         /* places as in address_parse_listen(), with commas between; port 0 picks a free one */
    const char *metrics_listen; /* NULL for none */
    const char *tls_certificate, *tls_key;
    LoginMode login;
    bool allows_remote_trust;     /* a client from another host may get in with no password */
    bool allows_remote_plaintext; /* a client from another host may do without TLS although there is a certificate */
    bool takes_over;              /* from a process that listens on the same addresses */
    bool requires_audit;
    unsigned workers;
    unsigned max_connections;
    size_t max_buffered;       /* bytes: half for messages being collected, half for output that waits */
    uint32_t login_timeout_ms; /* 0 for none */
} ServerOptions;

ServerOptions server_default_options(void);

/* Clients can connect when it returns. It takes its own reference to the rules and borrows the log, in which it records
 * the start. On failure it gives NULL, and `error` has one line that says what to do. */
MUST_CHECK Server *server_start(const ServerOptions *options, const Rules *rules, AuditLog *audit, Buffer *error);

/* Every address, as a line for the operator. */
const char *server_description(const Server *server);

/* Reads the rules file (NULL for none) and the certificates again, and reopens the audit log. What cannot be used stays
 * as it was; then it gives false, and `faults` has a line for each cause. No connection is dropped. */
MUST_CHECK bool server_reload(Server *server, const char *rules_path, Buffer *faults);

/* Stops accepting, fails /readyz, and ends each session when it is outside a transaction, or else after the timeout.
 * Returns at once. A second call can shorten the timeout. */
void server_drain(Server *server, uint32_t timeout_ms);
bool server_is_drained(const Server *server);
/* Ends what is left at once, waits for the threads, and frees the server. The log is then the caller's to close. */
void server_stop(Server *server);

#endif
