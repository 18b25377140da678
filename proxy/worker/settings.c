#include "proxy/worker/settings.h"

bool settings_load_tls(ProxySettings *settings, const ServerOptions *options, Buffer *error)
{
    ProxySettings loaded = {.rules = settings->rules};
    bool is_fine = true;
    if (options->tls_certificate) {
        loaded.client_tls = tls_context_for_clients(options->tls_certificate, options->tls_key, error);
        is_fine = loaded.client_tls != NULL;
    }
    if (is_fine && options->upstream->ssl_mode != SSLMODE_DISABLE) {
        loaded.upstream_tls = tls_context_for_upstream(&options->upstream->tls, error);
        is_fine = loaded.upstream_tls != NULL;
    }
    if (is_fine)
        settings_assign(settings, &loaded);
    SSL_CTX_free(loaded.client_tls);
    SSL_CTX_free(loaded.upstream_tls);
    return is_fine;
}

void settings_set_rules(ProxySettings *settings, const Rules *rules)
{
    const Rules *old = settings->rules;
    settings->rules = rules ? rules_retain(rules) : NULL;
    if (old)
        rules_release(old);
}

static void set_context(SSL_CTX **place, SSL_CTX *context)
{
    if (context)
        SSL_CTX_up_ref(context);
    SSL_CTX_free(*place);
    *place = context;
}

void settings_assign(ProxySettings *settings, const ProxySettings *from)
{
    settings_set_rules(settings, from->rules);
    set_context(&settings->client_tls, from->client_tls);
    set_context(&settings->upstream_tls, from->upstream_tls);
}

void settings_release(ProxySettings *settings)
{
    settings_assign(settings, &(ProxySettings){0});
}
