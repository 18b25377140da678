#include "track/learn_writes.h"

#include "base/hash.h"
#include "plan/target.h"
#include "track/engine_state.h"
#include "track/findings.h"
#include "track/sharing.h"

static Sighting own_sighting(const Engine *engine, const Execution *execution, uint64_t column)
{
    return (Sighting){.column = column,
                      .serial = execution->moment,
                      .time = engine->now,
                      .shape = execution->shape->id,
                      .is_own = true};
}

/* Only a value that the verify prelude can spell again. */
static void set_written(Engine *engine, Sighting *sighting, const Column *column, Value value)
{
    Arena *arena = &engine->host->arena;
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

static void note_writer(const Engine *engine, uint64_t row)
{
    shape_stats_note_writer(&engine->host->shared->shape_stats, stats_key_of_row(engine, row), engine->session);
}

void learn_inserted_row(Engine *engine, const Execution *execution, const TableUse *use, uint64_t row)
{
    const Target *target = use->target;
    locks_hold(&engine->transaction.locks, (LockRequest){row, .mode = LOCK_INSERTED}, execution->moment,
               execution->shape);
    if (target->has_watched)
        note_writer(engine, row);
    if (!use->offered)
        return;
    FOR_EACH (guarded, target->guarded, target->guarded_count) {
        if (column_set_has(&target->access->returned, guarded->column->name) || target->table->insert_has_effects)
            continue;
        Sighting sighting = own_sighting(engine, execution, guarded->id);
        set_written(engine, &sighting, guarded->column, use->offered[guarded->column - target->table->columns]);
        read_set_store(&engine->read_set, target->id, row, &sighting, 1);
    }
}

static bool returns_new_key(const Target *target)
{
    const Access *access = target->access;
    const ColumnSet given = {access->offered.columns, access->offered.width, .has_all = !access->offered.columns};
    if (!target->table || (!access->returned.count && !access->returned.has_all))
        return false;
    FOR_EACH (column, target->table->columns, target->table->column_count) {
        if (column->is_unique_key && column_set_has(&access->returned, column->name) &&
            !column_set_has(&given, column->name))
            return true;
    }
    return false;
}

static void learn_insert(Engine *engine, const Execution *execution, const TableUse *use, int64_t count)
{
    const Target *target = use->target;
    bool is_each_inserted =
        use->rows.is_known && (!target->access->may_skip_inserts || count == (int64_t)use->rows.count);
    if (is_each_inserted) {
        FOR_EACH (row, use->rows.items, use->rows.count) {
            /* What was seen under this key was of a row that has gone since. */
            if (read_set_has_rows(&engine->read_set))
                read_set_forget_row(&engine->read_set, row->id, execution->moment);
            learn_inserted_row(engine, execution, use, row->id);
        }
    }
    if (engine->transaction.locks.entries && returns_new_key(target))
        atomic_store_explicit(&engine->transaction.locks.has_new_key, true, memory_order_relaxed);
    if (target->policy.has_guard)
        read_set_note_unlisted(&engine->read_set, target->id, INSERTED_ROWS, 0, COVER_ROW_LOCKS, execution->moment);
}

typedef struct {
    bool is_each_written; /* false: the write may have left it alone */
    const RowKey *named;  /* the row among the use's, or NULL */
} WrittenRow;

static void learn_changed_row(Engine *engine, const Execution *execution, const TableUse *use, uint64_t id,
                              WrittenRow row)
{
    const Target *target = use->target;
    Buffer *sightings = &engine->host->sightings;
    buffer_clear(sightings);
    for (size_t i = 0; i < target->change_count; i++) {
        const Tracked *change = &target->changes[i];
        NewValue value =
            row.named && use->written_by_row[i] ? use->written_by_row[i][row.named - use->rows.items] : use->written[i];
        Sighting sighting = own_sighting(engine, execution, change->id);
        if (value.kind == WRITE_UNCHANGED)
            continue;
        bool is_known = value.value.form != VALUE_UNKNOWN || value.kind == WRITE_OVERWRITE;
        if (row.is_each_written && is_known && (change->is_guarded || use->had_read)) {
            sighting.locked_at = execution->moment;
            sighting.cover = COVER_ROW_LOCKS;
            if (!value.is_cast && !change->column->is_set_by_trigger && !target->table->update_has_effects)
                set_written(engine, &sighting, change->column, value.value);
        }
        BUFFER_PUSH(sightings, sighting);
        sharing_note_write(engine, execution, id, change, &sighting);
    }
    if (target->policy.has_guard)
        read_set_supersede(&engine->read_set, id);
    read_set_store(&engine->read_set, target->id, id, BUFFER_ITEMS(sightings, Sighting),
                   BUFFER_COUNT(sightings, Sighting));
}

static void learn_changes(Engine *engine, const Execution *execution, const TableUse *use, uint64_t kind, int64_t count)
{
    const Target *target = use->target;
    for (size_t i = 0; i < target->change_count; i++) {
        if (use->written[i].kind == WRITE_UNCHANGED)
            continue;
        read_set_note_write(&engine->read_set, target->id, target->changes[i].id, kind, execution->moment);
        if (target->changes[i].is_guarded && kind != target->order.kind)
            sharing_note_gap(engine, execution, target);
    }
    FOR_EACH (row, use->rows.items, use->rows.count) {
        learn_changed_row(engine, execution, use, row->id,
                          (WrittenRow){!target->access->deletes && count == (int64_t)use->rows.count, row});
        lock_history_note_write(&engine->transaction.lock_history, target->id, kind, row->id);
    }
    if (!use->rows.is_known)
        lock_history_note_write(&engine->transaction.lock_history, target->id, 0, 0);
    if (!use->listing || use->owns_listing)
        return;
    bool is_each_written = !target->access->deletes && count == (int64_t)BUFFER_COUNT(&use->listing->rows, ListedRow);
    FOR_EACH_LISTED(row, use->listing)
    FOR_EACH (id, row->ids, target->identity_count)
        if (*id)
            learn_changed_row(engine, execution, use, *id, (WrittenRow){.is_each_written = is_each_written});
}

/* Saving an object that this connection has just made or saved is a write with no read, but no sign of a pool.
 * True if the write was counted, and its statement has been seen to follow a read. */
static bool count_for_pools(Engine *engine, const Execution *execution, const TableUse *use)
{
    ShapeStats *shape_stats = &engine->host->shared->shape_stats;
    uint64_t row = use->rows.items->id;
    bool has_saved = shape_stats_is_last_writer(shape_stats, stats_key_of_row(engine, row), engine->session);
    note_writer(engine, row);
    shape_stats_count_following(shape_stats, stats_key(execution, engine->client.identity_id),
                                use->had_read || use->follows_shared_read);
    if (use->had_read ? use->may_rest_elsewhere && !has_saved : has_saved && !use->follows_shared_read)
        return false;
    return shape_stats_count_write(shape_stats, stats_key(execution, engine->client.identity_id), use->had_read);
}

/* Whoever reviews the log must learn that a write does not always follow its read; in observe mode, also that it never
 * does. */
static void count_overwrite(Engine *engine, const Execution *execution, const TableUse *use)
{
    bool follows_reads = count_for_pools(engine, execution, use);
    if (!use->had_read && (follows_reads || !engine_enforces(engine, use->target->policy.mode)))
        engine_report(engine, execution,
                      &(Verdict){.rule = RULE_UNLOCKED_WRITE,
                                 .action = ACTION_OBSERVED,
                                 .target = use->target,
                                 .column = use->counted,
                                 .read = READ_NONE},
                      NULL);
}

static void count_values(const Engine *engine, const Execution *execution, const TableUse *use)
{
    if (!use->overwrites || !use->written)
        return;
    for (size_t i = 0; i < use->target->change_count; i++) {
        if (use->written[i].kind == WRITE_OVERWRITE && !use->target->changes[i].is_guarded)
            shape_stats_count_value(
                &engine->host->shared->shape_stats,
                stats_key(execution, hash_number(engine->client.identity_id, use->target->changes[i].id)),
                use->overwrites[i]);
    }
}

static void learn_update(Engine *engine, const Execution *execution, const TableUse *use, int64_t count)
{
    const Target *target = use->target;
    uint64_t kind = use->rows.is_known && target->lookup.is_exact ? target->lookup.kind : 0;
    if (target->access->deletes || target->changes_key)
        read_set_note_write(&engine->read_set, target->id, EVERY_COLUMN, use->moves_rows ? 0 : kind, execution->moment);
    if (target->access->deletes) {
        FOR_EACH (row, use->rows.items, use->rows.count)
            read_set_forget_row(&engine->read_set, row->id, execution->moment);
    }
    for (size_t i = 0; use->taken_keys && i < target->identity_count; i++)
        read_set_drop_key(&engine->read_set, use->taken_keys[i]);
    if (use->written)
        learn_changes(engine, execution, use, kind, count);
    if (use->counted)
        count_overwrite(engine, execution, use);
    count_values(engine, execution, use);
}

/* Any column of any row of its tables may have changed. */
static void learn_unread_write(Engine *engine, const Execution *execution, const Target *target)
{
    read_set_note_write(&engine->read_set, target->id, EVERY_COLUMN, 0, execution->moment);
    sharing_note_gap(engine, execution, target);
}

bool learn_writes(Engine *engine, Execution *execution, int64_t rows)
{
    bool has_written = false;
    FOR_EACH (use, execution->uses, execution->use_count) {
        const Target *target = use->target;
        int64_t count = target_writes(target) ? use_row_count(execution, use, rows) : 0;
        bool changes_rows = target->access->updates || target->access->deletes;
        has_written |= count != 0;
        if (count != 0 && changes_rows && execution->is_unread)
            learn_unread_write(engine, execution, target);
        else if (count != 0 && changes_rows)
            learn_update(engine, execution, use, count);
        else if (count != 0)
            learn_insert(engine, execution, use, count);
    }
    return has_written;
}
