/* Buffers that may hold a password: no copy is left behind when they grow, shrink or go. */
#ifndef LOCKGATE_PROXY_AUTH_SECRET_H
#define LOCKGATE_PROXY_AUTH_SECRET_H

#include "base/buffer.h"

static inline void secret_free(Buffer *secret)
{
    if (secret->data)
        explicit_bzero(secret->data, secret->capacity);
    buffer_free(secret);
}

/* Makes room for `extra` bytes, so that the next writes do not move it. */
static inline void secret_reserve(Buffer *secret, size_t extra)
{
    if (secret->failed || secret->capacity - secret->length >= extra)
        return;
    Buffer larger = {0};
    if (buffer_grow(&larger, 2 * secret->length + extra))
        buffer_append_text(&larger, buffer_text(secret));
    secret_free(secret);
    *secret = larger;
}

static inline void secret_append(Buffer *secret, Text text)
{
    secret_reserve(secret, text.length);
    buffer_append_text(secret, text);
}

#endif
