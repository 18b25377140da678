/* Why lockgate itself ends a connection: once for the client, and once for the audit log. */
#ifndef LOCKGATE_PROXY_AUTH_REFUSAL_H
#define LOCKGATE_PROXY_AUTH_REFUSAL_H

#include "audit/finding.h"
#include "proxy/net/address.h"

typedef struct {
    Rule rule;
    const char *sqlstate;
    const char *reason; /* it stands on its own, and names the way out */
} Refusal;

extern const Refusal refusal_out_of_memory, refusal_out_of_descriptors, refusal_too_many_connections;

typedef struct {
    char text[512];
} RefusalMessage;

RefusalMessage refusal_message(const Refusal *refusal);
/* Appends a FATAL ErrorResponse. */
void refusal_put_error(const Refusal *refusal, Buffer *out);
/* `finding` brings the client's names and the action. With no user, as from a port scan, repeats are folded. */
void refusal_record(const Refusal *refusal, FindingSink *sink, const Address *peer, Finding finding);

#endif
