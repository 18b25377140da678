/* Which locks a reply proves: only rows that were returned or counted are held. */
#ifndef LOCKGATE_TRACK_LEARN_LOCKS_H
#define LOCKGATE_TRACK_LEARN_LOCKS_H

#include "track/execution.h"

/* A row of the prelude that locks a plain read; and its end. */
void learn_read_lock_row(Engine *engine, const Execution *execution, const Prelude *prelude, const Text *fields,
                         size_t count);
void learn_read_lock_done(Engine *engine, const Execution *execution, const Prelude *prelude);
void learn_locks(Engine *engine, Execution *execution, int64_t rows);
void learn_locked_row(Engine *engine, const Execution *execution, const TableUse *use, const KeyColumns *key,
                      const RowKey *row, LockMode mode);

#endif
