#include "checks/acts.h"

#include "plan/clock.h"
#include "plan/target.h"
#include "plan/turn_keys.h"
#include "track/engine_state.h"
#include "turns/code_path.h"

#include <sys/param.h>

/* A larger statement is a batch, and rests on no one check. */
enum { MOST_VALUES = 16, MOST_CONSTANTS = 1024 };

/* One table that the statement writes. */
typedef struct {
    Case *subject;
    const TableUse *use;
    bool is_weighed;
    uint64_t columns;         /* that it overwrites or lowers, as in PastCheck */
    const Column *unverified; /* the first of those that nothing verifies */
} Act;

static void weigh_assignment(Act *act, const Assignment *assignment)
{
    const Target *target = act->use->target;
    const Column *column = table_column(target->table, assignment->column);
    if (!column || column->is_unique_key)
        return;
    NewValue value = classify(target, &(Tracked){.column = column, .assignment = assignment}, &act->subject->arguments);
    bool overwrites =
        value.kind == WRITE_OVERWRITE && !clock_is_written(column, value.value, act->subject->arguments.arena);
    /* WHERE stock >= 2 is the client's own check. */
    bool lowers = value.may_lower && !column_set_has(&target->access->tested, column->name);
    if (!overwrites && !lowers)
        return;
    act->columns |= column_bit(column);
    bool is_verified = false;
    FOR_EACH (change, target->changes, target->change_count)
        is_verified |= change->column == column && (overwrites || change->is_guarded);
    act->unverified = act->unverified || is_verified ? act->unverified : column;
}

/* ON CONFLICT and a compare-and-set decide in the server. */
static bool is_act(Act *act)
{
    const Target *target = act->use->target;
    const Access *access = target->access;
    if (!access->updates)
        return !access->may_skip_inserts;
    if (target->checked || column_set_has(&access->compared, "xmin"))
        return false;
    if (!act->is_weighed) {
        FOR_EACH (assignment, access->assignments, access->assignment_count)
            weigh_assignment(act, assignment);
    }
    act->is_weighed = true;
    return act->columns != 0;
}

static bool follows(Act *act, const PastCheck *check)
{
    const Engine *engine = act->subject->engine;
    const Access *access = act->use->target->access;
    bool is_recent =
        check->is_in_transaction || engine->now < check->time + engine->policy->read_window * UINT64_C(1000);
    /* A page that showed no attachments says nothing of the clean-up that deletes them. */
    bool is_unrelated =
        access->deletes && !access->inserts && !access->updates && check->is_empty && !check->is_in_transaction;
    return is_recent && !is_unrelated && is_act(act) &&
           (access->updates ? check->columns & act->columns : !access->inserts || check->is_brief);
}

static void claim(Act *act, uint64_t key)
{
    Engine *engine = act->subject->engine;
    const Execution *execution = act->subject->execution;
    if (!turn_table_may_have(engine_turn_table(engine), key) || !is_act(act))
        return;
    engine->turns.may_hold = true;
    turn_table_claim(engine_turn_table(engine), &engine->turns.taker,
                     &(TurnRequest){.key = key, .request = execution->request, .serial = execution->serial});
}

/* A unique key stops the second INSERT by itself, and a transaction that took a lock first may be using it as a mutex.
 */
static void report(const Act *act, const TurnKey *key, const PastCheck *check, bool is_elsewhere)
{
    const Engine *engine = act->subject->engine;
    const Target *target = act->use->target;
    if (key->is_serialized || engine_has_own_lock(engine) || act->subject->is_allowed ||
        (check->is_by_unique_key && !act->unverified))
        return;
    const Column *column = key->columns.count ? key->columns.columns[0] : NULL;
    ReadPlace place = check->is_in_transaction ? READ_IN_TRANSACTION : READ_EARLIER;
    case_note(act->subject, (Verdict){.rule = check->is_by_unique_key ? RULE_UNLOCKED_WRITE : RULE_UNLOCKED_CHECK,
                                      .action = ACTION_OBSERVED,
                                      .target = target,
                                      .column = check->is_by_unique_key ? act->unverified : column,
                                      .related = check->shape,
                                      .read = is_elsewhere ? READ_POOLED : place,
                                      .needs_rows = true});
}

static void use_check(Act *act, const TurnKey *key, PastCheck *check, bool is_elsewhere)
{
    Engine *engine = act->subject->engine;
    EngineShared *shared = engine->host->shared;
    ActReport outcome = {.gap = engine->now - MIN(check->time, engine->now),
                         .is_elsewhere = is_elsewhere,
                         .has_outlived = check->has_outlived,
                         .is_insert = act->use->target->access->inserts,
                         .has_raced = shared_checks_has_act_since(&shared->checks, check->key, check->time)};
    uint64_t limit = engine->policy->timeouts.turn * UINT64_C(1000);
    outcome.is_late = !check->is_in_transaction && limit && outcome.gap > limit;
    code_path_count_act(&shared->shape_stats, check->path, &outcome);
    if (outcome.has_raced && !check->is_in_transaction)
        turn_table_note_race(engine_turn_table(engine), &engine->turns.taker);
    if (act->use->target->access->updates)
        shared_checks_note_kind(&shared->checks, act->use->target->id, KIND_OF_ACTS);
    lock_history_note_act(&engine->transaction.lock_history, check->shape);
    report(act, key, check, is_elsewhere);
    if (check->turn_key != check->key)
        claim(act, check->turn_key);
    check->is_used = true;
}

/* On a pool, a check of this connection's may be of a request that has gone on elsewhere. The shared ones are newer. */
static bool use_checks(Act *act, const TurnKey *key, uint64_t value)
{
    Engine *engine = act->subject->engine;
    EngineShared *shared = engine->host->shared;
    bool has_own = false, has_any = false, is_in_transaction = false;
    FOR_EACH (check, engine->turns.own_checks.checks, OWN_CHECKS) {
        if (check->key != value || check->is_used || !follows(act, check))
            continue;
        is_in_transaction |= check->is_in_transaction;
        if (!check->is_in_transaction && shape_stats_path(&shared->shape_stats, check->path).is_pooled)
            continue;
        use_check(act, key, check, false);
        has_own = true;
    }
    PastCheck others[CHECK_WAYS];
    if (is_in_transaction)
        return true;
    shared_checks_find(&shared->checks, engine->client.client_id, value, others);
    FOR_EACH (check, others, CHECK_WAYS) {
        bool is_elsewhere = check->session != (uint32_t)engine->session;
        if (!check->key || check->is_used || (has_own && is_elsewhere) || !follows(act, check))
            continue;
        if (!has_own)
            use_check(act, key, check, is_elsewhere);
        check->is_used = has_any = true;
        shared_checks_add(&shared->checks, engine->client.client_id, check);
    }
    return has_own || has_any;
}

static void act_on_key(Act *act, const TurnKey *key)
{
    Engine *engine = act->subject->engine;
    const TableUse *use = act->use;
    bool is_lookup =
        use->rows.is_known && key->columns.kind == use->target->lookup.kind && key->matches == use->target->matches;
    Rows values = is_lookup ? use->rows : turn_key_values(key, &act->subject->arguments);
    if (values.count > MOST_VALUES)
        return;
    FOR_EACH (row, values.items, values.count) {
        uint64_t value = engine_turn_key(engine, row->id);
        if (use_checks(act, key, value))
            shared_checks_note_act(&engine->host->shared->checks, value, engine->now);
        claim(act, value);
    }
}

static void follow_acts(Case *subject)
{
    Engine *engine = subject->engine;
    const Execution *execution = subject->execution;
    const Statement *statement = subject->arguments.statement;
    if (execution->plan && execution->plan->writes && statement->constant_count <= MOST_CONSTANTS) {
        FOR_EACH (use, execution->uses, execution->use_count) {
            Act act = {.subject = subject, .use = use};
            FOR_EACH (key, use->target->turn_keys, use->target->turn_key_count) {
                if (shared_checks_has_kind(&engine->host->shared->checks, use->target->id, key->columns.kind))
                    act_on_key(&act, key);
            }
        }
    }
    if (engine->turns.may_hold && (!execution->plan || execution->plan->locks || execution->has_effects))
        atomic_store_explicit(&engine->turns.taker.in_server_since, engine->now, memory_order_relaxed);
}

const Check acts_check = {.cases = CASE_OF_CHANGE | CASE_OF_NO_TABLE, .inject = follow_acts};
