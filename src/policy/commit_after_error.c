/* PostgreSQL answers COMMIT of an aborted transaction with a quiet rollback, which many drivers take for success. Where
 * the abort was lockgate's, the COMMIT still ends the transaction, and then fails. */
#include "policy/prelude.h"

static void word_commit(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "nothing was committed: %s had aborted this transaction", verdict->text);
    if (verdict->related_text)
        buffer_printf(&wording->detail, "The statement that failed was: %s", verdict->related_text);
    buffer_printf(&wording->hint, "Do not swallow the earlier error. Roll back, and retry the whole transaction.");
}

Need judge_commit_after_error(Case *subject)
{
    const Warden *warden = subject->warden;
    Run *run = subject->run;
    if (warden->predicted.status != TRANSACTION_FAILED || warden->is_unsure)
        return NEED_NOTHING;
    bool is_ours = warden->aborted_by != RULE_COUNT;
    Verdict verdict = {.rule = RULE_COMMIT_AFTER_ERROR,
                       .action = ACTION_OBSERVED,
                       .word = word_commit,
                       .text = is_ours ? rule_name(warden->aborted_by) : "an error",
                       .related = warden->failed_statement ? warden->failed_statement->id : 0};
    if (is_ours) {
        verdict.sqlstate = "25P02";
        run->postlude = prelude_refusal(run, verdict);
    } else {
        case_note(subject, verdict);
    }
    return NEED_NOTHING;
}
