#include "policy/trail.h"

#include <sys/param.h>

enum { MOST_STEPS = 128, MOST_READS = 32, KEPT_SIZE = 2048 };

#define FOR_EACH_READ(read, trail) \
    FOR_EACH (read, BUFFER_ITEMS(&(trail)->reads, ScoredRead), BUFFER_COUNT(&(trail)->reads, ScoredRead))

Step *trail_find_step(Trail *trail, uint64_t table, const Shape *shape)
{
    Step *steps = BUFFER_ITEMS(&trail->steps, Step);
    for (size_t i = BUFFER_COUNT(&trail->steps, Step); i > 0; i--) {
        if (steps[i - 1].table == table && steps[i - 1].shape->id == shape->id)
            return &steps[i - 1];
    }
    return NULL;
}

Step *trail_take_step(Trail *trail, uint64_t table, Shape *shape, uint64_t serial, uint64_t savepoint)
{
    Step *step = trail_find_step(trail, table, shape);
    if (step && step->serial > savepoint)
        return step;
    step = BUFFER_COUNT(&trail->steps, Step) < MOST_STEPS ? buffer_extend(&trail->steps, sizeof *step) : NULL;
    if (step)
        *step = (Step){.table = table, .shape = shape_retain(shape), .serial = serial};
    return step;
}

void step_set_label(Step *step, const char *label)
{
    memcpy(step->label, label, MIN(strlen(label), sizeof step->label - 1));
}

static void raise_to(SortKey *highest, const SortKey *key)
{
    if (!highest->length || sort_key_compare(key, highest) == ORDER_AFTER)
        *highest = *key;
}

void step_raise_highest(Step *step, const SortKey *key)
{
    raise_to(&step->highest, key);
}

void step_confirm_highest(Step *step, const SortKey *key)
{
    raise_to(&step->highest, key);
    raise_to(&step->highest_held, key);
}

void trail_drop_step(Trail *trail, Step *step)
{
    shape_release(step->shape);
    trail->steps.length -= sizeof *step;
    size_t place = (size_t)(step - BUFFER_ITEMS(&trail->steps, Step));
    memmove(step, step + 1, trail->steps.length - place * sizeof *step);
}

void trail_release(Trail *trail, uint64_t released, uint64_t outer)
{
    Step *steps = BUFFER_ITEMS(&trail->steps, Step);
    for (size_t count = BUFFER_COUNT(&trail->steps, Step); count && steps[count - 1].serial > released; count--) {
        Step *step = &steps[count - 1];
        FOR_EACH (earlier, steps, count - 1) {
            if (earlier->serial < outer || earlier->table != step->table || earlier->shape->id != step->shape->id)
                continue;
            step_confirm_highest(earlier, &step->highest_held);
            earlier->is_held |= step->is_held;
            earlier->is_timed |= step->is_timed;
            earlier->has_hidden_rows |= step->has_hidden_rows;
            trail_drop_step(trail, step);
            break;
        }
    }
}

void trail_roll_back(Trail *trail, uint64_t serial)
{
    Step *steps = BUFFER_ITEMS(&trail->steps, Step);
    size_t count = BUFFER_COUNT(&trail->steps, Step);
    while (count && steps[count - 1].serial >= serial)
        shape_release(steps[--count].shape);
    trail->steps.length = count * sizeof *steps;
    if (trail->share.shape && trail->share.serial >= serial) {
        shape_release(trail->share.shape);
        trail->share.shape = NULL;
    }
}

void trail_add_read(Trail *trail, const ScoredRead *read)
{
    FOR_EACH_READ (earlier, trail) {
        if (earlier->habit != read->habit)
            continue;
        earlier->kind = earlier->row == read->row ? earlier->kind : 0;
        return;
    }
    if (BUFFER_COUNT(&trail->reads, ScoredRead) < MOST_READS)
        BUFFER_PUSH(&trail->reads, *read);
}

void trail_note_write(Trail *trail, uint64_t table, uint64_t kind, uint64_t row)
{
    FOR_EACH_READ (read, trail)
        read->outcome.wrote_row |= read->table == table && (!kind || kind != read->kind || row == read->row);
}

void trail_note_stale_write(Trail *trail, uint64_t reader_shape)
{
    FOR_EACH_READ (read, trail)
        read->outcome.wrote_stale |= read->shape == reader_shape;
}

void trail_finish(Trail *trail, Habits *habits, uint64_t now)
{
    FOR_EACH_READ (read, trail) {
        read->outcome.open_for = now - read->time;
        habits_count_read(habits, read->habit, read->is_guarded, &read->outcome);
    }

    trail->reads.length = 0;
    trail_roll_back(trail, 0);
    if (trail->steps.capacity + trail->reads.capacity > KEPT_SIZE)
        trail_free(trail);
}

void trail_free(Trail *trail)
{
    trail_roll_back(trail, 0);
    buffer_free(&trail->steps);
    buffer_free(&trail->reads);
}
