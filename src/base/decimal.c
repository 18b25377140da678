#include "base/decimal.h"

#include <ctype.h>

enum { MOST_DIGITS = 36 };

static bool shift(ExactNumber *number)
{
    static const DecimalDigits LIMIT = (DecimalDigits)1000000000000000000 * 100000000000000000;
    if (number->digits >= LIMIT || number->digits <= -LIMIT)
        return false;
    number->digits *= 10;
    return true;
}

bool decimal_parse(Text text, ExactNumber *number)
{
    bool is_negative = text.length && text.data[0] == '-', has_point = false, has_digits = false;
    *number = (ExactNumber){0};
    for (size_t i = is_negative; i < text.length; i++) {
        if (text.data[i] == '.' && !has_point) {
            has_point = true;
            continue;
        }
        if (!isdigit((unsigned char)text.data[i]) || !shift(number))
            return false;
        number->digits += text.data[i] - '0';
        number->scale += has_point;
        has_digits = true;
    }
    number->digits = is_negative ? -number->digits : number->digits;
    return has_digits && number->scale <= MOST_DIGITS;
}

bool decimal_add(ExactNumber left, ExactNumber right, ExactNumber *sum)
{
    while (left.scale != right.scale) {
        ExactNumber *coarser = left.scale < right.scale ? &left : &right;
        if (!shift(coarser))
            return false;
        coarser->scale++;
    }
    *sum = (ExactNumber){left.digits + right.digits, left.scale};
    return true;
}

ExactNumber decimal_rounded(ExactNumber number, unsigned scale)
{
    DecimalDigits dropped = 0;
    for (; number.scale > scale; number.scale--, number.digits /= 10)
        dropped = number.digits % 10;
    number.digits += dropped / 5;
    return number;
}

ExactNumber decimal_trimmed(ExactNumber number)
{
    for (; number.scale && number.digits % 10 == 0; number.scale--)
        number.digits /= 10;
    return number;
}

Text decimal_format(ExactNumber number, char room[LONGEST_DECIMAL])
{
    DecimalDigits rest = number.digits < 0 ? -number.digits : number.digits;
    char *end = room + LONGEST_DECIMAL, *at = end;
    for (unsigned place = 0; rest || place <= number.scale; place++, rest /= 10) {
        if (place && place == number.scale)
            *--at = '.';
        *--at = (char)('0' + (int)(rest % 10));
    }
    if (number.digits < 0)
        *--at = '-';
    return (Text){at, (size_t)(end - at)};
}
