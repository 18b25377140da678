#include "checks/lock_outside_transaction.h"

#include "track/engine_state.h"

static void word_outside(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "a locking read of %s outside a transaction protects nothing",
                  verdict->target->label);
    buffer_printf(&wording->detail, "The lock would end with the statement, before the application has the rows.");
    buffer_printf(&wording->hint, "Send BEGIN first, and write on the same connection before COMMIT.");
}

static Need judge_lock_outside_transaction(Case *subject)
{
    const Execution *execution = subject->execution;
    if (subject->engine->pipeline.predicted.status == TRANSACTION_OPEN || subject->request->sequel == SEQUEL_MORE ||
        execution->plan->writes || execution->plan->has_effects || execution->is_wrapped ||
        execution->facts->kind != STATEMENT_QUERY)
        return NEED_NOTHING;
    FOR_EACH (use, execution->uses, execution->use_count) {
        const Target *target = use->target;
        if (!lock_mode_stops_writers(target->row_lock) || !target->access->is_top_level)
            continue;
        if (subject->request->sequel == SEQUEL_UNKNOWN)
            return NEED_SEQUEL;
        Verdict verdict = {
            .rule = RULE_LOCK_OUTSIDE_TRANSACTION, .action = ACTION_OBSERVED, .word = word_outside, .target = target};
        if (target->policy.has_guard) {
            case_refuse(subject, verdict);
        } else {
            case_note(subject, verdict);
        }
    }
    return NEED_NOTHING;
}

const Check lock_outside_transaction_check = {.cases = CASE_OF_CHANGE, .judge = judge_lock_outside_transaction};
