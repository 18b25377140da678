#include "config/rules_names.h"

#include "base/hash.h"
#include "base/printable.h"
#include "base/utf8.h"

#include <ctype.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <sys/param.h>
#include <wchar.h>
#include <wctype.h>

static locale_t unicode_locale;

static void open_unicode_locale(void)
{
    unicode_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Writes one character that is not ASCII, and steps over it. A stray byte is kept. */
static size_t convert_character(const char **name, wint_t (*convert)(wint_t), char *out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, open_unicode_locale);
    locale_t before = uselocale(unicode_locale);
    wchar_t character = 0;
    char converted[MB_LEN_MAX];
    size_t taken = mbrtowc(&character, *name, strnlen(*name, 4), &(mbstate_t){0});
    size_t written = taken <= 4 ? wcrtomb(converted, (wchar_t)convert((wint_t)character), &(mbstate_t){0}) : SIZE_MAX;
    (void)uselocale(before);
    if (written > 4) {
        *out = *(*name)++;
        return 1;
    }
    memcpy(out, converted, written);
    *name += taken;
    return written;
}

static void change_case(const char *name, bool is_lowered, FoldedName *out)
{
    size_t length = 0;
    while (*name && length + 4 < sizeof out->text) {
        if (!isascii(*name)) {
            length += convert_character(&name, is_lowered ? towlower : towupper, out->text + length);
            continue;
        }
        int character = (unsigned char)*name++;
        out->text[length++] = (char)(is_lowered ? tolower(character) : toupper(character));
    }
    out->text[length] = '\0';
}

void rules_lower_name(const char *name, FoldedName *lower)
{
    change_case(name, true, lower);
}

void rules_upper_name(const char *name, FoldedName *upper)
{
    change_case(name, false, upper);
}

uint64_t rules_hash_name(const char *schema, const char *name)
{
    FoldedName lower;
    rules_lower_name(name, &lower);
    uint64_t hash = hash_string(0, lower.text);
    if (!schema)
        return hash;
    rules_lower_name(schema, &lower);
    return hash_string(hash, lower.text);
}

static const char *read_quoted_part(const char **cursor, Buffer *part)
{
    const char *at = *cursor + 1;
    for (; *at != '"' || at[1] == '"'; at += *at == '"' ? 2 : 1) {
        if (!*at)
            return "has a double quote that is not closed";
        buffer_append_char(part, *at);
    }
    at += 1 + strspn(at + 1, " ");
    *cursor = at;
    return *at && *at != '.' ? "has text after its closing double quote" : NULL;
}

static const char *read_bare_part(const char **cursor, Buffer *part)
{
    static const char *const typographic[] = {"\u00A0", "\u200B", "\uFEFF", "\u2018", "\u2019", "\u201C", "\u201D"};
    size_t length = strcspn(*cursor, ".");
    buffer_append(part, *cursor, length);
    *cursor += length;
    while (part->length && part->data[part->length - 1] == ' ')
        part->length--;
    const char *name = buffer_string(part);
    if (strpbrk(name, ",;\n") || strstr(name, " - ") || strncmp(name, "- ", 2) == 0)
        return "looks like several names; write a list as [one, two]";
    if (strpbrk(name, "*%"))
        return "looks like a pattern; name each one, or leave the schema out to match every schema";
    if (strpbrk(name, "\"`"))
        return "has a stray quote; put the whole name in double quotes, as in SQL";
    FOR_EACH (mark, typographic, COUNT_OF(typographic))
        if (strstr(name, *mark))
            return "has a typographic quote or space; type it again in plain characters";
    return NULL;
}

static const char *read_part(Arena *arena, const char **cursor, const char **name)
{
    Buffer part = {0};
    *cursor += strspn(*cursor, " ");
    const char *cause = **cursor == '"' ? read_quoted_part(cursor, &part) : read_bare_part(cursor, &part);
    size_t characters = utf8_count_characters(buffer_text(&part));
    if (!cause && characters == 0)
        cause = "is empty, or has an empty part";
    if (!cause && characters > RULES_LONGEST_NAME)
        cause = "is longer than 63 characters; PostgreSQL keeps only the first 63 bytes of a name";
    *name = cause ? NULL : arena_text(arena, buffer_text(&part));
    buffer_free(&part);
    return cause;
}

const char *rules_read_name(Arena *arena, const char *written, const char **schema, const char **name)
{
    const char *cause = read_part(arena, &written, name);
    if (cause || !*written)
        return cause;
    if (!schema)
        return "has a dot; write the column alone, or as '\"odd.name\"' if the dot is part of it";
    *schema = *name;
    written++;
    cause = read_part(arena, &written, name);
    if (!cause && *written)
        return "has too many dots; write table or schema.table, or '\"odd.name\"' if a dot is part of a name";
    return cause;
}

static bool is_plain_name(const char *name)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    return !name[strspn(name, plain)] && strcasecmp(name, "null") != 0;
}

static void append_escaping(Buffer *out, const char *text, char escape, const char *special)
{
    for (; *text; text++) {
        if (strchr(special, *text))
            buffer_append_char(out, escape);
        buffer_append_char(out, *text);
    }
}

static void append_part(Buffer *out, const char *name)
{
    const char *quote = is_plain_name(name) ? "" : "\"";
    buffer_append_string(out, quote);
    append_escaping(out, name, '"', "\"");
    buffer_append_string(out, quote);
}

void rules_append_name(Buffer *out, const char *schema, const char *name)
{
    Buffer sql = {0};
    Buffer escaped = {0};
    if (schema) {
        append_part(&sql, schema);
        buffer_append_char(&sql, '.');
    }
    append_part(&sql, name);
    printable_append(&escaped, buffer_text(&sql), PRINT_ESCAPED);
    bool has_controls = escaped.length != sql.length;
    const char *quote = strchr(buffer_string(&sql), '"') ? "'" : "";
    if (has_controls)
        quote = "\"";
    buffer_clear(&escaped);
    append_escaping(&escaped, buffer_string(&sql), has_controls ? '\\' : '\'', has_controls ? "\"\\" : "'");
    buffer_append_string(out, quote);
    printable_append(out, buffer_text(&escaped), PRINT_ESCAPED);
    buffer_append_string(out, quote);
    buffer_free(&sql);
    buffer_free(&escaped);
}

/* Insertions, deletions and changes of a byte. */
static size_t edit_distance(const FoldedName *left, const FoldedName *right)
{
    size_t row[sizeof left->text];
    size_t width = strlen(right->text);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (const char *character = left->text; *character; character++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t changed = diagonal + (*character != right->text[j - 1]);
            size_t shifted = MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MIN(changed, shifted);
        }
    }
    return row[width];
}

void rules_offer_name(NearestName *search, const char *candidate)
{
    FoldedName written = {0};
    FoldedName offered = {0};
    rules_lower_name(search->written, &written);
    rules_lower_name(candidate, &offered);
    size_t distance = edit_distance(&written, &offered);
    /* lock_timeout is near lock, and idle near idle_in_transaction. */
    size_t shared = MIN(strlen(written.text), strlen(offered.text));
    if (shared >= 3 && strncmp(written.text, offered.text, shared) == 0)
        distance = MIN(distance, 2);
    if (!search->nearest || distance < search->distance) {
        search->nearest = candidate;
        search->distance = distance;
    }
}

bool rules_is_near(const NearestName *search)
{
    return search->nearest && search->distance <= 2 + strlen(search->written) / 8;
}
