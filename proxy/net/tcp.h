/* Finding a TCP peer that has vanished without a word. Keepalive probes find it on a silent connection, and
 * TCP_USER_TIMEOUT finds it while data is in flight. */
#ifndef LOCKGATE_PROXY_NET_TCP_H
#define LOCKGATE_PROXY_NET_TCP_H

#include <stdbool.h>
#include <stdint.h>

enum { TCP_SHORTEST_PEER_TIMEOUT_MS = 2000, TCP_LONGEST_PEER_TIMEOUT_MS = 3600 * 1000, TCP_REVIEWS_PER_TIMEOUT = 4 };

/* Sets those, and no delay. Accepted sockets inherit all of it. */
void tcp_tune(int fd, uint32_t peer_timeout_ms);

/* The kernel applies TCP_USER_TIMEOUT also to a live peer that has stopped reading: pg_dump into a pager, or a server
 * that waits for a lock in the middle of a COPY. So the timeout is lifted while output waits for a peer that still
 * answers. Call this TCP_REVIEWS_PER_TIMEOUT times in each timeout, from a write on until it gives false. */
bool tcp_review(int fd, uint32_t peer_timeout_ms);

#endif
