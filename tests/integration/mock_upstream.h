/* An upstream that a test plays by hand, to say what PostgreSQL never would. It speaks through a RawClient. */
#ifndef LOCKGATE_TESTS_MOCK_UPSTREAM_H
#define LOCKGATE_TESTS_MOCK_UPSTREAM_H

#include "tests/support/raw.h"

typedef struct {
    int socket;
    int port;
    const char *url; /* with sslmode=disable */
} MockUpstream;

/* Until it accepts them, connections get no answer. */
MockUpstream mock_listen(void);
RawClient mock_accept(const MockUpstream *mock);
void mock_close(MockUpstream *mock);

/* A packet with no type byte, from its code on. Valid until the next read. */
Text mock_read_packet(RawClient *peer);
/* Adds an Authentication message to `out`. */
void mock_put_request(RawClient *peer, uint32_t code, Text details);

#define LITERAL(text) ((Text){(text), sizeof(text) - 1})

#endif
