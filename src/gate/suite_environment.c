/* libpq cannot do the splitting: it turns down a URL with another driver's parameter, such as Prisma's `schema`. */
#include "gate/suite_environment.h"

#include "base/buffer.h"

#include <ctype.h>
#include <libpq-fe.h>
#include <stdlib.h>
#include <unistd.h>

/* Still percent-encoded, and "" where absent. `login` ends in @, `database` starts with /, and parameters with ?. */
typedef struct {
    const char *scheme, *login, *hosts, *database;
    const char *way_parameters, *other_parameters;
} UrlParts;

static bool is_about_the_way(const char *parameter)
{
    static const char *const starts[] = {"host=", "port=", "ssl", "target_session_attrs=", "connect_timeout="};
    FOR_EACH (start, starts, COUNT_OF(starts))
        if (strncmp(parameter, *start, strlen(*start)) == 0)
            return true;
    return false;
}

static const char *take(Arena *arena, const char **rest, size_t length)
{
    *rest += length;
    return arena_text(arena, (Text){*rest - length, length});
}

static bool split_url(Arena *arena, const char *url, UrlParts *parts)
{
    if (!url || (strncmp(url, "postgresql://", 13) != 0 && strncmp(url, "postgres://", 11) != 0))
        return false;
    *parts =
        (UrlParts){.scheme = take(arena, &url, strcspn(url, "/") + 2), .way_parameters = "", .other_parameters = ""};
    const char *at = memrchr(url, '@', strcspn(url, "/?"));
    parts->login = take(arena, &url, at ? (size_t)(at - url) + 1 : 0);
    parts->hosts = take(arena, &url, strcspn(url, "/?"));
    parts->database = take(arena, &url, strcspn(url, "?"));
    while (*url++) {
        const char *parameter = take(arena, &url, strcspn(url, "&"));
        const char **list = is_about_the_way(parameter) ? &parts->way_parameters : &parts->other_parameters;
        if (*parameter && strncmp(parameter, "channel_binding=", 16) != 0)
            *list = arena_printf(arena, "%s%s%s", *list, **list ? "&" : "?", parameter);
    }
    return true;
}

const char *suite_upstream(Arena *arena, const char *url)
{
    UrlParts parts;
    if (!split_url(arena, url, &parts))
        return NULL;
    return arena_printf(arena, "%s%s%s", parts.scheme, parts.hosts, parts.way_parameters);
}

/* The variable's value between `before` and `after`, percent-encoded; "" if it has none. */
static const char *encoded(Arena *arena, const char *before, const char *variable, const char *after)
{
    const char *value = getenv(variable), *text = before;
    if (!value || !*value)
        return "";
    for (; *value; value++)
        text = isalnum((unsigned char)*value) || strchr("-._~", *value)
                   ? arena_printf(arena, "%s%c", text, *value)
                   : arena_printf(arena, "%s%%%02X", text, (unsigned char)*value);
    return arena_printf(arena, "%s%s", text, after);
}

static const char *url_for_suite(Arena *arena, UrlParts given, unsigned port)
{
    UrlParts before;
    if (!*given.login && strlen(given.database) <= 1 && split_url(arena, getenv("DATABASE_URL"), &before))
        given = before;
    const char *user = encoded(arena, "", "PGUSER", "");
    if (!*given.login && *user)
        given.login = arena_printf(arena, "%s%s@", user, encoded(arena, ":", "PGPASSWORD", ""));
    if (strlen(given.database) <= 1)
        given.database = encoded(arena, "/", "PGDATABASE", "");
    return arena_printf(arena, "%s%s127.0.0.1:%u%s%s", given.scheme, given.login, port, given.database,
                        given.other_parameters);
}

typedef struct {
    char **items;
    size_t count;
} Variables;

/* A NULL value removes it. */
static void set_variable(Arena *arena, Variables *variables, const char *name, const char *value)
{
    size_t kept = 0, length = strlen(name);
    for (size_t at = 0; at < variables->count; at++)
        if (strncmp(variables->items[at], name, length) != 0 || variables->items[at][length] != '=')
            variables->items[kept++] = variables->items[at];
    if (value)
        variables->items[kept++] = arena_printf(arena, "%s=%s", name, value);
    variables->items[kept] = NULL;
    variables->count = kept;
}

static void set_login(Arena *arena, Variables *variables, const UrlParts *given)
{
    PQconninfoOption *options =
        PQconninfoParse(arena_printf(arena, "%s%s%s", given->scheme, given->login, given->database), NULL);
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (option->val && *option->val && option->envvar)
            set_variable(arena, variables, option->envvar, option->val);
    PQconninfoFree(options);
}

char **suite_environment(Arena *arena, const char *url, unsigned port)
{
    enum { MOST_ADDED = 16 };
    Variables variables = {0};
    while (environ[variables.count])
        variables.count++;
    variables.items = ARENA_NEW(arena, char *, variables.count + MOST_ADDED);
    memcpy(variables.items, environ, variables.count * sizeof *environ);
    UrlParts given;
    if (!split_url(arena, url, &given))
        return variables.items;
    set_login(arena, &variables, &given);
    set_variable(arena, &variables, "PGHOST", "127.0.0.1");
    set_variable(arena, &variables, "PGPORT", arena_printf(arena, "%u", port));
    set_variable(arena, &variables, "DATABASE_URL", url_for_suite(arena, given, port));
    /* These would lead past the proxy, or ask it for TLS. */
    set_variable(arena, &variables, "PGSSLMODE", "disable");
    set_variable(arena, &variables, "PGHOSTADDR", NULL);
    set_variable(arena, &variables, "PGSSLROOTCERT", NULL);
    set_variable(arena, &variables, "PGCHANNELBINDING", NULL);
    return variables.items;
}
