/* The words of a report: what each finding means, and what to do about it. Results are static strings, or belong to the
 * arena that was given. */
#ifndef LOCKGATE_REPORT_ADVICE_H
#define LOCKGATE_REPORT_ADVICE_H

#include "report/graph.h"

/* How much the log shows against a code path, least first. */
typedef enum {
    EVIDENCE_NONE,  /* allowed, or under a version check */
    EVIDENCE_GUESS, /* an overwrite that no read was seen for, or one of a clock */
    EVIDENCE_RISK,  /* a race that can happen, or a breach of the rules */
    EVIDENCE_ERROR, /* a client got an error */
    EVIDENCE_LOSS,  /* an update was lost */
} PathEvidence;

/* Strings are "" where there is nothing to say. */
typedef struct {
    const char *title;
    const char *columns;        /* those that were written: "a, b, 3 more" */
    const char *key;            /* the columns that a check tested */
    const char *enforcing;      /* what `mode: enforce` would have done with what was only observed */
    const char *enforcing_name; /* the same in a word: waited, refused or replayed */
    const char *fix;
} PathAdvice;

PathEvidence path_evidence(const CodePath *path);
const char *evidence_name(PathEvidence evidence);
/* The line above the paths that have it. */
const char *describe_evidence(PathEvidence evidence);

PathAdvice advise_path(Arena *arena, const CodePath *path);
/* What follows its count: "stale, and let through". */
const char *describe_outcome(const PathOutcome *outcome);
const char *advise_table(const TableTotals *table);
const char *advise_cycle(const OrderCycle *cycle);

#endif
