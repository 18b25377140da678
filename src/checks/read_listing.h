/* A read of a guarded column that does not show its rows or their true values has them listed (inject/listing.h). */
#ifndef LOCKGATE_CHECKS_READ_LISTING_H
#define LOCKGATE_CHECKS_READ_LISTING_H

#include "checks/check.h"

extern const Check read_listing_check;

#endif
