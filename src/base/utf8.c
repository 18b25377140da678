#include "base/utf8.h"

#include <openssl/asn1.h>
#include <sys/param.h>

enum { LONGEST_CHARACTER = 4, LAST_CODE = 0x10FFFF, FIRST_SURROGATE = 0xD800, LAST_SURROGATE = 0xDFFF };

size_t utf8_decode(Text text, uint32_t *code)
{
    unsigned long value = 0;
    int length = UTF8_getc((const unsigned char *)text.data, (int)MIN(text.length, LONGEST_CHARACTER), &value);
    *code = (uint32_t)value;
    if (length <= 0 || value > LAST_CODE || (value >= FIRST_SURROGATE && value <= LAST_SURROGATE))
        return 0;
    return (size_t)length;
}

bool utf8_is_valid(Text text)
{
    while (text.length) {
        uint32_t code;
        size_t length = utf8_decode(text, &code);
        if (!length)
            return false;
        text = text_from(text, length);
    }
    return true;
}

size_t utf8_count_characters(Text text)
{
    size_t count = 0;
    for (size_t at = 0; at < text.length; at++)
        count += !utf8_is_continuation(text.data[at]);
    return count;
}

Text utf8_cut(Text text, size_t limit)
{
    if (text.length <= limit)
        return text;
    size_t end = limit;
    while (end > 0 && limit - end < LONGEST_CHARACTER - 1 && utf8_is_continuation(text.data[end]))
        end--;
    return text_slice(text, 0, end);
}
