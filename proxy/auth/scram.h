/* The client's side of SCRAM-SHA-256 (RFC 5802 and 7677), in the order of the functions below. */
#ifndef LOCKGATE_PROXY_AUTH_SCRAM_H
#define LOCKGATE_PROXY_AUTH_SCRAM_H

#include "base/buffer.h"

typedef struct Scram Scram;

enum { SCRAM_MAX_ITERATIONS = 10 * 1000 * 1000 };

typedef enum {
    SCRAM_UNBOUND,     /* "n" */
    SCRAM_NOT_OFFERED, /* "y": in TLS, but the server offered no binding */
    SCRAM_BOUND,       /* "p=tls-server-end-point" */
} ScramBinding;

typedef struct {
    const char *user; /* PostgreSQL ignores it, and libpq sends "" */
    const char *password;
    const char *nonce; /* NULL for a random one */
    ScramBinding binding;
    Text binding_data;
} ScramStart;

/* Copies what it needs, and appends the client-first-message. NULL if there is no randomness to be had. */
MUST_CHECK Scram *scram_start(const ScramStart *start, Buffer *out);
MUST_CHECK bool scram_read_challenge(Scram *scram, Text server_first);
/* The slow part, for any thread. It wipes the password. */
void scram_derive_key(Scram *scram);
/* Appends the client-final-message. */
MUST_CHECK bool scram_put_proof(Scram *scram, Buffer *out);
/* Whether the server has shown that it knows the password too. */
MUST_CHECK bool scram_check_server(const Scram *scram, Text server_final);
/* Wipes it too. NULL is fine. */
void scram_free(Scram *scram);

#endif
