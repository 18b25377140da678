/* What observe mode reports beyond the refusals that it leaves out: overwrites that follow no read, and updates lost to
 * a writer that had not yet committed.
 *
 *     A: SELECT stock -> 10     B: UPDATE stock = 9
 *     A: UPDATE stock = 9       its prelude takes no lock and still sees 10; the write then waits for B
 *                               B: COMMIT
 *     A: COMMIT                 finds that B committed the same cell since A's read
 *
 * Both must be observed sessions of this instance that name the row by the same key. */
#ifndef LOCKGATE_CHECKS_OBSERVED_WRITES_H
#define LOCKGATE_CHECKS_OBSERVED_WRITES_H

#include "checks/check.h"

extern const Check observed_writes_check;

#endif
