/* Authentication between a client and the server, with no socket: messages in, messages out.
 *
 * It relays what the server asks. SCRAM's channel binding ties a login to the certificate that the client saw, so a
 * relay cannot pass it unless both sides of lockgate show the same one. For that case there is `asks_password`:
 * lockgate asks the client for the password, inside TLS, and logs in with it. */
#ifndef LOCKGATE_PROXY_AUTH_AUTHENTICATION_H
#define LOCKGATE_PROXY_AUTH_AUTHENTICATION_H

#include "proxy/auth/refusal.h"
#include "proxy/auth/scram.h"

typedef struct {
    const char *user;
    bool asks_password;
    bool needs_credentials; /* refuse a client that the server admits without asking for any */
    bool exposes_password;  /* what came in TLS would go on to another host in plain text */
    bool client_has_tls, server_has_tls, shares_certificate;
    Buffer binding; /* of the server's certificate, for lockgate's own SCRAM; owned */
} AuthenticationTerms;

typedef enum {
    AWAIT_REQUEST,
    AWAIT_ANSWER,
    AWAIT_EITHER,      /* the last GSSAPI token needs no answer */
    AWAIT_BINDING,     /* the client's first SCRAM message, which says whether it binds */
    AWAIT_CLEARTEXT,   /* the server asked for the password itself */
    AWAIT_PASSWORD,    /* lockgate asked by itself */
    AWAIT_SCRAM_FIRST, /* from here on, lockgate's own exchange with the server */
    AWAIT_KEY,
    AWAIT_SCRAM_FINAL,
} AuthenticationState;

/* All zeroes but the terms is the start. The driver sends and empties both buffers after every call. */
typedef struct {
    AuthenticationTerms terms;
    AuthenticationState state;
    bool was_challenged; /* by this server */
    unsigned questions;  /* that the client was asked, for any server */
    Buffer password;     /* the body of the client's answer, if that was a clear password */
    Buffer request;      /* the server's, while lockgate waits for the password */
    Scram *scram;
    Buffer to_client, to_server;
    const Refusal *refusal; /* set once the login cannot go on */
    bool is_done;           /* AuthenticationOk is in `to_client` */
} Authentication;

/* The refusal for `exposes_password`. The server has not been answered, so the login can still move to TLS. */
extern const Refusal refusal_exposed_password;

/* The body of an Authentication message. */
void authentication_from_server(Authentication *authentication, Text request);
/* Whether the client's next message belongs to the login. Anything else waits for the session. */
bool authentication_wants(const Authentication *authentication, char type);
void authentication_from_client(Authentication *authentication, char type, Text body);
/* In AWAIT_KEY: run scram_derive_key(), and then call this. */
void authentication_key_derived(Authentication *authentication);
/* Whether another server could be logged in to without asking the client again: it has been asked nothing, or only
 * for its clear password. */
bool authentication_can_restart(const Authentication *authentication);
/* Forgets the server and the terms, but not what the client has answered. */
void authentication_restart(Authentication *authentication);
/* Wipes it too. */
void authentication_free(Authentication *authentication);

#endif
