/* A hot row's queue is kept short, so that it cannot take all of a pool's connections. */
#ifndef LOCKGATE_CHECKS_MAX_WAITERS_H
#define LOCKGATE_CHECKS_MAX_WAITERS_H

#include "checks/check.h"

extern const Check max_waiters_check;

#endif
