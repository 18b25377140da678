#include "checks/turns.h"

#include "base/hash.h"
#include "plan/turn_keys.h"
#include "track/engine_state.h"
#include "track/findings.h"
#include "track/origin.h"
#include "track/sharing.h"
#include "turns/code_path.h"

#include <sys/param.h>

/* A read of more keys than this is a list, not a check. */
enum { MOST_VALUES = 16, MOST_TABLES = 8 };

enum { LANE_OF_LOCKS = 1 };

enum { MOST_QUIET_READS = 2000, SAMPLED_ONE_IN = 17 };

/* A transaction with a snapshot gains nothing from a wait, and one that cannot write makes no act. */
static bool may_be_check(const Case *subject)
{
    const Execution *execution = subject->execution;
    const Transaction *transaction = &subject->engine->pipeline.predicted;
    return !execution->plan->writes && !execution->plan->locks && !execution->is_wrapped &&
           execution->facts->kind == STATEMENT_QUERY && execution->use_count <= MOST_TABLES &&
           !transaction_has_snapshot(transaction) && !subject->engine->client.is_standby &&
           !(transaction->status == TRANSACTION_OPEN && transaction->level.is_read_only);
}

static bool holds_rows(const Engine *engine, const Rows *rows)
{
    FOR_EACH (row, rows->items, rows->count) {
        if (!lock_stops_writers(locks_find(&engine->transaction.locks, row->id).held))
            return false;
    }
    return true;
}

static bool may_wait(const Case *subject, const TableUse *use)
{
    Strategy strategy = use->target->policy.strategy;
    /* A Parse that has gone ahead takes one of a pooler's server connections, which the holder's act would need. */
    if (subject->engine->client.is_pooled && !subject->execution->is_in_block && !subject->request->is_spliced)
        return false;
    return case_enforces(subject, use->target) && strategy != STRATEGY_OPTIMISTIC && strategy != STRATEGY_MERGE &&
           subject->engine->policy->timeouts.turn && !subject->request->is_blind;
}

/* Each commit of a hot row wakes all who wait for it in the server. So the reads that `auto` locks queue here, and only
 * the next in line waits there. One that holds no lock yet can be part of no deadlock meanwhile. */
static bool queues_for_lock(const Case *subject, const TableUse *use)
{
    const Engine *engine = subject->engine;
    return use->is_scored && use->rows.count == 1 && subject->execution->use_count == 1 &&
           !use->target->policy.max_waiters && !engine->transaction.locks.entries && !engine_has_own_lock(engine) &&
           !engine->pipeline.confirmed.level.has_written;
}

static uint64_t limit_of(const Engine *engine)
{
    return engine->policy->timeouts.turn * UINT64_C(1000);
}

static void find_keys(Case *subject, TableUse *use, uint64_t place)
{
    const Engine *engine = subject->engine;
    const Target *target = use->target;
    bool has_turn = false;
    use->check_keys = ARENA_NEW(&subject->execution->arena, CheckKey, target->turn_key_count);
    FOR_EACH (key, target->turn_keys, target->turn_key_count) {
        uint64_t id = hash_number(place, target->id + key->columns.kind);
        PathStats path = shape_stats_path(&engine->host->shared->shape_stats, id);
        /* A sample is enough to notice that acts have begun to follow it. */
        bool is_quiet =
            code_path_only_reads(path) || (!path.has_acts && subject->execution->plan->quiet_reads == MOST_QUIET_READS);
        if (is_quiet && !key->is_serialized && subject->execution->serial % SAMPLED_ONE_IN)
            continue;
        Rows values = key->is_unique && use->rows.is_known ? use->rows : turn_key_values(key, &subject->arguments);
        if (!values.count || values.count > MOST_VALUES ||
            (key->is_unique && !engine_awaits_boundary(engine) && holds_rows(engine, &values)))
            continue;
        CheckKey *found = &use->check_keys[use->check_key_count++];
        *found = (CheckKey){key, values, id, .takes_turn = false};
        found->is_loose = !subject->execution->is_in_block || path.outlives_transaction;
        use->may_feed_pool |= path.outlives_transaction;
        bool is_ruled = key->is_serialized || (key->is_unique && target->reads_guarded);
        found->is_ruled = is_ruled;
        found->ends_at_lock = use->is_read_locked && key->is_unique && !has_turn && queues_for_lock(subject, use);
        bool wants_turn = !use->is_read_locked && (is_ruled || !has_turn) && code_path_takes_turns(path, is_ruled);
        found->takes_turn = (wants_turn || found->ends_at_lock) && may_wait(subject, use);
        has_turn |= found->takes_turn;
        if (found->takes_turn && !found->ends_at_lock && path.has_acts)
            use->patience = code_path_patience(path, limit_of(engine));
    }
}

static Need find_checks(Case *subject)
{
    Execution *execution = subject->execution;
    if (!may_be_check(subject))
        return NEED_NOTHING;
    execution->plan->quiet_reads += execution->plan->quiet_reads < MOST_QUIET_READS;
    execution->is_in_block = subject->engine->pipeline.predicted.status == TRANSACTION_OPEN;
    uint64_t place = origin_place((execution->shape->id ^ subject->engine->client.login_id) + execution->is_in_block,
                                  execution->tags);
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (use->target->turn_key_count)
            find_keys(subject, use, place);
    }
    return NEED_NOTHING;
}

/* With no tag and no transaction, nothing shows that two reads are of one request, which may check a key twice. So
 * there each statement shape has its own lane. */
static TurnRequest request_of(const Case *subject, const CheckKey *key)
{
    const Engine *engine = subject->engine;
    const Execution *execution = subject->execution;
    PathStats path = shape_stats_path(&engine->host->shared->shape_stats, key->path);
    uint64_t waited = engine->turns.wait.since ? engine->now - engine->turns.wait.since : 0;
    bool is_loose = key->is_loose && !key->ends_at_lock;
    uint64_t lane = is_loose && !execution->request ? execution->shape->id : 0;
    return (TurnRequest){.lane = key->ends_at_lock ? LANE_OF_LOCKS : lane,
                         .request = execution->request,
                         .path = key->path,
                         .serial = execution->serial,
                         .patience = code_path_patience(path, limit_of(engine)),
                         .is_loose = is_loose,
                         .is_ruled = key->is_ruled,
                         .keeps_connection = code_path_keeps_connection(path),
                         .holds_locks =
                             engine->transaction.locks.entries || engine->pipeline.confirmed.level.has_written,
                         .time_left = limit_of(engine) - MIN(waited, limit_of(engine)),
                         .slow_gap = code_path_slow_gap(path, limit_of(engine))};
}

static void report_delay(Case *subject, const TableUse *use, const CheckKey *key)
{
    const Target *target = use->target;
    PathStats path = shape_stats_path(&subject->engine->host->shared->shape_stats, key->path);
    bool is_of_row = key->key->is_unique && (target->reads_guarded || !path.is_before_insert);
    const Column *column = key->key->columns.count ? key->key->columns.columns[0] : NULL;
    engine_report(subject->engine, subject->execution,
                  &(Verdict){.rule = is_of_row ? RULE_UNLOCKED_READ : RULE_UNLOCKED_CHECK,
                             .action = ACTION_DELAYED,
                             .target = target,
                             .column = is_of_row ? target->reason_to_lock : column},
                  NULL);
}

/* It stops at the first turn that it does not get. */
static TurnAnswer ask_for_values(Case *subject, const CheckKey *key)
{
    Engine *engine = subject->engine;
    TurnRequest request = request_of(subject, key);
    TurnAnswer answer = {0};
    engine->turns.may_hold = true;
    FOR_EACH (value, key->values.items, key->values.count) {
        request.key = engine_turn_key(engine, value->id);
        answer = turn_table_ask(engine_turn_table(engine), &engine->turns.taker, &request, engine->now);
        if (!answer.is_taken)
            break;
    }
    return answer;
}

static Need wait_for_turn(Case *subject, const TableUse *use, const CheckKey *key, TurnAnswer answer)
{
    Engine *engine = subject->engine;
    TurnWait *wait = &engine->turns.wait;
    if (!wait->since) {
        wait->since = engine->now;
        engine->turns.held_back = execution_retain(subject->execution);
        report_delay(subject, use, key);
    }
    wait->ask_again_at = MIN(answer.ask_again_at, wait->since + limit_of(engine));
    wait->holder = answer.holder;
    wait->serial = subject->execution->serial;
    return NEED_TURN;
}

static void end_wait(Engine *engine)
{
    engine->turns.waited += MAX(engine->now - engine->turns.wait.since, 1);
    engine->turns.wait = (TurnWait){0};
    execution_release(engine, engine->turns.held_back);
    engine->turns.held_back = NULL;
    engine->active_at = engine->now;
}

void turns_withdraw(Engine *engine)
{
    if (!engine->turns.wait.since)
        return;
    turn_table_withdraw(engine_turn_table(engine), &engine->turns.taker, engine->turns.wait.serial);
    end_wait(engine);
}

static Need take_turns(Case *subject)
{
    Engine *engine = subject->engine;
    bool has_asked = false;
    FOR_EACH (use, subject->execution->uses, subject->execution->use_count) {
        FOR_EACH (key, use->check_keys, use->check_key_count) {
            TurnAnswer answer = key->takes_turn ? ask_for_values(subject, key) : (TurnAnswer){0};
            if (answer.ask_again_at)
                return wait_for_turn(subject, use, key, answer);
            has_asked |= key->takes_turn;
        }
    }
    subject->execution->has_waited = engine->turns.wait.since != 0;
    if (engine->turns.wait.since && has_asked)
        end_wait(engine);
    return NEED_NOTHING;
}

static void remember(Engine *engine, const PastCheck *check)
{
    own_checks_add(&engine->turns.own_checks, check);
    if (!check->is_in_transaction)
        shared_checks_add(&engine->host->shared->checks, engine->client.client_id, check);
}

static void remember_key(Engine *engine, const Execution *execution, const TableUse *use, const CheckKey *key,
                         int64_t rows)
{
    SharedChecks *shared = &engine->host->shared->checks;
    const Target *target = use->target;
    PastCheck check = {.path = key->path,
                       .shape = execution->shape->id,
                       .columns = target->read_columns,
                       .time = engine->now,
                       .session = (uint32_t)engine->session,
                       .is_in_transaction = execution->is_in_block,
                       .is_empty = rows == 0,
                       .is_brief = rows <= 1 || target->access->is_summarised,
                       .is_by_unique_key = key->key->is_unique};
    /* The newest rows of a table are a page, unless there is one. */
    if (!check.is_brief && !key->key->columns.count && !key->key->is_serialized)
        return;
    shared_checks_note_kind(shared, target->id, key->key->columns.kind);
    FOR_EACH (value, key->values.items, key->values.count) {
        check.key = check.turn_key = engine_turn_key(engine, value->id);
        remember(engine, &check);
    }
    /* Found by its name, and then written by its id. */
    if (rows == 1 && key == use->check_keys && key->values.count == 1 && use->shown_primary &&
        !key->key->columns.is_primary) {
        shared_checks_note_kind(shared, target->id, target->order.kind);
        check.key = engine_turn_key(engine, use->shown_primary);
        check.is_by_unique_key = true;
        remember(engine, &check);
    }
}

static void remember_checks(Engine *engine, Execution *execution, int64_t rows)
{
    FOR_EACH (use, execution->uses, execution->use_count) {
        FOR_EACH (key, use->check_keys, use->check_key_count) {
            remember_key(engine, execution, use, key, rows);
            if (key->ends_at_lock && key->takes_turn)
                turn_table_hand_on(engine_turn_table(engine), &engine->turns.taker, execution->serial, LANE_OF_LOCKS);
        }
    }
}

/* SQLAlchemy reads in one transaction, rolls that back, and writes in another. */
static void end_turns(Engine *engine, bool has_committed)
{
    sharing_end_transaction(engine, has_committed);
    TurnState *turns = &engine->turns;
    turns->has_merged = false;
    const Transaction *transaction = &engine->pipeline.confirmed;
    bool has_only_read = transaction->status == TRANSACTION_OPEN && !transaction->level.has_written;
    FOR_EACH (check, turns->own_checks.checks, OWN_CHECKS) {
        if (!check->is_in_transaction)
            continue;
        check->is_in_transaction = false;
        check->has_outlived = true;
        if (has_only_read && !check->is_used)
            shared_checks_add(&engine->host->shared->checks, engine->client.client_id, check);
        else
            check->key = 0;
    }
    if (turns->may_hold)
        turns->may_hold = turn_table_finish(engine_turn_table(engine), &turns->taker, engine->pipeline.answered,
                                            has_committed || has_only_read, engine->now) ||
                          turns->wait.since;
}

const Check turns_check = {.plan = turn_keys_plan,
                           .judge = find_checks,
                           .publish = take_turns,
                           .on_result = remember_checks,
                           .on_end = end_turns};
