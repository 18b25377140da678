#include "checks/read_lock.h"

#include "inject/prelude.h"
#include "track/engine_state.h"

/* A lock applies the table's UPDATE policy, which may fail or hide rows. And it takes just the rows that the read
 * gives. */
static bool is_lockable_read(const Case *subject, const TableUse *use)
{
    const Target *target = use->target;
    if (!target->reason_to_lock || target->row_lock || !use->rows.count || !case_may_lock(subject, target) ||
        target->table->has_row_security || target->access->is_outer_nullable ||
        (target->access->is_limited && use->rows.count > 1))
        return false;
    RowSearch search;
    bool is_exact = false;
    return search_of_use(subject, use, &search, &is_exact) && is_exact && search.count &&
           !case_prelude_fails(subject, target);
}

static bool wants_lock(const Case *subject, TableUse *use)
{
    const Engine *engine = subject->engine;
    const Target *target = use->target;
    Strategy strategy = target->policy.strategy;
    if (!target->reads_guarded || !case_enforces(subject, target) || strategy == STRATEGY_OPTIMISTIC ||
        strategy == STRATEGY_MERGE)
        return false;
    if (strategy == STRATEGY_PESSIMISTIC || target->policy.nowait)
        return true;
    use->is_scored = true;
    return shape_stats_locks_read(&engine->host->shared->shape_stats,
                                  stats_key(subject->execution, engine->client.login_id ^ target->id));
}

static bool holds_all_rows(const Engine *engine, const TableUse *use)
{
    FOR_EACH (row, use->rows.items, use->rows.count) {
        if (!lock_stops_writers(locks_find(&engine->transaction.locks, row->id).held))
            return engine_holds_table(engine, use->target);
    }
    return true;
}

static Need judge_read_locks(Case *subject)
{
    const Engine *engine = subject->engine;
    Execution *execution = subject->execution;
    if (engine->pipeline.predicted.status != TRANSACTION_OPEN ||
        transaction_has_snapshot(&engine->pipeline.predicted) || !case_is_enforced(subject) ||
        execution->plan->writes || execution->is_wrapped || execution->facts->kind != STATEMENT_QUERY)
        return NEED_NOTHING;
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (!is_lockable_read(subject, use) || !wants_lock(subject, use))
            continue;
        if (engine_awaits_boundary(engine))
            return NEED_REPLIES;
        use->is_read_locked = !holds_all_rows(engine, use);
    }
    return NEED_NOTHING;
}

/* It gives the lookup key of each row, and then the primary key if that is another. */
static void add_read_locks(Case *subject)
{
    FOR_EACH (use, subject->execution->uses, subject->execution->use_count) {
        if (!use->is_read_locked)
            continue;
        const Target *target = use->target;
        RowSearch search;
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
}

static void score_reads(Engine *engine, bool has_committed)
{
    (void)has_committed;
    lock_history_score_reads(&engine->transaction.lock_history, &engine->host->shared->shape_stats, engine->now);
}

const Check read_lock_check = {.cases = CASE_OF_READ_IN_BLOCK | CASE_OF_CHANGE,
                               .judge = judge_read_locks,
                               .inject = add_read_locks,
                               .on_end = score_reads};
