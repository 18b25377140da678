/* Takes one statement through the checks. */
#ifndef LOCKGATE_ENGINE_JUDGE_H
#define LOCKGATE_ENGINE_JUDGE_H

#include "track/execution.h"
#include "track/request.h"

enum { MOST_SAVEPOINTS = 1000000 };

/* Unless it needs something, it gives an execution, which is the caller's and has to be sent. */
MUST_CHECK Need engine_judge(Engine *engine, const StatementRequest *request, Execution **execution);
/* Adds the names that the statement will need to `engine->catalog.lookup`. False if those after it cannot be looked up
 * yet. */
bool engine_look_ahead(Engine *engine, const Statement *statement);
void engine_finish_lookup(Engine *engine);
/* And the probe. */
void engine_drop_lookup(Engine *engine);
/* An execution that only refuses, for a message past a stated limit. */
Execution *engine_refuse_excess(Engine *engine, const char *message);

/* What NEED_CATALOG and NEED_ROWS ask for. Borrowed; NULL if there is none. */
CatalogLookup *engine_lookup(const Engine *engine);
Execution *engine_probe(const Engine *engine);

#endif
