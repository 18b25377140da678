#include "checks/max_waiters.h"

#include "track/engine_state.h"

#include <sys/param.h>

/* Each is looked for in every waiting session, under the database's mutex. */
enum { MOST_ROWS = 64 };

static void word_queue_is_full(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "the queue for this row of %s is full (max_waiters: %u); retry later",
                  verdict->target->label, verdict->target->policy.max_waiters);
    if (verdict->holder)
        buffer_printf(&wording->detail, "Session %llu took it with: %s", (unsigned long long)verdict->holder,
                      verdict->related_text);
    buffer_printf(&wording->hint, "Shorten the transactions that hold the row, or raise max_waiters.");
}

static void judge_row(Case *subject, const Target *target, LockRequest request)
{
    Engine *engine = subject->engine;
    const Locks *locks = &engine->transaction.locks;
    if (lock_is_retaken(locks_find(locks, request.what).asked, request.mode))
        return;
    size_t askers = wait_graph_count_askers(engine_wait_graph(engine), locks, request);
    if (askers < target->policy.max_waiters)
        return;
    /* With no holder in sight, one of those that have asked may have the row, and its reply be on the way. */
    Holder holder = wait_graph_find_holder(engine_wait_graph(engine), locks, &request, 1);
    if (holder.session || askers > target->policy.max_waiters)
        case_refuse(subject, (Verdict){.rule = RULE_MAX_WAITERS,
                                       .word = word_queue_is_full,
                                       .target = target,
                                       .holder = holder.session,
                                       .related_text = arena_string(&subject->execution->arena, holder.statement)});
}

static Need judge_max_waiters(Case *subject)
{
    FOR_EACH (use, subject->execution->uses, subject->execution->use_count) {
        const Target *target = use->target;
        if (!target->policy.max_waiters || target->access->never_waits || use->skips_taken_rows)
            continue;
        LockMode mode = use->is_read_locked ? LOCK_NO_KEY_UPDATE : use->row_lock;
        if (mode == LOCK_NONE)
            continue;
        /* The locks on record are still the last transaction's, and this statement's would not be counted. */
        if (engine_awaits_boundary(subject->engine))
            return NEED_REPLIES;
        for (size_t i = 0; i < MIN(use->rows.count, MOST_ROWS); i++)
            judge_row(subject, target, (LockRequest){use->rows.items[i].id, .mode = mode});
    }
    return NEED_NOTHING;
}

const Check max_waiters_check = {.cases = CASE_OF_READ_IN_BLOCK | CASE_OF_CHANGE, .judge = judge_max_waiters};
