/* A statement locks its rows in whatever order its plan finds them, so two of them can deadlock on their own. A prelude
 * takes the same rows first, by ascending primary key. */
#include "policy/prelude.h"

static bool may_pass_over_rows(const Run *run, const Target *target)
{
    FOR_EACH (use, run->uses, run->use_count) {
        const Access *access = use->target->access;
        if (use->target->id == target->id && (access->never_waits || access->is_limited))
            return true;
    }
    return false;
}

static bool takes_several_rows(const Warden *warden, const Use *use)
{
    if (!use->rows.is_known || !use->target->lookup.is_unique)
        return true;
    size_t count = 0;
    FOR_EACH (row, use->rows.items, use->rows.count)
        count += !lock_is_retaken(locks_find(&warden->locks, row->id).held, use->target->row_lock);
    return count > 1;
}

static bool needs_sorting(const Case *subject, const Use *use)
{
    const Target *target = use->target;
    return target->policy.is_ordered && target->row_lock && takes_several_rows(subject->warden, use) &&
           case_may_lock(subject, target) && key_is_readable(&target->primary) &&
           !may_pass_over_rows(subject->run, target) && !warden_holds_table(subject->warden, target);
}

static void add_sort(Case *subject, Use *use)
{
    const Target *target = use->target;
    bool has_keys = use->rows.is_known && target->lookup.is_unique && key_is_readable(&target->lookup);
    bool has_only_keys = has_keys && target_has_only_keys(target);
    bool copies_filter = !has_only_keys && prelude_has_filter(subject, target);
    /* Under a snapshot, locking a row that the statement would leave alone can fail it. */
    if (!copies_filter && !has_only_keys && (!has_keys || transaction_has_snapshot(&subject->warden->predicted)))
        return;
    PreludeWriter writer = prelude_begin(subject, target);
    prelude_put(&writer, "SELECT pg_catalog.count(*) FROM (SELECT");
    prelude_put_from(&writer);
    prelude_put(&writer, " WHERE ");
    if (copies_filter)
        prelude_put_filter(&writer);
    else
        prelude_put_rows(&writer, &target->lookup, use->rows.items, use->rows.count);
    prelude_put_locking(&writer, target->row_lock, true, false);
    prelude_put(&writer, ") AS locked");
    Prelude *prelude = prelude_finish(&writer, PRELUDE_SORT, use);
    if (!prelude)
        return;
    prelude->copies_filter = copies_filter;
    prelude->verdict = (Verdict){.rule = RULE_LOCK_ORDER, .action = ACTION_LOCKED, .target = target};
}

Need add_sorting(Case *subject)
{
    Run *run = subject->run;
    if (!case_is_enforced(subject) || subject->warden->rules->on_violation == ON_VIOLATION_WARN ||
        run->facts->kind != STATEMENT_QUERY)
        return NEED_NOTHING;
    FOR_EACH (use, run->uses, run->use_count) {
        if (needs_sorting(subject, use))
            add_sort(subject, use);
    }
    return NEED_NOTHING;
}
