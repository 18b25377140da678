/* What a statement's result shows of watched and guarded columns. */
#ifndef LOCKGATE_TRACK_LEARN_READS_H
#define LOCKGATE_TRACK_LEARN_READS_H

#include "track/execution.h"

/* The rows of this FETCH are about to come, as rows of the execution that declared the cursor. */
void execution_resume(Execution *cursor, const Execution *fetch);
/* `fields` has the first `known` of `count` values. Only while the execution `wants_rows`. */
void engine_row(Engine *engine, Execution *execution, const Text *fields, size_t known, size_t count);
void learn_prepare(Execution *execution, TableUse *use, const Arguments *arguments);
void learn_reads(Engine *engine, Execution *execution, int64_t rows);

#endif
