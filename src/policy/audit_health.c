/* For those who would rather stop than run unrecorded: no write to a protected table while the log loses records. */
#include "policy/judge.h"

static void word_unavailable(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "%s cannot be written while the audit log is losing records",
                  verdict->target->label);
    buffer_printf(&wording->detail, "lockgate was started with --require-audit.");
    buffer_printf(&wording->hint, "Free the disk or unblock the output that the log goes to, then retry.");
}

Need judge_audit_health(Case *subject)
{
    WardenHost *host = subject->warden->host;
    if (!host->shared->requires_audit || !subject->run->plan->writes || !host->sink->is_failing(host->sink))
        return NEED_NOTHING;
    FOR_EACH (use, subject->run->uses, subject->run->use_count) {
        const Target *target = use->target;
        if (target_writes(target) && (target->policy.has_guard || target->policy.append_only))
            case_refuse(subject, (Verdict){.rule = RULE_AUDIT_UNAVAILABLE,
                                           .sqlstate = "58030",
                                           .word = word_unavailable,
                                           .target = target});
    }
    return NEED_NOTHING;
}
