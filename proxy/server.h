/* The proxy as a whole, on threads of its own: one that accepts clients, one that answers HTTP, and the workers that
 * relay. Those threads block every signal. Call these functions from one thread at a time.
 *
 *     server_start -> server_reload* -> server_drain* -> server_stop
 *
 * Each folder includes only those below it:
 *
 *     proxy/            this file, metrics, probes and the admin socket
 *     proxy/worker      the event loops, and a client's connection from its first packet to its close
 *     proxy/auth        the messages of a login, with no socket
 *     proxy/upstream    where the server is, and the way to it
 *     proxy/net         addresses, sockets, TLS and the thread pool */
#ifndef LOCKGATE_PROXY_SERVER_H
#define LOCKGATE_PROXY_SERVER_H

#include "audit/log.h"
#include "config/rules.h"
#include "proxy/worker/options.h"

typedef struct Server Server;

enum { SERVER_DEFAULT_PORT = 6543, SERVER_MAX_WORKERS = 256 };

ServerOptions server_default_options(void);

/* Clients can connect when it returns. It takes its own reference to the rules and borrows the log, in which it records
 * the start. On failure it gives NULL, and `error` has one line that says what to do. */
MUST_CHECK Server *server_start(const ServerOptions *options, const Rules *rules, AuditLog *audit, Buffer *error);

/* The one that clients connect to, also where `listen` left the choice to the system. */
uint16_t server_port(const Server *server);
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
