/* The course of one transaction, in bounded memory: which statement locked which table and how far up its keys, and
 * which reads the `auto` strategy is keeping score of. All zeroes is empty. It holds the shapes that it names. */
#ifndef LOCKGATE_STATE_LOCK_HISTORY_H
#define LOCKGATE_STATE_LOCK_HISTORY_H

#include "sql/script.h"
#include "state/key.h"
#include "state/shape_stats.h"

enum { LONGEST_LABEL = 128 };

/* The locks that one statement shape took on one table. */
typedef struct {
    uint64_t table;
    Shape *shape;
    uint64_t serial;
    uint64_t time;
    uint32_t rank;
    bool is_ours;         /* lockgate took them for a read */
    bool is_timed;        /* they start the transaction limits */
    bool is_held;         /* a reply has shown that some were granted */
    bool has_hidden_rows; /* not all are known by primary key */
    uint64_t asked_at;    /* the serial of the latest statement */
    SortKey highest;      /* that it has, or is waiting for */
    SortKey highest_held; /* that a reply has shown it to have */
    char label[LONGEST_LABEL];
} LockStep;

typedef struct {
    uint64_t stats_id, shape, table;
    uint64_t kind, row; /* kind 0: several rows */
    uint64_t time;
    ReadOutcome outcome;
} ScoredRead;

typedef struct {
    Buffer steps, reads;
    LockStep
        share; /* if it has a shape: the first lock of a foreign key on a named table. It has no place in the order */

} LockHistory;

#define FOR_EACH_STEP(step, lock_history) \
    FOR_EACH (step, BUFFER_ITEMS(&(lock_history)->steps, LockStep), BUFFER_COUNT(&(lock_history)->steps, LockStep))

/* The latest step of this shape on this table, or NULL. */
LockStep *lock_history_find_step(LockHistory *lock_history, uint64_t table, const Shape *shape);
/* The step to note a new lock in: that one if it came after the savepoint, or else a new one. NULL if there are too
 * many. */
LockStep *lock_history_take_step(LockHistory *lock_history, uint64_t table, Shape *shape, uint64_t serial,
                                 uint64_t savepoint);
void step_set_label(LockStep *step, const char *label);
void step_raise_highest(LockStep *step, const SortKey *key);
void step_confirm_highest(LockStep *step, const SortKey *key);
void lock_history_drop_step(LockHistory *lock_history, LockStep *step);
/* The savepoint `released` is gone, and `outer` is the innermost: steps that it kept apart become one. */
void lock_history_release(LockHistory *lock_history, uint64_t released, uint64_t outer);
/* Takes back the steps from this statement on. */
void lock_history_roll_back(LockHistory *lock_history, uint64_t serial);

void lock_history_add_read(LockHistory *lock_history, const ScoredRead *read);
void lock_history_note_write(LockHistory *lock_history, uint64_t table, uint64_t kind, uint64_t row);
void lock_history_note_act(LockHistory *lock_history, uint64_t reader_shape);
void lock_history_note_stale_write(LockHistory *lock_history, uint64_t reader_shape);
void lock_history_score_reads(LockHistory *lock_history, ShapeStats *shape_stats, uint64_t now);
void lock_history_clear(LockHistory *lock_history);
void lock_history_free(LockHistory *lock_history);

#endif
