#include "report/timeline.h"

#include "base/buffer.h"

#include <sys/param.h>

/* Seconds. Repeats are written in bursts, so much narrower bars would show the writing and not the traffic. */
enum { NARROWEST = 10 };

/* Each width divides the next, so bars merge exactly. */
static int64_t next_width(int64_t seconds)
{
    static const int64_t widths[] = {30, 60, 120, 600, 1800, 3600, 7200, 21600, 43200, 86400};
    FOR_EACH (width, widths, COUNT_OF(widths))
        if (*width > seconds)
            return *width;
    return seconds * 2;
}

static void widen(Timeline *timeline)
{
    Timeline wide = {.bar_seconds = next_width(timeline->bar_seconds)};
    int64_t factor = wide.bar_seconds / timeline->bar_seconds;
    wide.first = timeline->first / factor;
    wide.last = timeline->last / factor;
    for (int64_t bar = timeline->first; bar <= timeline->last; bar++)
        for (Series series = 0; series < SERIES_COUNT; series++)
            wide.ring[bar / factor % TIMELINE_BARS][series] += timeline_count(timeline, bar, series);
    *timeline = wide;
}

void timeline_add(Timeline *timeline, int64_t time_ms, Series series, uint64_t count)
{
    int64_t second = MAX(time_ms, 0) / 1000;
    if (!timeline->bar_seconds)
        *timeline = (Timeline){.bar_seconds = NARROWEST, .first = second / NARROWEST, .last = second / NARROWEST};
    int64_t bar = second / timeline->bar_seconds;
    for (; MAX(bar, timeline->last) - MIN(bar, timeline->first) >= TIMELINE_BARS; bar = second / timeline->bar_seconds)
        widen(timeline);
    timeline->first = MIN(timeline->first, bar);
    timeline->last = MAX(timeline->last, bar);
    timeline->ring[bar % TIMELINE_BARS][series] += count;
}

uint64_t timeline_count(const Timeline *timeline, int64_t bar, Series series)
{
    return timeline->ring[bar % TIMELINE_BARS][series];
}
