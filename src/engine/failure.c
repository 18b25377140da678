#include "engine/failure.h"

#include "engine/timeouts.h"
#include "engine/transaction_events.h"
#include "inject/verify.h"
#include "track/engine_state.h"
#include "track/findings.h"
#include "wire/message.h"

/* NOWAIT has the same SQLSTATE, and the message may be in any language. */
bool failure_is_lock_timeout(Text error)
{
    return text_is(wire_error_field(error, 'C'), "55P03") && text_is(wire_error_field(error, 'R'), "ProcessInterrupts");
}

static void word_schema_changed(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "the definition or privileges of %s changed while lockgate was using them",
                  verdict->target->label);
    buffer_printf(&wording->detail, "A statement of lockgate's failed with SQLSTATE %s.", verdict->text);
    buffer_printf(&wording->hint, "Retry the transaction: lockgate reads the catalog again.");
}

static void word_unverifiable(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message,
                  "%s has guarded columns, and the statement that checks them keeps failing with SQLSTATE %s",
                  verdict->target->label, verdict->text);
    buffer_printf(&wording->hint,
                  "A retry will not help. Write SET n = n - amount, or compare the old value in WHERE.");
}

/* The words around a marker may be in any language. */
static const Verdict *raised_verdict(Engine *engine, const Execution *execution, const Prelude *prelude, Text error,
                                     Text sqlstate)
{
    if (!execution || !prelude || !text_is(sqlstate, "22P02"))
        return NULL;
    Text message = wire_error_field(error, 'M');
    if (prelude->kind == PRELUDE_REFUSE)
        return strstr(message.data, MARKER_REFUSED) ? &prelude->verdict : NULL;
    const ValueCheck *check = verify_find_check(prelude, message);
    if (check && check->kind == CHECK_VALUE) {
        lock_history_note_stale_write(&engine->transaction.lock_history, check->sighting.shape);
        shape_stats_count_write(&engine->host->shared->shape_stats, stats_key(execution, engine->client.identity_id),
                                true);
    }
    return check ? &check->verdict : NULL;
}

/* Errors that mean that a prelude was written for a schema, role or transaction mode that no longer holds. A missing
 * table is left out: the client's own statement would say the same. */
static bool is_about_schema(Text sqlstate)
{
    static const char *const CODES[] = {"42703", "42883", "42501", "42809", "42704",
                                        "42804", "0A000", "25006", "26000"};
    FOR_EACH (code, CODES, COUNT_OF(CODES)) {
        if (text_is(sqlstate, *code))
            return true;
    }
    return false;
}

const Target *failure_locking_target(const Execution *execution)
{
    if (!execution)
        return NULL;
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (use->target->table_lock || use->is_read_locked)
            return use->target;
    }
    return execution->use_count ? execution->uses->target : NULL;
}

static void report_lock_failure(Engine *engine, const Execution *execution, const Prelude *prelude, Text sqlstate)
{
    bool is_deadlock = text_is(sqlstate, "40P01");
    Holder holder = {0};
    if (execution)
        holder = wait_graph_find_holder(engine_wait_graph(engine), &engine->transaction.locks,
                                        execution->decision.requests, execution->decision.request_count);
    Verdict verdict = {.rule = is_deadlock ? RULE_DEADLOCK : RULE_LOCK_TIMEOUT,
                       .action = ACTION_OBSERVED,
                       .sqlstate = is_deadlock ? "40P01" : "55P03",
                       .target = failure_locking_target(execution),
                       .holder = holder.session,
                       .related_text = holder.statement[0] ? holder.statement : NULL};
    engine_report(engine, execution, &verdict, prelude);
}

/* "canceling statement due to lock timeout" would send its reader looking for a setting that the server does not have.
 */
static void name_timeout_key(const Engine *engine, Text error, Buffer *replacement)
{
    const char *key = engine_timeout_key(engine);
    if (!key || !failure_is_lock_timeout(error))
        return;
    size_t begun = wire_begin(replacement, 'E');
    WireReader reader = wire_reader(error);
    for (char code = wire_read_char(&reader); code; code = wire_read_char(&reader)) {
        const char *field = wire_read_string(&reader).data;
        if (code == 'M')
            buffer_printf(replacement, "Mlockgate: %s: %s (set by %s in lockgate's rules)%c",
                          rule_name(RULE_LOCK_TIMEOUT), field, key, '\0');
        else if (code != 'P')
            buffer_printf(replacement, "%c%s%c", code, field, '\0');
    }
    buffer_append_char(replacement, '\0');
    wire_end(replacement, begun);
}

/* The first failure may come of a change that lockgate had not seen, so a retry is worth it. After that, preludes that
 * only help are left out, and a guard says that it cannot be checked. An error in the client's own text is passed on.
 */
static Verdict judge_failed_prelude(Engine *engine, const Execution *execution, const Prelude *prelude, Text sqlstate)
{
    const Target *target = prelude->use->target;
    ShapeStats *shape_stats = &engine->host->shared->shape_stats;
    uint64_t stats_id = failure_key(engine, execution, target);
    bool is_permanent = shape_stats_has_failed(shape_stats, stats_id, engine->now);
    if (!text_is(sqlstate, "26000"))
        shape_stats_note_failure(shape_stats, stats_id, engine->now);
    /* A function may have changed the role or the search path. */
    engine->pipeline.confirmed.at_start.is_known = engine->pipeline.confirmed.level.now.is_known = false;
    engine->prelude_cache.is_off = true;
    if (prelude->copies_filter)
        return (Verdict){0};
    return (Verdict){.rule = is_permanent ? RULE_UNLOCKED_WRITE : RULE_SCHEMA_CHANGED,
                     .action = ACTION_REFUSED,
                     .sqlstate = is_permanent ? "LG001" : "40001",
                     .word = is_permanent ? word_unverifiable : word_schema_changed,
                     .target = target,
                     .text = sqlstate.data};
}

void engine_fail(Engine *engine, Execution *execution, const Prelude *prelude, Text error, Buffer *replacement)
{
    Text sqlstate = wire_error_field(error, 'C');
    const Verdict *verdict = raised_verdict(engine, execution, prelude, error, sqlstate);
    Verdict changed;
    if (!verdict && execution && execution->decision.deadlock && text_is(sqlstate, "55P03"))
        verdict = execution->decision.deadlock;
    if (!verdict && execution && prelude && prelude->use && is_about_schema(sqlstate)) {
        changed = judge_failed_prelude(engine, execution, prelude, sqlstate);
        verdict = changed.target ? &changed : NULL;
    }
    if (execution && execution->plan && (is_about_schema(sqlstate) || text_is(sqlstate, "42P01")))
        engine_distrust(engine, execution);

    if (verdict)
        engine_refuse(engine, execution, verdict, prelude, false, replacement);
    else if (text_is(sqlstate, "55P03") || text_is(sqlstate, "40P01"))
        report_lock_failure(engine, execution, prelude, sqlstate);
    if (!verdict && execution)
        name_timeout_key(engine, error, replacement);

    bool is_ours = verdict || (prelude && prelude->kind != PRELUDE_REFUSE && text_is(sqlstate, "55P03"));
    engine_abort(engine, execution, verdict ? verdict->rule : is_ours ? RULE_LOCK_TIMEOUT : RULE_COUNT);
}
