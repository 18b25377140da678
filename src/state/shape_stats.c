#include "state/shape_stats.h"
#include "base/hash.h"

#include <string.h>
#include <sys/param.h>

enum {
    WAYS = 4,
    /* Counts are halved here, so they describe the last 32 to 64 transactions. */
    WINDOW = 64,
    FEWEST_TO_LET_GO = 16,
    FEWEST_SLOW = 2,
    FEWEST_STALE = 3,
    WAITS_PER_CONFLICT = 4,
    HIGHEST_FOLLOW_SCORE = 4,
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
    uint32_t locks_reads : 1;
    union {
        struct {
            uint8_t transactions, writes, stale_writes, slow;
        };
        struct {
            uint8_t blind_score, has_had_read, follow_score;
        };
        struct {
            uint16_t value;
            uint8_t basis;
            uint8_t repeats : 2, has_other_bases : 1, has_other_values : 1, has_no_basis : 1;
        };
        PathStats path;
        uint32_t failed_until; /* seconds */
    };
} StatsEntry;

_Static_assert(sizeof(StatsEntry) == sizeof(uint64_t), "a habit is read and written as one atomic word");

static StatsEntry load(const ShapeStats *shape_stats, uint64_t shape, size_t *place)
{
    uint32_t tag = (uint32_t)(shape >> 33) | 1U;
    *place = (shape + (tag >> 1) % WAYS) % STATS_SLOTS;
    for (size_t way = 0; way < WAYS; way++) {
        size_t slot = (shape + way) % STATS_SLOTS;
        uint64_t word = atomic_load_explicit(&shape_stats->shapes[slot], memory_order_relaxed);
        StatsEntry entry;
        memcpy(&entry, &word, sizeof entry);
        if (entry.tag == tag || !word)
            *place = slot;
        if (entry.tag == tag)
            return entry;
        if (!word)
            break;
    }
    return (StatsEntry){.tag = tag & 0x7fffffffU};
}

static void store(ShapeStats *shape_stats, size_t place, StatsEntry entry)
{
    uint64_t word = 0;
    memcpy(&word, &entry, sizeof word);
    atomic_store_explicit(&shape_stats->shapes[place], word, memory_order_relaxed);
}

bool shape_stats_locks_read(const ShapeStats *shape_stats, uint64_t shape)
{
    size_t place = 0;
    return load(shape_stats, shape, &place).locks_reads != 0U;
}

PathStats shape_stats_path(const ShapeStats *shape_stats, uint64_t path)
{
    size_t place = 0;
    return load(shape_stats, path, &place).path;
}

void shape_stats_set_path(ShapeStats *shape_stats, uint64_t path, PathStats stats)
{
    size_t place = 0;
    StatsEntry entry = load(shape_stats, path, &place);
    entry.path = stats;
    store(shape_stats, place, entry);
}

static bool is_over_a_tenth(unsigned part, unsigned whole)
{
    return part * 10 > whole;
}

void shape_stats_count_read(ShapeStats *shape_stats, uint64_t shape, const ReadOutcome *outcome)
{
    size_t place = 0;
    StatsEntry entry = load(shape_stats, shape, &place);
    if (entry.transactions == WINDOW) {
        entry.transactions /= 2;
        entry.writes /= 2;
        entry.stale_writes /= 2;
        entry.slow /= 2;
    }
    entry.transactions++;
    entry.writes = (uint8_t)(entry.writes + (outcome->wrote_row || outcome->wrote_stale));
    /* The server hands a hot row on faster than a turn can be. A wait that ends in an act is a conflict avoided, and
     * one in four counts as a conflict. */
    bool counts_wait = outcome->waited && outcome->has_act && entry.transactions % WAITS_PER_CONFLICT == 0;
    entry.stale_writes = (uint8_t)(entry.stale_writes + (outcome->wrote_stale || counts_wait));
    entry.slow = (uint8_t)(entry.slow + (outcome->open_for >= SLOW_MICROSECONDS));

    bool is_slow = entry.slow >= FEWEST_SLOW && is_over_a_tenth(entry.slow, entry.transactions);
    bool seldom_writes = entry.transactions >= FEWEST_TO_LET_GO && entry.writes * 10 < entry.transactions;
    if (is_slow || seldom_writes)
        entry.locks_reads = false;
    else if (entry.stale_writes >= FEWEST_STALE && is_over_a_tenth(entry.stale_writes, entry.transactions))
        entry.locks_reads = true;
    store(shape_stats, place, entry);
}

Pooling shape_stats_pooling(const ShapeStats *shape_stats, uint64_t shape)
{
    size_t place = 0;
    StatsEntry entry = load(shape_stats, shape, &place);
    if (entry.blind_score)
        return entry.blind_score >= POOLED_SCORE ? POOLING_OFTEN : POOLING_SOMETIMES;
    return entry.has_had_read ? POOLING_NONE : POOLING_UNKNOWN;
}

bool shape_stats_count_write(ShapeStats *shape_stats, uint64_t shape, bool had_read)
{
    size_t place = 0;
    StatsEntry entry = load(shape_stats, shape, &place);
    int score = had_read ? MAX(entry.blind_score - 1, 0) : MIN(entry.blind_score + BLIND_WEIGHT, HIGHEST_SCORE);
    if (score != entry.blind_score || had_read > entry.has_had_read) {
        entry.blind_score = (uint8_t)score;
        entry.has_had_read |= had_read;
        store(shape_stats, place, entry);
    }
    return entry.has_had_read;
}

void shape_stats_count_following(ShapeStats *shape_stats, uint64_t shape, bool follows_read)
{
    size_t place = 0;
    StatsEntry entry = load(shape_stats, shape, &place);
    if (entry.follow_score == (follows_read ? HIGHEST_FOLLOW_SCORE : 0))
        return;
    entry.follow_score = (uint8_t)(entry.follow_score + (follows_read ? 1 : -1));
    store(shape_stats, place, entry);
}

bool shape_stats_follows_reads(const ShapeStats *shape_stats, uint64_t shape)
{
    size_t place = 0;
    return load(shape_stats, shape, &place).follow_score > 0;
}

void shape_stats_note_writer(ShapeStats *shape_stats, uint64_t row, uint64_t session)
{
    if (!shape_stats_is_last_writer(shape_stats, row, session))
        atomic_store_explicit(&shape_stats->last_writers[row % STATS_SLOTS], (uint32_t)session, memory_order_relaxed);
}

bool shape_stats_is_last_writer(const ShapeStats *shape_stats, uint64_t row, uint64_t session)
{
    return atomic_load_explicit(&shape_stats->last_writers[row % STATS_SLOTS], memory_order_relaxed) ==
           (uint32_t)session;
}

/* A read is one word: its time in units of 64 microseconds, which wraps after three days; its session; its value. */
enum { TIME_SHIFT = 32, SESSION_SHIFT = 16, TIME_UNIT = 64 };

static uint64_t word_of(uint64_t session, const Sighting *read)
{
    uint16_t value = (uint16_t)hash_text(read->form, (Text){read->bytes, read->length});
    return read->time / TIME_UNIT << TIME_SHIFT | (uint64_t)(uint16_t)session << SESSION_SHIFT | value;
}

void shape_stats_note_reader(ShapeStats *shape_stats, uint64_t row, uint64_t session, const Sighting *read)
{
    atomic_store_explicit(&shape_stats->last_readers[(row + read->column) % STATS_SLOTS], word_of(session, read),
                          memory_order_relaxed);
}

bool shape_stats_has_newer_read(const ShapeStats *shape_stats, uint64_t row, uint64_t session, const Sighting *read)
{
    uint64_t last =
        atomic_load_explicit(&shape_stats->last_readers[(row + read->column) % STATS_SLOTS], memory_order_relaxed);
    uint64_t own = word_of(session, read);
    return last && (uint16_t)(last >> SESSION_SHIFT) != (uint16_t)session && (uint16_t)last != (uint16_t)own &&
           (int32_t)((last >> TIME_SHIFT) - (own >> TIME_SHIFT)) >= 0;
}

static bool is_other_basis(StatsEntry entry, WrittenValue written)
{
    return entry.basis && written.basis && entry.basis != (uint8_t)written.basis;
}

bool shape_stats_is_reset(const ShapeStats *shape_stats, uint64_t shape, WrittenValue written)
{
    size_t place = 0;
    StatsEntry entry = load(shape_stats, shape, &place);
    if (!written.value || !entry.repeats || entry.has_other_values || entry.value != (uint16_t)written.value)
        return false;
    /* On a pool, an earlier write may have had a read that was not found. */
    bool has_other_bases =
        entry.has_other_bases || is_other_basis(entry, written) || (entry.has_no_basis && !written.is_pooled);
    if (entry.repeats < FEWEST_RESETS)
        return written.is_zero && has_other_bases;
    return has_other_bases || (written.is_zero && written.basis == written.value);
}

void shape_stats_count_value(ShapeStats *shape_stats, uint64_t shape, WrittenValue written)
{
    size_t place = 0;
    StatsEntry entry = load(shape_stats, shape, &place);
    if (entry.has_other_values)
        return;
    if (!entry.repeats)
        entry.value = (uint16_t)written.value;
    entry.has_other_values = !written.value || entry.value != (uint16_t)written.value;
    entry.has_other_bases |= is_other_basis(entry, written);
    entry.has_no_basis |= !written.basis;
    entry.basis = entry.basis ? entry.basis : (uint8_t)written.basis;
    entry.repeats = MIN(entry.repeats + 1U, FEWEST_RESETS) & 3U;
    store(shape_stats, place, entry);
}

void shape_stats_note_failure(ShapeStats *shape_stats, uint64_t shape, uint64_t now)
{
    size_t place = 0;
    StatsEntry entry = load(shape_stats, shape, &place);
    entry.failed_until = (uint32_t)(now / 1000000) + FAILURE_SECONDS;
    store(shape_stats, place, entry);
}

bool shape_stats_has_failed(const ShapeStats *shape_stats, uint64_t shape, uint64_t now)
{
    size_t place = 0;
    return load(shape_stats, shape, &place).failed_until > now / 1000000;
}
