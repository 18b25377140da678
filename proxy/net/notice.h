/* Lines for the operator, on standard error. */
#ifndef LOCKGATE_PROXY_NET_NOTICE_H
#define LOCKGATE_PROXY_NET_NOTICE_H

#include "base/alloc.h"

#include <stdatomic.h>

/* Adds "lockgate: " and the line end. If standard error is full the line is dropped, so that traffic never waits. */
PRINTF_LIKE(1, 2) void notice(const char *format, ...);

/* For what can happen once per connection: true at most once in ten seconds for one `last`, which starts as 0. */
bool notice_is_due(atomic_long *last);

#endif
