/* What a connection's own write does to its memory: a constant that it wrote is remembered, and any other new value is
 * not known. */
#include "base/hash.h"
#include "policy/judge.h"
#include "policy/listing.h"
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

static void note_writer(const Warden *warden, uint64_t row)
{
    habits_note_writer(&warden->host->shared->habits, habit_of_row(warden, row), warden->session);
}

void learn_inserted_row(Warden *warden, const Run *run, const Use *use, uint64_t row)
{
    const Target *target = use->target;
    locks_hold(&warden->locks, (LockRequest){row, .mode = LOCK_INSERTED}, run->moment, run->shape);
    if (target->has_watched)
        note_writer(warden, row);
    if (!use->offered)
        return;
    FOR_EACH (guarded, target->guarded, target->guarded_count) {
        if (column_set_has(&target->access->returned, guarded->column->name) || target->table->insert_has_effects)
            continue;
        Sighting sighting = own_sighting(warden, run, guarded->id);
        set_written(warden, &sighting, guarded->column, use->offered[guarded->column - target->table->columns]);
        memory_store(&warden->memory, target->id, row, &sighting, 1);
    }
}

static void learn_insert(Warden *warden, const Run *run, const Use *use, int64_t count)
{
    const Target *target = use->target;
    bool is_each_inserted =
        use->rows.is_known && (!target->access->may_skip_inserts || count == (int64_t)use->rows.count);
    if (is_each_inserted) {
        FOR_EACH (row, use->rows.items, use->rows.count) {
            /* What was seen under this key was of a row that has gone since. */
            if (memory_has_rows(&warden->memory))
                memory_forget_row(&warden->memory, row->id, run->moment);
            learn_inserted_row(warden, run, use, row->id);
        }
    }
    if (target->policy.has_guard)
        memory_note_unlisted(&warden->memory, target->id, INSERTED_ROWS, 0, COVER_ROW_LOCKS, run->moment);
}

typedef struct {
    bool is_each_written; /* false: the write may have left it alone */
    const RowKey *named;  /* the row among the use's, or NULL */
} WrittenRow;

static void learn_changed_row(Warden *warden, const Run *run, const Use *use, uint64_t id, WrittenRow row)
{
    const Target *target = use->target;
    Buffer *sightings = &warden->host->sightings;
    buffer_clear(sightings);
    for (size_t i = 0; i < target->change_count; i++) {
        const Tracked *change = &target->changes[i];
        NewValue value =
            row.named && use->written_by_row[i] ? use->written_by_row[i][row.named - use->rows.items] : use->written[i];
        Sighting sighting = own_sighting(warden, run, change->id);
        if (value.kind == WRITE_UNCHANGED)
            continue;
        bool is_known = value.value.form != VALUE_UNKNOWN || value.kind == WRITE_OVERWRITE;
        if (row.is_each_written && is_known && (change->is_guarded || use->had_read)) {
            sighting.locked_at = run->moment;
            sighting.cover = COVER_ROW_LOCKS;
            if (!value.is_cast && !change->column->is_set_by_trigger && !target->table->update_has_effects)
                set_written(warden, &sighting, change->column, value.value);
        }
        BUFFER_PUSH(sightings, sighting);
    }
    if (target->policy.has_guard)
        memory_supersede(&warden->memory, id);
    memory_store(&warden->memory, target->id, id, BUFFER_ITEMS(sightings, Sighting), BUFFER_COUNT(sightings, Sighting));
}

static void learn_changes(Warden *warden, const Run *run, const Use *use, uint64_t kind, int64_t count)
{
    const Target *target = use->target;
    for (size_t i = 0; i < target->change_count; i++) {
        if (use->written[i].kind != WRITE_UNCHANGED)
            memory_note_write(&warden->memory, target->id, target->changes[i].id, kind, run->moment);
    }
    FOR_EACH (row, use->rows.items, use->rows.count) {
        learn_changed_row(warden, run, use, row->id,
                          (WrittenRow){!target->access->deletes && count == (int64_t)use->rows.count, row});
        trail_note_write(&warden->trail, target->id, kind, row->id);
    }
    if (!use->rows.is_known)
        trail_note_write(&warden->trail, target->id, 0, 0);
    if (!use->listing || use->owns_listing)
        return;
    bool is_each_written = !target->access->deletes && count == (int64_t)BUFFER_COUNT(&use->listing->rows, ListedRow);
    FOR_EACH_LISTED(row, use->listing)
    FOR_EACH (id, row->ids, target->identity_count)
        if (*id)
            learn_changed_row(warden, run, use, *id, (WrittenRow){.is_each_written = is_each_written});
}

/* Saving an object that this connection has just made or saved is a write with no read, but no sign of a pool. */
static void count_for_pools(Warden *warden, const Run *run, const Use *use)
{
    Habits *habits = &warden->host->shared->habits;
    uint64_t row = use->rows.items->id;
    bool has_saved = habits_is_last_writer(habits, habit_of_row(warden, row), warden->session);
    note_writer(warden, row);
    if (use->had_read ? use->may_rest_elsewhere && !has_saved : has_saved)
        return;
    /* Whoever reviews the log must learn that this write does not always follow its read. */
    if (habits_count_write(habits, habit_of(run, warden->identity_id), use->had_read) && !use->had_read)
        warden_report(warden, run,
                      &(Verdict){.rule = RULE_UNLOCKED_WRITE,
                                 .action = ACTION_OBSERVED,
                                 .target = use->target,
                                 .column = use->counted,
                                 .read = READ_NONE},
                      NULL);
}

static void count_values(const Warden *warden, const Run *run, const Use *use)
{
    for (size_t i = 0; use->overwrites && i < use->target->change_count; i++) {
        if (use->written[i].kind == WRITE_OVERWRITE && !use->target->changes[i].is_guarded)
            habits_count_value(&warden->host->shared->habits,
                               habit_of(run, hash_number(warden->identity_id, use->target->changes[i].id)),
                               use->overwrites[i]);
    }
}

static void learn_update(Warden *warden, const Run *run, const Use *use, int64_t count)
{
    const Target *target = use->target;
    uint64_t kind = use->rows.is_known && target->lookup.is_exact ? target->lookup.kind : 0;
    if (target->access->deletes || target->changes_key)
        memory_note_write(&warden->memory, target->id, EVERY_COLUMN, use->moves_rows ? 0 : kind, run->moment);
    if (target->access->deletes) {
        FOR_EACH (row, use->rows.items, use->rows.count)
            memory_forget_row(&warden->memory, row->id, run->moment);
    }
    if (use->written)
        learn_changes(warden, run, use, kind, count);
    if (use->counted)
        count_for_pools(warden, run, use);
    count_values(warden, run, use);
}

/* Any column of any row of its tables may have changed. */
static void learn_unread_write(Warden *warden, const Run *run, const Target *target)
{
    memory_note_write(&warden->memory, target->id, EVERY_COLUMN, 0, run->moment);
}

bool learn_writes(Warden *warden, Run *run, int64_t rows)
{
    bool has_written = false;
    FOR_EACH (use, run->uses, run->use_count) {
        const Target *target = use->target;
        int64_t count = target_writes(target) ? use_row_count(run, use, rows) : 0;
        bool changes_rows = target->access->updates || target->access->deletes;
        has_written |= count != 0;
        if (count == 0 && target->checked && target->lookup.count)
            warden_report(warden, run,
                          &(Verdict){.rule = RULE_VERSION_CONFLICT,
                                     .action = ACTION_OBSERVED,
                                     .target = target,
                                     .column = target->checked},
                          NULL);
        else if (count != 0 && changes_rows && run->is_unread)
            learn_unread_write(warden, run, target);
        else if (count != 0 && changes_rows)
            learn_update(warden, run, use, count);
        else if (count != 0)
            learn_insert(warden, run, use, count);
    }
    return has_written;
}
