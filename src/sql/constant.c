#include "sql/constant.h"

#include "sql/encoding.h"
#include "sql/lexer.h"

#include <inttypes.h>

typedef struct {
    Text text, masked;
    size_t at;
    Buffer *out;
    bool is_utf8;
} Decoder;

static Text text_of_constant(const Statement *statement, const Constant *constant)
{
    return (Text){statement->text.data + constant->offset, constant->length};
}

uint32_t statement_parameter_number(const Statement *statement, const Constant *constant)
{
    Text text = text_of_constant(statement, constant);
    uint64_t number = 0;
    for (size_t at = 1; at < text.length && number <= UINT32_MAX; at++)
        number = number * 10 + lexer_digit_value(text.data[at]);
    return number > UINT32_MAX ? UINT32_MAX : (uint32_t)number;
}

static bool decode_number(Text text, Buffer *out)
{
    bool is_negative = text.data[0] == '-';
    unsigned base = lexer_number_base(text, is_negative);
    uint64_t number = 0;
    for (size_t at = base == 10 ? 0 : is_negative + 2U; at < text.length; at++) {
        if (text.data[at] == '_')
            continue;
        if (base == 10)
            buffer_append_char(out, text.data[at]);
        else if (__builtin_mul_overflow(number, base, &number))
            return false;
        else
            number += lexer_digit_value(text.data[at]);
    }
    if (base != 10)
        buffer_printf(out, "%s%" PRIu64, is_negative ? "-" : "", number);
    return true;
}

/* Gives how many digits it read. */
static size_t read_digits(Decoder *decoder, unsigned base, size_t most, uint32_t *value)
{
    size_t count = 0;
    for (*value = 0; count < most && lexer_digit_value(lexer_byte_at(decoder->text, decoder->at)) < base; count++)
        *value = *value * base + lexer_digit_value(decoder->text.data[decoder->at++]);
    return count;
}

/* Surrogate pairs, and characters that the server would convert, are left uncertain. */
static bool decode_code_point(Decoder *decoder, size_t digits)
{
    uint32_t value = 0;
    if (read_digits(decoder, 16, digits, &value) != digits || !value || value > (decoder->is_utf8 ? 0x10FFFFU : 0x7FU))
        return false;
    encoding_append_utf8(decoder->out, value);
    return value < 0xD800 || value > 0xDFFF;
}

static bool decode_backslash(Decoder *decoder)
{
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    uint32_t value = 0;
    if (!read_digits(decoder, 8, 3, &value)) {
        char letter = lexer_byte_at(decoder->text, decoder->at++);
        if (letter == 'u' || letter == 'U')
            return decode_code_point(decoder, letter == 'u' ? 4 : 8);
        if (letter != 'x' || !read_digits(decoder, 16, 2, &value)) {
            const char *known = strchr(letters, letter);
            buffer_append(decoder->out, known ? &controls[known - letters] : &letter, 1);
            return letter != 'v'; /* its meaning depends on the server's version */
        }
    }
    buffer_append_char(decoder->out, (char)value);
    return value && value < 0x80; /* other bytes are in the server's encoding */
}

static bool decode_unicode_escape(Decoder *decoder)
{
    char next = lexer_byte_at(decoder->text, decoder->at);
    decoder->at += next == '\\' || next == '+';
    if (next != '\\')
        return decode_code_point(decoder, next == '+' ? 6 : 4);
    buffer_append_char(decoder->out, next);
    return true;
}

static bool decode_quoted(Decoder *decoder, bool (*decode_escape)(Decoder *decoder))
{
    while (decoder->at < decoder->text.length) {
        size_t at = decoder->at++;
        char byte = decoder->masked.data[at];
        if (byte == '\\' && decode_escape) {
            if (!decode_escape(decoder))
                return false;
        } else if (byte != '\'' || lexer_byte_at(decoder->masked, decoder->at) == '\'') {
            buffer_append_char(decoder->out, decoder->text.data[at]);
            decoder->at += byte == '\'';
        } else {
            decoder->at = lexer_find_continuation(decoder->masked, at + 1);
            if (!decoder->at)
                return at + 1 == decoder->text.length; /* not if UESCAPE follows */
        }
    }
    return false;
}

/* `quote` is where the opening one stands. */
static bool decode_string(Text text, size_t quote, Dialect dialect, Buffer *out)
{
    Buffer mask = {0};
    Decoder decoder = {text, encoding_mask(dialect.encoding, text, &mask), quote + 1, out,
                       dialect.encoding == ENCODING_UTF8};
    bool has_escapes = dialect.has_backslash_escapes || (text.data[0] | 0x20) == 'e';
    bool (*decode_escape)(Decoder *) = has_escapes ? decode_backslash : NULL;
    bool is_certain = !mask.failed && decode_quoted(&decoder, quote == 2 ? decode_unicode_escape : decode_escape);
    buffer_free(&mask);
    return is_certain;
}

static bool has_byte(Text text, char byte)
{
    return memchr(text.data, byte, text.length) != NULL;
}

bool statement_constant_value(const Statement *statement, const Constant *constant, Buffer *scratch, Text *value)
{
    Text text = text_of_constant(statement, constant);
    buffer_clear(scratch);
    bool is_certain = false;
    if (constant->kind == CONSTANT_TRUE || constant->kind == CONSTANT_FALSE) {
        *value = text_of(constant->kind == CONSTANT_TRUE ? "t" : "f");
        return true;
    }
    if (constant->kind == CONSTANT_NUMBER) {
        *value = text;
        if (!has_byte(text, '_') && lexer_number_base(text, text.data[0] == '-') == 10)
            return true;
        is_certain = decode_number(text, scratch);
    } else if (constant->kind == CONSTANT_STRING) {
        bool is_dollar_quoted = text.data[0] == '$';
        size_t quote = is_dollar_quoted;
        while (text.data[quote] != (is_dollar_quoted ? '$' : '\''))
            quote++;
        *value = text_slice(text, quote + 1, text.length - 1 - (is_dollar_quoted ? quote : 0));
        if (is_dollar_quoted || (!has_byte(*value, '\'') && !has_byte(*value, '\\')))
            return true;
        is_certain = decode_string(text, quote, statement->dialect, scratch);
    }
    *value = (Text){buffer_string(scratch), scratch->length};
    return is_certain && !scratch->failed;
}
