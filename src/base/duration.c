#include "base/duration.h"

#include "base/buffer.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    const char *name;
    double milliseconds;
    const char *words[2]; /* also with an s */
} TimeUnit;

/* The server knows the first SERVER_UNITS, by their names alone. */
static const TimeUnit UNITS[] = {
    {"us", 0.001, {"usec", "microsecond"}}, {"ms", 1, {"msec", "millisecond"}}, {"s", 1000, {"sec", "second"}},
    {"min", 60000, {"min", "minute"}},      {"h", 3600000, {"hr", "hour"}},     {"d", 86400000, {"day", "day"}},
    {"m", 60000, {"min", "minute"}},        {"w", 604800000, {"wk", "week"}},
};

enum { SERVER_UNITS = 6 };

static Text unit_after(const char *number_end)
{
    Text unit = text_of(number_end + strspn(number_end, " \t\r\n"));
    while (unit.length && isspace((unsigned char)unit.data[unit.length - 1]))
        unit.length--;
    return unit;
}

bool duration_round(double exact, uint32_t *milliseconds)
{
    double value = rint(exact);
    bool is_in_range = value >= 0 && value <= INT32_MAX;
    if (is_in_range)
        *milliseconds = (uint32_t)value;
    return is_in_range;
}

bool duration_parse_setting(Text text, uint32_t *milliseconds)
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
    for (size_t i = 0; i < SERVER_UNITS; i++) {
        if (!text_is(name, UNITS[i].name))
            continue;
        /* The server rounds a fraction to the next smaller unit. */
        double step = UNITS[i ? i - 1 : 0].milliseconds;
        return duration_round(rint(value * UNITS[i].milliseconds / step) * step, milliseconds);
    }
    return name.length == 0 && duration_round(value, milliseconds);
}

static const TimeUnit *unit_as_people_write(Text name)
{
    Text singular = name;
    singular.length -= name.length && tolower((unsigned char)name.data[name.length - 1]) == 's';
    FOR_EACH (unit, UNITS, COUNT_OF(UNITS))
        if (text_is_ignoring_case(name, unit->name) || text_is_ignoring_case(singular, unit->words[0]) ||
            text_is_ignoring_case(singular, unit->words[1]))
            return unit;
    return NULL;
}

bool duration_parse(const char *written, Duration *duration)
{
    char *end = NULL;
    double amount = strtod(written, &end);
    Text name = unit_after(end);
    const TimeUnit *unit = unit_as_people_write(name);
    *duration = (Duration){.milliseconds = unit ? amount * unit->milliseconds : amount, .unit = name};
    bool is_decimal = end != written && end == written + strspn(written, "0123456789.");
    return is_decimal && (unit || !name.length);
}
