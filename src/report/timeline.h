/* Counts over time, in a fixed number of bars that widen as the span grows. All zeroes is empty. */
#ifndef LOCKGATE_REPORT_TIMELINE_H
#define LOCKGATE_REPORT_TIMELINE_H

#include <stddef.h>
#include <stdint.h>

enum { TIMELINE_BARS = 120 };

typedef enum { SERIES_LOST, SERIES_FAILED, SERIES_AT_RISK, SERIES_COUNT } Series;

typedef struct {
    int64_t bar_seconds; /* 0 while it is empty */
    int64_t first, last; /* in bars since 1970 */
    uint64_t ring[TIMELINE_BARS][SERIES_COUNT];
} Timeline;

void timeline_add(Timeline *timeline, int64_t time_ms, Series series, uint64_t count);
/* `bar` is from `first` to `last`. */
uint64_t timeline_count(const Timeline *timeline, int64_t bar, Series series);

#endif
