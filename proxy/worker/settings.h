/* What a reload replaces. Each copy holds its own references, so every thread can have one. */
#ifndef LOCKGATE_PROXY_WORKER_SETTINGS_H
#define LOCKGATE_PROXY_WORKER_SETTINGS_H

#include "config/rules.h"
#include "proxy/net/tls.h"
#include "proxy/worker/options.h"

typedef struct {
    const Rules *rules;
    SSL_CTX *client_tls;   /* NULL with no certificate */
    SSL_CTX *upstream_tls; /* NULL with sslmode=disable */
} ProxySettings;

/* Reads the certificates. On failure the settings stay as they were. */
MUST_CHECK bool settings_load_tls(ProxySettings *settings, const ServerOptions *options, Buffer *error);
void settings_set_rules(ProxySettings *settings, const Rules *rules);
/* Releases what `settings` held before. */
void settings_assign(ProxySettings *settings, const ProxySettings *from);
void settings_release(ProxySettings *settings);

#endif
