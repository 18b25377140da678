#include "cli/serve_flags.h"

#include "base/boolean.h"
#include "base/duration.h"
#include "proxy/net/tcp.h"

#include <ctype.h>
#include <getopt.h>
#include <stddef.h>
#include <stdlib.h>

enum { DEFAULT_DRAIN_TIMEOUT_MS = 25 * 1000, MAX_CONNECTIONS = 1000 * 1000, FIRST_FLAG = 256 };

/* How a value is read into its place. */
typedef struct {
    const char *placeholder; /* NULL for a switch */
    bool (*parse)(const char *text, void *place);
    const char *expected;
} ServeFlagKind;

static bool parse_text(const char *text, void *place)
{
    *(const char **)place = text;
    return text[0] != '\0';
}

static bool parse_switch(const char *text, void *place)
{
    return boolean_parse(text_of(text), place);
}

/* Gives what follows the digits, or NULL. */
static const char *parse_number(const char *text, unsigned long highest, unsigned *number)
{
    char *end = NULL;
    unsigned long value = strtoul(text, &end, 10);
    *number = (unsigned)value;
    return isdigit((unsigned char)text[0]) && value >= 1 && value <= highest ? end : NULL;
}

static bool parse_workers(const char *text, void *place)
{
    const char *rest = parse_number(text, SERVER_MAX_WORKERS, place);
    return rest && !*rest;
}

static bool parse_connections(const char *text, void *place)
{
    const char *rest = parse_number(text, MAX_CONNECTIONS, place);
    return rest && !*rest;
}

static bool parse_size(const char *text, void *place)
{
    unsigned number = 0;
    const char *unit = parse_number(text, UINT16_MAX, &number);
    if (!unit)
        return false;
    unit += strspn(unit, " ");
    bool is_gigabytes = strcasecmp(unit, "GB") == 0;
    *(size_t *)place = (size_t)number << (is_gigabytes ? 30 : 20);
    return is_gigabytes || strcasecmp(unit, "MB") == 0;
}

/* A bare number would be milliseconds, which nobody means here. */
static bool parse_duration(const char *text, void *place)
{
    bool lacks_unit = text[strspn(text, "0123456789. ")] == '\0' && strcmp(text, "0") != 0;
    return !lacks_unit && duration_parse_setting(text_of(text), place);
}

static bool parse_peer_timeout(const char *text, void *place)
{
    const uint32_t *milliseconds = place;
    return parse_duration(text, place) && *milliseconds >= TCP_SHORTEST_PEER_TIMEOUT_MS &&
           *milliseconds <= TCP_LONGEST_PEER_TIMEOUT_MS;
}

static bool parse_login(const char *text, void *place)
{
    *(LoginMode *)place = strcmp(text, "password") == 0 ? LOGIN_PASSWORD : LOGIN_RELAY;
    return strcmp(text, "password") == 0 || strcmp(text, "relay") == 0;
}

static const ServeFlagKind url = {"URL", parse_text, "a URL"};
static const ServeFlagKind file = {"FILE", parse_text, "a file's name"};
static const ServeFlagKind address = {"ADDRESS", parse_text, "HOST:PORT"};
static const ServeFlagKind on_or_off = {NULL, parse_switch, "true or false"};
static const ServeFlagKind workers = {"N", parse_workers, "a number from 1 to 256"};
static const ServeFlagKind connections = {"N", parse_connections, "a number from 1 to 1000000"};
static const ServeFlagKind size = {"SIZE", parse_size, "a size such as 256MB or 2GB"};
static const ServeFlagKind duration = {"TIME", parse_duration, "a time with its unit, such as 500ms, 30s or 2min"};
static const ServeFlagKind peer_timeout = {"TIME", parse_peer_timeout, "a time from 2s to 1h"};
static const ServeFlagKind login = {"relay|password", parse_login, "relay or password"};

typedef struct {
    const char *name;
    const ServeFlagKind *kind;
    size_t offset;
    const char *help;
} ServeFlag;

#define AT(member) offsetof(ServeFlags, member)

static const ServeFlag all_flags[] = {
    {"upstream", &url, AT(upstream), "the server: postgresql://HOST:PORT[,HOST:PORT][?...] (required)"},
    {"listen", &address, AT(server.listen), "HOST:PORT or a Unix socket; commas for several (127.0.0.1:6543)"},
    {"rules", &file, AT(rules), "the rules file (none: watch number columns)"},
    {"audit-log", &file, AT(audit_log), "where audit records go (standard output)"},
    {"audit-key", &file, AT(audit_key), "a secret that turns the audit chain into an HMAC"},
    {"require-audit", &on_or_off, AT(server.requires_audit), "refuse guarded writes while the log cannot be written"},
    {"tls-cert", &file, AT(server.tls_certificate), "offer TLS to clients with this certificate chain"},
    {"tls-key", &file, AT(server.tls_key), "the certificate's key"},
    {"login", &login, AT(server.login), "relay the login, or ask for the password inside TLS (relay)"},
    {"allow-remote-trust", &on_or_off, AT(server.allows_remote_trust),
     "let other hosts in where the server asks for no password"},
    {"allow-remote-plaintext", &on_or_off, AT(server.allows_remote_plaintext),
     "let other hosts in without TLS despite --tls-cert or sslmode=require"},
    {"metrics-listen", &address, AT(server.metrics_listen), "serve /metrics, /healthz and /readyz here"},
    {"admin-socket", &file, AT(server.admin_socket), "a Unix socket for 'lockgate top', which only its owner can open"},
    {"workers", &workers, AT(server.workers), "event loops (one per core)"},
    {"max-connections", &connections, AT(server.max_connections), "clients at once (20000)"},
    {"max-buffered", &size, AT(server.max_buffered), "traffic held in memory, over all clients (1GB)"},
    {"login-timeout", &duration, AT(server.login_timeout_ms), "time to log in; 0 for no limit (60s)"},
    {"peer-timeout", &peer_timeout, AT(server.peer_timeout_ms), "time until a peer that has vanished is dropped (60s)"},
    {"drain-timeout", &duration, AT(drain_timeout_ms), "time for open transactions after SIGTERM (25s)"},
    {"take-over", &on_or_off, AT(server.takes_over), "take the ports of a running lockgate, which you then stop"},
};

void serve_flags_print_help(FILE *out)
{
    fputs("Usage: lockgate serve --upstream URL [FLAGS]\n\n"
          "Runs the proxy. Applications connect to it instead of the server, and log in as themselves.\n\n",
          out);
    FOR_EACH (flag, all_flags, COUNT_OF(all_flags)) {
        const char *placeholder = flag->kind->placeholder;
        fprintf(out, "  --%s %-*s %s\n", flag->name, 23 - (int)strlen(flag->name), placeholder ? placeholder : "",
                flag->help);
    }
    fputs("\nEach flag is also a variable: --audit-log is LOCKGATE_AUDIT_LOG, and a switch takes true or false.\n"
          "SIGHUP reloads rules and certificates and reopens the log. SIGTERM drains. SIGINT stops at once.\n\n"
          "Examples:\n"
          "  lockgate serve --upstream postgresql://127.0.0.1:5432\n"
          "  lockgate serve --upstream postgresql://db:5432 --rules rules.yaml --audit-log audit.jsonl \\\n"
          "      --metrics-listen 127.0.0.1:9543\n"
          "  lockgate serve --upstream 'postgresql://db:5432?sslmode=verify-full&sslrootcert=ca.pem' \\\n"
          "      --listen '*:6543' --tls-cert lockgate.pem --tls-key lockgate.key --login password\n",
          out);
}

/* `source` is how the user named it. */
static bool set_flag(ServeFlags *flags, const ServeFlag *flag, const char *value, const char *source, Buffer *error)
{
    if (flag->kind->parse(value, (char *)flags + flag->offset))
        return true;
    buffer_printf(error, "%s must be %s, not '%s'", source, flag->kind->expected, value);
    return false;
}

static bool read_variable(ServeFlags *flags, const ServeFlag *flag, Buffer *error)
{
    char name[64];
    snprintf(name, sizeof name, "LOCKGATE_%s", flag->name);
    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
    const char *value = getenv(name);
    return !value || !value[0] || set_flag(flags, flag, value, name, error);
}

static bool read_argument(ServeFlags *flags, const ServeFlag *flag, bool *is_given, Buffer *error)
{
    char name[64];
    snprintf(name, sizeof name, "--%s", flag->name);
    if (*is_given && flag->kind == &address) {
        buffer_printf(error, "give %s once, with commas between its addresses", name);
        return false;
    }
    *is_given = true;
    return set_flag(flags, flag, optarg ? optarg : "true", name, error);
}

static bool read_arguments(ServeFlags *flags, int argc, char **argv, bool *is_given, Buffer *error)
{
    struct option options[COUNT_OF(all_flags) + 2] = {{"help", no_argument, NULL, 'h'}};
    for (size_t i = 0; i < COUNT_OF(all_flags); i++) {
        int takes = all_flags[i].kind->placeholder ? required_argument : optional_argument;
        options[i + 1] = (struct option){all_flags[i].name, takes, NULL, FIRST_FLAG + (int)i};
    }
    optind = 0;
    for (int code = 0; (code = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        const char *word = argv[optind - 1];
        if (code == ':' || code == '?') {
            buffer_printf(error, code == ':' ? "%.*s needs a value" : "there is no flag %.*s", (int)strcspn(word, "="),
                          word);
            return false;
        }
        if (code == 'h')
            flags->wants_help = true;
        else if (!read_argument(flags, &all_flags[code - FIRST_FLAG], &is_given[code - FIRST_FLAG], error))
            return false;
    }
    if (optind < argc)
        buffer_append_string(error, "serve takes only flags; the server's URL goes after --upstream");
    return optind == argc;
}

static const char *find_conflict(const ServeFlags *flags)
{
    if (!flags->upstream)
        return "say where the server is: --upstream postgresql://HOST:PORT, or LOCKGATE_UPSTREAM";
    if (!flags->server.tls_certificate != !flags->server.tls_key)
        return "give both --tls-cert and --tls-key, or neither";
    if (flags->server.login == LOGIN_PASSWORD && !flags->server.tls_certificate)
        return "--login password asks for passwords only inside TLS; add --tls-cert and --tls-key";
    return NULL;
}

bool serve_flags_parse(ServeFlags *flags, int argc, char **argv, Buffer *error)
{
    bool is_given[COUNT_OF(all_flags)] = {0};
    *flags = (ServeFlags){.server = server_default_options(), .drain_timeout_ms = DEFAULT_DRAIN_TIMEOUT_MS};
    if (!read_arguments(flags, argc, argv, is_given, error))
        return false;
    if (flags->wants_help)
        return true;
    for (size_t i = 0; i < COUNT_OF(all_flags); i++) {
        if (!is_given[i] && !read_variable(flags, &all_flags[i], error))
            return false;
    }
    const char *conflict = find_conflict(flags);
    if (conflict)
        buffer_append_string(error, conflict);
    return !conflict;
}
