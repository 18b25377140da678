/* The unsafe patterns in the log of one test run. They show without a race, so each run of a suite finds the same. */
#ifndef LOCKGATE_GATE_PATTERNS_H
#define LOCKGATE_GATE_PATTERNS_H

#include "report/graph.h"

/* Its strings name it from one run to the next, and are "" where they do not apply. */
typedef struct {
    const char *rule, *table, *statement;
    const char *place;    /* its tags, without line numbers */
    const CodePath *path; /* one of these two */
    const OrderCycle *cycle;
} UnsafePattern;

/* It borrows from the summary. */
typedef struct {
    UnsafePattern *items; /* worst first, and no two alike */
    size_t count;
    OrderGraph graph;
    Arena arena;
} UnsafePatterns;

/* False if memory ran out. Free them either way. */
MUST_CHECK bool patterns_find(UnsafePatterns *patterns, const Summary *summary);
void patterns_free(UnsafePatterns *patterns);
bool patterns_are_alike(const UnsafePattern *left, const UnsafePattern *right);

#endif
