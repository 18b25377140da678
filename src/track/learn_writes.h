/* What a connection's own write does to its read set: a constant that it wrote is remembered, and any other new value
 * is not known. */
#ifndef LOCKGATE_TRACK_LEARN_WRITES_H
#define LOCKGATE_TRACK_LEARN_WRITES_H

#include "track/execution.h"

/* Gives whether any row may have been written. */
bool learn_writes(Engine *engine, Execution *execution, int64_t rows);
void learn_inserted_row(Engine *engine, const Execution *execution, const TableUse *use, uint64_t row);

#endif
