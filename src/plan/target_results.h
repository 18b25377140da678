/* Which result field shows which column. It comes from the text and the catalog, because a statement that is run again
 * gets no RowDescription, and because that message cannot tell a row's value from, say, a group's. */
#ifndef LOCKGATE_PLAN_TARGET_RESULTS_H
#define LOCKGATE_PLAN_TARGET_RESULTS_H

#include "plan/plan.h"

/* Finds which result field shows which column, and by which keys a result row can be known. */
void target_map_results(Plan *plan, const Facts *facts);

#endif
