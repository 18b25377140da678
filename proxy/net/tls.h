/* TLS on OpenSSL, as a filter with no socket: records in, plain text out, and back. */
#ifndef LOCKGATE_PROXY_NET_TLS_H
#define LOCKGATE_PROXY_NET_TLS_H

#include "base/buffer.h"

#include <openssl/ssl.h>

/* The most plain text that one record holds. */
enum { TLS_RECORD_SIZE = 16 << 10 };

/* The files for the way to the upstream. Each may be NULL. */
typedef struct {
    const char *roots; /* or "system"; with none, the server's certificate is not checked */
    const char *revocations;
    const char *certificate, *key; /* lockgate's own, for a server that asks for one */
} TlsFiles;

/* Both give NULL and a line in `error` if a file cannot be used. Release with SSL_CTX_free(). */
MUST_CHECK SSL_CTX *tls_context_for_clients(const char *certificate_path, const char *key_path, Buffer *error);
MUST_CHECK SSL_CTX *tls_context_for_upstream(const TlsFiles *files, Buffer *error);

typedef struct {
    SSL *ssl;
    Text input;     /* records that have arrived; borrowed, and used up by tls_handshake() and tls_read() */
    Buffer *output; /* borrowed; any call may append records to send */
} Tls;

typedef enum { TLS_DONE, TLS_WAITING, TLS_ENDED } TlsProgress;

/* NULL if memory is short. */
MUST_CHECK Tls *tls_accept(SSL_CTX *context);
/* `host` is a name or an IP address, and is borrowed. With `checks_host`, the certificate has to name it. */
MUST_CHECK Tls *tls_connect(SSL_CTX *context, const char *host, bool checks_host);
void tls_free(Tls *tls);

MUST_CHECK TlsProgress tls_handshake(Tls *tls);
/* Decrypts all of the input. `room` must be its size plus TLS_RECORD_SIZE. Text may come together with TLS_ENDED. */
MUST_CHECK TlsProgress tls_read(Tls *tls, char *plain, size_t room, size_t *length);
MUST_CHECK bool tls_write(Tls *tls, Text plain);
void tls_say_goodbye(Tls *tls);
/* Whether TLS_ENDED was the peer's close_notify. It may still be reading. Ask before tls_take_failure(). */
bool tls_has_heard_goodbye(const Tls *tls);
/* Call once after TLS_ENDED or a failed write. The text is static. */
const char *tls_take_failure(const Tls *tls);

/* Whether OpenSSL wipes its own copy of what it decrypts. */
void tls_set_wiping(Tls *tls, bool wipes);
/* Whether the peer asked for "postgresql" by ALPN. */
bool tls_has_alpn(const Tls *tls);
/* Whether the client was shown the certificate that the upstream showed. */
bool tls_shares_certificate(const Tls *client, const Tls *upstream);
/* Appends the tls-server-end-point channel binding of the peer's certificate. False if that has none. */
MUST_CHECK bool tls_append_binding(const Tls *upstream, Buffer *binding);

#endif
