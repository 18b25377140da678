#include "track/learn_locks.h"

#include "track/engine_state.h"

static void hold(Engine *engine, const Execution *execution, uint64_t what, LockMode mode)
{
    locks_hold(&engine->transaction.locks, (LockRequest){what, .mode = mode}, execution->moment, execution->shape);
}

/* `SELECT count(*) FROM (... WHERE id = 1 AND n > 5 FOR UPDATE)` gives a row whether or not it has locked one. */
static bool may_have_missed(const TableUse *use)
{
    return use->row_lock && use->target->access->is_summarised && !use->target->has_only_keys;
}

void learn_locked_row(Engine *engine, const Execution *execution, const TableUse *use, const KeyColumns *key,
                      const RowKey *row, LockMode mode)
{
    if (may_have_missed(use))
        return;
    hold(engine, execution, row->id, mode);
    bool is_new = !(locks_find(&engine->transaction.locks, row->id).held & LOCK_BIT(LOCK_INSERTED));
    bool is_ordered = key->kind == use->target->order.kind && key->is_exact;
    LockStep *step = is_ordered && is_new
                         ? lock_history_find_step(&engine->transaction.lock_history, use->target->id, execution->shape)
                         : NULL;
    if (!step)
        return;
    SortKey place;
    sort_key_make(&place, key->columns, row->parts, key->count);
    step_confirm_highest(step, &place);
    step->has_hidden_rows = false;
}

static void hold_step(const Engine *engine, LockStep *step)
{
    if (!step || step->is_held)
        return;
    step->time = engine->now;
    step->is_held = true;
}

static bool has_only_own_rows(const Engine *engine, const TableUse *use)
{
    FOR_EACH (row, use->rows.items, use->rows.count)
        if (!(locks_find(&engine->transaction.locks, row->id).held & LOCK_BIT(LOCK_INSERTED)))
            return false;
    return use->rows.count > 0;
}

static void settle_rows(Engine *engine, const Execution *execution, const TableUse *use, LockMode mode, int64_t count)
{
    const Access *access = use->target->access;
    bool takes_all = use->target->has_only_keys && !access->never_waits && !access->is_limited &&
                     !use->target->table->has_row_security && (access->is_top_level || target_writes(use->target)) &&
                     execution->facts->kind == STATEMENT_QUERY;
    FOR_EACH (row, use->rows.items, use->rows.count) {
        if (count == (int64_t)use->rows.count)
            learn_locked_row(engine, execution, use, &use->target->lookup, row, mode);
        else if (count == 0)
            locks_miss(&engine->transaction.locks, (LockRequest){row->id, .mode = mode}, execution->serial);
        else if (takes_all)
            locks_presume(&engine->transaction.locks, (LockRequest){row->id, .mode = mode});
    }
    LockStep *step = lock_history_find_step(&engine->transaction.lock_history, use->target->id, execution->shape);
    /* Rows that it asked for and did not get have no place in the order. */
    if (step && step->asked_at == execution->serial)
        step->highest = step->highest_held;
    /* `SELECT count(*) FROM (... FOR UPDATE)` may have locked nothing, which is no place in the order of tables. */
    if (step && use->row_lock && access->is_summarised)
        step->rank = 0;
    if (step && count != 0 && !has_only_own_rows(engine, use)) {
        hold_step(engine, step);
    } else if (step && !step->is_held && step->serial == execution->serial &&
               execution->facts->kind != STATEMENT_DECLARE) {
        /* It found nothing that another could want, so it has no place in the order. */
        lock_history_drop_step(&engine->transaction.lock_history, step);
    }
}

/* A join can give one row twice and another not at all, so only a count of one, or of a write, proves each key. */
static int64_t proving_count(const Execution *execution, const TableUse *use, int64_t rows)
{
    int64_t count = use_row_count(execution, use, rows);
    bool counts_rows = target_writes(use->target) || execution->facts->access_count == 1;
    return count > 1 && !counts_rows ? ROWS_UNCOUNTED : count;
}

static void note_shared_parents(Engine *engine, const Execution *execution, const Target *target)
{
    LockStep *share = &engine->transaction.lock_history.share;
    FOR_EACH (parent, target->parents, target->parent_count) {
        if (share->shape || !parent->is_named)
            continue;
        *share = (LockStep){.shape = shape_retain(execution->shape), .serial = execution->moment};
        step_set_label(share, parent->label);
    }
}

static bool overwrites(const TableUse *use, uint64_t column)
{
    for (size_t i = 0; use->written && i < use->target->change_count; i++)
        if (use->target->changes[i].id == column)
            return write_can_be_stale(use->written[i].kind);
    return false;
}

/* It locked rows that are not known by key, and left these guarded columns of theirs unread. */
static void note_blind_locks(Engine *engine, const Execution *execution, const TableUse *use)
{
    const Target *target = use->target;
    bool are_known = (use->rows.is_known && target->lookup.is_exact) ||
                     (use->first_shown && !use->has_unnamed_rows && !engine->transaction.locks.is_full);
    if (are_known && !may_have_missed(use))
        return;
    FOR_EACH (column, target->unshown, target->unshown_count)
        if (!overwrites(use, *column))
            read_set_note_unlisted(&engine->read_set, target->id, *column + LOCKED_ROWS, 0, COVER_ROW_LOCKS,
                                   execution->moment);
}

void learn_locks(Engine *engine, Execution *execution, int64_t rows)
{
    if (!execution->plan->locks)
        return;
    /* Table locks and those of foreign keys do not depend on which rows there were. */
    FOR_EACH (request, execution->decision.requests, execution->decision.request_count) {
        if (lock_mode_is_of_table(request->mode) ||
            (request->mode == LOCK_KEY_SHARE && execution->plan->writes && rows != 0))
            hold(engine, execution, request->what, request->mode);
    }
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (use->row_lock)
            settle_rows(engine, execution, use, use->row_lock, proving_count(execution, use, rows));
        if (lock_mode_stops_writers(use->row_lock) && use_row_count(execution, use, rows) != 0)
            note_blind_locks(engine, execution, use);
        if (execution->facts->kind == STATEMENT_LOCK_TABLE)
            hold_step(engine,
                      lock_history_find_step(&engine->transaction.lock_history, use->target->id, execution->shape));
        if (rows != 0)
            note_shared_parents(engine, execution, use->target);
    }
}

static void learn_key(Engine *engine, const Execution *execution, const TableUse *use, const KeyColumns *key,
                      const Text *fields)
{
    Arena *arena = &engine->host->arena;
    Value *parts = ARENA_NEW(arena, Value, key->count);
    for (size_t i = 0; i < key->count; i++) {
        parts[i] = key_canonical(value_of_field(fields[i], false, 0), key->columns[i], arena);
        if (parts[i].form != VALUE_TEXT)
            return;
    }
    learn_locked_row(engine, execution, use, key, &(RowKey){row_id(key, parts), parts}, LOCK_NO_KEY_UPDATE);
}

void learn_read_lock_row(Engine *engine, const Execution *execution, const Prelude *prelude, const Text *fields,
                         size_t count)
{
    const Target *target = prelude->use->target;
    arena_clear(&engine->host->arena);
    if (count >= target->lookup.count && prelude->use->rows.count > 1)
        learn_key(engine, execution, prelude->use, &target->lookup, fields);
    if (count == target->lookup.count + target->order.count && target->order.count)
        learn_key(engine, execution, prelude->use, &target->order, fields + target->lookup.count);
}

void learn_read_lock_done(Engine *engine, const Execution *execution, const Prelude *prelude)
{
    settle_rows(engine, execution, prelude->use, LOCK_NO_KEY_UPDATE, (int64_t)prelude->rows);
    FOR_EACH (row, prelude->use->rows.items, prelude->use->rows.count)
        locks_miss(&engine->transaction.locks, (LockRequest){row->id, .mode = LOCK_NO_KEY_UPDATE}, execution->serial);
    FOR_EACH (request, execution->decision.requests, execution->decision.request_count) {
        if (request->mode == LOCK_TABLE_ROW_SHARE)
            hold(engine, execution, request->what, request->mode);
    }
}
