/* What a connection tells the others of its request, or of its client, about the values that it reads and writes. */
#ifndef LOCKGATE_TRACK_SHARING_H
#define LOCKGATE_TRACK_SHARING_H

#include "track/execution.h"
#include "turns/shared_reads.h"

/* Of the execution's request if it has one, and else of the client. */
SharedKey sharing_key(const Engine *engine, const Execution *execution, uint64_t row, const Tracked *column);
/* One row of a result. There is a sighting for each of the target's `seen`. */
void sharing_add_row(Engine *engine, const Execution *execution, const TableUse *use, uint64_t row,
                     const Sighting *sightings);
/* A write has succeeded, and this is what the connection now knows of the column. */
void sharing_note_write(Engine *engine, const Execution *execution, uint64_t row, const Tracked *change,
                        const Sighting *sighting);
void sharing_end_transaction(Engine *engine, bool has_committed);

#endif
