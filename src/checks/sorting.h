/* A statement locks its rows in whatever order its plan finds them, so two of them can deadlock on their own. A prelude
 * takes the same rows first, by ascending key. Where it could take other rows than the statement, there is none. */
#ifndef LOCKGATE_CHECKS_SORTING_H
#define LOCKGATE_CHECKS_SORTING_H

#include "checks/check.h"

extern const Check sorting_check;

#endif
