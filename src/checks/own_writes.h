/* Lets a later write tell what this transaction's triggers and functions wrote from what others did. */
#ifndef LOCKGATE_CHECKS_OWN_WRITES_H
#define LOCKGATE_CHECKS_OWN_WRITES_H

#include "checks/check.h"

extern const Check own_writes_check;

#endif
