#include "proxy/net/notice.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { QUIET_SECONDS = 10 };

void notice(const char *format, ...)
{
    char message[PIPE_BUF - 16];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (poll(&output, 1, 0) == 1 && output.revents == POLLOUT)
        dprintf(STDERR_FILENO, "lockgate: %s\n", message);
}

bool notice_is_due(atomic_long *last)
{
    long now = time(NULL);
    long before = atomic_load(last);
    return (now < before || now - before >= QUIET_SECONDS) && atomic_compare_exchange_strong(last, &before, now);
}
