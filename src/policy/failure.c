/* Tells lockgate's errors from the server's, and words them. */
#include "base/hash.h"
#include "policy/prelude.h"
#include "policy/verify.h"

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

/* A failure is permanent if it comes again for the same role, although the catalog was read afresh. */
static uint64_t failure_habit(const Warden *warden, const Run *run, const Target *target)
{
    return habit_of(run, hash_number(warden->login_id + warden->confirmed.level.now.role, target->table->definition));
}

bool case_prelude_fails(const Case *subject, const Target *target)
{
    const Warden *warden = subject->warden;
    return target->lacks_column ||
           habits_has_failed(&warden->host->shared->habits, failure_habit(warden, subject->run, target), warden->now);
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
    if (check && check->kind == CHECK_VALUE) {
        trail_note_stale_write(&warden->trail, check->sighting.shape);
        habits_count_write(&warden->host->shared->habits, habit_of(run, warden->identity_id), true);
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
        holder = waits_find_holder(warden_waits(warden), &warden->locks, run->requests, run->request_count);
    Verdict verdict = {.rule = is_deadlock ? RULE_DEADLOCK : RULE_LOCK_TIMEOUT,
                       .action = ACTION_OBSERVED,
                       .sqlstate = is_deadlock ? "40P01" : "55P03",
                       .target = locking_target(run),
                       .holder = holder.session,
                       .related_text = holder.statement[0] ? holder.statement : NULL};
    warden_report(warden, run, &verdict, prelude);
}

/* The first failure may come of a change that lockgate had not seen, so a retry is worth it. After that, preludes that
 * only help are left out, and a guard says that it cannot be checked. An error in the client's own text is passed on.
 */
static Verdict judge_failed_prelude(Warden *warden, const Run *run, const Prelude *prelude, Text sqlstate)
{
    const Target *target = prelude->use->target;
    Habits *habits = &warden->host->shared->habits;
    uint64_t habit = failure_habit(warden, run, target);
    bool is_permanent = habits_has_failed(habits, habit, warden->now);
    if (!text_is(sqlstate, "26000"))
        habits_note_failure(habits, habit, warden->now);
    /* A function may have changed the role or the search path. */
    warden->confirmed.at_start.is_known = warden->confirmed.level.now.is_known = false;
    warden->reuse.is_off = true;
    if (prelude->copies_filter)
        return (Verdict){0};
    return (Verdict){.rule = is_permanent ? RULE_UNLOCKED_WRITE : RULE_SCHEMA_CHANGED,
                     .action = ACTION_REFUSED,
                     .sqlstate = is_permanent ? "LG001" : "40001",
                     .word = is_permanent ? word_unverifiable : word_schema_changed,
                     .target = target,
                     .text = sqlstate.data};
}

void warden_fail(Warden *warden, Run *run, const Prelude *prelude, Text error, Buffer *replacement)
{
    Text sqlstate = wire_error_field(error, 'C');
    const Verdict *verdict = raised_verdict(warden, run, prelude, error, sqlstate);
    Verdict changed;
    if (!verdict && run && run->deadlock && text_is(sqlstate, "55P03"))
        verdict = run->deadlock;
    if (!verdict && run && prelude && prelude->use && is_about_schema(sqlstate)) {
        changed = judge_failed_prelude(warden, run, prelude, sqlstate);
        verdict = changed.target ? &changed : NULL;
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
