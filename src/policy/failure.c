/* Tells lockgate's errors from the server's, and words them. */
#include "policy/prelude.h"
#include "policy/verify.h"

enum { SPARING_TIME = 10000000 };

static void word_schema_changed(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "the definition or privileges of %s changed while lockgate was using them",
                  verdict->target->label);
    buffer_printf(&wording->detail, "A statement of lockgate's failed with SQLSTATE %s.", verdict->text);
    buffer_printf(&wording->hint, "Retry the transaction: lockgate reads the catalog again.");
}

/* An application that is refused starts again with its read. If the write comes again on the same old value, and
 * another connection has read the row meanwhile, then that was the read: a sign of a pool. */
static void note_stale_write(Warden *warden, const Run *run, const Check *check)
{
    trail_note_stale_write(&warden->trail, check->sighting.shape);
    if (check->change->is_guarded || check->verdict.read != READ_EARLIER)
        return;
    Habits *habits = &warden->host->shared->habits;
    if (!habits_touch_row(habits, check->row->id, warden->session) && check->sighting.is_refuted)
        habits_count_write(habits, habit_of(run, warden->identity_id), false);
    memory_refute(&warden->memory, check->row->id, check->change->id);
}

/* The words around a marker may be in any language. */
static const Verdict *raised_verdict(Warden *warden, const Run *run, const Prelude *prelude, Text error, Text sqlstate)
{
    if (!run || !prelude || !text_is(sqlstate, "22P02"))
        return NULL;
    Text message = wire_error_field(error, 'M');
    if (prelude->kind == PRELUDE_REFUSE)
        return strstr(message.data, MARKER_REFUSED) ? &prelude->verdict : NULL;
    const Check *check = verify_find_check(prelude, message);
    if (check && check->kind == CHECK_VALUE)
        note_stale_write(warden, run, check);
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

void warden_distrust(Warden *warden, const Run *run)
{
    PlanContext context = warden_plan_context(warden);
    plan_distrust(run->plan, run->facts, &context);
}

static const Target *locking_target(const Run *run)
{
    FOR_EACH (use, run ? run->uses : NULL, run ? run->use_count : 0) {
        if (use->target->table_lock || use->is_read_locked)
            return use->target;
    }
    return run && run->use_count ? run->uses->target : NULL;
}

static void report_lock_failure(Warden *warden, const Run *run, const Prelude *prelude, Text sqlstate)
{
    bool is_deadlock = text_is(sqlstate, "40P01");
    Holder holder = {0};
    if (run)
        holder = waits_find_holder(&warden->host->shared->waits, &warden->locks, run->requests, run->request_count);
    Verdict verdict = {.rule = is_deadlock ? RULE_DEADLOCK : RULE_LOCK_TIMEOUT,
                       .action = ACTION_OBSERVED,
                       .sqlstate = is_deadlock ? "40P01" : "55P03",
                       .target = locking_target(run),
                       .holder = holder.session,
                       .related_text = holder.statement[0] ? holder.statement : NULL};
    warden_report(warden, run, &verdict, prelude);
}

void warden_fail(Warden *warden, Run *run, const Prelude *prelude, Text error, Buffer *replacement)
{
    Text sqlstate = wire_error_field(error, 'C');
    const Verdict *verdict = raised_verdict(warden, run, prelude, error, sqlstate);
    Verdict changed;
    if (!verdict && run && run->deadlock && text_is(sqlstate, "55P03"))
        verdict = run->deadlock;
    if (!verdict && prelude && prelude->use && !prelude->copies_filter && is_about_schema(sqlstate)) {
        changed = (Verdict){.rule = RULE_SCHEMA_CHANGED,
                            .action = ACTION_REFUSED,
                            .sqlstate = "40001",
                            .word = word_schema_changed,
                            .target = prelude->use->target,
                            .text = sqlstate.data};
        verdict = &changed;
        /* A function may have changed the role or the search path. Should it do so again, leave its reads alone. */
        warden->confirmed.at_start.is_known = warden->confirmed.level.now.is_known = false;
        warden->reuse.is_off = true;
        warden->spares_reads_until = warden->now + SPARING_TIME;
    }
    if (run && run->plan && (is_about_schema(sqlstate) || text_is(sqlstate, "42P01")))
        warden_distrust(warden, run);

    if (verdict)
        warden_refuse(warden, run, verdict, prelude, false, replacement);
    else if (text_is(sqlstate, "55P03") || text_is(sqlstate, "40P01"))
        report_lock_failure(warden, run, prelude, sqlstate);

    bool is_ours = verdict || (prelude && prelude->kind != PRELUDE_REFUSE && text_is(sqlstate, "55P03"));
    warden_abort(warden, run, verdict ? verdict->rule : is_ours ? RULE_LOCK_TIMEOUT : RULE_COUNT);
}
