#include "audit/printable.h"

#include <openssl/asn1.h>

/* Controls, line separators, and the marks that reorder or hide what stands around them. */
static bool is_control(unsigned long code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) || code == 0xfeff ||
           code == 0xfffe || code == 0xffff;
}

static const char *replacement(unsigned long code, PrintStyle style)
{
    bool is_one_line = style == PRINT_TERMINAL || style == PRINT_HTML || style == PRINT_CSV;
    switch (code) {
    case '\n':
    case '\r':
    case '\t':
        return is_one_line ? " " : NULL;
    case '"':
        return style == PRINT_HTML ? "&quot;" : style == PRINT_CSV ? "\"\"" : style == PRINT_YAML ? "\\\"" : NULL;
    case '\\':
        return style == PRINT_YAML ? "\\\\" : NULL;
    case '\'':
        return style == PRINT_HTML ? "&#39;" : NULL;
    case '&':
        return style == PRINT_HTML ? "&amp;" : NULL;
    case '<':
        return style == PRINT_HTML ? "&lt;" : NULL;
    case '>':
        return style == PRINT_HTML ? "&gt;" : NULL;
    default:
        return NULL;
    }
}

/* Appends the first character, and gives its length. */
static size_t append_character(Buffer *out, Text text, PrintStyle style)
{
    unsigned long code = 0;
    int length = UTF8_getc((const unsigned char *)text.data, text.length < 4 ? (int)text.length : 4, &code);
    if (length <= 0 || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) {
        bool is_quoted = style == PRINT_JSON || style == PRINT_YAML;
        buffer_printf(out, "%s\\x%02x", is_quoted ? "\\" : "", (unsigned char)text.data[0]);
        return 1;
    }
    const char *other = replacement(code, style);
    if (other)
        buffer_append_string(out, other);
    else if (style != PRINT_UTF8 && is_control(code))
        buffer_printf(out, "\\u%04lx", code);
    else
        buffer_append(out, text.data, (size_t)length);
    return (size_t)length;
}

static bool looks_like_formula(Text text)
{
    size_t first = 0;
    while (first < text.length && (unsigned char)text.data[first] <= ' ')
        first++;
    return first < text.length && strchr("=+-@", text.data[first]);
}

static bool is_plain(char byte, PrintStyle style)
{
    return byte >= ' ' && byte <= '~' && (style <= PRINT_JSON || !replacement((unsigned char)byte, style));
}

void printable_append(Buffer *out, Text text, PrintStyle style)
{
    bool is_quoted = style == PRINT_CSV || style == PRINT_YAML;
    if (is_quoted)
        buffer_append_string(out, style == PRINT_CSV && looks_like_formula(text) ? "\"'" : "\"");
    while (text.length) {
        size_t plain = 0;
        while (plain < text.length && is_plain(text.data[plain], style))
            plain++;
        buffer_append(out, text.data, plain);
        text = text_from(text, plain ? plain : append_character(out, text, style));
    }
    if (is_quoted)
        buffer_append_char(out, '"');
}

Text printable_cut(Text text, size_t limit)
{
    if (text.length <= limit)
        return text;
    size_t end = limit;
    while (end > 0 && limit - end < 3 && ((unsigned char)text.data[end] & 0xc0) == 0x80)
        end--;
    return text_slice(text, 0, end);
}
