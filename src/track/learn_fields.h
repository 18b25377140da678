/* Holds what the server says of a result's fields against what the plan expects. They differ when the schema was
 * changed past lockgate. */
#ifndef LOCKGATE_TRACK_LEARN_FIELDS_H
#define LOCKGATE_TRACK_LEARN_FIELDS_H

#include "track/execution.h"

/* Nothing is to be read from the fields of its result. */
void execution_ignore_values(Execution *execution);
/* The body of a RowDescription. */
void engine_describe(Engine *engine, Execution *execution, Text description);
/* The result is not what the plan expects, so none of its fields is read. */
void learn_distrust_fields(Engine *engine, Execution *execution);

#endif
