#include "audit/tags.h"

#include <openssl/crypto.h>

#define KEY(name) \
    { \
        name, sizeof(name) - 1 \
    }

static const Text place_keys[] = {
    KEY("action"),
    KEY("app"),
    KEY("app_name"),
    KEY("application"),
    KEY("caller"),
    KEY("class"),
    KEY("command"),
    KEY("component"),
    KEY("controller"),
    KEY("controller_with_namespace"),
    KEY("db_driver"),
    KEY("db_framework"),
    KEY("endpoint"),
    KEY("file"),
    KEY("framework"),
    KEY("func"),
    KEY("func_name"),
    KEY("function"),
    KEY("handler"),
    KEY("job"),
    KEY("line"),
    KEY("method"),
    KEY("model"),
    KEY("module"),
    KEY("namespaced_controller"),
    KEY("operation"),
    KEY("route"),
    KEY("service"),
    KEY("source_location"),
    KEY("task"),
    KEY("view"),
};

static Text take_front(Text *rest, size_t length)
{
    Text taken = text_slice(*rest, 0, length);
    *rest = text_from(*rest, length);
    return taken;
}

/* Takes everything before the first `stop`. */
static Text take_until(Text *rest, char stop)
{
    const char *found = rest->length ? memchr(rest->data, stop, rest->length) : NULL;
    return take_front(rest, found ? (size_t)(found - rest->data) : rest->length);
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
    size_t backslashes = 0;
    do {
        Text part = take_until(rest, '\'');
        for (backslashes = 0; backslashes < part.length && part.data[part.length - 1 - backslashes] == '\\';)
            backslashes++;
    } while (take_char(rest, '\'') && backslashes % 2);
}

static Text take_key(Text *comment)
{
    size_t end = 0;
    while (end < comment->length && comment->data[end] != '=' && comment->data[end] != ':' && comment->data[end] != ',')
        end++;
    return text_trimmed(take_front(comment, end));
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
    Text bare = text_trimmed(take_until(comment, ','));
    if (!is_quoted && value)
        buffer_append_text(value, bare);
    *comment = text_from(*comment, comment->length > 0);
}

static bool is_same_key(Text left, Text right)
{
    return left.length == right.length && strncasecmp(left.data, right.data, left.length) == 0;
}

static const char *find_place_key(Text key)
{
    FOR_EACH (known, place_keys, COUNT_OF(place_keys)) {
        if (is_same_key(key, *known))
            return known->data;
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
        bool is_it = is_same_key(take_key(&comment), key);
        take_value(&comment, is_it ? value : NULL);
        if (is_it && value->length)
            return true;
    }
    return false;
}

Text tags_next_listed(Text *list)
{
    Text key = take_until(list, ',');
    *list = text_from(*list, list->length > 0);
    return key;
}
