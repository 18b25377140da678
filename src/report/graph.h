/* The lock orders of a summary: one order that fits most of the traffic, and the cycles that the rest makes.
 *
 * Edges are taken up most seen first. One that would close a cycle does not fit, and the cycle is reported. */
#ifndef LOCKGATE_REPORT_GRAPH_H
#define LOCKGATE_REPORT_GRAPH_H

#include "report/summary.h"

typedef struct {
    const OrderEdge *
        *edges; /* the last one does not fit. Rows of one table: ascending then descending, or an upgrade. */
    size_t length;
} OrderCycle;

/* It borrows from the summary. */
typedef struct {
    OrderCycle *cycles;
    size_t cycle_count;
    const TableTotals **order;
    size_t table_count;
    Arena arena;
} OrderGraph;

OrderGraph graph_build(const Summary *summary);
void graph_free(OrderGraph *graph);
/* The cycle that explains a deadlock: one that has the victim's statement, or else one that has its table. NULL if
 * there is none. */
const OrderCycle *graph_cycle_of(const OrderGraph *graph, const CodePath *deadlock);
/* Whether the log has a deadlock on one of its tables. */
bool cycle_has_deadlocked(const OrderCycle *cycle);

#endif
