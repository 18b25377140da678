#include "plan/clock.h"

#include "state/key.h"

#include <stdlib.h>
#include <time.h>

bool clock_is_reading(Value number, Arena *arena)
{
    enum { DAY = 86400, YEAR = 366 * DAY, SHORTEST = 10 };
    if (number.form != VALUE_TEXT || number.bytes.length < SHORTEST)
        return false;
    double now = (double)time(NULL), seconds = strtod(arena_text(arena, number.bytes), NULL);
    for (int scale = 0; scale < 4; scale++) {
        if (seconds >= now - DAY && seconds <= now + YEAR)
            return true;
        seconds /= 1000;
    }
    return false;
}

bool clock_is_written(const Column *column, Value value, Arena *arena)
{
    if (strncmp(column->type_name, "timestamp", strlen("timestamp")) == 0)
        return value.form != VALUE_NULL;
    value.type = value.type ? value.type : column->type;
    return key_is_number(column) && clock_is_reading(key_canonical_number(value, arena), arena);
}
