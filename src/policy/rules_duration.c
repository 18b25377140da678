/* Lengths of time, as the server reads a setting and as people write them in a rules file. */
#include "policy/rules_file.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    const char *name;
    double milliseconds;
    const char *words[2]; /* also with an s */
} Unit;

static const Unit UNITS[] = {
    {"us", 0.001, {"usec", "microsecond"}}, {"ms", 1, {"msec", "millisecond"}}, {"s", 1000, {"sec", "second"}},
    {"min", 60000, {"min", "minute"}},      {"h", 3600000, {"hr", "hour"}},     {"d", 86400000, {"day", "day"}},
};

/* A bare number below this more likely means seconds than the milliseconds that PostgreSQL would take it for. */
enum { SMALLEST_BARE_NUMBER = 100 };

static Text unit_after(const char *number_end)
{
    Text unit = text_of(number_end + strspn(number_end, " \t\r\n"));
    while (unit.length && isspace((unsigned char)unit.data[unit.length - 1]))
        unit.length--;
    return unit;
}

static bool store(double value, uint32_t *milliseconds)
{
    value = rint(value);
    bool is_in_range = value >= 0 && value <= INT32_MAX;
    if (is_in_range)
        *milliseconds = (uint32_t)value;
    return is_in_range;
}

bool rules_parse_duration(Text text, uint32_t *milliseconds)
{
    char written[64] = "";
    if (text.length == 0 || text.length >= sizeof written || memchr(text.data, '\0', text.length))
        return false;
    memcpy(written, text.data, text.length);
    char *end = NULL;
    double value = (double)strtoll(written, &end, 0);
    if (*end == '.' || *end == 'e' || *end == 'E')
        value = strtod(written, &end);
    if (end == written)
        return false;
    Text name = unit_after(end);
    for (size_t i = 0; i < COUNT_OF(UNITS); i++) {
        if (!text_is(name, UNITS[i].name))
            continue;
        /* The server rounds a fraction to the next smaller unit. */
        double step = UNITS[i ? i - 1 : 0].milliseconds;
        return store(rint(value * UNITS[i].milliseconds / step) * step, milliseconds);
    }
    return name.length == 0 && store(value, milliseconds);
}

static const Unit *unit_as_people_write(Text name)
{
    Text singular = name;
    singular.length -= name.length && tolower((unsigned char)name.data[name.length - 1]) == 's';
    FOR_EACH (unit, UNITS, COUNT_OF(UNITS))
        if (text_is_ignoring_case(name, unit->name) || text_is_ignoring_case(singular, unit->words[0]) ||
            text_is_ignoring_case(singular, unit->words[1]))
            return unit;
    return NULL;
}

const char *rules_read_duration(const char *written, uint32_t *milliseconds)
{
    static const char *const off[] = {"off", "no", "false", "none"};
    FOR_EACH (word, off, COUNT_OF(off)) {
        if (strcasecmp(written, *word) == 0) {
            *milliseconds = 0;
            return NULL;
        }
    }
    char *end = NULL;
    double value = strtod(written, &end);
    Text name = unit_after(end);
    const Unit *unit = unit_as_people_write(name);
    if (end == written || end != written + strspn(written, "0123456789.") || (name.length && !unit))
        return "is no duration; write a number and one of us, ms, s, min, h or d, as in 500ms or 1.5s, or off";
    if (!unit && value > 0 && value < SMALLEST_BARE_NUMBER)
        return "has no unit; add s for seconds or ms for milliseconds";
    value *= unit ? unit->milliseconds : 1;
    if (value > 0 && value < 1)
        return "is less than 1ms; write off for no limit";
    return store(value, milliseconds) ? NULL : "is longer than 24 days; write off for no limit";
}
