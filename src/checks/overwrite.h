/* Read-then-update: what a write of a watched or guarded column gets.
 *
 * Guaranteed: a guarded value is overwritten only under a lock that was held since it was read, or after the server has
 * compared it, under a lock, with what was read. A watched one is refused only where the server shows that it has
 * changed since the read that the write rests on. Not guaranteed: that the application computed the new value from that
 * read. */
#ifndef LOCKGATE_CHECKS_OVERWRITE_H
#define LOCKGATE_CHECKS_OVERWRITE_H

#include "checks/check.h"

extern const Check overwrite_check;

#endif
