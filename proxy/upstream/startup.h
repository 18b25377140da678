/* The packets that open a connection. They have a length and a code, but no type byte. */
#ifndef LOCKGATE_PROXY_UPSTREAM_STARTUP_H
#define LOCKGATE_PROXY_UPSTREAM_STARTUP_H

#include "wire/message.h"

enum {
    STARTUP_HEADER_SIZE = 8,
    STARTUP_MAX_SIZE = 10004, /* PostgreSQL's own limit */
    STARTUP_CANCEL = 1234 << 16 | 5678,
    STARTUP_SSL = 1234 << 16 | 5679,
    STARTUP_GSS = 1234 << 16 | 5680,
};

static inline void startup_put_packet(Buffer *out, uint32_t code, Text body)
{
    size_t begun = wire_begin(out, 0);
    wire_put_u32(out, code);
    buffer_append_text(out, body);
    wire_end(out, begun);
}

#endif
