/* What the results of preludes teach. */
#ifndef LOCKGATE_ENGINE_PRELUDE_RESULTS_H
#define LOCKGATE_ENGINE_PRELUDE_RESULTS_H

#include "track/execution.h"

void engine_prelude_row(Engine *engine, Execution *execution, Prelude *prelude, const Text *fields, size_t count);
void engine_prelude_done(Engine *engine, Execution *execution, Prelude *prelude);

#endif
