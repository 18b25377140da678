/* Answers GET and HEAD with plain text, one request for each connection, on a thread of libmicrohttpd's. */
#ifndef LOCKGATE_PROXY_HTTP_H
#define LOCKGATE_PROXY_HTTP_H

#include "proxy/net/address.h"

typedef struct HttpServer HttpServer;

/* Appends the body for a path, and gives the status. */
typedef unsigned HttpResponder(void *owner, Text path, Buffer *body);

/* NULL if the system has no room for it. */
MUST_CHECK HttpServer *http_start(HttpResponder *respond, void *owner);
/* Takes over the socket. */
void http_serve(HttpServer *server, int fd, const Address *peer);
/* Drops those who have not finished their request, and waits for the thread. NULL is fine. */
void http_stop(HttpServer *server);

#endif
