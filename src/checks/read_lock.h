/* Locks a plain keyed read ahead of time, so that the overwrite that follows cannot conflict. In doubt the read is left
 * alone: verify is the safety net. */
#ifndef LOCKGATE_CHECKS_READ_LOCK_H
#define LOCKGATE_CHECKS_READ_LOCK_H

#include "checks/check.h"

extern const Check read_lock_check;

#endif
