/* Which records a command looks at. All zeroes lets every record through. */
#ifndef LOCKGATE_REPORT_FILTER_H
#define LOCKGATE_REPORT_FILTER_H

#include "report/record.h"

typedef struct {
    int64_t since_ms, until_ms; /* 0: no bound. The end is not included. */
    Buffer conditions;
} Filter;

/* The field must have this value, or another that was added for it. Borrows the value. Gives what is wrong, or NULL. */
MUST_CHECK const char *filter_add(Filter *filter, RecordField field, Text value);
/* These take a time as clock_parse() does, or so long before `now_ms`: 90s, 15min, 2h, 7d. A date alone is included
 * whole, at either end. */
MUST_CHECK bool filter_set_since(Filter *filter, const char *text, int64_t now_ms);
MUST_CHECK bool filter_set_until(Filter *filter, const char *text, int64_t now_ms);
bool filter_covers_time(const Filter *filter, int64_t time_ms);
bool filter_matches(const Filter *filter, const Record *record);
void filter_free(Filter *filter);

#endif
