#include "wire/value.h"

#include "wire/message.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

enum { LONGEST_NUMBER = 400, UUID_SIZE = 16, MOST_DIMENSIONS = 6 };

static Text integer_text(int64_t number, Arena *arena)
{
    char digits[24];
    size_t start = sizeof digits;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        digits[--start] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (number < 0)
        digits[--start] = '-';
    return (Text){arena_copy(arena, digits + start, sizeof digits - start), sizeof digits - start};
}

static Text decode_integer(Text bytes, Arena *arena)
{
    WireReader reader = wire_reader(bytes);
    uint64_t bits = wire_read_unsigned(&reader, bytes.length);
    switch (bytes.length) {
    case 2:
        return integer_text((int16_t)bits, arena);
    case 4:
        return integer_text((int32_t)bits, arena);
    case 8:
        return integer_text((int64_t)bits, arena);
    default:
        return (Text){0};
    }
}

/* Base 10,000 digits, the first of which stands for 10,000 to the power of `weight`. */
static Text decode_numeric(Text bytes, Arena *arena)
{
    enum { POSITIVE = 0, NEGATIVE = 0x4000 };
    WireReader reader = wire_reader(bytes);
    int count = wire_read_u16(&reader);
    int weight = (int16_t)wire_read_u16(&reader);
    unsigned sign = wire_read_u16(&reader);
    wire_read_u16(&reader);
    if ((sign != POSITIVE && sign != NEGATIVE) || count > LONGEST_NUMBER / 5 || reader.rest.length != (size_t)count * 2)
        return (Text){0};
    char text[LONGEST_NUMBER + 16];
    int length = snprintf(text, sizeof text, "%s0", sign == NEGATIVE ? "-" : "");
    for (int i = 0; i < count; i++)
        length += snprintf(text + length, sizeof text - (size_t)length, "%04u", wire_read_u16(&reader) % 10000U);
    (void)snprintf(text + length, sizeof text - (size_t)length, "e%d", (weight + 1 - count) * 4);
    return reader.failed ? (Text){0} : text_of(arena_string(arena, text));
}

/* With as many digits as the server keeps when it stores a float in a numeric column. */
static Text decode_float(Text bytes, Arena *arena)
{
    WireReader reader = wire_reader(bytes);
    union {
        uint64_t bits;
        double number;
    } wide = {wire_read_unsigned(&reader, bytes.length)};
    union {
        uint32_t bits;
        float number;
    } narrow = {(uint32_t)wide.bits};
    char text[32];
    if (bytes.length != sizeof wide && bytes.length != sizeof narrow)
        return (Text){0};
    if (bytes.length == sizeof wide)
        (void)snprintf(text, sizeof text, "%.*g", DBL_DIG, wide.number);
    else
        (void)snprintf(text, sizeof text, "%.*g", FLT_DIG, (double)narrow.number);
    return text_of(arena_string(arena, text));
}

static Text decode_uuid(Text bytes, Arena *arena)
{
    WireReader reader = wire_reader(bytes);
    uint64_t high = wire_read_unsigned(&reader, 8);
    uint64_t low = wire_read_unsigned(&reader, 8);
    char text[2 * UUID_SIZE + 1];
    (void)snprintf(text, sizeof text, "%016" PRIx64 "%016" PRIx64, high, low);
    return bytes.length == UUID_SIZE ? text_of(arena_string(arena, text)) : (Text){0};
}

static Text decode_date(Text bytes, Arena *arena)
{
    enum { DAYS_FROM_1970_TO_2000 = 10957, SECONDS_PER_DAY = 86400 };
    WireReader reader = wire_reader(bytes);
    time_t seconds = ((time_t)(int32_t)wire_read_u32(&reader) + DAYS_FROM_1970_TO_2000) * SECONDS_PER_DAY;
    struct tm day;
    char text[32];
    if (bytes.length != 4 || !gmtime_r(&seconds, &day) || !strftime(text, sizeof text, "%Y-%m-%d", &day))
        return (Text){0};
    return text_of(arena_string(arena, text));
}

static Text decode(Value value, Arena *arena)
{
    switch (value.type) {
    case OID_INT2:
    case OID_INT4:
    case OID_INT8:
        return decode_integer(value.bytes, arena);
    case OID_NUMERIC:
        return decode_numeric(value.bytes, arena);
    case OID_FLOAT4:
    case OID_FLOAT8:
        return decode_float(value.bytes, arena);
    case OID_UUID:
        return decode_uuid(value.bytes, arena);
    case OID_DATE:
        return decode_date(value.bytes, arena);
    case OID_BOOL:
        return value.bytes.length == 1 ? text_of(value.bytes.data[0] ? "true" : "false") : (Text){0};
    case OID_NAME:
    case OID_TEXT:
    case OID_UNKNOWN:
    case OID_BPCHAR:
    case OID_VARCHAR:
        return value.bytes;
    default:
        return (Text){0};
    }
}

Value value_as_text(Value value, Arena *arena)
{
    Text text = value.form == VALUE_BINARY ? decode(value, arena) : (Text){0};
    return text.data ? (Value){.form = VALUE_TEXT, .type = value.type, .bytes = text} : value;
}

static bool binary_elements(Text bytes, Buffer *elements, size_t limit)
{
    WireReader reader = wire_reader(bytes);
    uint32_t dimensions = wire_read_u32(&reader);
    wire_read_u32(&reader);
    uint32_t type = wire_read_u32(&reader);
    if (dimensions > MOST_DIMENSIONS)
        return false;
    wire_read_bytes(&reader, (size_t)dimensions * 8);
    while (reader.rest.length && BUFFER_COUNT(elements, Value) <= limit && !elements->failed) {
        Value element = value_of_field(wire_read_value(&reader), true, type);
        BUFFER_PUSH(elements, element);
    }
    return !reader.failed && !reader.rest.length;
}

/* Reads the element that starts at *at, and unescapes it into `into`. */
static Value text_element(Text text, size_t *at, char *into)
{
    size_t length = 0;
    size_t trimmed = 0;
    bool is_quoted = false;
    bool is_literal = false;
    for (; *at < text.length && (is_quoted || (text.data[*at] != ',' && text.data[*at] != '}')); ++*at) {
        char character = text.data[*at];
        bool is_escaped = character == '\\' && *at + 1 < text.length;
        is_literal |= is_escaped || character == '"';
        if (character == '"') {
            is_quoted = !is_quoted;
            continue;
        }
        into[length++] = text.data[ *at += is_escaped];
        if (is_quoted || is_escaped || !isspace((unsigned char)character))
            trimmed = length;
    }
    Text bytes = {into, trimmed};
    return (Value){.form = !is_literal && text_is_ignoring_case(bytes, "null") ? VALUE_NULL : VALUE_TEXT,
                   .bytes = bytes};
}

static bool text_elements(Text text, Arena *arena, Buffer *elements, size_t limit)
{
    enum { LONGEST_ARRAY = 4 << 20 };
    const char *opening = text.length && text.length <= LONGEST_ARRAY ? memchr(text.data, '{', text.length) : NULL;
    if (!opening)
        return false;
    char *unescaped = arena_text(arena, text);
    int depth = 0;
    size_t at = (size_t)(opening - text.data);
    while (at < text.length && BUFFER_COUNT(elements, Value) <= limit && !elements->failed) {
        char character = text.data[at];
        if (character == '{' || character == '}' || character == ',' || isspace((unsigned char)character)) {
            depth += (character == '{') - (character == '}');
            at++;
            continue;
        }
        Value element = text_element(text, &at, unescaped + at);
        BUFFER_PUSH(elements, element);
    }
    return depth == 0 && at == text.length;
}

bool value_array_elements(Value array, Arena *arena, Buffer *elements, size_t limit)
{
    if (array.form == VALUE_BINARY)
        array = value_as_text(array, arena);
    if (array.form == VALUE_BINARY)
        return binary_elements(array.bytes, elements, limit);
    if (array.form == VALUE_TEXT)
        return text_elements(array.bytes, arena, elements, limit);
    return array.form == VALUE_NULL;
}
