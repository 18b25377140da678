/* What a report is made from, and the order of its lists, whatever its format. */
#ifndef LOCKGATE_REPORT_CONTENTS_H
#define LOCKGATE_REPORT_CONTENTS_H

#include "report/rule_changes.h"
#include "report/summary.h"
#include "report/verify.h"

/* All is borrowed. */
typedef struct {
    const Summary *summary;
    const RuleChanges *rule_changes;
    VerifyResult chain;
    Text chain_faults; /* a line for each of the first */
    size_t top;        /* the most entries in each list */
} ReportContents;

/* These append pointers to `list`, worst first: to each CodePath, and to each TableTotals that had a conflict. */
void contents_rank_paths(const Summary *summary, bool wants_transactions, Buffer *list);
void contents_rank_tables(const Summary *summary, Buffer *list);
/* The last `top`, oldest first. */
const RuleChange *contents_rule_changes(const ReportContents *contents, size_t *count);
/* Takes the first line off `faults`. */
Text contents_take_fault(Text *faults);

#endif
