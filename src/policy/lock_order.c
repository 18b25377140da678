/* Lock order: tables as the rules list them, rows by ascending key, and no share lock strengthened.
 *
 * A violation is only a risk. What makes a deadlock is a cycle of waits, so under `repair` a violation is recorded and
 * goes ahead, and the one statement that would close a cycle gets a lock_timeout of a millisecond. If the cycle was
 * misjudged and the lock is free, that costs nothing. */
#include "policy/lock_order.h"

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

static bool breaks_order(const Claim *claim, const Step *step)
{
    if (step->table != claim->table)
        return claim->rank && step->rank > claim->rank;
    return sort_key_compare(&claim->lowest, &step->highest) == ORDER_BEFORE;
}

typedef struct {
    Verdict verdict; /* if it has a target */
    bool is_clients; /* the client's own locks are out of order, without those that lockgate took */
} Violation;

static Violation violation_of(Run *run, const Claim *claim, const Shape *earlier, const char *table, RowOrder rows)
{
    return (Violation){{.rule = RULE_LOCK_ORDER,
                        .action = ACTION_OBSERVED,
                        .word = word_locks,
                        .target = claim->use->target,
                        .related = earlier->id,
                        .related_text = arena_string(&run->arena, earlier->text),
                        .related_table = arena_string(&run->arena, table),
                        .rows = rows},
                       true};
}

static Violation find_violation(const Warden *warden, Run *run, const Claim *claim)
{
    if (claim->never_waits || !(claim->is_ours || claim->rank))
        return (Violation){0};
    if (claim->shared_by)
        return violation_of(run, claim, claim->shared_by, claim->label, ROWS_UPGRADED);
    const Target *target = claim->use->target;
    bool takes_several = !claim->use->rows.is_known || claim->use->rows.count > 1;
    if (claim->is_new && takes_several && !target->access->is_limited && claim_follows_key(target) &&
        target->access->is_descending)
        return violation_of(run, claim, run->shape, claim->label, ROWS_DESCENDING);
    const Step *found = NULL;
    FOR_EACH_STEP (step, &warden->trail) {
        if (claim->is_new && (!found || found->is_ours) && breaks_order(claim, step))
            found = step;
    }
    if (found) {
        Violation violation = violation_of(run, claim, found->shape, found->label,
                                           found->table == claim->table ? ROWS_DESCENDING : ROWS_UNSTATED);
        violation.is_clients = !found->is_ours;
        return violation;
    }
    /* LOCK TABLE takes its tables as they are written. */
    FOR_EACH (earlier, run->uses, run->facts->kind == STATEMENT_LOCK_TABLE ? (size_t)(claim->use - run->uses) : 0) {
        if (claim->is_new && claim->rank && earlier->target->policy.rank > claim->rank)
            return violation_of(run, claim, run->shape, earlier->target->label, ROWS_UNSTATED);
    }
    return (Violation){0};
}

static void bound(Case *subject, uint32_t milliseconds, Verdict failure)
{
    Run *run = subject->run;
    run->bound = milliseconds;
    failure.action = ACTION_REFUSED;
    failure.sqlstate = "40P01";
    run->deadlock = arena_copy(&run->arena, &failure, sizeof failure);
}

static Need judge_claim(Case *subject, const Claim *claim)
{
    const Rules *rules = subject->warden->rules;
    Violation violation = find_violation(subject->warden, subject->run, claim);
    Verdict verdict = violation.verdict;
    if (!verdict.target)
        return NEED_NOTHING;
    if (claim->is_ours) {
        claim->use->skips_taken_rows = true;
    } else if (rules->on_violation == ON_VIOLATION_REJECT && violation.is_clients) {
        /* A statement still under way may turn out to have inserted this row, or to have locked none. */
        if (warden_awaits(subject->warden, subject->warden->sent))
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
static bool is_followed(const Run *run)
{
    FOR_EACH (use, run->uses, run->use_count) {
        if (use->is_read_locked || (use->target->table_lock && use->target->policy.is_followed))
            return true;
        FOR_EACH (parent, use->target->parents, use->target->parent_count) {
            if (parent->is_followed)
                return true;
        }
    }
    return false;
}

static const Target *waiting_target(const Run *run, bool is_clients)
{
    FOR_EACH (use, run->uses, run->use_count) {
        const Target *target = use->target;
        if (is_clients ? target->table_lock && !target->access->never_waits
                       : use->is_read_locked && !use->skips_taken_rows)
            return target;
    }
    return NULL;
}

static void break_cycle(Case *subject, const Holder *holder)
{
    Run *run = subject->run;
    FOR_EACH (use, run->uses, run->use_count)
        use->skips_taken_rows = use->is_read_locked;
    Verdict verdict = {.rule = RULE_LOCK_ORDER,
                       .action = ACTION_BOUNDED,
                       .word = word_deadlock,
                       .target = waiting_target(run, true),
                       .holder = holder->session,
                       .related_text = arena_string(&run->arena, holder->statement)};
    if (!verdict.target || subject->warden->rules->on_violation == ON_VIOLATION_WARN)
        return;
    bound(subject, DEADLOCK_BOUND, verdict);
    verdict.word = NULL;
    case_note(subject, verdict);
}

/* Any order of all tables will do, as long as every session uses the same. */
static bool is_on_earlier_table(const Step *step, const Claim *claim)
{
    if (step->rank != claim->rank)
        return step->rank && (!claim->rank || step->rank < claim->rank);
    return step->table < claim->table;
}

/* Whether it asks for one row at most, and that surely comes after all that the transaction has. */
static bool is_in_order(const Warden *warden, const Run *run, const Claim *claims, size_t count)
{
    const LockModes shared = LOCK_BIT(LOCK_KEY_SHARE) | LOCK_BIT(LOCK_SHARE) | LOCK_BIT(LOCK_TABLE_SHARE) |
                             LOCK_BIT(LOCK_TABLE_SHARE_ROW_EXCLUSIVE) | LOCK_BIT(LOCK_TABLE_EXCLUSIVE);
    LockModes modes = warden->locks.modes;
    FOR_EACH (request, run->requests, run->request_count)
        modes |= LOCK_BIT(request->mode);
    if ((modes & shared) || warden->locks.is_full || count > 1)
        return false;
    if (count && (claims->has_hidden_rows || !claims->use || claims->use->rows.count > 1))
        return false;
    FOR_EACH_STEP (step, &warden->trail) {
        if (!count || !claims->lowest.length || is_on_earlier_table(step, claims))
            continue;
        if (step->table != claims->table || step->has_hidden_rows ||
            sort_key_compare(&claims->lowest, &step->highest) != ORDER_AFTER)
            return false;
    }
    return true;
}

static Need ask(Case *subject, const Claim *claims, size_t count)
{
    Warden *warden = subject->warden;
    Run *run = subject->run;
    Locks *locks = &warden->locks;
    Waits *waits = warden_waits(warden);
    bool may_wait = waiting_target(run, true) || waiting_target(run, false);
    /* Its table and one row are not enough for a cycle: it holds nothing that another could be waiting for. */
    bool may_close_cycle = may_wait && (locks->entries || run->request_count > 2) && case_is_enforced(subject) &&
                           (locks->is_followed || is_followed(run));
    waits_introduce(waits, locks);
    if (may_close_cycle) {
        Holder holder = waits_ask(waits, locks, run->requests, run->request_count, run->serial, run->shape,
                                  is_in_order(warden, run, claims, count));
        if (!holder.session)
            return NEED_NOTHING;
        if (locks->awaited.length)
            return NEED_REPLIES;
        break_cycle(subject, &holder);
        may_wait = false;
    }
    locks_ask(locks, run->requests, run->request_count, run->serial, run->shape, may_wait);
    return NEED_NOTHING;
}

static void mark_out_of_order(Warden *warden, const Run *run, const Use *use)
{
    FOR_EACH (row, use->rows.items, use->rows.count) {
        LockRequest mark = {row->id, .mode = LOCK_OUT_OF_ORDER};
        if (!lock_stops_writers(locks_find(&warden->locks, row->id).held))
            locks_ask(&warden->locks, &mark, 1, run->serial, run->shape, false);
    }
}

static size_t gather_claims(Case *subject, Claim *claims)
{
    Run *run = subject->run;
    Buffer *requests = &subject->warden->host->requests;
    size_t count = 0;
    buffer_clear(requests);
    FOR_EACH (use, run->uses, run->use_count) {
        count += claim_of_use(subject->warden, run, use, &claims[count]);
        claim_append_requests(subject, use, requests);
    }
    FOR_EACH (lock, run->facts->advisory_locks, run->facts->advisory_lock_count) {
        LockRequest request = {0};
        count += claim_of_advisory_lock(subject, lock, &claims[count], &request);
        if (request.mode)
            BUFFER_PUSH(requests, request);
    }
    run->requests = arena_copy(&run->arena, requests->data, requests->length);
    run->request_count = BUFFER_COUNT(requests, LockRequest);
    return count;
}

Need judge_lock_order(Case *subject)
{
    Warden *warden = subject->warden;
    Run *run = subject->run;
    if (!(run->plan && run->plan->locks) && !run->facts->advisory_lock_count && !waiting_target(run, false))
        return NEED_NOTHING;
    /* The locks on record are still the last transaction's. Other tables' orders are not worth a round trip. */
    if (warden_awaits_boundary(warden)) {
        run->is_unlisted = true;
        return is_followed(run) && case_is_in_transaction(subject) ? NEED_REPLIES : NEED_NOTHING;
    }
    arena_clear(&warden->host->arena);
    Claim *claims = ARENA_NEW(&warden->host->arena, Claim, run->use_count + run->facts->advisory_lock_count);
    size_t count = gather_claims(subject, claims);
    FOR_EACH (claim, claims, count) {
        if (claim->use && judge_claim(subject, claim) != NEED_NOTHING)
            return NEED_REPLIES;
    }
    if (run->is_refused)
        return NEED_NOTHING;
    Need need = ask(subject, claims, count);
    FOR_EACH (claim, claims, need == NEED_NOTHING ? count : 0) {
        claim_record(warden, run, claim);
        if (claim->is_ours && claim->use->skips_taken_rows)
            mark_out_of_order(warden, run, claim->use);
    }
    return need;
}
