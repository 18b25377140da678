#include "sql/encoding.h"

#include "base/utf8.h"

#include <ctype.h>

enum { DISGUISED_BYTE = 0x100, DISGUISED_PAIR_SHIFT = 0x4000, MASK_BYTE = 0x80 };

Encoding encoding_named(Text name)
{
    static const struct {
        const char *prefix;
        Encoding encoding;
    } known[] = {
        {"utf8", ENCODING_UTF8},  {"unicode", ENCODING_UTF8},  {"euc", ENCODING_EUC},         {"mule", ENCODING_EUC},
        {"sjis", ENCODING_SJIS},  {"shiftjis", ENCODING_SJIS}, {"big5", ENCODING_DOUBLE},     {"gbk", ENCODING_DOUBLE},
        {"uhc", ENCODING_DOUBLE}, {"johab", ENCODING_DOUBLE},  {"gb18030", ENCODING_GB18030},
    };
    char plain[16] = {0};
    for (size_t at = 0, length = 0; at < name.length && length + 1 < sizeof plain; at++)
        if (isalnum((unsigned char)name.data[at]))
            plain[length++] = name.data[at];
    FOR_EACH (entry, known, COUNT_OF(known))
        if (strncasecmp(plain, entry->prefix, strlen(entry->prefix)) == 0)
            return entry->encoding;
    return ENCODING_SINGLE_BYTE;
}

static size_t stated_length(Encoding encoding, unsigned char first, unsigned char second)
{
    switch (encoding) {
    case ENCODING_UTF8:
        return 1U + (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0);
    case ENCODING_EUC:
        return first == 0x8F ? 3 : 2;
    case ENCODING_SJIS:
        return first >= 0xA1 && first <= 0xDF ? 1 : 2;
    case ENCODING_DOUBLE:
        return 2;
    case ENCODING_GB18030:
        return isdigit(second) ? 4 : 2;
    default:
        return 1;
    }
}

static size_t character_length(Encoding encoding, Text text, size_t at)
{
    const unsigned char *bytes = (const unsigned char *)text.data + at;
    size_t left = text.length - at;
    if (bytes[0] < 0x80 || left == 1)
        return 1;
    size_t length = stated_length(encoding, bytes[0], bytes[1]);
    return length < left ? length : left;
}

static bool is_ascii(Text text)
{
    uint64_t seen = 0;
    size_t at = 0;
    for (uint64_t word = 0; at + sizeof word <= text.length; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        seen |= word;
    }
    for (; at < text.length; at++)
        seen |= (unsigned char)text.data[at];
    return (seen & 0x8080808080808080U) == 0;
}

size_t encoding_count_characters(Encoding encoding, Text text)
{
    enum { STRIDE = 64 };
    size_t count = 0;
    for (size_t at = 0; at < text.length;) {
        size_t end = text.length - at > STRIDE ? at + STRIDE : text.length;
        if (is_ascii(text_slice(text, at, end))) {
            count += end - at;
            at = end;
        }
        for (; at < end; at += character_length(encoding, text, at))
            count++;
    }
    return count;
}

Text encoding_mask(Encoding encoding, Text text, Buffer *storage)
{
    if (encoding < ENCODING_SJIS || is_ascii(text))
        return text;
    buffer_clear(storage);
    buffer_append_text(storage, text);
    for (size_t at = 0, length = 0; at < storage->length; at += length) {
        length = character_length(encoding, text, at);
        if (length > 1)
            memset(storage->data + at, MASK_BYTE, length);
    }
    return buffer_text(storage);
}

bool encoding_needs_disguise(Encoding encoding, Text text)
{
    if (encoding == ENCODING_UTF8 || is_ascii(text))
        return false;
    /* SQL_ASCII clients mostly send UTF-8. */
    return encoding != ENCODING_SINGLE_BYTE || !utf8_is_valid(text);
}

void encoding_append_utf8(Buffer *out, uint32_t code_point)
{
    static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
    unsigned later = 0U + (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    buffer_append_char(out, (char)(leads[later] | code_point >> 6 * later));
    while (later--)
        buffer_append_char(out, (char)(0x80 | (code_point >> 6 * later & 0x3F)));
}

void encoding_append_disguised(Buffer *out, Encoding encoding, Text text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    for (size_t at = 0; at < text.length;) {
        size_t end = at + character_length(encoding, text, at);
        for (; at + 2 <= end && bytes[at] >= 0x80; at += 2)
            encoding_append_utf8(out, (uint32_t)(bytes[at] << 8 | bytes[at + 1]) - DISGUISED_PAIR_SHIFT);
        for (; at < end; at++)
            encoding_append_utf8(out, bytes[at] < 0x80 ? bytes[at] : DISGUISED_BYTE + (uint32_t)bytes[at]);
    }
}

void encoding_append_undisguised(Buffer *out, Text text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    for (size_t at = 0, length = 0; at < text.length; at += length) {
        length = character_length(ENCODING_UTF8, text, at);
        uint32_t code_point = length == 1 ? bytes[at] : bytes[at] & 0x7FU >> length;
        for (size_t later = 1; later < length; later++)
            code_point = code_point << 6 | (bytes[at + later] & 0x3FU);
        if (length > 2)
            buffer_append_char(out, (char)((code_point + DISGUISED_PAIR_SHIFT) >> 8));
        buffer_append_char(out, (char)code_point);
    }
}
