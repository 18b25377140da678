/* The literals and parameters that a shape leaves out, and what they mean. */
#ifndef LOCKGATE_SQL_CONSTANT_H
#define LOCKGATE_SQL_CONSTANT_H

#include "base/buffer.h"

#include <stdint.h>

struct Statement;

typedef enum {
    CONSTANT_NUMBER,
    CONSTANT_STRING,
    CONSTANT_PARAMETER,
    CONSTANT_OTHER, /* a bit string; with no text, a value that folding did not keep */
    /* These stand only in folded VALUES rows, and have no text. */
    CONSTANT_NULL,
    CONSTANT_TRUE,
    CONSTANT_FALSE,
    CONSTANT_DEFAULT,
} ConstantKind;

/* A literal or $n as written: a part of the statement's `text`. After `(`, `[` or `,` a number has its minus sign. */
typedef struct {
    uint32_t offset, length;
    ConstantKind kind;
} Constant;

/* The n of a CONSTANT_PARAMETER. */
uint32_t statement_parameter_number(const struct Statement *statement, const Constant *constant);
/* What a number or string means: a part of the text, or decoded into `scratch` (which is cleared first). A number comes
 * as decimal digits with its sign, and a boolean as t or f. False if that is not certain, and for NULL and DEFAULT. */
MUST_CHECK bool statement_constant_value(const struct Statement *statement, const Constant *constant, Buffer *scratch,
                                         Text *value);
#endif
