/* Makes any bytes safe to show. A byte that is no part of valid UTF-8 always becomes the four characters \xNN. */
#ifndef LOCKGATE_BASE_PRINTABLE_H
#define LOCKGATE_BASE_PRINTABLE_H

#include "base/buffer.h"

#include <stdint.h>

typedef enum {
    PRINT_UTF8,     /* nothing else changes */
    PRINT_JSON,     /* for finished JSON: the controls that it may hold raw become \uNNNN */
    PRINT_TERMINAL, /* one line: white space becomes a blank, and other controls \uNNNN */
    PRINT_ESCAPED,  /* one line that shows all: line ends, tabs and no-break spaces become \uNNNN too */
    PRINT_HTML,     /* as for a terminal, with entities; fit for text and for quoted attributes */
    PRINT_CSV,      /* the same as for a terminal, as a quoted field that no spreadsheet takes for a formula */
    PRINT_YAML,     /* a double-quoted scalar that reads back as the same text */
} PrintStyle;

void printable_append(Buffer *out, Text text, PrintStyle style);
/* Whether PRINT_ESCAPED escapes this character. */
bool printable_is_invisible(uint32_t code);

#endif
