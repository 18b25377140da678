#include "base/printable.h"

#include "base/utf8.h"

/* Controls, line separators, and the marks that reorder or hide what stands around them. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) || code == 0xfeff ||
           code == 0xfffe || code == 0xffff;
}

bool printable_is_invisible(uint32_t code)
{
    enum { NO_BREAK_SPACE = 0xa0, ZERO_WIDTH_SPACE = 0x200b };
    return is_control(code) || code == NO_BREAK_SPACE || code == ZERO_WIDTH_SPACE;
}

static bool is_escaped(uint32_t code, PrintStyle style)
{
    return style == PRINT_ESCAPED ? printable_is_invisible(code) : style != PRINT_UTF8 && is_control(code);
}

static const char *replacement(uint32_t code, PrintStyle style)
{
    static const char *const quotes[] = {[PRINT_HTML] = "&quot;", [PRINT_CSV] = "\"\"", [PRINT_YAML] = "\\\""};
    bool is_one_line = style == PRINT_TERMINAL || style == PRINT_HTML || style == PRINT_CSV;
    switch (code) {
    case '\n':
    case '\r':
    case '\t':
        return is_one_line ? " " : NULL;
    case '"':
        return quotes[style];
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
    uint32_t code = 0;
    size_t length = utf8_decode(text, &code);
    if (!length) {
        bool is_quoted = style == PRINT_JSON || style == PRINT_YAML;
        buffer_printf(out, "%s\\x%02x", is_quoted ? "\\" : "", (unsigned char)text.data[0]);
        return 1;
    }
    const char *other = replacement(code, style);
    if (other)
        buffer_append_string(out, other);
    else if (is_escaped(code, style))
        buffer_printf(out, "\\u%04x", code);
    else
        buffer_append(out, text.data, length);
    return length;
}

static bool looks_like_formula(Text text)
{
    size_t first = 0;
    while (first < text.length && (unsigned char)text.data[first] <= ' ')
        first++;
    return first < text.length && strchr("=+-@", text.data[first]);
}

static bool keeps_punctuation(PrintStyle style)
{
    return style != PRINT_HTML && style != PRINT_CSV && style != PRINT_YAML;
}

static bool is_plain(char byte, PrintStyle style)
{
    return byte >= ' ' && byte <= '~' && (keeps_punctuation(style) || !replacement((unsigned char)byte, style));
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
