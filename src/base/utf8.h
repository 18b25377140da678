/* Characters in text that should be UTF-8, and may not be. */
#ifndef LOCKGATE_BASE_UTF8_H
#define LOCKGATE_BASE_UTF8_H

#include "base/text.h"

#include <stdint.h>

/* Whether this is the second, third or fourth byte of a character. */
static inline bool utf8_is_continuation(char byte)
{
    return (byte & 0xC0) == 0x80;
}

/* Gives the length of the first character, or 0 if there is no valid one: a stray byte, an overlong form, a surrogate.
 */
size_t utf8_decode(Text text, uint32_t *code);
bool utf8_is_valid(Text text);
size_t utf8_count_characters(Text text);
/* At most `limit` bytes of it, not ending inside a character. */
Text utf8_cut(Text text, size_t limit);

#endif
