/* A borrowed run of bytes. It need not end in NUL. */
#ifndef LOCKGATE_BASE_TEXT_H
#define LOCKGATE_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const char *data;
    size_t length;
} Text;

/* NULL gives the empty text. */
static inline Text text_of(const char *string)
{
    return (Text){string, string ? strlen(string) : 0};
}

static inline bool text_equals(Text left, Text right)
{
    return left.length == right.length && (left.length == 0 || memcmp(left.data, right.data, left.length) == 0);
}

static inline bool text_is(Text text, const char *string)
{
    return text_equals(text, text_of(string));
}

static inline bool text_is_ignoring_case(Text text, const char *string)
{
    return text.length == strlen(string) && (text.length == 0 || strncasecmp(text.data, string, text.length) == 0);
}

static inline Text text_slice(Text text, size_t start, size_t end)
{
    return (Text){start ? text.data + start : text.data, end - start};
}

static inline Text text_from(Text text, size_t start)
{
    return text_slice(text, start, text.length);
}

/* memmem() for a short word, without the table that it builds on each call. */
static inline const char *text_find_word(Text text, Text word)
{
    while (text.length >= word.length) {
        const char *at = memchr(text.data, word.data[0], text.length - word.length + 1);
        if (!at || memcmp(at, word.data, word.length) == 0)
            return at;
        text = text_from(text, (size_t)(at - text.data) + 1);
    }
    return NULL;
}

/* What follows the last line end; all of it if there is none. */
static inline Text text_last_line(Text text)
{
    const char *end = text.length ? memrchr(text.data, '\n', text.length) : NULL;
    return end ? text_from(text, (size_t)(end - text.data) + 1) : text;
}

/* Without the blanks and control characters at either end. */
static inline Text text_trimmed(Text text)
{
    while (text.length && (unsigned char)text.data[0] <= ' ')
        text = text_from(text, 1);
    while (text.length && (unsigned char)text.data[text.length - 1] <= ' ')
        text.length--;
    return text;
}

#endif
