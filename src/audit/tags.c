#include "audit/tags.h"

#include <openssl/crypto.h>
#include <sys/param.h>

static const char *const place_keys[] = {
    "action",
    "app",
    "app_name",
    "application",
    "caller",
    "class",
    "command",
    "component",
    "controller",
    "controller_with_namespace",
    "db_driver",
    "db_framework",
    "endpoint",
    "file",
    "framework",
    "func",
    "func_name",
    "function",
    "handler",
    "job",
    "line",
    "method",
    "model",
    "module",
    "namespaced_controller",
    "operation",
    "route",
    "service",
    "source_location",
    "task",
    "view",
};

/* Takes everything before the first of `stops`. */
static Text take_until(Text *rest, const char *stops)
{
    size_t end = 0;
    while (end < rest->length && !strchr(stops, rest->data[end]))
        end++;
    Text taken = text_slice(*rest, 0, end);
    *rest = text_from(*rest, end);
    return taken;
}

static bool take_char(Text *rest, char character)
{
    bool is_there = rest->length && rest->data[0] == character;
    *rest = text_from(*rest, is_there);
    return is_there;
}

/* From after the opening quote. */
static void take_quoted(Text *rest, Buffer *value)
{
    while (rest->length && !take_char(rest, '\'')) {
        const char *next = rest->data;
        int high = next[0] == '%' && rest->length > 2 ? OPENSSL_hexchar2int((unsigned char)next[1]) : -1;
        int low = high >= 0 ? OPENSSL_hexchar2int((unsigned char)next[2]) : -1;
        /* Python's commenters double the percent sign, and not every driver undoes that. */
        bool is_doubled = next[0] == '%' && rest->length > 1 && next[1] == '%';
        size_t used = low >= 0 ? 3 : next[0] == '\\' && rest->length > 1 ? 2 : 1;
        if (low >= 0)
            buffer_append_char(value, (char)(high * 16 + low));
        else if (!is_doubled)
            buffer_append_char(value, next[used - 1]);
        *rest = text_from(*rest, used);
    }
}

/* A trace id comes with every statement, and is not worth decoding. */
static void skip_quoted(Text *rest)
{
    size_t end = 0;
    while (end < rest->length && rest->data[end] != '\'')
        end += rest->data[end] == '\\' ? 2 : 1;
    *rest = text_from(*rest, MIN(end + 1, rest->length));
}

static Text take_key(Text *comment)
{
    return text_trimmed(take_until(comment, "=:,"));
}

/* With no `value`, it is only skipped. */
static void take_value(Text *comment, Buffer *value)
{
    bool has_value = take_char(comment, '=') || take_char(comment, ':');
    bool is_quoted = has_value && take_char(comment, '\'');
    if (value)
        buffer_clear(value);
    if (is_quoted && value)
        take_quoted(comment, value);
    else if (is_quoted)
        skip_quoted(comment);
    Text bare = text_trimmed(take_until(comment, ","));
    if (!is_quoted && value)
        buffer_append_text(value, bare);
    *comment = text_from(*comment, comment->length > 0);
}

static const char *find_place_key(Text key)
{
    FOR_EACH (known, place_keys, COUNT_OF(place_keys)) {
        if (key.length && (key.data[0] | ' ') == **known && text_is_ignoring_case(key, *known))
            return *known;
    }
    return NULL;
}

const char *tags_next(Text *comment, Buffer *value)
{
    while (comment->length) {
        const char *key = find_place_key(take_key(comment));
        take_value(comment, key ? value : NULL);
        if (key && value->length)
            return key;
    }
    return NULL;
}

bool tags_find(Text comment, Text key, Buffer *value)
{
    while (comment.length) {
        Text found = take_key(&comment);
        bool is_it = found.length == key.length && strncasecmp(found.data, key.data, key.length) == 0;
        take_value(&comment, is_it ? value : NULL);
        if (is_it && value->length)
            return true;
    }
    return false;
}

Text tags_next_listed(Text *list)
{
    Text key = take_until(list, ",");
    *list = text_from(*list, list->length > 0);
    return key;
}
