/* Statements whose rows and values are out of sight: those that the parser cannot read, and those inside a DO block.
 * One that may harm a protected table is refused, and any other write of a watched column is put on record. */
#ifndef LOCKGATE_CHECKS_UNREADABLE_H
#define LOCKGATE_CHECKS_UNREADABLE_H

#include "checks/check.h"

extern const Check unreadable_check;

#endif
