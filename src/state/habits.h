/* What each statement shape has been doing lately, over all the sessions of this process. Fixed in size and free of
 * locks: two threads that update one shape at once lose a sample, and a shape that is crowded out starts afresh.
 * All zeroes is a new table. */
#ifndef LOCKGATE_STATE_HABITS_H
#define LOCKGATE_STATE_HABITS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { HABIT_SLOTS = 1 << 16 };

typedef struct {
    _Atomic uint64_t shapes[HABIT_SLOTS];
    _Atomic uint32_t last_users[HABIT_SLOTS]; /* by row */
} Habits;

/* How a transaction that made a read went on. */
typedef struct {
    bool wrote_row, wrote_stale;
    uint64_t open_for; /* microseconds from the read to the end */
} ReadOutcome;

/* `strategy: auto`: whether reads of this shape should be locked. */
bool habits_locks_read(const Habits *habits, uint64_t shape, bool is_guarded);
void habits_count_read(Habits *habits, uint64_t shape, bool is_guarded, const ReadOutcome *outcome);

/* Whether writes of this shape often come with no read on their connection. */
bool habits_is_pooled(const Habits *habits, uint64_t shape);
/* Gives whether the shape has ever come with a read. */
bool habits_count_write(Habits *habits, uint64_t shape, bool had_read);
/* Notes that a session overwrote a row, or read it outside a transaction. Gives whether it was also the last to. */
bool habits_touch_row(Habits *habits, uint64_t row, uint64_t session);

#endif
