#include "checks/lock_order.h"

#include "track/engine_state.h"
#include "track/lock_intent.h"

enum { DEADLOCK_BOUND = 1 };

static void word_locks(const Verdict *verdict, Wording *wording)
{
    const char *table = verdict->target->label;
    if (verdict->rows == ROWS_UPGRADED) {
        buffer_printf(&wording->message,
                      "a share lock on %s is strengthened, which deadlocks with any transaction that does the same",
                      table);
        buffer_printf(&wording->hint, "Take the stronger lock first. An INSERT share-locks the row that its foreign "
                                      "key names, so lock that row before it.");
    } else if (verdict->rows == ROWS_DESCENDING) {
        buffer_printf(&wording->message,
                      "a row of %s is locked after a row of it with a higher key; lock rows by ascending primary key",
                      table);
        buffer_printf(&wording->hint,
                      "Sort the keys, or first take all the rows with one SELECT ... ORDER BY the key FOR UPDATE.");
    } else {
        buffer_printf(&wording->message, "%s is locked after %s; the order to use is %s, then %s", table,
                      verdict->related_table, table, verdict->related_table);
        buffer_printf(&wording->hint,
                      "Lock the rows of %s first, with SELECT ... FOR UPDATE, as lock_order.tables lists them.", table);
    }
    if (verdict->related_text) {
        buffer_printf(&wording->message, " (the first lock was taken by: %.200s)", verdict->related_text);
        buffer_printf(&wording->detail, "The first lock, on %s, was taken by: %s", verdict->related_table,
                      verdict->related_text);
    }
}

static void word_timed_out(const Verdict *verdict, Wording *wording)
{
    word_locks(verdict, wording);
    buffer_printf(&wording->message, "; it was not granted within lock_order.wait, so retry the transaction");
}

static void word_deadlock(const Verdict *verdict, Wording *wording)
{
    buffer_printf(
        &wording->message,
        "deadlock: this lock on %s is held by a transaction that is waiting for this one; retry the transaction",
        verdict->target->label);
    buffer_printf(&wording->detail, "Session %llu took it with: %s", (unsigned long long)verdict->holder,
                  verdict->related_text);
    buffer_printf(&wording->hint, "Lock tables in the order of lock_order.tables, and rows by ascending primary key.");
}

static bool breaks_order(const LockIntent *intent, const LockStep *step)
{
    if (step->table != intent->table)
        return intent->rank && step->rank > intent->rank;
    return sort_key_compare(&intent->lowest, &step->highest) == ORDER_BEFORE;
}

typedef struct {
    Verdict verdict; /* if it has a target */
    bool is_clients; /* the client's own locks are out of order, without those that lockgate took */
} Violation;

static Violation violation_of(Execution *execution, const LockIntent *intent, const Shape *earlier, const char *table,
                              RowOrder rows)
{
    return (Violation){{.rule = RULE_LOCK_ORDER,
                        .action = ACTION_OBSERVED,
                        .word = word_locks,
                        .target = intent->use->target,
                        .related = earlier->id,
                        .related_text = arena_string(&execution->arena, earlier->text),
                        .related_table = arena_string(&execution->arena, table),
                        .rows = rows},
                       true};
}

static Violation find_violation(const Engine *engine, Execution *execution, const LockIntent *intent)
{
    if (intent->never_waits || !(intent->is_ours || intent->rank))
        return (Violation){0};
    if (intent->shared_by)
        return violation_of(execution, intent, intent->shared_by, intent->label, ROWS_UPGRADED);
    const Target *target = intent->use->target;
    bool takes_several = !intent->use->rows.is_known || intent->use->rows.count > 1;
    if (intent->is_new && takes_several && !target->access->is_limited && intent_follows_key(target) &&
        target->access->is_descending)
        return violation_of(execution, intent, execution->shape, intent->label, ROWS_DESCENDING);
    const LockStep *found = NULL;
    FOR_EACH_STEP (step, &engine->transaction.lock_history) {
        if (intent->is_new && (!found || found->is_ours) && breaks_order(intent, step))
            found = step;
    }
    if (found) {
        Violation violation = violation_of(execution, intent, found->shape, found->label,
                                           found->table == intent->table ? ROWS_DESCENDING : ROWS_UNSTATED);
        violation.is_clients = !found->is_ours;
        return violation;
    }
    if (execution->facts->kind != STATEMENT_LOCK_TABLE)
        return (Violation){0};
    /* LOCK TABLE takes its tables as they are written. */
    FOR_EACH (earlier, execution->uses, (size_t)(intent->use - execution->uses)) {
        if (intent->is_new && intent->rank && earlier->target->policy.rank > intent->rank)
            return violation_of(execution, intent, execution->shape, earlier->target->label, ROWS_UNSTATED);
    }
    return (Violation){0};
}

static void bound(Case *subject, uint32_t milliseconds, Verdict failure)
{
    Execution *execution = subject->execution;
    execution->decision.bound = milliseconds;
    failure.action = ACTION_REFUSED;
    failure.sqlstate = "40P01";
    execution->decision.deadlock = arena_copy(&execution->arena, &failure, sizeof failure);
}

static Need judge_intent(Case *subject, const LockIntent *intent)
{
    const Rules *rules = subject->engine->rules;
    Violation violation = find_violation(subject->engine, subject->execution, intent);
    Verdict verdict = violation.verdict;
    if (!verdict.target)
        return NEED_NOTHING;
    if (intent->is_ours) {
        intent->use->skips_taken_rows = true;
    } else if (rules->on_violation == ON_VIOLATION_REJECT && violation.is_clients) {
        /* A statement still under way may turn out to have inserted this row, or to have locked none. */
        if (engine_awaits(subject->engine, subject->engine->pipeline.sent))
            return NEED_REPLIES;
        verdict.sqlstate = "LG003";
        case_refuse(subject, verdict);
    } else if (rules->on_violation != ON_VIOLATION_WARN && rules->order_wait && case_is_enforced(subject)) {
        verdict.action = ACTION_BOUNDED;
        case_note(subject, verdict);
        verdict.word = word_timed_out;
        bound(subject, rules->order_wait, verdict);
    } else if (violation.is_clients) {
        case_note(subject, verdict);
    }
    return NEED_NOTHING;
}

/* Whether the rules, or lockgate's own locks, give it a reason to know of this statement's waits. */
static bool is_followed(const Execution *execution)
{
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (use->is_read_locked || (use->target->table_lock && use->target->policy.is_followed))
            return true;
        FOR_EACH (parent, use->target->parents, use->target->parent_count) {
            if (parent->is_followed)
                return true;
        }
    }
    return false;
}

static const Target *waiting_target(const Execution *execution, bool is_clients)
{
    FOR_EACH (use, execution->uses, execution->use_count) {
        const Target *target = use->target;
        if (is_clients ? target->table_lock && !target->access->never_waits
                       : use->is_read_locked && !use->skips_taken_rows)
            return target;
    }
    return NULL;
}

/* The server picks the transaction that has waited longer, which is the other one. */
static bool is_other_better_victim(const Engine *engine, const Holder *holder)
{
    return engine->policy->replay && !holder->has_new_key &&
           atomic_load_explicit(&engine->transaction.locks.has_new_key, memory_order_relaxed);
}

static void break_cycle(Case *subject, const Holder *holder)
{
    Execution *execution = subject->execution;
    FOR_EACH (use, execution->uses, execution->use_count)
        use->skips_taken_rows = use->is_read_locked;
    Verdict verdict = {.rule = RULE_LOCK_ORDER,
                       .action = ACTION_BOUNDED,
                       .word = word_deadlock,
                       .target = waiting_target(execution, true),
                       .holder = holder->session,
                       .related_text = arena_string(&execution->arena, holder->statement)};
    if (!verdict.target || subject->engine->rules->on_violation == ON_VIOLATION_WARN ||
        is_other_better_victim(subject->engine, holder))
        return;
    bound(subject, DEADLOCK_BOUND, verdict);
    verdict.word = NULL;
    case_note(subject, verdict);
}

/* Any order of all tables will do, as long as every session uses the same. */
static bool is_on_earlier_table(const LockStep *step, const LockIntent *intent)
{
    if (step->rank != intent->rank)
        return step->rank && (!intent->rank || step->rank < intent->rank);
    return step->table < intent->table;
}

/* Whether it asks for one row at most, and that surely comes after all that the transaction has. */
static bool is_in_order(const Engine *engine, const Execution *execution, const LockIntent *intents, size_t count)
{
    const LockModes shared = LOCK_BIT(LOCK_KEY_SHARE) | LOCK_BIT(LOCK_SHARE) | LOCK_BIT(LOCK_TABLE_SHARE) |
                             LOCK_BIT(LOCK_TABLE_SHARE_ROW_EXCLUSIVE) | LOCK_BIT(LOCK_TABLE_EXCLUSIVE);
    LockModes modes = engine->transaction.locks.modes;
    FOR_EACH (request, execution->decision.requests, execution->decision.request_count)
        modes |= LOCK_BIT(request->mode);
    if ((modes & shared) || engine->transaction.locks.is_full || count > 1)
        return false;
    if (count && (intents->has_hidden_rows || !intents->use || intents->use->rows.count > 1))
        return false;
    FOR_EACH_STEP (step, &engine->transaction.lock_history) {
        if (!count || !intents->lowest.length || is_on_earlier_table(step, intents))
            continue;
        if (step->table != intents->table || step->has_hidden_rows ||
            sort_key_compare(&intents->lowest, &step->highest) != ORDER_AFTER)
            return false;
    }
    return true;
}

static Need ask(Case *subject, const LockIntent *intents, size_t count)
{
    Engine *engine = subject->engine;
    Execution *execution = subject->execution;
    Locks *locks = &engine->transaction.locks;
    WaitGraph *wait_graph = engine_wait_graph(engine);
    bool may_wait = waiting_target(execution, true) || waiting_target(execution, false);
    /* Its table and one row are not enough for a cycle: it holds nothing that another could be waiting for. */
    bool may_close_cycle = may_wait && (locks->entries || execution->decision.request_count > 2) &&
                           case_is_enforced(subject) && (locks->is_followed || is_followed(execution));
    wait_graph_introduce(wait_graph, locks);
    if (may_close_cycle) {
        Holder holder =
            wait_graph_ask(wait_graph, locks, execution->decision.requests, execution->decision.request_count,
                           execution->serial, execution->shape, is_in_order(engine, execution, intents, count));
        if (!holder.session)
            return NEED_NOTHING;
        if (locks->awaited.length)
            return NEED_REPLIES;
        break_cycle(subject, &holder);
        may_wait = false;
    }
    locks_ask(locks, execution->decision.requests, execution->decision.request_count, execution->serial,
              execution->shape, may_wait);
    return NEED_NOTHING;
}

static void mark_out_of_order(Engine *engine, const Execution *execution, const TableUse *use)
{
    FOR_EACH (row, use->rows.items, use->rows.count) {
        LockRequest mark = {row->id, .mode = LOCK_OUT_OF_ORDER};
        if (!lock_stops_writers(locks_find(&engine->transaction.locks, row->id).held))
            locks_ask(&engine->transaction.locks, &mark, 1, execution->serial, execution->shape, false);
    }
}

static size_t gather_intents(Case *subject, LockIntent *intents)
{
    Execution *execution = subject->execution;
    Buffer *requests = &subject->engine->host->requests;
    size_t count = 0;
    buffer_clear(requests);
    FOR_EACH (use, execution->uses, execution->use_count) {
        count += intent_of_use(subject->engine, execution, use, &intents[count]);
        intent_append_requests(subject, use, requests);
    }
    FOR_EACH (lock, execution->facts->advisory_locks, execution->facts->advisory_lock_count) {
        LockRequest request = {0};
        count += intent_of_advisory_lock(subject, lock, &intents[count], &request);
        if (request.mode)
            BUFFER_PUSH(requests, request);
    }
    execution->decision.requests = arena_copy(&execution->arena, requests->data, requests->length);
    execution->decision.request_count = BUFFER_COUNT(requests, LockRequest);
    return count;
}

static Need judge_lock_order(Case *subject)
{
    Engine *engine = subject->engine;
    Execution *execution = subject->execution;
    if (!(execution->plan && execution->plan->locks) && !execution->facts->advisory_lock_count &&
        !waiting_target(execution, false))
        return NEED_NOTHING;
    /* The locks on record are still the last transaction's. Other tables' orders are not worth a round trip. */
    if (engine_awaits_boundary(engine)) {
        execution->decision.is_unlisted = true;
        if (!is_followed(execution) || !case_is_in_transaction(subject))
            return NEED_NOTHING;
        bool may_be_alone =
            engine->pipeline.predicted.status == TRANSACTION_NONE && subject->request->sequel == SEQUEL_UNKNOWN;
        return may_be_alone ? NEED_SEQUEL : NEED_REPLIES;
    }
    LockIntent *intents =
        ARENA_NEW(&execution->arena, LockIntent, execution->use_count + execution->facts->advisory_lock_count);
    size_t count = gather_intents(subject, intents);
    FOR_EACH (intent, intents, count) {
        if (intent->use && judge_intent(subject, intent) != NEED_NOTHING)
            return NEED_REPLIES;
    }
    subject->intents = intents;
    subject->intent_count = count;
    return NEED_NOTHING;
}

static Need publish_locks(Case *subject)
{
    Engine *engine = subject->engine;
    Execution *execution = subject->execution;
    if (!subject->intents)
        return NEED_NOTHING;
    if (ask(subject, subject->intents, subject->intent_count) != NEED_NOTHING)
        return NEED_REPLIES;
    FOR_EACH (intent, subject->intents, subject->intent_count) {
        intent_record(engine, execution, intent);
        if (intent->is_ours && intent->use->skips_taken_rows)
            mark_out_of_order(engine, execution, intent->use);
    }
    return NEED_NOTHING;
}

const Check lock_order_check = {.cases = CASE_OF_READ_IN_BLOCK | CASE_OF_CHANGE | CASE_OF_NO_TABLE,
                                .judge = judge_lock_order,
                                .publish = publish_locks};
