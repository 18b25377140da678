/* Makes any bytes safe to show. A byte that is no part of valid UTF-8 always becomes the four characters \xNN. */
#ifndef LOCKGATE_AUDIT_PRINTABLE_H
#define LOCKGATE_AUDIT_PRINTABLE_H

#include "base/buffer.h"

typedef enum {
    PRINT_UTF8,     /* nothing else changes */
    PRINT_JSON,     /* for finished JSON: the controls that it may hold raw become \uNNNN */
    PRINT_TERMINAL, /* one line: white space becomes a blank, and other controls \uNNNN */
    PRINT_HTML,     /* the same, with entities; fit for text and for quoted attributes */
    PRINT_CSV,      /* the same as for a terminal, as a quoted field that no spreadsheet takes for a formula */
    PRINT_YAML,     /* a double-quoted scalar that reads back as the same text */
} PrintStyle;

void printable_append(Buffer *out, Text text, PrintStyle style);
/* At most `limit` bytes of it, not ending inside a character. */
Text printable_cut(Text text, size_t limit);

#endif
