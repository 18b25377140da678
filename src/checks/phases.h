/* Calls the hooks of every check (check.h). */
#ifndef LOCKGATE_CHECKS_PHASES_H
#define LOCKGATE_CHECKS_PHASES_H

#include "track/case.h"

void phases_plan(Plan *plan, const Facts *facts);
/* Both phases. */
MUST_CHECK Need phases_judge(Case *subject);
void phases_result(Engine *engine, Execution *execution, int64_t rows);
void phases_undo(Engine *engine, uint64_t serial);
void phases_end(Engine *engine, bool has_committed);

#endif
