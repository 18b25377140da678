/* Client encodings, as far as reading SQL needs them. */
#ifndef LOCKGATE_SQL_ENCODING_H
#define LOCKGATE_SQL_ENCODING_H

#include "base/buffer.h"

#include <stdint.h>

/* How the server will read this client's text. */
typedef enum {
    ENCODING_UTF8,
    ENCODING_SINGLE_BYTE,
    ENCODING_EUC,    /* multibyte, with no ASCII byte inside a character */
    ENCODING_SJIS,   /* from here on, a later byte of a character can look like ASCII */
    ENCODING_DOUBLE, /* BIG5, GBK, UHC, JOHAB */
    ENCODING_GB18030,
} Encoding;

typedef struct {
    Encoding encoding;
    bool has_backslash_escapes; /* standard_conforming_strings is off */
} Dialect;

/* From the value of client_encoding. */
Encoding encoding_named(Text name);
size_t encoding_count_characters(Encoding encoding, Text text);

/* The text with the same offsets, where no part of a multibyte character looks like ASCII. It is copied into `storage`
 * only if that takes a change; the result is empty if the copy failed. */
Text encoding_mask(Encoding encoding, Text text, Buffer *storage);

/* The parser and its JSON take only UTF-8. Other text travels in disguise: each character as a code point that spells
 * its bytes, and is about as long as the server's UTF-8 for it, so that long names are cut at the same place. */
bool encoding_needs_disguise(Encoding encoding, Text text);
void encoding_append_disguised(Buffer *out, Encoding encoding, Text text);
void encoding_append_undisguised(Buffer *out, Text text);

void encoding_append_utf8(Buffer *out, uint32_t code_point);

#endif
