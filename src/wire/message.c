#include "wire/message.h"

size_t wire_begin(Buffer *out, char type)
{
    if (type)
        buffer_append_char(out, type);
    size_t begun = out->length;
    wire_put_u32(out, 0);
    return begun;
}

void wire_end(Buffer *out, size_t begun)
{
    if (out->failed)
        return;
    uint32_t length = htobe32((uint32_t)(out->length - begun));
    memcpy(out->data + begun, &length, sizeof length);
}

void wire_put_u16(Buffer *out, uint16_t number)
{
    uint16_t big_endian = htobe16(number);
    BUFFER_PUSH(out, big_endian);
}

void wire_put_u32(Buffer *out, uint32_t number)
{
    uint32_t big_endian = htobe32(number);
    BUFFER_PUSH(out, big_endian);
}

void wire_put_string(Buffer *out, Text text)
{
    buffer_append_text(out, text);
    buffer_append_char(out, '\0');
}

void wire_put_value(Buffer *out, Text value)
{
    wire_put_u32(out, value.data ? (uint32_t)value.length : UINT32_MAX);
    buffer_append_text(out, value);
}

void wire_put_message(Buffer *out, char type, Text body)
{
    size_t begun = wire_begin(out, type);
    buffer_append_text(out, body);
    wire_end(out, begun);
}

void wire_put_error(Buffer *out, const WireError *error)
{
    const char *severity = error->is_fatal ? "FATAL" : "ERROR";
    const struct {
        char code;
        const char *text;
    } fields[] = {
        {'S', severity},    {'V', severity},      {'C', error->sqlstate}, {'M', error->message}, {'D', error->detail},
        {'H', error->hint}, {'s', error->schema}, {'t', error->table},    {'c', error->column},
    };
    size_t begun = wire_begin(out, 'E');
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (!fields[i].text)
            continue;
        buffer_append_char(out, fields[i].code);
        wire_put_string(out, text_of(fields[i].text));
    }
    buffer_append_char(out, '\0');
    wire_end(out, begun);
}

Text wire_error_field(Text body, char code)
{
    WireReader reader = wire_reader(body);
    for (char found = wire_read_char(&reader); found; found = wire_read_char(&reader)) {
        Text text = wire_read_string(&reader);
        if (found == code)
            return text;
    }
    return text_of("");
}
