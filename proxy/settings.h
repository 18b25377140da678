/* What a reload replaces. Each copy holds its own references, so every thread can have one. */
#ifndef LOCKGATE_PROXY_SETTINGS_H
#define LOCKGATE_PROXY_SETTINGS_H

#include "proxy/server.h"
#include "proxy/tls.h"

typedef struct {
    const Rules *rules;
    SSL_CTX *client_tls;   /* NULL with no certificate */
    SSL_CTX *upstream_tls; /* NULL with sslmode=disable */
} Settings;

/* Reads the certificates. On failure the settings stay as they were. */
MUST_CHECK bool settings_load_tls(Settings *settings, const ServerOptions *options, Buffer *error);
void settings_set_rules(Settings *settings, const Rules *rules);
/* Releases what `settings` held before. */
void settings_assign(Settings *settings, const Settings *from);
void settings_release(Settings *settings);

#endif
