#include "state/key.h"

#include "base/boolean.h"
#include "base/hash.h"
#include "sql/neutral.h"
#include "wire/message.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum { MOST_DIGITS = 400, UUID_DIGITS = 32, LONGEST_KEY_PART = 4096, SAFE_INTEGER_DIGITS = 18 };

static const Value UNKNOWN = {.form = VALUE_UNKNOWN};

static Value text_value(Text text)
{
    return (Value){.form = VALUE_TEXT, .bytes = text};
}

static bool is_digit_at(Text text, size_t at)
{
    return at < text.length && text.data[at] >= '0' && text.data[at] <= '9';
}

static bool is_plain_integer(Text text)
{
    size_t first = text.length && text.data[0] == '-', at = first;
    while (is_digit_at(text, at))
        at++;
    return at == text.length && at > first && at <= SAFE_INTEGER_DIGITS && (text.data[first] != '0' || at == 1);
}

/* 0.digits times ten to the power of `point`. */
typedef struct {
    bool is_negative;
    char digits[MOST_DIGITS];
    long count, point;
} Decimal;

static bool read_decimal(const char *text, Decimal *number)
{
    text += strspn(text, " \t\r\n");
    number->is_negative = *text == '-';
    text += *text == '-' || *text == '+';
    bool has_digit = false;
    for (bool is_fraction = false; isdigit((unsigned char)*text) || (*text == '.' && !is_fraction); text++) {
        has_digit |= *text != '.';
        if (*text == '.') {
            is_fraction = true;
        } else if (*text == '0' && number->count == 0) {
            number->point -= is_fraction;
        } else {
            number->digits[number->count++] = *text;
            number->point += !is_fraction;
        }
    }
    if (*text == 'e' || *text == 'E') {
        char *end = NULL;
        long exponent = strtol(text + 1, &end, 10);
        if (end == text + 1 || exponent > MOST_DIGITS || exponent < -MOST_DIGITS)
            return false;
        number->point += exponent;
        text = end;
    }
    while (number->count && number->digits[number->count - 1] == '0')
        number->count--;
    return has_digit && text[strspn(text, " \t\r\n")] == '\0';
}

static Text write_decimal(const Decimal *number, Arena *arena)
{
    if (number->count == 0)
        return text_of("0");
    char *text = arena_alloc(arena, (size_t)(number->count + labs(number->point)) + 4);
    size_t length = 0;
    if (number->is_negative)
        text[length++] = '-';
    for (long at = MIN(number->point - 1, 0); at < MAX(number->count, number->point); at++) {
        if (at == number->point)
            text[length++] = '.';
        text[length++] = (char)(at >= 0 && at < number->count ? number->digits[at] : '0');
    }
    return (Text){text, length};
}

/* From PostgreSQL 16 on, a quoted number may be written as a literal may: '1_000', '0x1F'. */
static bool read_number(Text text, Decimal *number)
{
    Buffer digits = {0};
    Text plain = text_trimmed(text);
    bool is_read = plain.length &&
                   statement_constant_value(&(Statement){.text = plain},
                                            &(Constant){0, (uint32_t)plain.length, CONSTANT_NUMBER}, &digits, &plain);
    char terminated[MOST_DIGITS + 1];
    (void)snprintf(terminated, sizeof terminated, "%.*s", (int)plain.length, plain.data);
    buffer_free(&digits);
    return is_read && read_decimal(terminated, number);
}

Value key_canonical_number(Value value, Arena *arena)
{
    value = value_as_text(value, arena);
    if (value.form != VALUE_TEXT)
        return value.form == VALUE_NULL ? value : UNKNOWN;
    if (is_plain_integer(value.bytes))
        return text_value(value.bytes);
    Decimal number = {0};
    if (value.bytes.length >= MOST_DIGITS || !read_number(value.bytes, &number))
        return UNKNOWN;
    return text_value(write_decimal(&number, arena));
}

static Value canonical_integer(Value value, Arena *arena)
{
    if (value.form == VALUE_TEXT && is_plain_integer(value.bytes))
        return text_value(value.bytes);
    Value number = key_canonical_number(value, arena);
    if (number.form != VALUE_TEXT || memchr(number.bytes.data, '.', number.bytes.length))
        return UNKNOWN;
    if (number.bytes.length <= SAFE_INTEGER_DIGITS)
        return number;
    errno = 0;
    (void)strtoll(arena_text(arena, number.bytes), NULL, 10);
    return errno ? UNKNOWN : number;
}

static Value canonical_uuid(Text text, Arena *arena)
{
    char *digits = arena_alloc(arena, UUID_DIGITS);
    size_t count = 0;
    for (size_t at = 0; at < text.length; at++) {
        unsigned char character = (unsigned char)text.data[at];
        if (isxdigit(character) && count < UUID_DIGITS)
            digits[count++] = (char)tolower(character);
        else if (character != '-' && character != '{' && character != '}')
            return UNKNOWN;
    }
    return count == UUID_DIGITS ? text_value((Text){digits, count}) : UNKNOWN;
}

static Value canonical_boolean(Text text)
{
    bool is_true = false;
    return boolean_parse(text_trimmed(text), &is_true) ? text_value(text_of(is_true ? "t" : "f")) : UNKNOWN;
}

/* Only YYYY-MM-DD means the same under every DateStyle. JDBC adds a time zone to it, which a date ignores. */
static Value canonical_date(Text text)
{
    static const char PATTERN[] = "0000-00-00";
    const size_t length = sizeof PATTERN - 1;
    bool has_zone = text.length > length + 2 && text.data[length] == ' ' && strchr("+-", text.data[length + 1]);
    if (text.length != length && !has_zone)
        return UNKNOWN;
    for (size_t at = 0; at < length; at++) {
        if (PATTERN[at] == '-' ? text.data[at] != '-' : !is_digit_at(text, at))
            return UNKNOWN;
    }
    return text_value(text_slice(text, 0, length));
}

bool key_is_exact(const Column *column)
{
    return column->type_class != TYPE_OPAQUE && column->type_class != TYPE_INEXACT;
}

bool key_is_number(const Column *column)
{
    return column->type_class == TYPE_INTEGER || column->type_class == TYPE_DECIMAL ||
           column->type_class == TYPE_INEXACT;
}

bool key_cast_keeps_value(const char *cast, const Column *column)
{
    if (!cast || strcmp(cast, column->type_name) == 0)
        return true;
    if (column->type_class == TYPE_INTEGER && neutral_word_is_among(text_of(cast), "int2 int4 int8 numeric "))
        return true;
    return key_is_exact(column) && neutral_word_is_among(text_of(cast), "text varchar ");
}

/* A timestamptz parameter names another row of a timestamp column than its text would. */
static bool is_converted(uint32_t type, const Column *column)
{
    bool is_untyped = type == OID_UNKNOWN || type == OID_TEXT || type == OID_VARCHAR;
    return type != column->type && !is_untyped &&
           (column->type_class == TYPE_OPAQUE || column->type_class == TYPE_DATE);
}

Value key_canonical(Value value, const Column *column, Arena *arena)
{
    if (value.form == VALUE_UNKNOWN || value.form == VALUE_NULL)
        return value;
    if (value.bytes.length > LONGEST_KEY_PART)
        return UNKNOWN;
    if (value.type == 0)
        value.type = column->type;
    if (is_converted(value.type, column))
        return UNKNOWN;
    if (value.form == VALUE_BINARY && value.type == column->type) {
        if (column->type_class == TYPE_ENUM)
            return text_value(value.bytes);
        if (column->type_class == TYPE_INEXACT)
            return value;
    }
    value = value_as_text(value, arena);
    if (value.form == VALUE_BINARY)
        return value.type == column->type && !key_is_exact(column) ? value : UNKNOWN;
    switch (column->type_class) {
    case TYPE_INTEGER:
        return canonical_integer(value, arena);
    case TYPE_DECIMAL:
        return key_canonical_number(value, arena);
    case TYPE_UUID:
        return canonical_uuid(value.bytes, arena);
    case TYPE_BOOLEAN:
        return canonical_boolean(value.bytes);
    case TYPE_DATE:
        return canonical_date(value.bytes);
    default:
        return text_value(value.bytes);
    }
}

uint64_t key_table_id(TableLabel label)
{
    return hash_string(hash_string(0, label.schema), label.name);
}

uint64_t key_column_id(const Column *column)
{
    return column->id ? column->id : hash_string(0, column->label);
}

uint64_t key_part_id(uint64_t table, uint64_t column, Value canonical)
{
    return hash_number(table ^ column, hash_text(canonical.form == VALUE_NULL, canonical.bytes));
}

typedef enum { SORTS_UNKNOWN, SORTS_AS_NUMBER, SORTS_AS_BYTES } Sorting;

static Sorting sorting_of(const Column *column)
{
    switch (column->type_class) {
    case TYPE_INTEGER:
    case TYPE_DECIMAL:
        return SORTS_AS_NUMBER;
    case TYPE_UUID:
    case TYPE_BOOLEAN:
    case TYPE_DATE:
        return SORTS_AS_BYTES;
    case TYPE_TEXT:
        return column->sorts_bytewise ? SORTS_AS_BYTES : SORTS_UNKNOWN;
    default:
        return SORTS_UNKNOWN;
    }
}

/* Each part is its Sorting, its length, and its bytes. */
void sort_key_make(SortKey *key, const Column *const *columns, const Value *canonical, size_t count)
{
    size_t length = 0;
    key->length = 0;
    for (size_t i = 0; i < count; i++) {
        Text part = canonical[i].bytes;
        if (length + 2 + part.length > sizeof key->bytes)
            return;
        key->bytes[length++] = (char)sorting_of(columns[i]);
        key->bytes[length++] = (char)part.length;
        if (part.length)
            memcpy(key->bytes + length, part.data, part.length);
        length += part.length;
    }
    key->length = (uint8_t)length;
}

static KeyOrder order_of(bool is_before)
{
    return is_before ? ORDER_BEFORE : ORDER_AFTER;
}

static bool is_before_bytewise(Text left, Text right)
{
    int difference = memcmp(left.data, right.data, MIN(left.length, right.length));
    return difference ? difference < 0 : left.length < right.length;
}

static size_t whole_digits(Text number)
{
    const char *point = memchr(number.data, '.', number.length);
    return point ? (size_t)(point - number.data) : number.length;
}

static KeyOrder compare_numbers(Text left, Text right)
{
    bool is_negative = left.data[0] == '-';
    if (is_negative != (right.data[0] == '-'))
        return order_of(is_negative);
    size_t left_digits = whole_digits(left);
    size_t right_digits = whole_digits(right);
    bool is_smaller = left_digits == right_digits ? is_before_bytewise(left, right) : left_digits < right_digits;
    return order_of(is_smaller != is_negative);
}

KeyOrder sort_key_compare(const SortKey *left, const SortKey *right)
{
    if (!left->length || !right->length)
        return ORDER_UNKNOWN;
    WireReader lefts = wire_reader((Text){left->bytes, left->length});
    WireReader rights = wire_reader((Text){right->bytes, right->length});
    while (lefts.rest.length) {
        Sorting sorting = (Sorting)wire_read_char(&lefts);
        if (!rights.rest.length || (Sorting)wire_read_char(&rights) != sorting)
            return ORDER_UNKNOWN;
        Text left_part = wire_read_bytes(&lefts, wire_read_unsigned(&lefts, 1));
        Text right_part = wire_read_bytes(&rights, wire_read_unsigned(&rights, 1));
        if (!left_part.data || !right_part.data)
            return ORDER_UNKNOWN;
        if (text_equals(left_part, right_part))
            continue;
        if (sorting == SORTS_AS_NUMBER)
            return compare_numbers(left_part, right_part);
        return sorting == SORTS_AS_BYTES ? order_of(is_before_bytewise(left_part, right_part)) : ORDER_UNKNOWN;
    }
    return ORDER_SAME;
}

uint64_t key_name_only_id(const char *name)
{
    return key_table_id((TableLabel){"", name});
}
