#include "base/buffer.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 128, KEPT_CAPACITY = 512 << 10 };

bool buffer_grow(Buffer *buffer, size_t extra)
{
    if (buffer->data && buffer->capacity - buffer->length >= extra)
        return true;
    if (buffer->failed || extra > SIZE_MAX / 4 - buffer->length) {
        buffer->failed = true;
        return false;
    }
    size_t capacity = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY;
    if (capacity < buffer->length + extra)
        capacity = buffer->length + extra;
    char *data = alloc_resize(buffer->data, capacity);
    if (!data) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_printf(Buffer *buffer, const char *format, ...)
{
    for (size_t room = 64; buffer_grow(buffer, room);) {
        va_list arguments;
        va_start(arguments, format);
        room = buffer->capacity - buffer->length;
        int size = vsnprintf(buffer->data + buffer->length, room, format, arguments);
        va_end(arguments);
        if (size < 0)
            return;
        if ((size_t)size < room) {
            buffer->length += (size_t)size;
            return;
        }
        room = (size_t)size + 1;
    }
}

const char *buffer_string(Buffer *buffer)
{
    if (buffer->failed || !buffer_grow(buffer, 1))
        return "";
    buffer->data[buffer->length] = '\0';
    return buffer->data;
}

int buffer_append_file(Buffer *buffer, const char *path, size_t limit)
{
    FILE *stream = path ? fopen(path, "rbe") : stdin;
    if (!stream)
        return errno;
    char chunk[16 << 10];
    for (size_t size = sizeof chunk; size == sizeof chunk && buffer->length <= limit && !buffer->failed;) {
        size = fread(chunk, 1, sizeof chunk, stream);
        buffer_append(buffer, chunk, size);
    }
    int error = ferror(stream) ? errno : 0;
    if (path)
        (void)fclose(stream);
    return buffer->failed ? ENOMEM : error;
}

void buffer_drop_front(Buffer *buffer, size_t size)
{
    assert(size <= buffer->length);
    buffer->length -= size;
    if (size && buffer->length)
        memmove(buffer->data, buffer->data + size, buffer->length);
}

void buffer_clear(Buffer *buffer)
{
    if (buffer->capacity > KEPT_CAPACITY)
        buffer_free(buffer);
    buffer->length = 0;
    buffer->failed = false;
}

void buffer_free(Buffer *buffer)
{
    free(buffer->data);
    *buffer = (Buffer){0};
}
