#include "engine/timeouts.h"

#include "track/engine_state.h"
#include "track/findings.h"

#include <stdio.h>
#include <sys/param.h>

/* A concurrent index build that is cut short leaves an invalid index, and an advisory lock is there to be waited for.
 */
uint32_t engine_wanted_timeout(const Engine *engine, const Facts *facts)
{
    const Settings *settings = &engine->pipeline.predicted.level.now;
    const Timeouts *timeouts = &engine->policy->timeouts;
    uint32_t own = settings->has_own_lock_timeout ? settings->own_lock_timeout : 0;
    if (engine->policy->mode != MODE_ENFORCE || facts->is_concurrent || facts->advisory_lock_count)
        return own;
    uint32_t wanted = settings->has_own_lock_timeout ? own : timeouts->lock;
    return timeouts->lock_max && (!wanted || wanted > timeouts->lock_max) ? timeouts->lock_max : wanted;
}

static bool takes_locks(const Facts *facts)
{
    FOR_EACH (access, facts->accesses, facts->access_count) {
        if (access->inserts || access->updates || access->deletes || access->lock)
            return true;
    }
    return facts->kind == STATEMENT_EXECUTE;
}

/* In a failed transaction any prelude would make the server skip the client's ROLLBACK. COMMIT runs deferred triggers,
 * which must not inherit a bound. */
static bool allows_prelude(const Engine *engine, const Facts *facts)
{
    if (facts->kind == STATEMENT_COMMIT)
        return engine->last_bound && engine->pipeline.predicted.level.now.lock_timeout == engine->last_bound;
    return !statement_controls_transaction(facts->kind);
}

static TimeoutWay choose_way(const Engine *engine, const Facts *facts, bool is_local, Place place, bool is_parse)
{
    TransactionStatus status = engine->pipeline.predicted.status;
    bool is_query = facts->kind == STATEMENT_QUERY || facts->kind == STATEMENT_EXECUTE;
    if (status == TRANSACTION_NONE && !is_local && place != PLACE_LATER)
        return place == PLACE_FIRST ? TIMEOUT_ON_ITS_OWN : TIMEOUT_NEEDS_REPLIES;
    if (status == TRANSACTION_FAILED || !allows_prelude(engine, facts))
        return TIMEOUT_KEEP;
    if (status == TRANSACTION_OPEN)
        return TIMEOUT_AS_PRELUDE;
    if (is_local)
        return is_query && !is_parse && (!engine->client.is_pooled || takes_locks(facts)) ? TIMEOUT_AS_PRELUDE
                                                                                          : TIMEOUT_KEEP;
    return is_query || status == TRANSACTION_IMPLICIT ? TIMEOUT_AS_PRELUDE : TIMEOUT_KEEP;
}

void engine_align_timeout(const Engine *engine, const Facts *facts, uint32_t bound, Place place, bool is_parse,
                          TimeoutChange *change)
{
    const TransactionLevel *level = &engine->pipeline.predicted.level;
    uint32_t wanted = engine_wanted_timeout(engine, facts);
    if (bound && (!wanted || bound < wanted))
        wanted = bound;
    change->way = TIMEOUT_KEEP;
    StatementKind kind = facts->kind;
    if (wanted == level->now.lock_timeout || kind == STATEMENT_EMPTY || kind == STATEMENT_SET ||
        kind == STATEMENT_DISCARD_ALL || kind == STATEMENT_ROLLBACK || kind == STATEMENT_ROLLBACK_TO)
        return;
    if (engine->pipeline.is_unsure) {
        change->way = TIMEOUT_NEEDS_REPLIES;
        return;
    }
    bool is_own_local = level->now.has_own_lock_timeout != level->at_commit.has_own_lock_timeout ||
                        level->now.own_lock_timeout != level->at_commit.own_lock_timeout;
    bool is_local = engine->client.is_pooled || bound || facts->advisory_lock_count || is_own_local;
    /* Of the commands that allow nothing else in their transaction, none gets a bound. */
    bool is_attempt = bound && (kind == STATEMENT_OTHER || kind == STATEMENT_TRUNCATE);
    change->way = is_attempt ? TIMEOUT_AS_PRELUDE : choose_way(engine, facts, is_local, place, is_parse);
    change->update = (SettingUpdate){SETTING_INJECTED_LOCK_TIMEOUT, .is_local = is_local,
                                     .is_alone = change->way == TIMEOUT_ON_ITS_OWN, .value = wanted};
    /* SET takes no snapshot, which SET TRANSACTION may still need; but outside BEGIN, SET LOCAL logs a warning. */
    if (is_local && engine->pipeline.predicted.status != TRANSACTION_OPEN)
        (void)snprintf(change->sql, sizeof change->sql, "SELECT pg_catalog.set_config('lock_timeout', '%u', true)",
                       wanted);
    else
        (void)snprintf(change->sql, sizeof change->sql, "SET %slock_timeout = %u", is_local ? "LOCAL " : "", wanted);
}

void engine_send_timeout(Engine *engine, const TimeoutChange *change)
{
    transaction_set(&engine->pipeline.predicted, &change->update, &engine->client.login);
    if (change->way == TIMEOUT_ON_ITS_OWN)
        transaction_end(&engine->pipeline.predicted, true);
    else
        engine->pipeline.is_unsettling = true;
}

void engine_confirm_timeout(Engine *engine, const SettingUpdate *update)
{
    transaction_set(&engine->pipeline.confirmed, update, &engine->client.login);
    /* Its end must not release the locks on record, which are of the statements sent behind it. */
    if (update->is_alone)
        transaction_end(&engine->pipeline.confirmed, true);
}

const char *engine_timeout_key(const Engine *engine)
{
    const Settings *settings = &engine->pipeline.confirmed.level.now;
    if (engine->policy->mode != MODE_ENFORCE || !settings->lock_timeout)
        return NULL;
    if (!settings->has_own_lock_timeout)
        return "timeouts.lock";
    return settings->lock_timeout == settings->own_lock_timeout ? NULL : "timeouts.lock_max";
}

static uint64_t after(uint64_t time, uint32_t milliseconds)
{
    return milliseconds ? time + milliseconds * UINT64_C(1000) : UINT64_MAX;
}

/* The first step that starts the limits, and from when it surely holds a lock. The server keeps replies back until it
 * runs out of input, so that is once more was sent behind it, or once it has outlasted any wait for its first row. */
static const LockStep *timed_step(const Engine *engine, uint64_t *holds_from)
{
    enum { MARGIN = 200 };
    uint32_t longest_wait = engine->pipeline.predicted.level.now.lock_timeout;
    const LockStep *unanswered = NULL;
    *holds_from = 0;
    FOR_EACH_STEP (step, &engine->transaction.lock_history) {
        if (step->is_timed && (step->is_held || step->serial < engine->pipeline.sent))
            return step;
        unanswered = step->is_timed && longest_wait && engine_awaits(engine, step->serial) ? step : unanswered;
    }
    if (engine->transaction.lock_history.share.shape)
        return &engine->transaction.lock_history.share;
    *holds_from = unanswered ? after(unanswered->time, longest_wait + MARGIN) : UINT64_MAX;
    return unanswered;
}

static uint64_t open_deadline(const Engine *engine)
{
    return after(engine->transaction.started_at, engine->policy->timeouts.transaction);
}

static uint64_t idle_deadline(const Engine *engine, bool is_idle)
{
    return after(engine->active_at, is_idle ? engine->policy->timeouts.idle_in_transaction : 0);
}

static uint64_t forgetting_time(const Engine *engine)
{
    enum { SHORTEST_WAIT = 1000 };
    bool has_reads = read_set_has_rows(&engine->read_set) || engine->read_set.notes;
    return after(engine->active_at, has_reads ? MAX(engine->policy->read_window, SHORTEST_WAIT) : 0);
}

uint64_t engine_deadline(const Engine *engine, bool is_idle)
{
    uint64_t deadline = UINT64_MAX;
    uint64_t holds_from = 0;
    if (is_idle && engine->pipeline.confirmed.status == TRANSACTION_NONE)
        deadline = forgetting_time(engine);
    else if (!engine->transaction.has_reported_duration && timed_step(engine, &holds_from))
        deadline = MAX(holds_from, MIN(open_deadline(engine), idle_deadline(engine, is_idle)));
    return deadline == UINT64_MAX ? 0 : deadline;
}

static void word_long(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "a transaction that holds locks on %s was %s", verdict->text_table, verdict->text);
    buffer_printf(&wording->detail, "It had been open for %llu ms.", (unsigned long long)verdict->duration_ms);
    buffer_printf(&wording->hint,
                  "Commit before any slow work, such as a call to another service, or raise the limit in the rules.");
}

bool engine_tick(Engine *engine, bool is_idle, Buffer *error)
{
    uint64_t deadline = engine_deadline(engine, is_idle);
    uint64_t holds_from = 0;
    const LockStep *step = timed_step(engine, &holds_from);
    if (!deadline || engine->now < deadline)
        return false;
    if (!step) {
        read_set_forget_all(&engine->read_set);
        return false;
    }
    bool is_too_idle = deadline < open_deadline(engine);
    bool ends = engine->policy->mode == MODE_ENFORCE;
    Verdict verdict = {.rule = RULE_LONG_TRANSACTION,
                       .action = ends ? ACTION_TERMINATED : ACTION_OBSERVED,
                       .sqlstate = is_too_idle ? "25P03" : "25P04",
                       .word = word_long,
                       .text_table = step->label,
                       .text = is_too_idle ? "idle for longer than timeouts.idle_in_transaction"
                                           : "open for longer than timeouts.transaction",
                       .duration_ms = (engine->now - engine->transaction.started_at) / 1000};
    Execution locker = {.shape = step->shape};
    engine->transaction.has_reported_duration = true;
    if (ends)
        engine_refuse(engine, &locker, &verdict, NULL, true, error);
    else
        engine_report(engine, &locker, &verdict, NULL);
    return ends;
}
