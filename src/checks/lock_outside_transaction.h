/* A locking read that is a transaction by itself lets go of its rows before the client sees them. */
#ifndef LOCKGATE_CHECKS_LOCK_OUTSIDE_TRANSACTION_H
#define LOCKGATE_CHECKS_LOCK_OUTSIDE_TRANSACTION_H

#include "checks/check.h"

extern const Check lock_outside_transaction_check;

#endif
