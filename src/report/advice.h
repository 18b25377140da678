/* The words of a report: what each finding means, and what to do about it. All results are static strings. */
#ifndef LOCKGATE_REPORT_ADVICE_H
#define LOCKGATE_REPORT_ADVICE_H

#include "report/graph.h"

/* The row of its kind, with the title and the fix fitted to this path. */
FindingKind advise_path(const CodePath *path);
/* What follows its count: "stale, and let through". */
const char *describe_outcome(const PathOutcome *outcome);
const char *advise_table(const TableTotals *table);
const char *advise_cycle(const OrderCycle *cycle);

#endif
