/* A locking read that is a transaction by itself lets go of its rows before the client sees them. */
#include "policy/judge.h"

static void word_outside(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "a locking read of %s outside a transaction protects nothing",
                  verdict->target->label);
    buffer_printf(&wording->detail, "The lock would end with the statement, before the application has the rows.");
    buffer_printf(&wording->hint, "Send BEGIN first, and write on the same connection before COMMIT.");
}

Need judge_lock_outside_transaction(Case *subject)
{
    const Run *run = subject->run;
    if (subject->warden->predicted.status == TRANSACTION_OPEN || subject->request->sequel == SEQUEL_MORE ||
        run->plan->writes || run->plan->has_effects || run->is_wrapped || run->facts->kind != STATEMENT_QUERY)
        return NEED_NOTHING;
    FOR_EACH (use, run->uses, run->use_count) {
        const Target *target = use->target;
        if (target->row_lock < LOCK_SHARE || !target->access->is_top_level)
            continue;
        if (subject->request->sequel == SEQUEL_UNKNOWN)
            return NEED_SEQUEL;
        Verdict verdict = {
            .rule = RULE_LOCK_OUTSIDE_TRANSACTION, .action = ACTION_OBSERVED, .word = word_outside, .target = target};
        if (target->policy.has_guard) {
            verdict.sqlstate = "LG002";
            case_refuse(subject, verdict);
        } else {
            case_note(subject, verdict);
        }
    }
    return NEED_NOTHING;
}
