/* Lengths of time, as the server reads a setting and as people write them. */
#ifndef LOCKGATE_BASE_DURATION_H
#define LOCKGATE_BASE_DURATION_H

#include "base/alloc.h"
#include "base/text.h"

#include <stdint.h>

/* As PostgreSQL reads a time setting ("2s", "1.5 min", "0"); a bare number counts as milliseconds. */
MUST_CHECK bool duration_parse_setting(Text text, uint32_t *milliseconds);

typedef struct {
    double milliseconds;
    Text unit; /* as it was written; empty for a bare number, which counts as milliseconds */
} Duration;

/* A decimal number and a unit in any letter case, short or in words: "90s", "15 minutes", "2w". */
MUST_CHECK bool duration_parse(const char *written, Duration *duration);
/* Rounds to whole milliseconds. False if a setting of the server could not hold that: it is past 24 days. */
MUST_CHECK bool duration_round(double exact, uint32_t *milliseconds);

#endif
