/* Listening sockets on an event loop.
 *
 * An address that another process listens on is an error, unless `takes_over` is set. Then both hold the port and the
 * newcomer gets every new connection, so that the older one can stop with none left in its queue. */
#ifndef LOCKGATE_PROXY_NET_LISTENER_H
#define LOCKGATE_PROXY_NET_LISTENER_H

#include "proxy/net/address.h"

#include <uv.h>

typedef struct Listener Listener;

typedef struct {
    uv_loop_t *loop;
    bool takes_over;
    /* Takes over the socket. With `is_last_descriptor` the process has no more, and it must be closed at once. */
    void (*on_accept)(void *owner, int fd, const Address *peer, bool is_last_descriptor);
    void *owner;
    uint32_t peer_timeout_ms; /* see tcp.h */
} ListenerOptions;

/* Listens on places as address_parse_listen() reads them, with commas between. NULL and a line in `error` on failure.
 * Either way the loop must run on, to free what was closed. */
MUST_CHECK Listener *listener_open(const char *places, uint16_t default_port, const ListenerOptions *options,
                                   Buffer *error);
/* The same on one Unix socket, which only its owner can open. */
MUST_CHECK Listener *listener_open_private(const char *path, const ListenerOptions *options, Buffer *error);
/* Of its first address. */
uint16_t listener_port(const Listener *listener);
/* Appends all of its addresses. */
void listener_describe(const Listener *listener, Buffer *text);
/* Accepts those who are still in the queue, and frees it. NULL is fine. */
void listener_close(Listener *listener);

#endif
