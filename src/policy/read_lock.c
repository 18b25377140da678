/* Locks a plain keyed read ahead of time, so that the overwrite that follows cannot conflict. In doubt the read is left
 * alone: verify is the safety net. */
#include "policy/prelude.h"

static bool is_lockable_read(const Case *subject, const Use *use)
{
    const Target *target = use->target;
    return target->seen_count && !target->row_lock && target->lookup.is_unique && use->rows.count &&
           case_may_lock(subject, target) && key_is_readable(&target->lookup);
}

static bool wants_lock(const Case *subject, Use *use)
{
    const Warden *warden = subject->warden;
    const Target *target = use->target;
    if (target->policy.strategy == STRATEGY_OPTIMISTIC)
        return false;
    if (target->policy.strategy == STRATEGY_PESSIMISTIC && target->sees_guarded)
        return true;
    use->is_scored = true;
    return habits_locks_read(&warden->host->shared->habits, habit_of(subject->run, warden->login_id ^ target->id),
                             target->sees_guarded);
}

static bool holds_all_rows(const Warden *warden, const Use *use)
{
    FOR_EACH (row, use->rows.items, use->rows.count) {
        if (!lock_stops_writers(locks_find(&warden->locks, row->id).held))
            return warden_holds_table(warden, use->target);
    }
    return true;
}

Need judge_read_locks(Case *subject)
{
    const Warden *warden = subject->warden;
    Run *run = subject->run;
    if (warden->predicted.status != TRANSACTION_OPEN || transaction_has_snapshot(&warden->predicted) ||
        !case_is_enforced(subject) || run->plan->writes || run->is_wrapped || run->facts->kind != STATEMENT_QUERY ||
        warden->now < warden->spares_reads_until)
        return NEED_NOTHING;
    FOR_EACH (use, run->uses, run->use_count) {
        if (!is_lockable_read(subject, use) || !wants_lock(subject, use))
            continue;
        if (warden_awaits_boundary(warden))
            return NEED_REPLIES;
        use->is_read_locked = !holds_all_rows(warden, use);
    }
    return NEED_NOTHING;
}

static const Column *first_reason(const Target *target)
{
    FOR_EACH (seen, target->seen, target->seen_count) {
        if (seen->is_guarded == target->sees_guarded)
            return seen->column;
    }
    return NULL;
}

/* It gives the lookup key of each row, and then the primary key if that is another. */
Need add_read_locks(Case *subject)
{
    FOR_EACH (use, subject->run->uses, subject->run->use_count) {
        if (!use->is_read_locked)
            continue;
        const Target *target = use->target;
        PreludeWriter writer = prelude_begin(subject, target);
        prelude_put(&writer, "SELECT ");
        prelude_put_columns(&writer, &target->lookup);
        if (!target->lookup.is_primary && key_is_readable(&target->primary)) {
            prelude_put(&writer, ", ");
            prelude_put_columns(&writer, &target->primary);
        }
        prelude_put_from(&writer);
        prelude_put(&writer, " WHERE ");
        prelude_put_rows(&writer, &target->lookup, use->rows.items, use->rows.count);
        prelude_put_locking(&writer, LOCK_NO_KEY_UPDATE, use->rows.count > 1, use->skips_taken_rows);
        Prelude *prelude = prelude_finish(&writer, PRELUDE_LOCK, use);
        if (prelude)
            prelude->verdict = (Verdict){
                .rule = RULE_UNLOCKED_READ, .action = ACTION_LOCKED, .target = target, .column = first_reason(target)};
    }
    return NEED_NOTHING;
}
