#include "checks/audit_health.h"

#include "track/engine_state.h"

static void word_unavailable(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "%s cannot be written while the audit log is losing records",
                  verdict->target->label);
    buffer_printf(&wording->detail, "lockgate was started with --require-audit.");
    buffer_printf(&wording->hint, "Free the disk or unblock the output that the log goes to, then retry.");
}

static Need judge_audit_health(Case *subject)
{
    EngineHost *host = subject->engine->host;
    if (!host->shared->requires_audit || !subject->execution->plan->writes || !host->sink->is_failing(host->sink))
        return NEED_NOTHING;
    FOR_EACH (use, subject->execution->uses, subject->execution->use_count) {
        const Target *target = use->target;
        if (target_writes(target) && (target->policy.has_guard || target->policy.append_only))
            case_refuse(subject, (Verdict){.rule = RULE_AUDIT_UNAVAILABLE, .word = word_unavailable, .target = target});
    }
    return NEED_NOTHING;
}

const Check audit_health_check = {.cases = CASE_OF_CHANGE, .judge = judge_audit_health};
