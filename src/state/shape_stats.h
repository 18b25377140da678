/* What each statement shape has been doing lately, over all the sessions of this process. Fixed in size and free of
 * locks: two threads that update one shape at once lose a sample, and a shape that is crowded out starts afresh.
 * All zeroes is a new table. */
#ifndef LOCKGATE_STATE_SHAPE_STATS_H
#define LOCKGATE_STATE_SHAPE_STATS_H

#include "state/sighting.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { STATS_SLOTS = 1 << 16 };

typedef struct {
    _Atomic uint64_t shapes[STATS_SLOTS];
    _Atomic uint64_t last_readers[STATS_SLOTS]; /* by row */
    _Atomic uint32_t last_writers[STATS_SLOTS];
} ShapeStats;

/* How a transaction that made a read went on. */
typedef struct {
    bool wrote_row, wrote_stale;
    uint64_t open_for; /* microseconds from the read to the end */
} ReadOutcome;

/* `strategy: auto`: whether reads of this shape should be locked. */
bool shape_stats_locks_read(const ShapeStats *shape_stats, uint64_t shape, bool is_guarded);
void shape_stats_count_read(ShapeStats *shape_stats, uint64_t shape, bool is_guarded, const ReadOutcome *outcome);

/* How often writes of a shape come with no read on their connection. */
typedef enum { POOLING_UNKNOWN, POOLING_NONE, POOLING_SOMETIMES, POOLING_OFTEN } Pooling;
Pooling shape_stats_pooling(const ShapeStats *shape_stats, uint64_t shape);
/* Gives whether the shape has ever come with a read. */
bool shape_stats_count_write(ShapeStats *shape_stats, uint64_t shape, bool had_read);

/* Who wrote each row last, and who read it last outside a transaction.  */
void shape_stats_note_writer(ShapeStats *shape_stats, uint64_t row, uint64_t session);
bool shape_stats_is_last_writer(const ShapeStats *shape_stats, uint64_t row, uint64_t session);
void shape_stats_note_reader(ShapeStats *shape_stats, uint64_t row, uint64_t session, const Sighting *read);
/* Whether another session has since been shown another value. */
bool shape_stats_has_newer_read(const ShapeStats *shape_stats, uint64_t row, uint64_t session, const Sighting *read);

/* One overwrite of a column, as hashes. */
typedef struct {
    uint64_t value; /* 0: it is not known */
    uint64_t basis; /* what had been read; 0: nothing */
    bool is_zero;   /* or NULL */
} WrittenValue;
/* Whether the shape has always written this one value, whatever had been read: `SET failed_logins = 0`. Selling the
 * last unit writes 0 each time too, but always over the same 1. */
bool shape_stats_is_reset(const ShapeStats *shape_stats, uint64_t shape, WrittenValue written);
void shape_stats_count_value(ShapeStats *shape_stats, uint64_t shape, WrittenValue written);

/* A prelude of this shape failed, and not for a conflict. That is remembered for ten minutes. */
void shape_stats_note_failure(ShapeStats *shape_stats, uint64_t shape, uint64_t now);
bool shape_stats_has_failed(const ShapeStats *shape_stats, uint64_t shape, uint64_t now);

#endif
