#include "engine/transaction_events.h"

#include "checks/phases.h"
#include "track/engine_state.h"
#include "track/findings.h"
#include "track/learn_locks.h"
#include "track/learn_reads.h"
#include "track/learn_writes.h"
#include "track/sharing.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

static void hold_shape(Shape **place, Shape *shape)
{
    if (*place == shape)
        return;
    if (*place)
        shape_release(*place);
    *place = shape ? shape_retain(shape) : NULL;
}

static void apply(const Engine *engine, Transaction *transaction, const Execution *execution)
{
    transaction_apply(transaction, execution->facts, &engine->client.login);
    FOR_EACH (update, execution->settings, execution->setting_count)
        transaction_set(transaction, update, &engine->client.login);
}

static bool ends_or_undoes(StatementKind kind)
{
    return kind == STATEMENT_COMMIT || kind == STATEMENT_ROLLBACK || kind == STATEMENT_ROLLBACK_TO;
}

static bool steers_transaction(const Execution *execution)
{
    StatementKind kind = execution->facts->kind;
    return statement_may_end_transaction(kind) || execution->setting_count || execution->facts->changes_schema ||
           execution->facts->makes_temporary || kind == STATEMENT_PREPARE;
}

/* False if its reply could teach something of rows other than those that it is on record as writing. An INSERT that
 * names no key and returns nothing teaches nothing of any row that was read. */
static bool foresee(Engine *engine, const Execution *execution)
{
    Pipeline *pipeline = &engine->pipeline;
    FOR_EACH (use, execution->uses, execution->use_count) {
        const Target *target = use->target;
        bool meets_rows = target->seen_count || target->row_lock || use->listing;
        if (!target_writes(target) && meets_rows)
            return false;
        if (target_writes(target) && (meets_rows || use->rows.is_known) &&
            !pending_writes_add(&pipeline->writes, use_written_rows(use), execution->moment, pipeline->answered))
            return false;
    }
    StatementKind kind = execution->facts->kind;
    return (!execution->has_effects || kind == STATEMENT_QUERY) && !execution->decision.is_unlisted &&
           kind != STATEMENT_FETCH && !engine->transaction.locks.is_full;
}

static void follow_search_path(Engine *engine, const Execution *execution)
{
    StatementKind kind = execution->facts->kind;
    bool *is_in_doubt = &engine->catalog.may_have_other_path;
    FOR_EACH (update, execution->settings, execution->setting_count)
        *is_in_doubt &= update->name != SETTING_SEARCH_PATH && update->name != SETTING_ALL;
    *is_in_doubt &= kind != STATEMENT_DISCARD_ALL;
    *is_in_doubt |=
        kind == STATEMENT_DO || kind == STATEMENT_CALL || (execution->has_effects && execution->facts->function_count);
}

static void predict(Engine *engine, const Execution *execution)
{
    const Facts *facts = execution->facts;
    bool had_changed_schema = engine->pipeline.predicted.has_changed_schema;
    apply(engine, &engine->pipeline.predicted, execution);
    prelude_cache_send(&engine->prelude_cache, execution);
    if (execution->decision.bound)
        engine->last_bound = execution->decision.bound;
    engine->catalog.has_temporary_tables |= facts->makes_temporary;
    follow_search_path(engine, execution);
    engine->pipeline.is_unsettling |=
        steers_transaction(execution) || execution->decision.preludes || execution->decision.bound;
    if (facts->changes_schema || facts->makes_temporary || facts->kind == STATEMENT_DISCARD_ALL)
        engine->catalog.schema_changes++;
    if (ends_or_undoes(facts->kind)) {
        engine->pipeline.boundary_at = execution->moment;
        engine->pipeline.is_unsure |= had_changed_schema || facts->kind == STATEMENT_ROLLBACK_TO;
    }
}

void engine_send(Engine *engine, Execution *execution)
{
    execution->moment = execution->has_started || execution->serial < engine->pipeline.serial
                            ? ++engine->pipeline.serial
                            : execution->serial;
    execution->sent_at = engine->active_at = engine->now;
    engine->pipeline.sent = execution->moment;
    if (engine->pipeline.predicted.status == TRANSACTION_NONE)
        engine->transaction.started_at = engine->now;
    if (!foresee(engine, execution))
        engine->pipeline.unforeseeable_at = execution->moment;
    locks_doubt_conditional(&engine->transaction.locks, execution->serial);
    if (execution->has_effects)
        engine->pipeline.effects_at = execution->moment;
    if (!execution->has_started)
        predict(engine, execution);
    execution->has_started = true;
}

void engine_send_unknown(Engine *engine)
{
    engine->pipeline.unforeseeable_at = engine->pipeline.sent = ++engine->pipeline.serial;
    transaction_start(&engine->pipeline.predicted);
}

void engine_send_sync(Engine *engine)
{
    engine->pipeline.is_unsure |= engine->pipeline.is_unsettling;
    engine->pipeline.is_unsettling = false;
    if (engine->pipeline.predicted.status != TRANSACTION_IMPLICIT)
        return;
    engine->pipeline.boundary_at = ++engine->pipeline.serial;
    transaction_end(&engine->pipeline.predicted, true);
}

static Savepoint *innermost_savepoint(const Engine *engine)
{
    size_t count = BUFFER_COUNT(&engine->transaction.savepoints, Savepoint);
    return count ? BUFFER_ITEMS(&engine->transaction.savepoints, Savepoint) + count - 1 : NULL;
}

static void pop_savepoint(Engine *engine)
{
    assert(innermost_savepoint(engine));
    free(innermost_savepoint(engine)->name);
    engine->transaction.savepoints.length -= sizeof(Savepoint);
    const Savepoint *outer = innermost_savepoint(engine);
    engine->read_set.savepoint = outer ? outer->serial : 0;
}

static const Savepoint *unwind_to(Engine *engine, const char *name)
{
    while (innermost_savepoint(engine) && strcmp(innermost_savepoint(engine)->name, name) != 0)
        pop_savepoint(engine);
    return innermost_savepoint(engine);
}

void engine_forget_transaction(Engine *engine)
{
    while (innermost_savepoint(engine))
        pop_savepoint(engine);
    buffer_free(&engine->transaction.savepoints);
    hold_shape(&engine->transaction.last_write, NULL);
    hold_shape(&engine->transaction.failed_statement, NULL);
    engine->transaction.aborted_by = RULE_COUNT;
    engine->transaction.has_own_lock = false;
    engine->transaction.has_reported_duration = engine->transaction.has_asked_xid = false;
}

static void restyle(Engine *engine, Style style)
{
    engine->restyled_at[style] = engine->pipeline.answered;
}

/* The end of a transaction undoes SET LOCAL, and a rollback any SET. */
static void undo_styles(Engine *engine)
{
    if (!engine->transaction.has_restyled)
        return;
    restyle(engine, STYLE_OF_NUMBERS);
    restyle(engine, STYLE_OF_OTHERS);
}

static void take_back(Engine *engine, uint64_t serial)
{
    undo_styles(engine);
    engine->read_set.rebased_at = engine->pipeline.answered;
    read_set_roll_back(&engine->read_set, serial, engine->pipeline.answered);
    locks_release_from(&engine->transaction.locks, serial);
    phases_undo(engine, serial);
    lock_history_roll_back(&engine->transaction.lock_history, serial);
    if (engine->pipeline.confirmed.has_changed_schema || engine->catalog.has_temporary_tables)
        engine->catalog.schema_changes++;
}

/* All but `confirmed` itself. */
static void close_transaction(Engine *engine, bool commits)
{
    EngineShared *shared = engine->host->shared;
    FOR_EACH_STEP (step, &engine->transaction.lock_history) {
        if (step->is_held && !engine->lock_hold_time)
            engine->lock_hold_time = MAX(engine->now - step->time, 1);
    }
    phases_end(engine, commits);
    if (!commits)
        take_back(engine, 0);
    else if (engine->pipeline.confirmed.has_changed_shared_schema)
        atomic_fetch_add(&shared->schema_generations[engine->client.database_slot], 1);
    else if (engine->pipeline.confirmed.has_changed_schema)
        engine->catalog.schema_changes++; /* ON COMMIT DROP */
    undo_styles(engine);
    engine->transaction.has_restyled = false;
    read_set_end_transaction(&engine->read_set, engine->pipeline.answered);
    read_set_expire(&engine->read_set, engine->now - MIN(engine->now, engine->policy->read_window * UINT64_C(1000)));
    wait_graph_leave(engine_wait_graph(engine), &engine->transaction.locks);
    locks_release_from(&engine->transaction.locks, 0);
    lock_history_clear(&engine->transaction.lock_history);
    engine_forget_transaction(engine);
    engine->transaction.started_at = engine->now;
}

static void end_transaction(Engine *engine, bool commits)
{
    close_transaction(engine, commits);
    transaction_end(&engine->pipeline.confirmed, commits);
}

static void follow_savepoint(Engine *engine, const Execution *execution)
{
    if (execution->facts->kind == STATEMENT_SAVEPOINT) {
        Savepoint savepoint = {alloc_string(execution->facts->name), execution->moment,
                               engine->pipeline.confirmed.level};
        BUFFER_PUSH(&engine->transaction.savepoints, savepoint);
        if (engine->transaction.savepoints.failed)
            free(savepoint.name);
        engine->read_set.savepoint = execution->moment;
        return;
    }
    const Savepoint *savepoint = unwind_to(engine, execution->facts->name);
    if (savepoint && execution->facts->kind == STATEMENT_RELEASE) {
        uint64_t released = savepoint->serial;
        pop_savepoint(engine);
        lock_history_release(&engine->transaction.lock_history, released, engine->read_set.savepoint);
    } else if (savepoint) {
        take_back(engine, savepoint->serial);
        engine->pipeline.confirmed.level = savepoint->level;
        engine->transaction.aborted_by = RULE_COUNT;
    }
}

static void confirm(Engine *engine, const Execution *execution)
{
    switch (execution->facts->kind) {
    case STATEMENT_COMMIT:
    case STATEMENT_ROLLBACK:
    case STATEMENT_DISCARD_ALL:
        close_transaction(engine, execution->facts->kind != STATEMENT_ROLLBACK &&
                                      engine->pipeline.confirmed.status != TRANSACTION_FAILED);
        break;
    case STATEMENT_SAVEPOINT:
    case STATEMENT_RELEASE:
    case STATEMENT_ROLLBACK_TO:
        follow_savepoint(engine, execution);
        break;
    default:
        break;
    }
    apply(engine, &engine->pipeline.confirmed, execution);
    prelude_cache_complete(&engine->prelude_cache, execution);
    bool resets_session = execution->facts->kind == STATEMENT_DISCARD_ALL;
    FOR_EACH (update, execution->settings, execution->setting_count) {
        bool is_of_numbers = update->name == SETTING_NUMBER_STYLE || update->name == SETTING_ALL;
        if (is_of_numbers)
            restyle(engine, STYLE_OF_NUMBERS);
        if (is_of_numbers || update->name == SETTING_OUTPUT_STYLE)
            restyle(engine, STYLE_OF_OTHERS);
        engine->transaction.has_restyled |= update->name == SETTING_NUMBER_STYLE;
        resets_session |= update->name == SETTING_ALL && engine->pipeline.confirmed.status != TRANSACTION_OPEN;
    }
    /* A pool resets a connection between two of its users. */
    if (resets_session)
        read_set_forget_all(&engine->read_set);
}

static bool takes_own_lock(const Facts *facts)
{
    FOR_EACH (access, facts->accesses, facts->access_count)
        if (access->lock >= ROW_LOCK_SHARE)
            return true;
    return facts->kind == STATEMENT_LOCK_TABLE || facts->advisory_lock_count;
}

static void report_notes(Engine *engine, Execution *execution, int64_t rows)
{
    for (const Verdict *note = execution->decision.notes; note; note = note->next)
        if (rows != 0 || !note->needs_rows)
            engine_report(engine, execution, note, NULL);
    execution->decision.notes = NULL;
}

static void mark_answered(Engine *engine, uint64_t serial)
{
    assert(serial <= engine->pipeline.serial);
    engine->pipeline.answered = MAX(engine->pipeline.answered, serial);
    engine->active_at = engine->now;
    if (engine->turns.may_hold && engine->pipeline.answered >= engine->pipeline.sent)
        atomic_store_explicit(&engine->turns.taker.in_server_since, 0, memory_order_relaxed);
    locks_stop_waiting(&engine->transaction.locks, engine->pipeline.answered);
}

void engine_complete(Engine *engine, Execution *execution, int64_t rows)
{
    bool is_first = !execution->has_finished;
    execution->has_finished = true;
    if (is_first) {
        report_notes(engine, execution, rows);
        transaction_start(&engine->pipeline.confirmed);
    }
    if (execution->plan) {
        learn_locks(engine, execution, is_first ? rows : ROWS_UNCOUNTED);
        if (is_first && execution->plan->writes && learn_writes(engine, execution, rows)) {
            engine->pipeline.confirmed.level.has_written = true;
            hold_shape(&engine->transaction.last_write, execution->shape);
        }
        learn_reads(engine, execution, rows);
        recent_tags_put(&engine->recent_tags, execution->shape->id, execution->tags);
        if (is_first)
            phases_result(engine, execution, rows);
    }
    if (execution->has_effects) {
        read_set_note_effects(&engine->read_set, execution->moment);
        sharing_note_gap(engine, execution, NULL);
    }
    if (is_first && takes_own_lock(execution->facts)) {
        engine->read_set.rebased_at = execution->serial - 1;
        engine->transaction.has_own_lock = true;
    }
    mark_answered(engine, execution->moment);
    if (is_first)
        confirm(engine, execution);
}

void engine_withdraw_rows(Engine *engine, const Execution *execution)
{
    if (execution->result.remembered)
        read_set_withdraw(&engine->read_set, execution->plan->locks ? execution->moment : execution->serial);
}

/* No act can follow what has failed, and its client may be slow to roll back. A turn from before a savepoint stays. */
static void end_failed_turns(Engine *engine, const Execution *failed)
{
    TurnState *turns = &engine->turns;
    if (!turns->may_hold)
        return;
    if (!innermost_savepoint(engine))
        (void)turn_table_finish(engine_turn_table(engine), &turns->taker, engine->pipeline.answered, false,
                                engine->now);
    else if (failed && failed->plan && !failed->plan->writes && !turns->wait.since)
        turn_table_withdraw(engine_turn_table(engine), &turns->taker, failed->serial);
}

/* An error frees the locks taken since the innermost savepoint at once, before any ROLLBACK. */
void engine_abort(Engine *engine, Execution *execution, Rule by)
{
    if (execution) {
        report_notes(engine, execution, ROWS_UNCOUNTED);
        mark_answered(engine, execution->moment);
        engine_withdraw_rows(engine, execution);
    }
    prelude_cache_forget_unconfirmed(&engine->prelude_cache);
    engine->pipeline.is_unsure = true;
    Transaction *transaction = &engine->pipeline.confirmed;
    if (transaction->status == TRANSACTION_FAILED)
        return;
    if (transaction->status != TRANSACTION_OPEN) {
        end_transaction(engine, false);
        return;
    }
    take_back(engine, engine->read_set.savepoint);
    end_failed_turns(engine, execution);
    transaction->status = TRANSACTION_FAILED;
    engine->transaction.aborted_by = by;
    hold_shape(&engine->transaction.failed_statement, execution ? execution->shape : NULL);
}

void engine_ready(Engine *engine, char status, uint64_t serial)
{
    mark_answered(engine, serial);
    engine->pipeline.ready_at = engine->pipeline.answered;
    Transaction *transaction = &engine->pipeline.confirmed;
    if (status == 'I' && transaction->status != TRANSACTION_NONE) {
        end_transaction(engine, transaction->status != TRANSACTION_FAILED);
    } else if (status != 'I') {
        TransactionStatus actual = status == 'T' ? TRANSACTION_OPEN : TRANSACTION_FAILED;
        engine->pipeline.is_unsure |= transaction->status != actual;
        transaction_start(transaction);
        transaction->status = actual;
    }
}

void engine_settle(Engine *engine)
{
    engine->pipeline.predicted = engine->pipeline.confirmed;
    engine->pipeline.is_unsure = false;
    mark_answered(engine, engine->pipeline.sent);
    engine->pipeline.boundary_at = MIN(engine->pipeline.boundary_at, engine->pipeline.answered);
}

void engine_client_gone(Engine *engine)
{
    if (engine->pipeline.confirmed.status != TRANSACTION_OPEN || !engine->pipeline.confirmed.level.has_written)
        return;
    Execution last = {.shape = engine->transaction.last_write};
    engine_report(engine, &last,
                  &(Verdict){.rule = RULE_ABANDONED_TRANSACTION,
                             .action = ACTION_OBSERVED,
                             .word = word_plainly,
                             .text = "the client left with writes that it had not committed",
                             .duration_ms = (engine->now - engine->transaction.started_at) / 1000},
                  NULL);
}

void engine_unsettle(Engine *engine)
{
    engine->pipeline.is_unsettling = true;
}

void engine_doubt(Engine *engine)
{
    engine->pipeline.is_unsure = true;
}
