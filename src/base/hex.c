#include "base/hex.h"

void hex_write(char *digits, const void *bytes, size_t size)
{
    static const char DIGITS[] = "0123456789abcdef";
    FOR_EACH (byte, (const unsigned char *)bytes, size) {
        *digits++ = DIGITS[*byte >> 4];
        *digits++ = DIGITS[*byte & 15];
    }
}

void hex_append(Buffer *out, const void *bytes, size_t size)
{
    char *digits = size ? buffer_extend(out, 2 * size) : NULL;
    if (digits)
        hex_write(digits, bytes, size);
}
