/* Opens a channel to one host of the upstream: resolves its name, tries each address, and sets up TLS as sslmode asks.
 */
#ifndef LOCKGATE_PROXY_UPSTREAM_DIAL_H
#define LOCKGATE_PROXY_UPSTREAM_DIAL_H

#include "proxy/net/channel.h"
#include "proxy/upstream/upstream.h"

typedef struct Dial Dial;

typedef struct {
    Channel *channel; /* NULL on failure; else the receiver must make itself its owner */
    Endpoint endpoint;
    const char *failure;
    bool lacks_descriptor;
} DialResult;

typedef struct {
    ChannelHost *channels;
    Endpoint endpoint;
    SslMode ssl_mode;    /* `allow` is plain: the caller decides on a second try */
    SSL_CTX *tls;        /* the dial takes its own reference */
    uint32_t timeout_ms; /* for each address; 0 for none */
    /* Never called from inside dial_start(). The dial is gone afterwards. */
    void (*on_done)(void *owner, const DialResult *result);
    void *owner;
} DialRequest;

Dial *dial_start(const DialRequest *request);
/* Instead of waiting for `on_done`. NULL is fine. */
void dial_abort(Dial *dial);

#endif
