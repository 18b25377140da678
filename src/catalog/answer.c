#include "catalog/answer.h"

#include "base/buffer.h"

#include <ctype.h>
#include <iconv.h>
#include <stdlib.h>

static const char *const ICONV_NAMES[][2] = {
    {"UTF8", "UTF-8"},
    {"SQL_ASCII", "UTF-8"},
    {"EUC_CN", "EUC-CN"},
    {"EUC_JP", "EUC-JP-MS"},
    {"EUC_JIS_2004", "EUC-JISX0213"},
    {"EUC_KR", "EUC-KR"},
    {"EUC_TW", "EUC-TW"},
    {"ISO_8859_5", "ISO-8859-5"},
    {"ISO_8859_6", "ISO-8859-6"},
    {"ISO_8859_7", "ISO-8859-7"},
    {"ISO_8859_8", "ISO-8859-8"},
    {"LATIN9", "LATIN-9"},
    {"SJIS", "CP932"},
    {"SHIFT_JIS_2004", "SHIFT_JISX0213"},
    {"WIN866", "CP866"},
    {"WIN874", "CP874"},
    {"WIN1250", "CP1250"},
    {"WIN1251", "CP1251"},
    {"WIN1252", "CP1252"},
    {"WIN1253", "CP1253"},
    {"WIN1254", "CP1254"},
    {"WIN1255", "CP1255"},
    {"WIN1256", "CP1256"},
    {"WIN1257", "CP1257"},
    {"WIN1258", "CP1258"},
};

static const char *iconv_name(const char *encoding)
{
    for (size_t i = 0; i < COUNT_OF(ICONV_NAMES); i++)
        if (strcmp(ICONV_NAMES[i][0], encoding) == 0)
            return ICONV_NAMES[i][1];
    return encoding;
}

static bool is_ascii_text(const char *text)
{
    while (*text && isascii(*text))
        text++;
    return !*text;
}

static const char *convert(Arena *arena, const char *text, const char *from, const char *to)
{
    iconv_t converter = iconv_open(iconv_name(to), iconv_name(from));
    if ((intptr_t)converter == -1)
        return NULL;
    char *in = (char *)text;
    size_t in_left = strlen(text);
    size_t out_left = in_left * 4;
    char *converted = ARENA_NEW(arena, char, out_left + 1);
    char *out = converted;
    bool is_exact =
        iconv(converter, &in, &in_left, &out, &out_left) == 0 && iconv(converter, NULL, NULL, &out, &out_left) == 0;
    (void)iconv_close(converter);
    return is_exact ? converted : NULL;
}

const char *answer_label(const Spelling *spelling, const char *bytes)
{
    if (is_ascii_text(bytes) || strcmp(spelling->server, "UTF8") == 0)
        return bytes;
    const char *label = convert(spelling->arena, bytes, spelling->server, "UTF8");
    label = label ? label : convert(spelling->arena, bytes, "LATIN1", "UTF8");
    return label ? label : bytes;
}

const char *answer_name(const Spelling *spelling, const char *bytes)
{
    bool is_passed_as_is = strcmp(spelling->server, spelling->client) == 0 ||
                           strcmp(spelling->server, "SQL_ASCII") == 0 || strcmp(spelling->client, "SQL_ASCII") == 0;
    if (is_ascii_text(bytes) || is_passed_as_is)
        return bytes;
    return convert(spelling->arena, bytes, spelling->server, spelling->client);
}

static int hex_digit(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

/* Jansson reads only UTF-8, so each byte goes in as the character of that number. answer_bytes() takes it back out. */
json_t *answer_parse(Text field)
{
    Buffer text = {0};
    bool is_hex = field.length % 2 == 0;
    for (size_t at = 0; is_hex && at < field.length; at += 2) {
        int high = hex_digit(field.data[at]);
        int low = hex_digit(field.data[at + 1]);
        is_hex = high >= 0 && low >= 0;
        int byte = high * 16 + low;
        if (byte >= 0x80)
            buffer_append_char(&text, (char)(0xC0 | byte >> 6));
        buffer_append_char(&text, (char)(byte >= 0x80 ? byte & 0xBF : byte));
    }
    json_t *json = is_hex && !text.failed ? json_loadb(text.data, text.length, 0, NULL) : NULL;
    buffer_free(&text);
    return json;
}

const char *answer_bytes(const Spelling *spelling, const json_t *value)
{
    char *bytes = arena_text(spelling->arena, text_of(json_string_value(value)));
    char *out = bytes;
    for (const char *in = bytes; *in; in++) {
        bool is_pair = !isascii(*in) && in[1];
        *out++ = (char)(is_pair ? (in[0] & 3) << 6 | (in[1] & 0x3F) : *in);
        in += is_pair;
    }
    *out = '\0';
    return bytes;
}

uint32_t answer_oid(const json_t *value)
{
    return json_is_string(value) ? (uint32_t)strtoul(json_string_value(value), NULL, 10) : 0;
}

int answer_integer(const json_t *value)
{
    return (int)json_integer_value(value);
}

char answer_letter(const json_t *value)
{
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    return text[0];
}
