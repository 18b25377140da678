/* A growable run of bytes, also used as an array of structs. All zeroes is an empty buffer; it owns its data.
 * When it cannot grow it ignores writes and sets `failed`, so a writer checks once, at the end. */
#ifndef LOCKGATE_BASE_BUFFER_H
#define LOCKGATE_BASE_BUFFER_H

#include "base/alloc.h"
#include "base/text.h"

typedef struct {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} Buffer;

#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->data)
#define BUFFER_COUNT(buffer, type) ((buffer)->length / sizeof(type))
#define BUFFER_PUSH(buffer, item) buffer_append((buffer), &(item), sizeof(item))
/* Visits a C array. The array must not move meanwhile. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): `item` is a name being declared
#define FOR_EACH(item, array, count) \
    for (__typeof__(*(array)) *item = (array), *item##_end = item ? item + (count) : item; item != item##_end; item++)

/* Makes room for `extra` more bytes. */
MUST_CHECK bool buffer_grow(Buffer *buffer, size_t extra);

/* Adds `size` (not 0) bytes for the caller to fill, or gives NULL. */
MUST_CHECK static inline void *buffer_extend(Buffer *buffer, size_t size)
{
    if ((!buffer->data || buffer->capacity - buffer->length < size) && !buffer_grow(buffer, size))
        return NULL;
    buffer->length += size;
    return buffer->data + buffer->length - size;
}

static inline void buffer_append(Buffer *buffer, const void *bytes, size_t size)
{
    void *place = size && bytes ? buffer_extend(buffer, size) : NULL;
    if (place)
        memcpy(place, bytes, size);
}

static inline void buffer_append_text(Buffer *buffer, Text text)
{
    buffer_append(buffer, text.data, text.length);
}

static inline void buffer_append_string(Buffer *buffer, const char *string)
{
    buffer_append(buffer, string, strlen(string));
}

static inline void buffer_append_char(Buffer *buffer, char character)
{
    buffer_append(buffer, &character, 1);
}

static inline Text buffer_text(const Buffer *buffer)
{
    return (Text){buffer->data, buffer->length};
}

PRINTF_LIKE(2, 3) void buffer_printf(Buffer *buffer, const char *format, ...);
/* The contents as a C string, valid until the next write; "" if the buffer failed. */
const char *buffer_string(Buffer *buffer);
/* Appends a file, or standard input if `path` is NULL, and stops a little past `limit`. Gives 0 or an errno. */
MUST_CHECK int buffer_append_file(Buffer *buffer, const char *path, size_t limit);
void buffer_drop_front(Buffer *buffer, size_t size);
/* Empties it for reuse. Small storage is kept and large storage is given back. */
void buffer_clear(Buffer *buffer);
void buffer_free(Buffer *buffer);

#endif
