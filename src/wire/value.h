/* A parameter, literal or result field, and PostgreSQL's text and binary forms of the types that keys are made of. */
#ifndef LOCKGATE_WIRE_VALUE_H
#define LOCKGATE_WIRE_VALUE_H

#include "base/arena.h"
#include "base/buffer.h"

#include <stdint.h>

enum {
    OID_BOOL = 16,
    OID_NAME = 19,
    OID_INT8 = 20,
    OID_INT2 = 21,
    OID_INT4 = 23,
    OID_TEXT = 25,
    OID_FLOAT4 = 700,
    OID_FLOAT8 = 701,
    OID_UNKNOWN = 705,
    OID_BPCHAR = 1042,
    OID_VARCHAR = 1043,
    OID_DATE = 1082,
    OID_NUMERIC = 1700,
    OID_UUID = 2950,
};

typedef enum { VALUE_UNKNOWN, VALUE_NULL, VALUE_TEXT, VALUE_BINARY } ValueForm;

/* Borrows its bytes. */
typedef struct {
    ValueForm form;
    uint32_t type; /* 0: the server will infer it */
    Text bytes;
} Value;

static inline bool value_has_bytes(Value value)
{
    return value.form == VALUE_TEXT || value.form == VALUE_BINARY;
}

/* From what wire_read_value() gave. */
static inline Value value_of_field(Text field, bool is_binary, uint32_t type)
{
    ValueForm form = is_binary ? VALUE_BINARY : VALUE_TEXT;
    return (Value){.form = field.data ? form : VALUE_NULL, .type = type, .bytes = field};
}

/* A binary value as text, in the arena where it has to be rewritten. Any other value, and one of a type that is not
 * known here, comes back as it is. */
Value value_as_text(Value value, Arena *arena);
/* Appends each element of an array to `elements`, as a Value. False if it is not a well-formed array. */
MUST_CHECK bool value_array_elements(Value array, Arena *arena, Buffer *elements, size_t limit);

#endif
