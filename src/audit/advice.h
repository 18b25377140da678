/* The words of a report: what each finding means, and what to do about it. All results are static strings. */
#ifndef LOCKGATE_AUDIT_ADVICE_H
#define LOCKGATE_AUDIT_ADVICE_H

#include "audit/graph.h"

typedef struct {
    const char *title;
    const char *related_label, *statement_label;
    const char *fix;
} RuleAdvice;

RuleAdvice advise_path(const Path *path);
/* What follows its count: "stale, and let through". */
const char *describe_outcome(const Outcome *outcome);
const char *advise_table(const TableTotals *table);
const char *advise_cycle(const Cycle *cycle);

#endif
