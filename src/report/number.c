#include "report/number.h"

#include <stdio.h>

NumberText number_text(uint64_t number)
{
    char digits[24];
    NumberText result = {""};
    int count = snprintf(digits, sizeof digits, "%llu", (unsigned long long)number);
    for (int at = 0, length = 0; at < count; at++) {
        if (at > 0 && (count - at) % 3 == 0)
            result.text[length++] = ',';
        result.text[length++] = digits[at];
    }
    return result;
}
