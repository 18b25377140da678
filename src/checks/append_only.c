#include "checks/append_only.h"

static void word_append_only(const Verdict *verdict, Wording *wording)
{
    const Target *target = verdict->target;
    const TableLabel *table = target->policy.append_only;
    buffer_printf(&wording->message, "%s.%s is append-only: its rows cannot be %s", table->schema, table->name,
                  target->access->deletes ? "removed" : "changed");
    buffer_printf(&wording->detail, "The statement would %s rows of it, through %s.",
                  target->access->deletes ? "remove" : "change", target->label);
    buffer_printf(&wording->hint, "Post a correcting entry with INSERT instead.");
}

static Need judge_append_only(Case *subject)
{
    const Facts *facts = subject->execution->facts;
    FOR_EACH (use, subject->execution->uses, subject->execution->use_count) {
        const Target *target = use->target;
        if (target->policy.append_only && (target->access->updates || target->access->deletes))
            case_refuse(subject, (Verdict){.rule = RULE_APPEND_ONLY,
                                           .word = word_append_only,
                                           .target = target,
                                           .place = facts->cascades ? target->policy.append_only : NULL});
    }
    return NEED_NOTHING;
}

const Check append_only_check = {.cases = CASE_OF_CHANGE, .judge = judge_append_only};
