/* Locks a plain keyed read ahead of time, so that the overwrite that follows cannot conflict. In doubt the read is left
 * alone: verify is the safety net. */
#include "policy/prelude.h"

/* A lock applies the table's UPDATE policy, which may fail or hide rows. And it takes just the rows that the read
 * gives. */
static bool is_lockable_read(const Case *subject, const Use *use)
{
    const Target *target = use->target;
    if (!target->reason_to_lock || target->row_lock || !use->rows.count || !case_may_lock(subject, target) ||
        target->table->has_row_security || target->access->is_outer_nullable ||
        (target->access->is_limited && use->rows.count > 1))
        return false;
    Search search;
    bool is_exact = false;
    return search_of_use(subject, use, &search, &is_exact) && is_exact && search.count &&
           !case_prelude_fails(subject, target);
}

static bool wants_lock(const Case *subject, Use *use)
{
    const Warden *warden = subject->warden;
    const Target *target = use->target;
    if (target->policy.strategy == STRATEGY_OPTIMISTIC)
        return false;
    if (target->policy.strategy == STRATEGY_PESSIMISTIC && target->reads_guarded)
        return true;
    use->is_scored = true;
    return habits_locks_read(&warden->host->shared->habits, habit_of(subject->run, warden->login_id ^ target->id),
                             target->reads_guarded);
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
        !case_is_enforced(subject) || run->plan->writes || run->is_wrapped || run->facts->kind != STATEMENT_QUERY)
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

/* It gives the lookup key of each row, and then the primary key if that is another. */
Need add_read_locks(Case *subject)
{
    FOR_EACH (use, subject->run->uses, subject->run->use_count) {
        if (!use->is_read_locked)
            continue;
        const Target *target = use->target;
        Search search;
        bool is_exact = false;
        if (!search_of_use(subject, use, &search, &is_exact))
            continue;
        PreludeWriter writer = prelude_begin(subject, target);
        prelude_put_select(&writer, &search);
        prelude_put_columns(&writer, &target->lookup, true);
        if (target->order.count && target->order.kind != target->lookup.kind) {
            prelude_put(&writer, ", ");
            prelude_put_columns(&writer, &target->order, true);
        }
        prelude_put_source(&writer, &search);
        prelude_put_locking(&writer, LOCK_NO_KEY_UPDATE, use->rows.count > 1, use->skips_taken_rows);
        Prelude *prelude = prelude_finish(&writer, PRELUDE_LOCK, use);
        if (prelude)
            prelude->verdict = (Verdict){.rule = RULE_UNLOCKED_READ,
                                         .action = ACTION_LOCKED,
                                         .target = target,
                                         .column = target->reason_to_lock};
    }
    return NEED_NOTHING;
}
