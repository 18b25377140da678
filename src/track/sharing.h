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
/* The request has read or written rows in a way that is not shared under their first key. With no target: of any table.
 */
void sharing_note_gap(Engine *engine, const Execution *execution, const Target *target);
/* Whether the execution's request has done so since that time. It is known only for tables under `merge`. */
bool sharing_has_gap(const Engine *engine, const Execution *execution, uint64_t table, uint64_t since);
/* Whether another connection of the client has just read this value, with no tag. It is known only under `merge`. */
bool sharing_has_other_reader(const Engine *engine, const Execution *execution, uint64_t row, const Tracked *column);
/* Stores what the client gave in a merged write. It is stored with `is_own` once that has committed. */
void sharing_note_merge(Engine *engine, SharedKey key, const Sighting *given);
void sharing_end_transaction(Engine *engine, bool has_committed);

#endif
