/* Exact sums of decimal numbers of up to 36 digits. */
#ifndef LOCKGATE_BASE_DECIMAL_H
#define LOCKGATE_BASE_DECIMAL_H

#include "base/alloc.h"
#include "base/text.h"

#include <stdbool.h>

enum { LONGEST_DECIMAL = 48 };

__extension__ typedef __int128 DecimalDigits;

/* digits / 10^scale */
typedef struct {
    DecimalDigits digits;
    unsigned scale;
} ExactNumber;

/* From an optional minus sign, digits, and an optional point among them. False for anything else, or too many. */
MUST_CHECK bool decimal_parse(Text text, ExactNumber *number);
/* False if the sum has too many digits. */
MUST_CHECK bool decimal_add(ExactNumber left, ExactNumber right, ExactNumber *sum);
/* To at most this scale, with a half away from zero. */
ExactNumber decimal_rounded(ExactNumber number, unsigned scale);
/* With no zeroes at the end of a fraction. */
ExactNumber decimal_trimmed(ExactNumber number);
/* The result borrows `room`. */
Text decimal_format(ExactNumber number, char room[LONGEST_DECIMAL]);

static inline ExactNumber decimal_negated(ExactNumber number)
{
    return (ExactNumber){-number.digits, number.scale};
}

#endif
