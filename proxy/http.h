/* A small HTTP server for probes and metrics: one GET or HEAD per connection. */
#ifndef LOCKGATE_PROXY_HTTP_H
#define LOCKGATE_PROXY_HTTP_H

#include "proxy/net/channel.h"

typedef struct {
    ChannelHost *channels;
    /* Appends the body for a path, and gives the status. */
    int (*respond)(void *owner, Text path, Buffer *body);
    void *owner;
    struct Exchange *exchanges;
    unsigned exchange_count;
} HttpServer;

/* Takes over the socket. */
void http_serve(HttpServer *server, int fd);
/* Drops those who have not finished their request. */
void http_close_all(HttpServer *server);

#endif
