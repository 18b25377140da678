/* The course of one transaction, in bounded memory: which statement locked which table and how far up its keys, and
 * which reads the `auto` strategy is keeping score of. All zeroes is empty. It holds the shapes that it names. */
#ifndef LOCKGATE_POLICY_TRAIL_H
#define LOCKGATE_POLICY_TRAIL_H

#include "sql/script.h"
#include "state/habits.h"
#include "state/key.h"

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
} Step;

typedef struct {
    uint64_t habit, shape, table;
    uint64_t kind, row; /* kind 0: several rows */
    uint64_t time;
    bool is_guarded;
    ReadOutcome outcome;
} ScoredRead;

typedef struct {
    Buffer steps, reads;
    Step share; /* if it has a shape: the first lock of a foreign key on a named table. It has no place in the order */

} Trail;

#define FOR_EACH_STEP(step, trail) \
    FOR_EACH (step, BUFFER_ITEMS(&(trail)->steps, Step), BUFFER_COUNT(&(trail)->steps, Step))

/* The latest step of this shape on this table, or NULL. */
Step *trail_find_step(Trail *trail, uint64_t table, const Shape *shape);
/* The step to note a new lock in: that one if it came after the savepoint, or else a new one. NULL if there are too
 * many. */
Step *trail_take_step(Trail *trail, uint64_t table, Shape *shape, uint64_t serial, uint64_t savepoint);
void step_set_label(Step *step, const char *label);
void step_raise_highest(Step *step, const SortKey *key);
void step_confirm_highest(Step *step, const SortKey *key);
void trail_drop_step(Trail *trail, Step *step);
/* The savepoint `released` is gone, and `outer` is the innermost: steps that it kept apart become one. */
void trail_release(Trail *trail, uint64_t released, uint64_t outer);
/* Takes back the steps from this statement on. */
void trail_roll_back(Trail *trail, uint64_t serial);

void trail_add_read(Trail *trail, const ScoredRead *read);
void trail_note_write(Trail *trail, uint64_t table, uint64_t kind, uint64_t row);
void trail_note_stale_write(Trail *trail, uint64_t reader_shape);
/* Scores the reads, and empties the trail. */
void trail_finish(Trail *trail, Habits *habits, uint64_t now);
void trail_free(Trail *trail);

#endif
