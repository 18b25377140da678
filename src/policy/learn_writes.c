/* What a connection's own write does to its memory: watched values are forgotten, and a guarded value that was written
 * plainly is remembered. */
#include "policy/judge.h"
#include "policy/target.h"

static Sighting own_sighting(const Warden *warden, const Run *run, uint64_t column)
{
    return (Sighting){
        .column = column, .serial = run->moment, .time = warden->now, .shape = run->shape->id, .is_own = true};
}

/* Only a value that the verify prelude can spell again. */
static void set_written(Warden *warden, Sighting *sighting, const Column *column, Value value)
{
    Arena *arena = &warden->host->arena;
    arena_clear(arena);
    if (key_is_number(column)) {
        value.type = value.type ? value.type : column->type;
        bool would_round_twice = column->type_class == TYPE_INEXACT && value.form == VALUE_BINARY;
        value = would_round_twice ? (Value){.form = VALUE_UNKNOWN} : key_canonical_number(value, arena);
    } else {
        value = key_is_exact(column) ? key_canonical(value, column, arena) : (Value){.form = VALUE_UNKNOWN};
    }
    if (value.bytes.length > SIGHTING_BYTES)
        return;
    sighting_set_value(sighting, value);
    if (value.form == VALUE_TEXT)
        sighting->form = SEEN_WRITTEN;
}

void learn_inserted_row(Warden *warden, const Run *run, const Use *use, uint64_t row)
{
    const Target *target = use->target;
    locks_hold(&warden->locks, (LockRequest){row, LOCK_INSERTED}, run->moment, run->shape);
    FOR_EACH (guarded, target->guarded, use->offered ? target->guarded_count : 0) {
        if (column_set_has(&target->access->returned, guarded->column->name))
            continue;
        Sighting sighting = own_sighting(warden, run, guarded->id);
        set_written(warden, &sighting, guarded->column, use->offered[guarded->column - target->table->columns]);
        memory_store(&warden->memory, target->id, row, &sighting, 1);
    }
}

static void learn_insert(Warden *warden, const Run *run, const Use *use, int64_t count)
{
    const Target *target = use->target;
    bool is_each_inserted = use->rows.is_known && target->lookup.is_unique &&
                            (!target->access->may_skip_inserts || count == (int64_t)use->rows.count);
    FOR_EACH (row, use->rows.items, is_each_inserted ? use->rows.count : 0) {
        learn_inserted_row(warden, run, use, row->id);
        /* What was seen under this key was of a row that has gone since. */
        memory_forget_row(&warden->memory, row->id, run->moment);
    }
    if (memory_has_rows(&warden->memory))
        memory_note_write(&warden->memory, target->id, INSERTED_ROWS, 0, run->moment);
    if (!target->policy.has_guard)
        return;
    Coverage coverage = run->facts->output_count ? learn_coverage(run, use) : (Coverage){.serial = run->moment};
    if (is_each_inserted && target->lookup.is_exact && !warden->locks.is_full)
        coverage.kinds[0] = target->lookup.kind;
    memory_cover(&warden->memory, target->id, INSERTED_ROWS, &coverage);
}

static void learn_changes(Warden *warden, const Run *run, const Use *use, uint64_t kind, bool is_each_written)
{
    const Target *target = use->target;
    Buffer *sightings = &warden->host->sightings;
    buffer_clear(sightings);
    for (size_t i = 0; i < target->change_count; i++) {
        const Tracked *change = &target->changes[i];
        Sighting sighting = own_sighting(warden, run, change->id);
        sighting.follows_read = use->had_read;
        if (change->is_guarded && is_each_written && change->assignment->kind != ASSIGN_RELATIVE) {
            sighting.locked_at = run->moment;
            set_written(warden, &sighting, change->column, use->written[i]);
        }
        BUFFER_PUSH(sightings, sighting);
        memory_note_write(&warden->memory, target->id, change->id, kind, run->moment);
    }
    FOR_EACH (row, use->rows.items, use->rows.count) {
        memory_store(&warden->memory, target->id, row->id, BUFFER_ITEMS(sightings, Sighting),
                     BUFFER_COUNT(sightings, Sighting));
        trail_note_write(&warden->trail, target->id, kind, row->id);
    }
    if (!use->rows.is_known)
        trail_note_write(&warden->trail, target->id, 0, 0);
}

/* Saving an object twice makes a write with no read, but no sign of a pool. */
static void count_for_pools(Warden *warden, const Run *run, const Use *use)
{
    Habits *habits = &warden->host->shared->habits;
    uint64_t habit = habit_of(run, warden->identity_id);
    bool was_last = habits_touch_row(habits, use->rows.items->id, warden->session);
    if (!use->had_read && use->follows_read && was_last)
        return;
    /* Whoever reviews the log must learn that this write does not always follow its read. */
    if (habits_count_write(habits, habit, use->had_read) && !use->had_read)
        warden_report(warden, run,
                      &(Verdict){.rule = RULE_UNLOCKED_WRITE,
                                 .action = ACTION_OBSERVED,
                                 .target = use->target,
                                 .column = use->counted,
                                 .read = READ_NONE},
                      NULL);
}

static void learn_update(Warden *warden, const Run *run, const Use *use, int64_t count)
{
    const Target *target = use->target;
    uint64_t kind = use->rows.is_known && target->lookup.is_exact ? target->lookup.kind : 0;
    if (target->access->deletes || target->changes_key) {
        memory_note_write(&warden->memory, target->id, EVERY_COLUMN, use->moves_rows ? 0 : kind, run->moment);
    }
    FOR_EACH (row, use->rows.items, target->access->deletes ? use->rows.count : 0)
        memory_forget_row(&warden->memory, row->id, run->moment);
    bool is_each_written = !target->access->deletes && (target->lookup.is_unique ? count == (int64_t)use->rows.count
                                                                                 : count > 0 && use->rows.count == 1);
    if (use->written)
        learn_changes(warden, run, use, kind, is_each_written);
    if (use->counted)
        count_for_pools(warden, run, use);
}

bool learn_writes(Warden *warden, Run *run, int64_t rows)
{
    bool has_written = false;
    FOR_EACH (use, run->uses, run->use_count) {
        const Target *target = use->target;
        int64_t count = target_writes(target) ? use_row_count(run, use, rows) : 0;
        has_written |= count != 0;
        if (count == 0 && target->checked && target->lookup.is_unique)
            warden_report(warden, run,
                          &(Verdict){.rule = RULE_VERSION_CONFLICT,
                                     .action = ACTION_OBSERVED,
                                     .target = target,
                                     .column = target->checked},
                          NULL);
        else if (count != 0 && (target->access->updates || target->access->deletes))
            learn_update(warden, run, use, count);
        else if (count != 0)
            learn_insert(warden, run, use, count);
    }
    return has_written;
}
