/* The one reader and the one builder of protocol messages. A reader borrows its bytes. */
#ifndef LOCKGATE_WIRE_MESSAGE_H
#define LOCKGATE_WIRE_MESSAGE_H

#include "base/buffer.h"

#include <endian.h>
#include <stdint.h>

/* The type byte and the length word. */
enum { WIRE_HEADER_SIZE = 5 };

/* A read past the end gives zero or an empty text, and sets `failed`: check it once, after the last read. */
typedef struct {
    Text rest;
    bool failed;
} WireReader;

static inline WireReader wire_reader(Text body)
{
    return (WireReader){.rest = body};
}

static inline Text wire_read_bytes(WireReader *reader, size_t size)
{
    if (size > reader->rest.length) {
        *reader = (WireReader){.failed = true};
        return (Text){"", 0};
    }
    Text bytes = text_slice(reader->rest, 0, size);
    reader->rest = text_from(reader->rest, size);
    return bytes;
}

/* A big-endian number of `size` bytes. */
static inline uint64_t wire_read_unsigned(WireReader *reader, size_t size)
{
    Text bytes = wire_read_bytes(reader, size);
    uint64_t number = 0;
    for (size_t i = 0; i < bytes.length; i++)
        number = number << 8 | (uint8_t)bytes.data[i];
    return number;
}

static inline char wire_read_char(WireReader *reader)
{
    return (char)wire_read_unsigned(reader, 1);
}

static inline uint16_t wire_read_u16(WireReader *reader)
{
    return (uint16_t)wire_read_unsigned(reader, 2);
}

static inline uint32_t wire_u32_at(const char *bytes)
{
    uint32_t big_endian = 0;
    memcpy(&big_endian, bytes, sizeof big_endian);
    return be32toh(big_endian);
}

static inline uint32_t wire_read_u32(WireReader *reader)
{
    Text bytes = wire_read_bytes(reader, sizeof(uint32_t));
    return bytes.length ? wire_u32_at(bytes.data) : 0;
}

/* A string without its NUL. The NUL follows it, so `.data` is always a C string. */
static inline Text wire_read_string(WireReader *reader)
{
    Text rest = reader->rest;
    bool is_empty = !rest.length || !rest.data || !rest.data[0];
    const char *end = is_empty ? rest.data : memchr(rest.data, '\0', rest.length);
    Text string = wire_read_bytes(reader, end ? (size_t)(end - rest.data) + 1 : SIZE_MAX);
    string.length -= string.length != 0;
    return string;
}

/* A value behind its length word, as in Bind and DataRow. SQL NULL has `.data` NULL. */
static inline Text wire_read_value(WireReader *reader)
{
    uint32_t size = wire_read_u32(reader);
    return size == UINT32_MAX ? (Text){0} : wire_read_bytes(reader, size);
}

/* From a list of format codes: none (all text), one for all, or one for each value. */
static inline bool wire_format_is_binary(Text formats, size_t index)
{
    size_t at = formats.length == 2 ? 1 : index * 2 + 1;
    return at < formats.length && formats.data[at];
}

/* Starts a message; type 0 starts one with no type byte. Give the result to wire_end(), which fills in the length. */
size_t wire_begin(Buffer *out, char type);
void wire_end(Buffer *out, size_t begun);
void wire_put_u16(Buffer *out, uint16_t number);
void wire_put_u32(Buffer *out, uint32_t number);
/* The text and a NUL. */
void wire_put_string(Buffer *out, Text text);
void wire_put_value(Buffer *out, Text value);
void wire_put_message(Buffer *out, char type, Text body);

/* An ErrorResponse. Fields that are NULL are left out. */
typedef struct {
    bool is_fatal;
    const char *sqlstate;
    const char *message;
    const char *detail;
    const char *hint;
    const char *schema;
    const char *table;
    const char *column;
} WireError;

void wire_put_error(Buffer *out, const WireError *error);
/* One field of the body of an ErrorResponse or NoticeResponse, as a C string; "" if it is absent. */
Text wire_error_field(Text body, char code);

#endif
