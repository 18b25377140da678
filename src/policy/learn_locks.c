/* Which locks a reply proves: only rows that were returned or counted are held. */
#include "policy/listing.h"
#include "policy/operands.h"
#include "policy/verify.h"

#include <stdlib.h>

static void hold(Warden *warden, const Run *run, uint64_t what, LockMode mode)
{
    locks_hold(&warden->locks, (LockRequest){what, .mode = mode}, run->moment, run->shape);
}

void learn_locked_row(Warden *warden, const Run *run, const Use *use, const Key *key, const RowKey *row, LockMode mode)
{
    hold(warden, run, row->id, mode);
    bool is_new = !(locks_find(&warden->locks, row->id).held & LOCK_BIT(LOCK_INSERTED));
    bool is_ordered = key->kind == use->target->order.kind && key->is_exact;
    Step *step = is_ordered && is_new ? trail_find_step(&warden->trail, use->target->id, run->shape) : NULL;
    if (!step)
        return;
    SortKey place;
    sort_key_make(&place, key->columns, row->parts, key->count);
    step_confirm_highest(step, &place);
    step->has_hidden_rows = false;
}

static void settle_rows(Warden *warden, const Run *run, const Use *use, LockMode mode, int64_t count)
{
    const Access *access = use->target->access;
    bool takes_all = use->target->has_only_keys && !access->never_waits && !access->is_limited &&
                     (access->is_top_level || target_writes(use->target)) && run->facts->kind == STATEMENT_QUERY;
    FOR_EACH (row, use->rows.items, use->rows.count) {
        if (count == (int64_t)use->rows.count)
            learn_locked_row(warden, run, use, &use->target->lookup, row, mode);
        else if (count == 0)
            locks_miss(&warden->locks, (LockRequest){row->id, .mode = mode}, run->serial);
        else if (takes_all)
            locks_presume(&warden->locks, (LockRequest){row->id, .mode = mode});
    }
    Step *step = trail_find_step(&warden->trail, use->target->id, run->shape);
    /* Rows that it asked for and did not get have no place in the order. */
    if (step && step->asked_at == run->serial)
        step->highest = step->highest_held;
    if (step && count != 0) {
        step->time = step->is_held ? step->time : warden->now;
        step->is_held = true;
    } else if (step && !step->is_held && step->serial == run->serial && run->facts->kind != STATEMENT_DECLARE) {
        /* It found nothing, so it has no place in the order. */
        trail_drop_step(&warden->trail, step);
    }
}

/* A join can give one row twice and another not at all, so only a count of one, or of a write, proves each key. */
static int64_t proving_count(const Run *run, const Use *use, int64_t rows)
{
    int64_t count = use_row_count(run, use, rows);
    bool counts_rows = target_writes(use->target) || run->facts->access_count == 1;
    return count > 1 && !counts_rows ? ROWS_UNCOUNTED : count;
}

static void note_shared_parents(Warden *warden, const Run *run, const Target *target)
{
    Step *share = &warden->trail.share;
    FOR_EACH (parent, target->parents, target->parent_count) {
        if (share->shape || !parent->is_named)
            continue;
        *share = (Step){.shape = shape_retain(run->shape), .serial = run->moment};
        step_set_label(share, parent->label);
    }
}

static bool overwrites(const Use *use, uint64_t column)
{
    for (size_t i = 0; use->written && i < use->target->change_count; i++)
        if (use->target->changes[i].id == column)
            return use->written[i].kind >= WRITE_RECOUNT;
    return false;
}

/* It locked rows that are not known by key, and left these guarded columns of theirs unread. */
static void note_blind_locks(Warden *warden, const Run *run, const Use *use)
{
    const Target *target = use->target;
    if ((use->rows.is_known && target->lookup.is_exact) ||
        (use->first_shown && !use->has_unnamed_rows && !warden->locks.is_full))
        return;
    FOR_EACH (column, target->unshown, target->unshown_count)
        if (!overwrites(use, *column))
            memory_note_unlisted(&warden->memory, target->id, *column + LOCKED_ROWS, 0, COVER_ROW_LOCKS, run->moment);
}

void learn_locks(Warden *warden, Run *run, int64_t rows)
{
    if (!run->plan->locks)
        return;
    /* Table locks and those of foreign keys do not depend on which rows there were. */
    FOR_EACH (request, run->requests, run->request_count) {
        if (request->mode > LOCK_INSERTED || (request->mode == LOCK_KEY_SHARE && run->plan->writes && rows != 0))
            hold(warden, run, request->what, request->mode);
    }
    FOR_EACH (use, run->uses, run->use_count) {
        if (use->row_lock)
            settle_rows(warden, run, use, use->row_lock, proving_count(run, use, rows));
        if (use->row_lock >= LOCK_SHARE && use_row_count(run, use, rows) != 0)
            note_blind_locks(warden, run, use);
        if (rows != 0)
            note_shared_parents(warden, run, use->target);
    }
}

static void learn_key(Warden *warden, const Run *run, const Use *use, const Key *key, const Text *fields)
{
    Arena *arena = &warden->host->arena;
    Value *parts = ARENA_NEW(arena, Value, key->count);
    for (size_t i = 0; i < key->count; i++) {
        parts[i] = key_canonical(value_of_field(fields[i], false, 0), key->columns[i], arena);
        if (parts[i].form != VALUE_TEXT)
            return;
    }
    learn_locked_row(warden, run, use, key, &(RowKey){row_id(key, parts), parts}, LOCK_NO_KEY_UPDATE);
}

void warden_prelude_row(Warden *warden, Run *run, Prelude *prelude, const Text *fields, size_t count)
{
    prelude->rows++;
    const Check *check = prelude->kind == PRELUDE_COMPARE && count ? verify_find_check(prelude, fields[0]) : NULL;
    if (check && !prelude->has_differed) {
        prelude->has_differed = true;
        warden_report(warden, run, &check->verdict, prelude);
    }
    if (prelude->kind == PRELUDE_LIST)
        listing_add_row(run, prelude->use, fields, count);
    if (prelude->kind == PRELUDE_XID && count && fields[0].data)
        warden->memory.effects.first_xid = (uint32_t)strtoul(arena_text(&run->arena, fields[0]), NULL, 10);
    if (prelude->kind != PRELUDE_LOCK)
        return;
    const Target *target = prelude->use->target;
    arena_clear(&warden->host->arena);
    if (count >= target->lookup.count && prelude->use->rows.count > 1)
        learn_key(warden, run, prelude->use, &target->lookup, fields);
    if (count == target->lookup.count + target->order.count && target->order.count)
        learn_key(warden, run, prelude->use, &target->order, fields + target->lookup.count);
}

void warden_prelude_done(Warden *warden, Run *run, Prelude *prelude)
{
    reuse_confirm(&warden->reuse, prelude);
    if (prelude->kind == PRELUDE_LIST)
        listing_finish(prelude->use);
    if (run == warden->probe) {
        run->has_finished = true;
        return;
    }
    transaction_start(&warden->confirmed);
    if (prelude->kind == PRELUDE_LOCK) {
        settle_rows(warden, run, prelude->use, LOCK_NO_KEY_UPDATE, (int64_t)prelude->rows);
        FOR_EACH (row, prelude->use->rows.items, prelude->use->rows.count)
            locks_miss(&warden->locks, (LockRequest){row->id, .mode = LOCK_NO_KEY_UPDATE}, run->serial);
        FOR_EACH (request, run->requests, run->request_count) {
            if (request->mode == LOCK_TABLE_ROW_SHARE)
                hold(warden, run, request->what, request->mode);
        }
    }
    if (prelude->verdict.target && prelude->rows && !prelude->has_differed)
        warden_report(warden, run, &prelude->verdict, prelude);
}
