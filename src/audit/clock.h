/* Times as the log has them: milliseconds since 1970, written in RFC 3339. */
#ifndef LOCKGATE_AUDIT_CLOCK_H
#define LOCKGATE_AUDIT_CLOCK_H

#include "base/alloc.h"
#include "base/text.h"

#include <stdint.h>

typedef struct {
    char text[64];
} TimeText;

int64_t clock_wall_ms(void);
int64_t clock_steady_ms(void);
/* 2027-01-02T08:30:00.125Z */
TimeText clock_format(int64_t time_ms);
/* 2027-01-02 08:30:00 */
TimeText clock_format_short(int64_t time_ms);
/* RFC 3339. The seconds, the whole time of day and the zone (then UTC) may be left out. */
MUST_CHECK bool clock_parse(Text text, int64_t *time_ms);

#endif
