/* `strategy: merge`: an overwrite whose basis is known exactly is applied as its difference. Read 10, wrote 8, now 7:
 * stores 5.
 *
 * A probe locks the rows and fetches their values, and the constant in the client's statement is then replaced. What
 * cannot be merged is verified, like any other overwrite of a guarded column. */
#ifndef LOCKGATE_CHECKS_MERGE_H
#define LOCKGATE_CHECKS_MERGE_H

#include "checks/basis.h"

typedef enum {
    MERGE_NOT_POSSIBLE,
    MERGE_NEEDS_VALUES, /* call merge_probe() */
    MERGE_DONE,
    MERGE_REFUSED,
} MergeOutcome;

/* `verdict` is what a stale write would get. It is changed into the refusal, or into the note of what was done. */
MergeOutcome merge_write(Case *subject, const Write *write, const Basis *basis, Verdict *verdict);
/* The client takes what it wrote for the value, so a subtraction from a merged one is as stale as after a read. */
Basis merge_basis_of_subtraction(const Write *write, Basis basis);
/* NEED_NOTHING if the probe could not be written. */
MUST_CHECK Need merge_probe(Case *subject, TableUse *use);
/* The statement is being sent. */
void merge_remember(const Case *subject);

#endif
