/* Rows of an append-only table are never changed or removed. */
#ifndef LOCKGATE_CHECKS_APPEND_ONLY_H
#define LOCKGATE_CHECKS_APPEND_ONLY_H

#include "checks/check.h"

extern const Check append_only_check;

#endif
