#include "proxy/upstream/upstream.h"

#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_PORT = 5432, DEFAULT_CONNECT_SECONDS = 10 };

static const char *const ssl_modes[] = {"disable", "allow", "prefer", "require", "verify-ca", "verify-full"};
static const char *const known_keys[] = {"host",    "port",   "sslmode", "sslrootcert", "sslcrl",
                                         "sslcert", "sslkey", "user",    "dbname",      "connect_timeout"};

/* NULL if it is absent or empty. */
static const char *value_of(const PQconninfoOption *options, const char *key)
{
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        if (strcmp(option->keyword, key) == 0)
            return option->val && option->val[0] ? option->val : NULL;
    }
    return NULL;
}

/* `count` if it is not there. */
static size_t index_of(const char *word, const char *const *words, size_t count)
{
    size_t index = 0;
    while (index < count && strcmp(words[index], word) != 0)
        index++;
    return index;
}

static bool fail(Buffer *error, const char *message)
{
    buffer_append_string(error, message);
    return false;
}

static bool check_keys(const PQconninfoOption *options, Buffer *error)
{
    if (value_of(options, "password"))
        return fail(error, "take the password out of the URL: clients log in as themselves, and lockgate stores none");
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        if (option->val && index_of(option->keyword, known_keys, COUNT_OF(known_keys)) == COUNT_OF(known_keys)) {
            buffer_printf(error,
                          "lockgate does not use '%s'; it takes host, port, connect_timeout, sslmode, sslrootcert, "
                          "sslcrl, sslcert and sslkey",
                          option->keyword);
            return false;
        }
    }
    return true;
}

static bool set_place(Upstream *upstream, const char *host, const char *port, Buffer *error)
{
    if (!host)
        return fail(error, "it names no host; write postgresql://HOST:PORT, or postgresql://?host=/run/postgresql");
    if (strchr(host, ','))
        return fail(error, "it names several hosts; give one, such as a name that follows the primary");
    upstream->port = DEFAULT_PORT;
    if (port && (!address_parse_port(port, &upstream->port) || upstream->port == 0))
        return fail(error, "the port must be a number from 1 to 65535");
    upstream->host = arena_string(&upstream->memory, host);
    if (host[0] != '/')
        upstream->is_name = !address_from_ip(&upstream->address, host, upstream->port);
    else if (!address_from_folder(&upstream->address, host, upstream->port))
        return fail(error, "the path is too long for a Unix socket");

    Buffer label = {0};
    if (upstream->is_name)
        buffer_printf(&label, "%s:%u", host, upstream->port);
    else
        buffer_append_string(&label, address_text(&upstream->address).text);
    upstream->label = arena_text(&upstream->memory, buffer_text(&label));
    buffer_free(&label);
    return true;
}

/* The file that an option names, or else libpq's default for it if that exists. */
static const char *file_option(Upstream *upstream, const char *given, const char *default_name)
{
    const char *home = getenv("HOME");
    if (given || !home)
        return arena_string(&upstream->memory, given);
    Buffer path = {0};
    buffer_printf(&path, "%s/.postgresql/%s", home, default_name);
    bool exists = access(buffer_string(&path), F_OK) == 0;
    const char *found = exists ? arena_text(&upstream->memory, buffer_text(&path)) : NULL;
    buffer_free(&path);
    return found;
}

static bool set_security(Upstream *upstream, const PQconninfoOption *options, Buffer *error)
{
    const char *roots = value_of(options, "sslrootcert");
    bool trusts_system = roots && strcmp(roots, "system") == 0;
    const char *mode = value_of(options, "sslmode");
    size_t index = trusts_system ? SSLMODE_VERIFY_FULL : SSLMODE_PREFER;
    if (mode)
        index = index_of(mode, ssl_modes, COUNT_OF(ssl_modes));
    if (index == COUNT_OF(ssl_modes))
        return fail(error, "sslmode must be disable, allow, prefer, require, verify-ca or verify-full");
    if (trusts_system && index != SSLMODE_VERIFY_FULL)
        return fail(error, "sslrootcert=system needs sslmode=verify-full: anyone can get a public certificate");

    upstream->ssl_mode = upstream->host[0] == '/' ? SSLMODE_DISABLE : (SslMode)index;
    upstream->tls.roots = file_option(upstream, roots, "root.crt");
    upstream->tls.revocations = file_option(upstream, value_of(options, "sslcrl"), "root.crl");
    upstream->tls.certificate = arena_string(&upstream->memory, value_of(options, "sslcert"));
    upstream->tls.key = arena_string(&upstream->memory, value_of(options, "sslkey"));
    if (upstream->ssl_mode >= SSLMODE_VERIFY_CA && !upstream->tls.roots)
        return fail(error, "this sslmode needs an authority to trust; add sslrootcert=FILE or sslrootcert=system");
    if (!upstream->tls.certificate != !upstream->tls.key)
        return fail(error, "give both sslcert and sslkey, or neither");
    return true;
}

static bool set_timeout(Upstream *upstream, const char *text, Buffer *error)
{
    char *end = NULL;
    long seconds = text ? strtol(text, &end, 10) : DEFAULT_CONNECT_SECONDS;
    if ((end && *end) || seconds > UINT16_MAX)
        return fail(error, "connect_timeout must be a number of seconds, up to 65535");
    upstream->connect_timeout_ms = seconds > 0 ? (uint32_t)seconds * 1000 : 0;
    return true;
}

static bool build(Upstream *upstream, const char *host, const char *port, const PQconninfoOption *options,
                  Buffer *error)
{
    *upstream = (Upstream){.names_login = value_of(options, "user") || value_of(options, "dbname")};
    if (set_place(upstream, host, port, error) && set_security(upstream, options, error) &&
        set_timeout(upstream, value_of(options, "connect_timeout"), error))
        return true;
    upstream_free(upstream);
    return false;
}

bool upstream_parse(Upstream *upstream, const char *url, Buffer *error)
{
    char *complaint = NULL;
    PQconninfoOption *options = PQconninfoParse(url, &complaint);
    if (!options) {
        /* libpq quotes the text, which may hold a password. */
        if (complaint && !strchr(url, '@') && !strstr(url, "password"))
            buffer_printf(error, "%.*s; ", (int)strcspn(complaint, "\n"), complaint);
        PQfreemem(complaint);
        return fail(error, "write it as postgresql://HOST:PORT?sslmode=MODE, with no user or password");
    }
    bool is_built = check_keys(options, error) &&
                    build(upstream, value_of(options, "host"), value_of(options, "port"), options, error);
    PQconninfoFree(options);
    return is_built;
}

bool upstream_of_connection(Upstream *upstream, PGconn *connection, Buffer *error)
{
    PQconninfoOption *options = PQconninfo(connection);
    if (!options)
        return fail(error, "out of memory");
    const char *port = PQport(connection);
    bool is_built = build(upstream, PQhost(connection), port && port[0] ? port : NULL, options, error);
    PQconninfoFree(options);
    return is_built;
}

void upstream_free(Upstream *upstream)
{
    arena_free(&upstream->memory);
}
