#include "state/habits.h"

#include <string.h>
#include <sys/param.h>

enum {
    WAYS = 4,
    /* Counts are halved here, so they describe the last 32 to 64 transactions. */
    WINDOW = 64,
    FEWEST_TO_LET_GO = 16,
    FEWEST_SLOW = 2,
    SLOW_MICROSECONDS = 2000000,
    /* A write with no read weighs as much as 16 with one. Three mark a shape, and 64 with reads clear it again. */
    BLIND_WEIGHT = 16,
    POOLED_SCORE = 33,
    HIGHEST_SCORE = 96,
};

/* One word of the table. */
typedef struct {
    uint32_t tag : 31;
    uint32_t is_switched : 1; /* from how its reads start: locked if guarded, else not */
    union {
        struct {
            uint8_t transactions, writes, stale_writes, slow;
        };
        struct {
            uint8_t blind_score, has_had_read;
        };
    };
} Habit;

_Static_assert(sizeof(Habit) == sizeof(uint64_t), "a habit is read and written as one atomic word");

static Habit load(const Habits *habits, uint64_t shape, size_t *place)
{
    uint32_t tag = (uint32_t)(shape >> 33) | 1U;
    *place = (shape + (tag >> 1) % WAYS) % HABIT_SLOTS;
    for (size_t way = 0; way < WAYS; way++) {
        size_t slot = (shape + way) % HABIT_SLOTS;
        uint64_t word = atomic_load_explicit(&habits->shapes[slot], memory_order_relaxed);
        Habit habit;
        memcpy(&habit, &word, sizeof habit);
        if (habit.tag == tag || !word)
            *place = slot;
        if (habit.tag == tag)
            return habit;
        if (!word)
            break;
    }
    return (Habit){.tag = tag & 0x7fffffffU};
}

static void store(Habits *habits, size_t place, Habit habit)
{
    uint64_t word = 0;
    memcpy(&word, &habit, sizeof word);
    atomic_store_explicit(&habits->shapes[place], word, memory_order_relaxed);
}

bool habits_locks_read(const Habits *habits, uint64_t shape, bool is_guarded)
{
    size_t place = 0;
    bool is_switched = load(habits, shape, &place).is_switched != 0U;
    return is_guarded != is_switched;
}

static bool is_over_a_tenth(unsigned part, unsigned whole)
{
    return part * 10 > whole;
}

void habits_count_read(Habits *habits, uint64_t shape, bool is_guarded, const ReadOutcome *outcome)
{
    size_t place = 0;
    Habit habit = load(habits, shape, &place);
    if (habit.transactions == WINDOW) {
        habit.transactions /= 2;
        habit.writes /= 2;
        habit.stale_writes /= 2;
        habit.slow /= 2;
    }
    habit.transactions++;
    habit.writes = (uint8_t)(habit.writes + (outcome->wrote_row || outcome->wrote_stale));
    habit.stale_writes = (uint8_t)(habit.stale_writes + outcome->wrote_stale);
    habit.slow = (uint8_t)(habit.slow + (outcome->open_for >= SLOW_MICROSECONDS));

    bool is_slow = habit.slow >= FEWEST_SLOW && is_over_a_tenth(habit.slow, habit.transactions);
    bool seldom_writes = habit.transactions >= FEWEST_TO_LET_GO && habit.writes * 10 < habit.transactions;
    if (is_slow || seldom_writes)
        habit.is_switched = is_guarded;
    else if (is_over_a_tenth(habit.stale_writes, habit.transactions))
        habit.is_switched = !is_guarded;
    store(habits, place, habit);
}

bool habits_is_pooled(const Habits *habits, uint64_t shape)
{
    size_t place = 0;
    return load(habits, shape, &place).blind_score >= POOLED_SCORE;
}

bool habits_count_write(Habits *habits, uint64_t shape, bool had_read)
{
    size_t place = 0;
    Habit habit = load(habits, shape, &place);
    int score = had_read ? MAX(habit.blind_score - 1, 0) : MIN(habit.blind_score + BLIND_WEIGHT, HIGHEST_SCORE);
    if (score != habit.blind_score || had_read > habit.has_had_read) {
        habit.blind_score = (uint8_t)score;
        habit.has_had_read |= had_read;
        store(habits, place, habit);
    }
    return habit.has_had_read;
}

bool habits_touch_row(Habits *habits, uint64_t row, uint64_t session)
{
    _Atomic uint32_t *user = &habits->last_users[row % HABIT_SLOTS];
    bool was_last = atomic_load_explicit(user, memory_order_relaxed) == (uint32_t)session;
    if (!was_last)
        atomic_store_explicit(user, (uint32_t)session, memory_order_relaxed);
    return was_last;
}
