/* Bytes as lower-case hex digits, two for each. */
#ifndef LOCKGATE_BASE_HEX_H
#define LOCKGATE_BASE_HEX_H

#include "base/buffer.h"

/* Writes 2 * size characters, and no NUL. */
void hex_write(char *digits, const void *bytes, size_t size);
void hex_append(Buffer *out, const void *bytes, size_t size);

#endif
