#include "state/habits.h"
#include "base/hash.h"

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
    /* How often any value but zero has to be written before it counts as a reset. */
    FEWEST_RESETS = 3,
    FAILURE_SECONDS = 600,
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
        struct {
            uint16_t value;
            uint8_t basis;
            uint8_t repeats : 2, has_other_bases : 1, has_other_values : 1;
        };
        uint32_t failed_until; /* seconds */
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

Pooling habits_pooling(const Habits *habits, uint64_t shape)
{
    size_t place = 0;
    Habit habit = load(habits, shape, &place);
    if (habit.blind_score)
        return habit.blind_score >= POOLED_SCORE ? POOLING_OFTEN : POOLING_SOMETIMES;
    return habit.has_had_read ? POOLING_NONE : POOLING_UNKNOWN;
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

void habits_note_writer(Habits *habits, uint64_t row, uint64_t session)
{
    if (!habits_is_last_writer(habits, row, session))
        atomic_store_explicit(&habits->last_writers[row % HABIT_SLOTS], (uint32_t)session, memory_order_relaxed);
}

bool habits_is_last_writer(const Habits *habits, uint64_t row, uint64_t session)
{
    return atomic_load_explicit(&habits->last_writers[row % HABIT_SLOTS], memory_order_relaxed) == (uint32_t)session;
}

/* A read is one word: its time in units of 64 microseconds, which wraps after three days; its session; its value. */
enum { TIME_SHIFT = 32, SESSION_SHIFT = 16, TIME_UNIT = 64 };

static uint64_t word_of(uint64_t session, const Sighting *read)
{
    uint16_t value = (uint16_t)hash_text(read->form, (Text){read->bytes, read->length});
    return read->time / TIME_UNIT << TIME_SHIFT | (uint64_t)(uint16_t)session << SESSION_SHIFT | value;
}

void habits_note_reader(Habits *habits, uint64_t row, uint64_t session, const Sighting *read)
{
    atomic_store_explicit(&habits->last_readers[(row + read->column) % HABIT_SLOTS], word_of(session, read),
                          memory_order_relaxed);
}

bool habits_has_newer_read(const Habits *habits, uint64_t row, uint64_t session, const Sighting *read)
{
    uint64_t last =
        atomic_load_explicit(&habits->last_readers[(row + read->column) % HABIT_SLOTS], memory_order_relaxed);
    uint64_t own = word_of(session, read);
    return last && (uint16_t)(last >> SESSION_SHIFT) != (uint16_t)session && (uint16_t)last != (uint16_t)own &&
           (int32_t)((last >> TIME_SHIFT) - (own >> TIME_SHIFT)) >= 0;
}

bool habits_is_reset(const Habits *habits, uint64_t shape, WrittenValue written)
{
    size_t place = 0;
    Habit habit = load(habits, shape, &place);
    if (!written.value || !habit.repeats || habit.has_other_values || habit.value != (uint16_t)written.value)
        return false;
    bool has_other_bases = habit.has_other_bases || habit.basis != (uint8_t)written.basis;
    if (habit.repeats < FEWEST_RESETS)
        return written.is_zero && has_other_bases;
    return has_other_bases || (written.is_zero && written.basis == written.value);
}

void habits_count_value(Habits *habits, uint64_t shape, WrittenValue written)
{
    size_t place = 0;
    Habit habit = load(habits, shape, &place);
    if (habit.has_other_values)
        return;
    if (!habit.repeats) {
        habit.value = (uint16_t)written.value;
        habit.basis = (uint8_t)written.basis;
    }
    habit.has_other_values = !written.value || habit.value != (uint16_t)written.value;
    habit.has_other_bases |= habit.basis != (uint8_t)written.basis;
    habit.repeats = MIN(habit.repeats + 1U, FEWEST_RESETS) & 3U;
    store(habits, place, habit);
}

void habits_note_failure(Habits *habits, uint64_t shape, uint64_t now)
{
    size_t place = 0;
    Habit habit = load(habits, shape, &place);
    habit.failed_until = (uint32_t)(now / 1000000) + FAILURE_SECONDS;
    store(habits, place, habit);
}

bool habits_has_failed(const Habits *habits, uint64_t shape, uint64_t now)
{
    size_t place = 0;
    return load(habits, shape, &place).failed_until > now / 1000000;
}
