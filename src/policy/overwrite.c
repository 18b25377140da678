/* Read-then-update: what an overwrite of a watched or guarded column gets, for each row, given this connection's latest
 * read of it.
 *
 * Guaranteed: a guarded value is overwritten only under a lock that was held since it was read, or after the server has
 * compared it, under a lock, with what was read. Not guaranteed: that the application computed the new value from that
 * read, or that a protected read whose rows are not known by any key, or are too many, was of the write's rows. */
#include "policy/cover.h"
#include "policy/target.h"
#include "policy/verify.h"

typedef enum { SEEN_NEVER, SEEN_EARLIER, SEEN_IN_TRANSACTION } When;

typedef struct {
    const Sighting *sighting; /* NULL unless its value can be verified */
    uint64_t reader;          /* the shape of the read */
    When when;
    bool is_protected;
    bool may_be_covered; /* by a protected read under another key: the server can tell */
    bool is_inserted, may_be_inserted;
    bool is_locked;
    bool may_be_written; /* by this connection since, through another key or a trigger */
    bool follows_read;   /* the row was read and then written once */
    bool is_remembered;  /* in any way */
    bool is_due;         /* an unanswered statement writes it */
} Evidence;

typedef enum { OUTCOME_PASS, OUTCOME_VERIFY, OUTCOME_VERIFY_INSERTED, OUTCOME_REFUSE } Outcome;

static Outcome judge_overwrite(const Tracked *change, const Evidence *read, const ClientPolicy *policy)
{
    if (read->is_inserted || (read->is_locked && change->assignment->kind == ASSIGN_SUBQUERY) || read->is_protected)
        return OUTCOME_PASS;
    if (read->sighting && read->when == SEEN_IN_TRANSACTION)
        return OUTCOME_VERIFY;
    if (!change->is_guarded)
        return read->sighting ? OUTCOME_VERIFY : OUTCOME_PASS;
    if (read->sighting && policy->outside_transaction == OUTSIDE_VERIFY)
        return OUTCOME_VERIFY;
    return read->may_be_inserted ? OUTCOME_VERIFY_INSERTED : OUTCOME_REFUSE;
}

static bool is_relative(const Tracked *change)
{
    return change->assignment->kind == ASSIGN_RELATIVE;
}

/* Check, then decrement, is how balances go negative. */
static Outcome judge_relative(const Evidence *read)
{
    bool is_unprotected = read->when == SEEN_IN_TRANSACTION && !read->is_protected && !read->is_inserted;
    return is_unprotected && read->sighting ? OUTCOME_VERIFY : OUTCOME_PASS;
}

static bool has_comparable_value(const Warden *warden, const Tracked *change, const Sighting *sighting)
{
    TypeClass type_class = change->column->type_class;
    bool has_fixed_style = type_class == TYPE_INTEGER || type_class == TYPE_DECIMAL || sighting->form != SEEN_TEXT;
    Style style = type_class == TYPE_INEXACT                             ? STYLE_OF_NUMBERS
                  : type_class == TYPE_OPAQUE || type_class == TYPE_DATE ? STYLE_OF_OTHERS
                                                                         : STYLE_OF_TEXT;
    if (sighting->novelty == NOVELTY_MISSED)
        return true;
    return sighting->form != SEEN_NO_VALUE && (has_fixed_style || sighting->serial > warden->restyled_at[style]);
}

static void weigh_sighting(const Warden *warden, const Target *target, const Tracked *change, const Sighting *sighting,
                           Evidence *evidence)
{
    const Memory *memory = &warden->memory;
    bool is_in_transaction = sighting->serial >= memory->transaction_start;
    evidence->is_remembered = true;
    evidence->is_protected = memory_is_protected(memory, sighting);
    evidence->reader = sighting->shape;
    if (!is_in_transaction && warden->now - sighting->time >= warden->policy->read_window * UINT64_C(1000))
        return;
    evidence->follows_read = sighting->follows_read;
    evidence->may_be_written = memory_may_have_written(memory, target->id, target->lookup.kind, sighting);
    /* For a relative write, the server can tell from xmin whether it was. */
    bool is_forgotten = !change->is_guarded || (is_relative(change) && !target->table->shows_system_columns);
    if (memory_is_outdated(memory, target->id, sighting) || (evidence->may_be_written && is_forgotten))
        return;
    evidence->when = is_in_transaction ? SEEN_IN_TRANSACTION : SEEN_EARLIER;
    evidence->sighting = has_comparable_value(warden, change, sighting) ? sighting : NULL;
}

/* A write of the whole table is not taken for the rows of a read by unique key. */
static bool is_narrow(const Access *access)
{
    return access->condition_count || access->inserts || access->has_other_conditions || access->tested.count;
}

static bool locks_table_itself(const Run *run, const Target *written)
{
    FOR_EACH (use, run->uses, run->use_count) {
        if (use->target->id == written->id && !target_writes(use->target) && use->target->row_lock >= LOCK_SHARE)
            return true;
    }
    return false;
}

/* `row` is NULL if the statement could write any. */
static Evidence gather(const Case *subject, const Target *target, const Tracked *change, const RowKey *row)
{
    const Warden *warden = subject->warden;
    const Memory *memory = &warden->memory;
    uint64_t kind = row ? target->lookup.kind : 0;
    LockState lock = row ? locks_find(&warden->locks, row->id) : (LockState){0};
    Evidence evidence = {.is_inserted = (lock.held & LOCK_BIT(LOCK_INSERTED)) != 0,
                         .is_due = warden_awaits(warden, lock.asked_at)};
    const Sighting *sighting = row ? memory_find(&subject->warden->memory, row->id, change->id) : NULL;
    if (sighting)
        weigh_sighting(warden, target, change, sighting, &evidence);
    if (evidence.is_protected)
        return evidence;

    const Coverage *reads = memory_uncomparable_reads(memory, target->id, change->id, kind);
    if (reads && (!sighting || reads->serial >= sighting->serial)) {
        evidence.may_be_covered =
            reads->is_listed && verify_is_possible(subject, target, change, row) && cover_is_writable(subject, target);
        evidence.is_protected = !evidence.may_be_covered && (reads->is_broad || is_narrow(target->access));
    }
    if (change->assignment->kind == ASSIGN_SUBQUERY)
        evidence.is_locked = lock_stops_writers(lock.held) || warden_holds_table(warden, target) ||
                             transaction_has_snapshot(&warden->predicted) || locks_table_itself(subject->run, target) ||
                             memory_uncomparable_reads(memory, target->id, EVERY_COLUMN, kind);
    evidence.may_be_inserted = (row || evidence.may_be_covered) && change->is_guarded &&
                               target->table->shows_system_columns && !target->access->inserts &&
                               memory_uncomparable_reads(memory, target->id, INSERTED_ROWS, kind);
    return evidence;
}

static void word_unlocked(const Verdict *verdict, Wording *wording)
{
    const char *column = verdict->column->label;
    static const char *const READS[] = {
        [READ_NONE] = "this transaction has not read it",
        [READ_EARLIER] = "it was read before this transaction began",
        [READ_IN_TRANSACTION] = "this transaction has not seen its current value",
    };
    buffer_printf(&wording->message, "%s.%s is guarded and cannot be overwritten: %s", verdict->target->label, column,
                  READS[verdict->read]);
    if (verdict->related_text)
        buffer_printf(&wording->detail, "This connection last saw the row in: %s", verdict->related_text);
    else
        buffer_printf(&wording->detail, "No read on this connection returned %s of the row being written.", column);
    buffer_printf(&wording->hint,
                  "Read the row (SELECT ... FOR UPDATE) and write it in one transaction, or write SET %s = %s - n. "
                  "Mark a deliberate overwrite with /* lockgate:allow */.%s",
                  column, column,
                  verdict->read == READ_EARLIER
                      ? " If each request keeps its connection, set outside_transaction: verify in the rules."
                      : "");
    const Column *checked = verdict->target->checked;
    if (checked && !verdict->target->policy.version)
        buffer_printf(&wording->hint, " If %s is this table's version column, add version: %s to its rules.",
                      checked->label, checked->label);
}

static void word_stale(const Verdict *verdict, Wording *wording)
{
    const char *table = verdict->target->label;
    const char *column = verdict->column->label;
    buffer_printf(&wording->message, "%s.%s was changed after this connection read it", table, column);
    if (verdict->read == READ_POOLED)
        buffer_printf(&wording->message,
                      "; this write often comes with no read on its connection, so guard the column");
    else if (verdict->action == ACTION_REFUSED)
        buffer_printf(&wording->message, "; retry, starting with the read");
    buffer_printf(&wording->detail, "Writing it would lose the other change. The read was: %s",
                  verdict->related_text ? verdict->related_text : "an earlier statement");
    buffer_printf(&wording->hint,
                  "To avoid the conflict, read with SELECT ... FOR UPDATE in the transaction that writes, or write "
                  "SET %s = %s - n.",
                  column, column);
}

static Verdict verdict_on(const Target *target, const Tracked *change, const Evidence *evidence)
{
    static const ReadPlace PLACES[] = {
        [SEEN_NEVER] = READ_NONE, [SEEN_EARLIER] = READ_EARLIER, [SEEN_IN_TRANSACTION] = READ_IN_TRANSACTION};
    return (Verdict){.rule = RULE_UNLOCKED_WRITE,
                     .action = ACTION_REFUSED,
                     .sqlstate = "LG001",
                     .word = word_unlocked,
                     .target = target,
                     .column = change->column,
                     .related = evidence->reader,
                     .read = PLACES[evidence->when]};
}

/* What has been found so far for one table of the statement. */
typedef struct {
    Case *subject;
    Use *use;
    bool is_pooled;
    bool needs_replies;
    Verdict refusal; /* if it has a target */
} Hearing;

static bool may_change(const Hearing *hearing, const Tracked *change, const Evidence *evidence, Outcome outcome)
{
    const Warden *warden = hearing->subject->warden;
    const Key *key = &hearing->use->target->lookup;
    if (warden_awaits_boundary(warden))
        return change->is_guarded || evidence->is_remembered;
    if (outcome == OUTCOME_PASS)
        return false;
    return outcome != OUTCOME_VERIFY || evidence->is_due || warden_awaits(warden, warden->murky_at)
               ? warden_awaits(warden, warden->sent)
               : !(key->is_primary && key->is_exact) && warden_awaits(warden, warden->written_at);
}

static void add_check(Hearing *hearing, const Tracked *change, const RowKey *row, const Evidence *evidence,
                      Outcome outcome)
{
    const Target *target = hearing->use->target;
    Check check = {.row = row,
                   .change = change,
                   .spares_covered_rows = evidence->may_be_covered,
                   .spares_own_rows = evidence->may_be_written && is_relative(change),
                   .verdict = verdict_on(target, change, evidence)};
    if (outcome == OUTCOME_VERIFY_INSERTED) {
        check.kind = CHECK_INSERTED;
    } else if (outcome == OUTCOME_REFUSE && evidence->may_be_covered) {
        check.kind = CHECK_COVERED;
    } else {
        check.sighting = *evidence->sighting;
        check.sighting.is_partial |=
            !target->lookup.is_unique &&
            memory_has_inserted(&hearing->subject->warden->memory, target->id, check.sighting.serial);
        check.verdict.rule = RULE_STALE_WRITE;
        check.verdict.sqlstate = "40001";
        check.verdict.word = word_stale;
    }
    if (!change->is_guarded && evidence->when == SEEN_EARLIER && hearing->is_pooled)
        check.verdict.read = READ_POOLED;
    if (check.verdict.read == READ_POOLED || !case_is_enforced(hearing->subject))
        check.verdict.action = ACTION_OBSERVED;
    BUFFER_PUSH(&hearing->subject->warden->host->checks, check);
}

static void hear_change(Hearing *hearing, const Tracked *change, const RowKey *row)
{
    Case *subject = hearing->subject;
    Use *use = hearing->use;
    Evidence evidence = gather(subject, use->target, change, row);
    Outcome outcome =
        is_relative(change) ? judge_relative(&evidence) : judge_overwrite(change, &evidence, subject->warden->policy);
    hearing->needs_replies |= may_change(hearing, change, &evidence, outcome);

    if (!change->is_guarded && row && !evidence.is_inserted) {
        use->counted = change->column;
        use->had_read |= evidence.sighting || evidence.is_protected || evidence.may_be_covered || evidence.is_locked;
        use->follows_read |= evidence.follows_read;
    }
    if (outcome == OUTCOME_PASS)
        return;
    if (evidence.may_be_covered) {
        add_check(hearing, change, row, &evidence, outcome);
        return;
    }
    bool can_verify = row && verify_is_possible(subject, use->target, change, row);
    if (change->is_guarded && !is_relative(change) && !hearing->refusal.target &&
        (outcome == OUTCOME_REFUSE || !can_verify))
        hearing->refusal = verdict_on(use->target, change, &evidence);
    /* Observe mode lets a refused write through, so it can also tell whether that one lost an update. */
    bool is_observed = outcome == OUTCOME_REFUSE && evidence.sighting && !case_is_enforced(subject);
    if (can_verify && (outcome != OUTCOME_REFUSE || is_observed))
        add_check(hearing, change, row, &evidence, outcome);
}

static const Tracked *first_in_question(const Target *target)
{
    FOR_EACH (change, target->changes, target->change_count) {
        if (change->is_in_question)
            return change;
    }
    return NULL;
}

static Need judge_use(Case *subject, Use *use)
{
    Warden *warden = subject->warden;
    const Target *target = use->target;
    Hearing hearing = {.subject = subject, .use = use};
    hearing.is_pooled = habits_is_pooled(&warden->host->shared->habits, habit_of(subject->run, warden->identity_id));
    buffer_clear(&warden->host->checks);
    size_t row_count = use->rows.is_known ? use->rows.count : 1;
    for (size_t i = 0; i < row_count && !hearing.needs_replies; i++) {
        FOR_EACH (change, target->changes, target->change_count) {
            if (change->is_in_question)
                hear_change(&hearing, change, use->rows.is_known ? &use->rows.items[i] : NULL);
        }
    }
    if (hearing.needs_replies)
        return NEED_REPLIES;
    if (hearing.refusal.target)
        case_refuse(subject, hearing.refusal);
    const Check *unwritable = subject->run->is_refused ? NULL : verify_add(subject, use, !hearing.refusal.target);
    if (unwritable)
        case_refuse(subject, verdict_on(target, unwritable->change, &(Evidence){.when = SEEN_IN_TRANSACTION}));
    return NEED_NOTHING;
}

Need judge_overwrites(Case *subject)
{
    FOR_EACH (use, subject->run->uses, subject->run->use_count) {
        const Tracked *change = first_in_question(use->target);
        if (!change || subject->run->is_refused)
            continue;
        if (subject->is_allowed)
            case_note(subject, (Verdict){.rule = RULE_UNLOCKED_WRITE,
                                         .action = ACTION_ALLOWED,
                                         .target = use->target,
                                         .column = change->column});
        else if (judge_use(subject, use) != NEED_NOTHING)
            return NEED_REPLIES;
    }
    return NEED_NOTHING;
}
