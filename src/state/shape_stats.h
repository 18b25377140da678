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
    bool waited, has_act; /* for its turn; and an act followed */
    uint64_t open_for;    /* microseconds from the read to the end */
} ReadOutcome;

/* `strategy: auto`: whether guarded reads of this shape should be locked, since conflicts go on in spite of turns. */
bool shape_stats_locks_read(const ShapeStats *shape_stats, uint64_t shape);
void shape_stats_count_read(ShapeStats *shape_stats, uint64_t shape, const ReadOutcome *outcome);

/* See turns/code_path.h. All zeroes: nothing is known. */
typedef struct {
    uint16_t gap; /* from check to act; before the first act, a count of turns */
    uint8_t waste;
    bool has_acts : 1, has_let_go : 1, is_before_insert : 1, is_pooled : 1, outlives_transaction : 1;
    uint8_t kept_acts : 2;
} PathStats;
PathStats shape_stats_path(const ShapeStats *shape_stats, uint64_t path);
void shape_stats_set_path(ShapeStats *shape_stats, uint64_t path, PathStats stats);

/* How often writes of a shape come with no read on their connection. */
typedef enum { POOLING_UNKNOWN, POOLING_NONE, POOLING_SOMETIMES, POOLING_OFTEN } Pooling;
Pooling shape_stats_pooling(const ShapeStats *shape_stats, uint64_t shape);
/* Gives whether the shape has ever come with a read. */
bool shape_stats_count_write(ShapeStats *shape_stats, uint64_t shape, bool had_read);
/* Whether its writes follow reads on any connection of their client. */
void shape_stats_count_following(ShapeStats *shape_stats, uint64_t shape, bool follows_read);
bool shape_stats_follows_reads(const ShapeStats *shape_stats, uint64_t shape);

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
    bool is_pooled; /* the basis is of another connection */
} WrittenValue;
/* Whether the shape has always written this one value, whatever had been read: `SET failed_logins = 0`. Selling the
 * last unit writes 0 each time too, but always over the same 1. */
bool shape_stats_is_reset(const ShapeStats *shape_stats, uint64_t shape, WrittenValue written);
void shape_stats_count_value(ShapeStats *shape_stats, uint64_t shape, WrittenValue written);

/* A prelude of this shape failed, and not for a conflict. That is remembered for ten minutes. */
void shape_stats_note_failure(ShapeStats *shape_stats, uint64_t shape, uint64_t now);
bool shape_stats_has_failed(const ShapeStats *shape_stats, uint64_t shape, uint64_t now);

#endif
