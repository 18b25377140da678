/* Findings counted by rule, action and table, with a bounded number of tables. All zeroes is empty. Not locked. */
#ifndef LOCKGATE_AUDIT_TALLY_H
#define LOCKGATE_AUDIT_TALLY_H

#include "audit/log.h"

typedef struct {
    struct TallyTable *tables;
} FindingTally;

/* The counter for such findings. It stays where it is. */
uint64_t *tally_counter(FindingTally *tally, const Finding *finding);
/* Appends an AuditCount for each counter that is not 0. */
void tally_list(const FindingTally *tally, Buffer *counts);
void tally_free(FindingTally *tally);

#endif
