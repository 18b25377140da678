#include "config/rules_duration.h"

#include "base/buffer.h"
#include "base/duration.h"

/* A bare number below this more likely means seconds than the milliseconds that PostgreSQL would take it for. */
enum { SMALLEST_BARE_NUMBER = 100 };

const char *rules_read_duration(const char *written, uint32_t *milliseconds)
{
    static const char *const off[] = {"off", "no", "false", "none"};
    FOR_EACH (word, off, COUNT_OF(off)) {
        if (strcasecmp(written, *word) == 0) {
            *milliseconds = 0;
            return NULL;
        }
    }
    Duration duration;
    /* "500m" may be a slip for 500ms. */
    if (!duration_parse(written, &duration) || text_is_ignoring_case(duration.unit, "m"))
        return "is no duration; write a number and one of us, ms, s, min, h or d, as in 500ms or 1.5s, or off";
    double value = duration.milliseconds;
    if (!duration.unit.length && value > 0 && value < SMALLEST_BARE_NUMBER)
        return "has no unit; add s for seconds or ms for milliseconds";
    if (value > 0 && value < 1)
        return "is less than 1ms; write off for no limit";
    return duration_round(value, milliseconds) ? NULL : "is longer than 24 days; write off for no limit";
}
