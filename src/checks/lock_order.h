/* Lock order: tables as the rules list them, rows by ascending key, and no share lock strengthened.
 *
 * A violation is only a risk. What makes a deadlock is a cycle of waits, so under `repair` a violation is recorded and
 * goes ahead, and the one statement that would close a cycle gets a lock_timeout of a millisecond. If the cycle was
 * misjudged and the lock is free, that costs nothing. */
#ifndef LOCKGATE_CHECKS_LOCK_ORDER_H
#define LOCKGATE_CHECKS_LOCK_ORDER_H

#include "checks/check.h"

extern const Check lock_order_check;

#endif
