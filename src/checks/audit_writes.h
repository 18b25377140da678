/* Under `audit_writes`, each write of a guarded column is recorded with the keys of its rows, once it has committed. */
#ifndef LOCKGATE_CHECKS_AUDIT_WRITES_H
#define LOCKGATE_CHECKS_AUDIT_WRITES_H

#include "checks/check.h"

extern const Check audit_writes_check;

#endif
