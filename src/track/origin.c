#include "track/origin.h"

#include "audit/tags.h"
#include "base/hash.h"

#include <ctype.h>

enum { TRACE_ID_START = 3, TRACE_ID_END = 35 };

/* In sqlcommenter's form or marginalia's, still encoded. */
static Text find_tag(Text tags, Text key)
{
    for (Text rest = tags; rest.length > key.length;) {
        const char *at = text_find_word(text_slice(rest, 0, rest.length - 1), key);
        if (!at)
            break;
        bool starts_pair = at == tags.data || at[-1] == ',' || isspace((uint8_t)at[-1]);
        rest = text_from(rest, (size_t)(at - rest.data) + key.length);
        if (!starts_pair || !rest.length || (rest.data[0] != '=' && rest.data[0] != ':'))
            continue;
        bool is_quoted = rest.length > 1 && rest.data[1] == '\'';
        rest = text_from(rest, 1U + is_quoted);
        const char *end = memchr(rest.data, is_quoted ? '\'' : ',', rest.length);
        return text_trimmed(end ? text_slice(rest, 0, (size_t)(end - rest.data)) : rest);
    }
    return (Text){0};
}

uint64_t origin_request(Text tags, uint64_t login)
{
    static const char NO_TRACE[] = "00000000000000000000000000000000";
    if (!tags.length)
        return 0;
    Text parent = find_tag(tags, text_of("traceparent"));
    Text id = parent.length >= TRACE_ID_END ? text_slice(parent, TRACE_ID_START, TRACE_ID_END) : (Text){0};
    if (!id.length || text_is(id, NO_TRACE))
        id = find_tag(tags, text_of("request_id"));
    return id.length ? hash_text(login, id) | 1U : 0;
}

uint64_t origin_place(uint64_t seed, Text tags)
{
    Buffer value = {0};
    while (tags.length && tags_next(&tags, &value))
        seed = hash_text(seed, buffer_text(&value));
    buffer_free(&value);
    return seed;
}
