#include "proxy/upstream/upstream.h"

#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_PORT = 5432, DEFAULT_CONNECT_SECONDS = 10 };

static const char *const ssl_modes[] = {"disable", "allow", "prefer", "require", "verify-ca", "verify-full"};
static const char *const session_attrs[] = {"any", "read-write", "read-only", "primary", "standby", "prefer-standby"};
static const char *const known_keys[] = {
    "host", "port",   "sslmode",         "sslrootcert",         "sslcrl", "sslcert", "sslkey",
    "user", "dbname", "connect_timeout", "target_session_attrs"};

static const PQconninfoOption *option_named(const PQconninfoOption *options, const char *key)
{
    while (options->keyword && strcmp(options->keyword, key) != 0)
        options++;
    return options;
}

static const char *unless_empty(const char *value)
{
    return value && value[0] ? value : NULL;
}

/* NULL if it is absent or empty. */
static const char *value_of(const PQconninfoOption *options, const char *key)
{
    return unless_empty(option_named(options, key)->val);
}

/* Only for what secures the way. PGHOST and PGPORT often point at lockgate itself, and PGSSLCERT would lend one user's
 * identity to every client. */
static const char *value_or_variable(const PQconninfoOption *options, const char *key)
{
    const PQconninfoOption *option = option_named(options, key);
    return unless_empty(option->val ? option->val : getenv(option->envvar));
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
                          "lockgate does not use '%s'; it takes host, port, target_session_attrs, connect_timeout, "
                          "sslmode, sslrootcert, sslcrl, sslcert and sslkey",
                          option->keyword);
            return false;
        }
    }
    return true;
}

static bool set_host(UpstreamHost *host, const char *name, const char *port, Arena *memory, Buffer *error)
{
    *host = (UpstreamHost){.name = name, .port = DEFAULT_PORT};
    if (!name[0])
        return fail(error, "it names no host; write postgresql://HOST:PORT, or postgresql://?host=/run/postgresql");
    if (port[0] && (!address_parse_port(port, &host->port) || host->port == 0))
        return fail(error, "the port must be a number from 1 to 65535");
    if (name[0] == '/' && !address_from_folder(&host->address, name, host->port))
        return fail(error, "the path is too long for a Unix socket");
    if (name[0] != '/' && !address_from_ip(&host->address, name, host->port))
        host->address = (Address){0};

    Buffer label = {0};
    if (host->address.length)
        buffer_append_string(&label, address_text(&host->address).text);
    else
        buffer_printf(&label, "%s:%u", name, host->port);
    host->label = arena_text(memory, buffer_text(&label));
    buffer_free(&label);
    return true;
}

static size_t count_items(const char *list)
{
    size_t count = 1;
    for (; *list; list++)
        count += *list == ',';
    return count;
}

/* Both are lists with commas, or NULL. */
static bool set_hosts(Upstream *upstream, const char *name_list, const char *port_list, Buffer *error)
{
    char *names = arena_text(&upstream->memory, text_of(name_list));
    char *ports = arena_text(&upstream->memory, text_of(port_list));
    size_t count = count_items(names);
    bool shares_port = count_items(ports) == 1;
    if (!shares_port && count_items(ports) != count)
        return fail(error, "give one port for all hosts, or one for each");
    UpstreamHost *hosts = arena_alloc(&upstream->memory, count * sizeof *hosts);
    for (size_t i = 0; i < count; i++) {
        if (!set_host(&hosts[i], strsep(&names, ","), shares_port ? ports : strsep(&ports, ","), &upstream->memory,
                      error))
            return false;
    }
    upstream->hosts = hosts;
    upstream->host_count = count;

    Buffer label = {0};
    FOR_EACH (host, hosts, count)
        buffer_printf(&label, "%s%s", label.length ? ", " : "", host->label);
    upstream->label = arena_text(&upstream->memory, buffer_text(&label));
    buffer_free(&label);
    return true;
}

static bool set_attrs(Upstream *upstream, const char *text, Buffer *error)
{
    size_t index = text ? index_of(text, session_attrs, COUNT_OF(session_attrs)) : ATTRS_ANY;
    if (index == COUNT_OF(session_attrs))
        return fail(error,
                    "target_session_attrs must be any, read-write, read-only, primary, standby or prefer-standby");
    upstream->attrs = (SessionAttrs)index;
    return true;
}

static bool uses_tcp(const Upstream *upstream)
{
    FOR_EACH (host, upstream->hosts, upstream->host_count) {
        if (host->address.any.sa_family != AF_UNIX)
            return true;
    }
    return false;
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
    const char *roots = value_or_variable(options, "sslrootcert");
    bool trusts_system = roots && strcmp(roots, "system") == 0;
    const char *mode = value_or_variable(options, "sslmode");
    size_t index = trusts_system ? SSLMODE_VERIFY_FULL : SSLMODE_PREFER;
    if (mode)
        index = index_of(mode, ssl_modes, COUNT_OF(ssl_modes));
    if (index == COUNT_OF(ssl_modes))
        return fail(error, "sslmode (or PGSSLMODE) must be disable, allow, prefer, require, verify-ca or verify-full");
    if (trusts_system && index != SSLMODE_VERIFY_FULL)
        return fail(error, "sslrootcert=system needs sslmode=verify-full: anyone can get a public certificate");

    upstream->ssl_mode = uses_tcp(upstream) ? (SslMode)index : SSLMODE_DISABLE;
    upstream->url_disables_tls = index == SSLMODE_DISABLE && value_of(options, "sslmode");
    upstream->tls.roots = file_option(upstream, roots, "root.crt");
    upstream->tls.revocations = file_option(upstream, value_or_variable(options, "sslcrl"), "root.crl");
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
    if (set_hosts(upstream, host, port, error) &&
        set_attrs(upstream, value_of(options, "target_session_attrs"), error) &&
        set_security(upstream, options, error) && set_timeout(upstream, value_of(options, "connect_timeout"), error))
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
    bool is_built = build(upstream, PQhost(connection), PQport(connection), options, error);
    PQconninfoFree(options);
    return is_built;
}

void upstream_free(Upstream *upstream)
{
    arena_free(&upstream->memory);
}
