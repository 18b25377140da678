#include "audit/clock.h"

#include <stdio.h>
#include <time.h>

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_wall_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int64_t clock_steady_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

TimeText clock_format_short(int64_t time_ms)
{
    TimeText result = {""};
    time_t seconds = time_ms / 1000;
    struct tm parts;
    if (gmtime_r(&seconds, &parts))
        (void)strftime(result.text, sizeof result.text, "%Y-%m-%d %H:%M:%S", &parts);
    return result;
}

TimeText clock_format(int64_t time_ms)
{
    TimeText plain = clock_format_short(time_ms), result;
    (void)snprintf(result.text, sizeof result.text, "%.10sT%.8s.%03dZ", plain.text, plain.text + 11,
                   (int)(time_ms % 1000));
    return result;
}

bool clock_parse(Text text, int64_t *time_ms)
{
    char copy[48] = "";
    if (!text.length || text.length >= sizeof copy)
        return false;
    memcpy(copy, text.data, text.length);
    struct tm parts = {0}, zone = {0};
    const char *rest = strptime(copy, "%Y-%m-%d", &parts);
    if (rest && (*rest == 'T' || *rest == ' '))
        rest = strptime(rest + 1, "%H:%M", &parts);
    if (rest && *rest == ':')
        rest = strptime(rest + 1, "%S", &parts);
    int milliseconds = 0;
    if (rest && *rest == '.')
        for (int scale = 100; *++rest >= '0' && *rest <= '9'; scale /= 10)
            milliseconds += (*rest - '0') * scale;
    if (rest && *rest)
        rest = strptime(rest, "%z", &zone);
    if (!rest || *rest || parts.tm_year < 70)
        return false;
    *time_ms = ((int64_t)timegm(&parts) - zone.tm_gmtoff) * 1000 + milliseconds;
    return true;
}
