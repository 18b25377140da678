/* A version column protects only if every write of a guarded column changes it. */
#ifndef LOCKGATE_CHECKS_VERSION_H
#define LOCKGATE_CHECKS_VERSION_H

#include "checks/check.h"

extern const Check version_check;

#endif
