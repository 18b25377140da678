/* Reads that may show a table's values without naming its columns: through a join view, a function or a generated
 * column. Their rows are not known, but an older read can no longer be proved to be the basis of a write. */
#ifndef LOCKGATE_TRACK_LEARN_INDIRECT_H
#define LOCKGATE_TRACK_LEARN_INDIRECT_H

#include "track/execution.h"

/* For a statement that has given rows. */
void learn_indirect_reads(Engine *engine, const Execution *execution);

#endif
