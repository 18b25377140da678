#include "state/lock_history.h"

#include <sys/param.h>

enum { MOST_STEPS = 128, MOST_READS = 32, KEPT_SIZE = 2048 };

#define FOR_EACH_READ(read, lock_history) \
    FOR_EACH (read, BUFFER_ITEMS(&(lock_history)->reads, ScoredRead), BUFFER_COUNT(&(lock_history)->reads, ScoredRead))

LockStep *lock_history_find_step(LockHistory *lock_history, uint64_t table, const Shape *shape)
{
    LockStep *steps = BUFFER_ITEMS(&lock_history->steps, LockStep);
    for (size_t i = BUFFER_COUNT(&lock_history->steps, LockStep); i > 0; i--) {
        if (steps[i - 1].table == table && steps[i - 1].shape->id == shape->id)
            return &steps[i - 1];
    }
    return NULL;
}

LockStep *lock_history_take_step(LockHistory *lock_history, uint64_t table, Shape *shape, uint64_t serial,
                                 uint64_t savepoint)
{
    LockStep *step = lock_history_find_step(lock_history, table, shape);
    if (step && step->serial > savepoint)
        return step;
    step = BUFFER_COUNT(&lock_history->steps, LockStep) < MOST_STEPS ? buffer_extend(&lock_history->steps, sizeof *step)
                                                                     : NULL;
    if (step)
        *step = (LockStep){.table = table, .shape = shape_retain(shape), .serial = serial};
    return step;
}

void step_set_label(LockStep *step, const char *label)
{
    memcpy(step->label, label, MIN(strlen(label), sizeof step->label - 1));
}

static void raise_to(SortKey *highest, const SortKey *key)
{
    if (!highest->length || sort_key_compare(key, highest) == ORDER_AFTER)
        *highest = *key;
}

void step_raise_highest(LockStep *step, const SortKey *key)
{
    raise_to(&step->highest, key);
}

void step_confirm_highest(LockStep *step, const SortKey *key)
{
    raise_to(&step->highest, key);
    raise_to(&step->highest_held, key);
}

void lock_history_drop_step(LockHistory *lock_history, LockStep *step)
{
    shape_release(step->shape);
    lock_history->steps.length -= sizeof *step;
    size_t place = (size_t)(step - BUFFER_ITEMS(&lock_history->steps, LockStep));
    memmove(step, step + 1, lock_history->steps.length - place * sizeof *step);
}

void lock_history_release(LockHistory *lock_history, uint64_t released, uint64_t outer)
{
    LockStep *steps = BUFFER_ITEMS(&lock_history->steps, LockStep);
    for (size_t count = BUFFER_COUNT(&lock_history->steps, LockStep); count && steps[count - 1].serial > released;
         count--) {
        LockStep *step = &steps[count - 1];
        FOR_EACH (earlier, steps, count - 1) {
            if (earlier->serial < outer || earlier->table != step->table || earlier->shape->id != step->shape->id)
                continue;
            step_confirm_highest(earlier, &step->highest_held);
            earlier->is_held |= step->is_held;
            earlier->is_timed |= step->is_timed;
            earlier->has_hidden_rows |= step->has_hidden_rows;
            lock_history_drop_step(lock_history, step);
            break;
        }
    }
}

void lock_history_roll_back(LockHistory *lock_history, uint64_t serial)
{
    LockStep *steps = BUFFER_ITEMS(&lock_history->steps, LockStep);
    size_t count = BUFFER_COUNT(&lock_history->steps, LockStep);
    while (count && steps[count - 1].serial >= serial)
        shape_release(steps[--count].shape);
    lock_history->steps.length = count * sizeof *steps;
    if (lock_history->share.shape && lock_history->share.serial >= serial) {
        shape_release(lock_history->share.shape);
        lock_history->share.shape = NULL;
    }
}

void lock_history_add_read(LockHistory *lock_history, const ScoredRead *read)
{
    FOR_EACH_READ (earlier, lock_history) {
        if (earlier->stats_id != read->stats_id)
            continue;
        earlier->kind = earlier->row == read->row ? earlier->kind : 0;
        return;
    }
    if (BUFFER_COUNT(&lock_history->reads, ScoredRead) < MOST_READS)
        BUFFER_PUSH(&lock_history->reads, *read);
}

void lock_history_note_write(LockHistory *lock_history, uint64_t table, uint64_t kind, uint64_t row)
{
    FOR_EACH_READ (read, lock_history)
        read->outcome.wrote_row |= read->table == table && (!kind || kind != read->kind || row == read->row);
}

void lock_history_note_act(LockHistory *lock_history, uint64_t reader_shape)
{
    FOR_EACH_READ (read, lock_history)
        read->outcome.has_act |= read->shape == reader_shape;
}

void lock_history_note_stale_write(LockHistory *lock_history, uint64_t reader_shape)
{
    FOR_EACH_READ (read, lock_history)
        read->outcome.wrote_stale |= read->shape == reader_shape;
}

void lock_history_score_reads(LockHistory *lock_history, ShapeStats *shape_stats, uint64_t now)
{
    FOR_EACH_READ (read, lock_history) {
        read->outcome.open_for = now - read->time;
        shape_stats_count_read(shape_stats, read->stats_id, &read->outcome);
    }
}

void lock_history_clear(LockHistory *lock_history)
{
    lock_history->reads.length = 0;
    lock_history_roll_back(lock_history, 0);
    if (lock_history->steps.capacity + lock_history->reads.capacity > KEPT_SIZE)
        lock_history_free(lock_history);
}

void lock_history_free(LockHistory *lock_history)
{
    lock_history_roll_back(lock_history, 0);
    buffer_free(&lock_history->steps);
    buffer_free(&lock_history->reads);
}
