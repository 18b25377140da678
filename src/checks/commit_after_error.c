#include "checks/commit_after_error.h"

#include "track/engine_state.h"

static void word_commit(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "nothing was committed: %s had aborted this transaction", verdict->text);
    if (verdict->related_text)
        buffer_printf(&wording->detail, "The statement that failed was: %s", verdict->related_text);
    buffer_printf(&wording->hint, "Do not swallow the earlier error. Roll back, and retry the whole transaction.");
}

static Need judge_commit_after_error(Case *subject)
{
    const Engine *engine = subject->engine;
    Execution *execution = subject->execution;
    if (engine->pipeline.predicted.status != TRANSACTION_FAILED || engine->pipeline.is_unsure)
        return NEED_NOTHING;
    bool is_ours = engine->transaction.aborted_by != RULE_COUNT;
    Verdict verdict = {.rule = RULE_COMMIT_AFTER_ERROR,
                       .action = ACTION_OBSERVED,
                       .word = word_commit,
                       .text = is_ours ? rule_name(engine->transaction.aborted_by) : "an error",
                       .related = engine->transaction.failed_statement ? engine->transaction.failed_statement->id : 0};
    if (is_ours) {
        verdict.sqlstate = "25P02";
        execution->decision.postlude = execution_refusal(execution, verdict);
    } else {
        case_note(subject, verdict);
    }
    return NEED_NOTHING;
}

const Check commit_after_error_check = {.cases = CASE_OF_COMMIT, .judge = judge_commit_after_error};
