#include "config/rules_allow.h"

#include <stdlib.h>

enum { FINGERPRINT_DIGITS = 16 };

bool rules_read_fingerprint(const char *written, uint64_t *fingerprint)
{
    *fingerprint = strtoull(written, NULL, 16);
    return strspn(written, "0123456789abcdefABCDEF") == FINGERPRINT_DIGITS && !written[FINGERPRINT_DIGITS];
}

static int compare_allowances(const void *left, const void *right)
{
    uint64_t first = ((const Allowance *)left)->fingerprint, second = ((const Allowance *)right)->fingerprint;
    return (first > second) - (first < second);
}

void rules_sort_allowances(Allowance *allowances, size_t count)
{
    qsort(allowances, count, sizeof *allowances, compare_allowances);
}

const Allowance *rules_find_allowance(const Rules *rules, uint64_t fingerprint)
{
    if (!rules->allowance_count)
        return NULL;
    return bsearch(&(Allowance){.fingerprint = fingerprint}, rules->allowances, rules->allowance_count,
                   sizeof(Allowance), compare_allowances);
}
