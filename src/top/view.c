#include "top/view.h"

#include "base/printable.h"
#include "base/utf8.h"

#include <stdio.h>
#include <stdlib.h>

/* A statement that has run this long may be waiting for a lock that lockgate cannot see. */
enum { SLOW_MS = 1000 };

static json_int_t number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static const char *string_in(const json_t *object, const char *key)
{
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}

/* Making the view */

typedef struct {
    char text[24];
} SessionKey;

static SessionKey key_of(json_int_t session)
{
    SessionKey key;
    (void)snprintf(key.text, sizeof key.text, "%lld", (long long)session);
    return key;
}

/* Gives the last line, and puts the others into `sessions` by their number. */
static json_t *read_lines(Text lines, json_t *sessions)
{
    for (const char *end = NULL; lines.length && (end = memchr(lines.data, '\n', lines.length));) {
        size_t length = (size_t)(end - lines.data);
        json_t *line = json_loadb(lines.data, length, JSON_ALLOW_NUL, NULL);
        if (!json_object_get(line, "session"))
            return line;
        (void)json_object_set_new(sessions, key_of(number_in(line, "session")).text, line);
        lines = text_from(lines, length + 1);
    }
    return NULL;
}

/* Any transaction that has read a table keeps ALTER TABLE off it, and the wire does not show those locks. */
static json_t *oldest_transaction(json_t *sessions, const json_t *waiter)
{
    json_t *oldest = NULL, *session = NULL;
    json_int_t age = number_in(waiter, "statement_ms");
    const char *key = NULL;
    json_object_foreach (sessions, key, session) {
        if (session == waiter || strcmp(string_in(session, "database"), string_in(waiter, "database")) != 0 ||
            number_in(session, "transaction_ms") <= age)
            continue;
        oldest = session;
        age = number_in(session, "transaction_ms");
    }
    return oldest;
}

static json_t *find_lock(const json_t *holder, const char *statement)
{
    const json_t *locks = json_object_get(holder, "locks");
    for (size_t i = 0; i < json_array_size(locks); i++) {
        if (strcmp(string_in(json_array_get(locks, i), "statement"), statement) == 0)
            return json_incref(json_array_get(locks, i));
    }
    return *statement ? json_pack("{s:s}", "statement", statement) : NULL;
}

static json_t *make_wait(json_t *sessions, json_t *waiter)
{
    const json_t *wait = json_object_get(waiter, "wait");
    const char *kind = wait ? string_in(wait, "kind") : "running";
    json_t *holder = json_object_get(sessions, key_of(number_in(wait, "holder")).text);
    json_t *guess = !holder && strcmp(kind, "migration") == 0 ? oldest_transaction(sessions, waiter) : NULL;
    json_t *held_by = strcmp(kind, "turn") == 0 ? json_incref(json_object_get(holder, "check"))
                                                : find_lock(holder, string_in(wait, "holder_statement"));
    return json_pack("{s:s, s:I, s:O, s:O*, s:o*, s:O*}", "kind", kind, "ms", number_in(waiter, "statement_ms"),
                     "waiter", waiter, "holder", holder, "held_by", held_by, "oldest_transaction", guess);
}

static int compare_waits(const void *left, const void *right)
{
    json_int_t first = number_in(*(json_t *const *)left, "ms"), second = number_in(*(json_t *const *)right, "ms");
    return (first < second) - (first > second);
}

static json_t *list_waits(json_t *sessions)
{
    Buffer found = {0};
    json_t *session = NULL;
    const char *key = NULL;
    json_object_foreach (sessions, key, session) {
        if (!json_object_get(session, "wait") && number_in(session, "statement_ms") < SLOW_MS)
            continue;
        json_t *wait = make_wait(sessions, session);
        buffer_append(&found, (const void *)&wait, sizeof(json_t *));
        (void)json_object_del(session, "wait");
    }
    if (found.length)
        qsort(found.data, BUFFER_COUNT(&found, json_t *), sizeof(json_t *), compare_waits);
    json_t *waits = json_array();
    FOR_EACH (wait, BUFFER_ITEMS(&found, json_t *), BUFFER_COUNT(&found, json_t *))
        (void)json_array_append_new(waits, *wait);
    buffer_free(&found);
    return waits;
}

json_t *top_view_make(Text lines)
{
    json_t *sessions = json_object();
    json_t *view = read_lines(lines, sessions);
    if (!json_object_get(view, "connections") || json_object_set_new(view, "waits", list_waits(sessions)) != 0) {
        json_decref(view);
        view = NULL;
    }
    json_decref(sessions);
    return view;
}

/* Printing it */

typedef struct {
    Buffer *out;
    Buffer line;
    size_t width, lines_left;
} Screen;

static void end_line(Screen *screen)
{
    if (screen->lines_left) {
        buffer_append_text(screen->out, utf8_cut(buffer_text(&screen->line), screen->width));
        buffer_append_char(screen->out, '\n');
        screen->lines_left--;
    }
    buffer_clear(&screen->line);
}

static void put(Screen *screen, const char *before, const char *text)
{
    if (!*text)
        return;
    buffer_append_string(&screen->line, before);
    printable_append(&screen->line, text_of(text), PRINT_TERMINAL);
}

static void print_session(Screen *screen, const char *label, const json_t *session)
{
    buffer_printf(&screen->line, "  %-7s pid %lld", label, (long long)number_in(session, "backend_pid"));
    put(screen, "  ", string_in(session, "application"));
    put(screen, "  ", string_in(session, "user"));
    put(screen, "@", string_in(session, "database"));
    put(screen, "  ", string_in(session, "client"));
    if (json_object_get(session, "transaction_ms"))
        buffer_printf(&screen->line, "  %sin transaction for %.1fs",
                      json_object_get(session, "statement") ? "" : "idle, ",
                      (double)number_in(session, "transaction_ms") / 1000);
    end_line(screen);
}

static void print_statement(Screen *screen, const json_t *object)
{
    static const char INDENT[] = "          ";
    put(screen, INDENT, string_in(object, "statement"));
    if (screen->line.length)
        end_line(screen);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(object, "tags"), key, value) {
        put(screen, screen->line.length ? " " : INDENT, key);
        put(screen, "=", json_is_string(value) ? json_string_value(value) : "");
    }
    if (screen->line.length)
        end_line(screen);
}

static void print_wait(Screen *screen, const json_t *wait)
{
    const json_t *holder = json_object_get(wait, "holder"), *oldest = json_object_get(wait, "oldest_transaction");
    end_line(screen);
    put(screen, "", string_in(wait, "kind"));
    buffer_printf(&screen->line, "  %.1fs", (double)number_in(wait, "ms") / 1000);
    end_line(screen);
    bool is_running = strcmp(string_in(wait, "kind"), "running") == 0;
    print_session(screen, is_running ? "runs" : "waits", json_object_get(wait, "waiter"));
    print_statement(screen, json_object_get(wait, "waiter"));
    if (holder || oldest)
        print_session(screen, holder ? "for" : "oldest", holder ? holder : oldest);
    print_statement(screen, oldest ? oldest : json_object_get(wait, "held_by"));
}

void top_view_append(Buffer *out, const json_t *view, size_t width, size_t height)
{
    const json_t *waits = json_object_get(view, "waits");
    Screen screen = {.out = out, .width = width, .lines_left = height};
    buffer_printf(&screen.line, "connections: %lld, waiting or slow: %zu", (long long)number_in(view, "connections"),
                  json_array_size(waits));
    end_line(&screen);
    for (size_t i = 0; i < json_array_size(waits) && screen.lines_left; i++)
        print_wait(&screen, json_array_get(waits, i));
    buffer_free(&screen.line);
}
