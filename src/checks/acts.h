/* The writing half of turns. An act is a write that may rest on a check of its key: an overwrite of anything but a
 * clock, a subtraction, an INSERT or a DELETE. It shows that the check's code path needs turns, and its commit ends the
 * turn. */
#ifndef LOCKGATE_CHECKS_ACTS_H
#define LOCKGATE_CHECKS_ACTS_H

#include "checks/check.h"

extern const Check acts_check;

#endif
