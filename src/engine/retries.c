#include "engine/retries.h"

#include "base/hash.h"
#include "engine/failure.h"
#include "engine/timeouts.h"
#include "track/engine_state.h"
#include "track/findings.h"
#include "wire/message.h"

/* In milliseconds. Readers queue behind an attempt for this long. */
enum { ATTEMPT_WAIT = 150 };

const ClientPolicy *engine_policy(const Engine *engine)
{
    return engine->policy;
}

RetryCause engine_retry_cause(const Engine *engine, const Execution *execution, Text error)
{
    const Verdict *bound = execution ? execution->decision.deadlock : NULL;
    bool is_deadlock = text_is(wire_error_field(error, 'C'), "40P01");
    if (engine->policy->mode != MODE_ENFORCE || !(is_deadlock || (bound && failure_is_lock_timeout(error))))
        return RETRY_NONE;
    if (bound && bound->rule == RULE_LOCK_TIMEOUT)
        return RETRY_MIGRATION;
    /* A client may catch the error and go on from its savepoint, which a replay that differs would have lost. */
    if (!engine->policy->replay || engine->transaction.savepoints.length)
        return RETRY_NONE;
    return is_deadlock || bound->holder ? RETRY_DEADLOCK : RETRY_OUT_OF_ORDER;
}

const char *engine_lifting_sql(const Engine *engine, Execution *execution)
{
    if (!execution || !execution->decision.deadlock || !execution->decision.deadlock->holder)
        return NULL;
    return arena_printf(&execution->arena, "SET LOCAL lock_timeout = %u",
                        engine_wanted_timeout(engine, execution->facts));
}

void engine_suspend_wait(Engine *engine)
{
    locks_stop_waiting(&engine->transaction.locks, UINT64_MAX);
}

bool engine_resume_wait(Engine *engine, const Execution *execution)
{
    Locks *locks = &engine->transaction.locks;
    if (!execution || !execution->decision.request_count || !atomic_load(&locks->is_followed))
        return true;
    return !wait_graph_ask(engine_wait_graph(engine), locks, execution->decision.requests,
                           execution->decision.request_count, execution->serial, execution->shape, false)
                .session;
}

void engine_forget_preludes(Engine *engine)
{
    memset(engine->prelude_cache.slots, 0, sizeof engine->prelude_cache.slots);
}

bool engine_wants_attempts(const Engine *engine, const Shape *shape)
{
    const Transaction *transaction = &engine->pipeline.predicted;
    return shape->side_effects.locks_table && engine->policy->mode == MODE_ENFORCE &&
           engine->policy->timeouts.migration &&
           (engine->pipeline.is_unsure ||
            (!transaction->level.now.has_own_lock_timeout && transaction->status != TRANSACTION_FAILED));
}

static void word_given_up(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "a table lock was not granted in short attempts within %s", verdict->text);
    buffer_printf(&wording->hint, "The audit log names who was in the way. To wait in the queue, and hold up all who "
                                  "come behind, SET lock_timeout.");
}

static const char *table_label(const Shape *shape, const Engine *engine, Arena *arena)
{
    TableName table = shape->side_effects.locked_table;
    return table.name ? arena_printf(arena, "%s.%s", table.schema ? table.schema : engine->client.schema, table.name)
                      : NULL;
}

uint32_t engine_bound_attempt(const Engine *engine, Execution *execution, bool holds_table)
{
    const Timeouts *timeouts = &engine->policy->timeouts;
    /* Traffic on the table that it cannot give back is stopped all the while. */
    bool is_hurried = holds_table && timeouts->lock && timeouts->lock < timeouts->migration;
    Verdict failure = {.rule = RULE_LOCK_TIMEOUT,
                       .action = ACTION_REFUSED,
                       .sqlstate = "55P03",
                       .word = word_given_up,
                       .text_table = table_label(execution->shape, engine, &execution->arena),
                       .text = is_hurried ? "timeouts.lock, which applies while the transaction holds another table"
                                          : "timeouts.migration"};
    execution->decision.bound = ATTEMPT_WAIT;
    execution->decision.deadlock = arena_copy(&execution->arena, &failure, sizeof failure);
    return is_hurried ? timeouts->lock : timeouts->migration;
}

void engine_report_replay(Engine *engine, const Execution *execution)
{
    Verdict verdict = {.rule = RULE_DEADLOCK, .target = failure_locking_target(execution)};
    if (execution && execution->decision.deadlock)
        verdict = *execution->decision.deadlock;
    verdict.action = ACTION_RETRIED;
    verdict.sqlstate = NULL;
    verdict.word = word_plainly;
    verdict.text = "the transaction lost a deadlock, and was sent again";
    engine_report(engine, execution, &verdict, NULL);
}

void engine_report_attempts(Engine *engine, const Execution *execution, Text holder, Text statement)
{
    Buffer detail = {0};
    Buffer normalized = {0};
    buffer_append_string(&detail, "the statement waits for its table lock in short attempts");
    if (holder.length)
        buffer_printf(&detail, "; in the way is %.*s", (int)holder.length, holder.data);
    if (statement.length)
        sql_append_normalized(&normalized, statement, engine->client.dialect);
    engine_report(engine, execution,
                  &(Verdict){.rule = RULE_LOCK_TIMEOUT,
                             .action = ACTION_RETRIED,
                             .word = word_plainly,
                             .text = buffer_string(&detail),
                             .text_table = execution->decision.deadlock->text_table,
                             .related_table_id = hash_text(0, holder),
                             .related_text = normalized.length ? buffer_string(&normalized) : NULL},
                  NULL);
    buffer_free(&detail);
    buffer_free(&normalized);
}
