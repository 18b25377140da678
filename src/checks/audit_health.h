/* For those who would rather stop than run unrecorded: no write to a protected table while the log loses records. */
#ifndef LOCKGATE_CHECKS_AUDIT_HEALTH_H
#define LOCKGATE_CHECKS_AUDIT_HEALTH_H

#include "checks/check.h"

extern const Check audit_health_check;

#endif
