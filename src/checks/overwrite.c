#include "checks/overwrite.h"

#include "base/hash.h"
#include "checks/merge.h"
#include "checks/shared_basis.h"
#include "inject/listing.h"
#include "inject/verify.h"
#include "plan/target.h"
#include "track/engine_state.h"
#include "track/findings.h"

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
                      ? " Or send a request tag with both statements, or set outside_transaction: verify in the rules."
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
    buffer_printf(&wording->message, "%s.%s was changed after this %s read it", table, column,
                  verdict->read == READ_POOLED ? "client" : "connection");
    if (verdict->action == ACTION_REFUSED)
        buffer_printf(&wording->message, "; retry, starting with the read");
    buffer_printf(&wording->detail, "Writing it would lose the other change. The read was: %s",
                  verdict->related_text ? verdict->related_text : "an earlier statement");
    buffer_printf(&wording->hint,
                  "To avoid the conflict, read with SELECT ... FOR UPDATE in the transaction that writes, or write "
                  "SET %s = %s - n.",
                  column, column);
}

/* What has been found so far for one table of the statement. */
typedef struct {
    Case *subject;
    TableUse *use;
    RowSearch search;
    bool can_search, is_exact; /* as search_of_use() gave them */
    Buffer checks;             /* Check */
    bool needs_replies;
    bool needs_values;     /* see merge.h */
    bool has_guarded;      /* an overwrite or recount of a guarded column */
    bool has_unseen;       /* and one of its rows is not known to have been read */
    bool has_other_keys;   /* or may first have been read under another key */
    bool checks_guarded;   /* or it is to be verified */
    Verdict refusal, note; /* each if it has a target */
} Judgement;

static Verdict verdict_on(const Write *write, const Basis *basis)
{
    return (Verdict){.rule = RULE_UNLOCKED_WRITE,
                     .action = ACTION_REFUSED,
                     .sqlstate = "LG001",
                     .word = word_unlocked,
                     .target = write->use->target,
                     .column = write->change->column,
                     .related = basis->read ? basis->read->shape : 0,
                     .read = basis->place};
}

static void word_read_unread(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message,
                  "%s.%s is guarded, and lockgate could not read the statement that fetched it in this transaction",
                  verdict->target->label, verdict->column->label);
    buffer_printf(&wording->hint, "Read the column with a statement in the grammar that lockgate --version names.");
}

static Verdict unseen_verdict_on(const Write *write, const Basis *basis)
{
    const ReadSet *read_set = &write->subject->engine->read_set;
    Verdict verdict = verdict_on(write, basis);
    UnlistedReads unread = read_set_unlisted_reads(read_set, write->use->target->id, UNREAD_ROWS, 0);
    if (read_set_is_in_force(read_set, unread.at[COVER_NONE])) {
        verdict.rule = RULE_UNREADABLE;
        verdict.sqlstate = "LG006";
        verdict.word = word_read_unread;
    }
    return verdict;
}

static Verdict stale_verdict_on(const Write *write, const Basis *basis)
{
    Verdict verdict = verdict_on(write, basis);
    verdict.rule = RULE_STALE_WRITE;
    verdict.sqlstate = "40001";
    verdict.word = word_stale;
    if (!case_enforces(write->subject, write->use->target))
        verdict.action = ACTION_OBSERVED;
    return verdict;
}

/* Whether a reply that is still due could change what the write needs. A write of other rows by the same key cannot. */
static bool awaits_relevant_reply(const Write *write, const Basis *basis)
{
    const Engine *engine = write->subject->engine;
    if (engine_awaits_boundary(engine))
        return write->change->is_guarded || basis->read;
    if (basis->finding != FINDING_CHECK)
        return false;
    bool is_due = write->row && engine_awaits(engine, locks_find(&engine->transaction.locks, write->row->id).asked_at);
    if (basis->check.kind != CHECK_VALUE || is_due || engine_awaits(engine, engine->pipeline.unforeseeable_at))
        return engine_awaits(engine, engine->pipeline.sent);
    return engine_awaits(engine, pending_writes_by_other_key(&engine->pipeline.writes, use_written_rows(write->use)));
}

static bool can_verify(const Judgement *judgement)
{
    return judgement->can_search && case_may_lock(judgement->subject, judgement->use->target);
}

static void add_check(Judgement *judgement, ValueCheck check, Verdict verdict)
{
    check.verdict = verdict;
    BUFFER_PUSH(&judgement->checks, check);
}

/* Observe mode takes no lock, so it lets the server's count of rows tell whether there was one to refuse. It can also
 * tell whether a write that it lets through has lost an update. */
static void observe_unseen(Judgement *judgement, const Write *write, Basis basis)
{
    if (basis.check.spares_own)
        return;
    judgement->refusal = verdict_on(write, &basis);
    judgement->refusal.needs_rows = true;
    Basis watched = write->row && can_verify(judgement) ? basis_of_watched(write) : (Basis){0};
    if (watched.finding == FINDING_CHECK && !watched.check.spares_held)
        add_check(judgement, watched.check, stale_verdict_on(write, &watched));
}

/* Whether the write follows a read is what tells a pool from a client that keeps its connections. */
static Basis find_basis(Judgement *judgement, const Write *write, Basis own)
{
    Basis basis = shared_basis_of(write, own);
    judgement->use->follows_shared_read |= basis.follows_shared_read;
    return basis;
}

/* A write that is merged loses nothing. */
static void try_merge(Judgement *judgement, const Write *write, Basis *basis)
{
    Verdict verdict = stale_verdict_on(write, basis);
    MergeOutcome outcome = merge_write(judgement->subject, write, basis, &verdict);
    judgement->needs_values |= outcome == MERGE_NEEDS_VALUES;
    if (outcome == MERGE_REFUSED)
        judgement->refusal = verdict;
    if (outcome == MERGE_DONE && judgement->note.action != ACTION_MERGED)
        judgement->note = verdict;
    if (outcome == MERGE_DONE)
        basis->finding = FINDING_SAFE;
}

static void judge_guarded(Judgement *judgement, const Write *write)
{
    Basis own = basis_of_guarded(write), basis = find_basis(judgement, write, own);
    bool is_enforced = case_enforces(write->subject, write->use->target);
    if (basis.follows_shared_read || basis.place == READ_EARLIER) {
        judgement->use->counted =
            write->subject->execution->request || !write->use->rows.count ? NULL : write->change->column;
        judgement->use->had_read |= own.read && !basis.is_shared;
    }
    if (is_enforced && write->use->target->policy.strategy == STRATEGY_MERGE)
        try_merge(judgement, write, &basis);
    CheckKind kind = basis.finding == FINDING_SAFE ? CHECK_CLEARED : basis.check.kind;
    judgement->needs_replies |= awaits_relevant_reply(write, &basis);
    judgement->has_guarded = true;
    judgement->has_other_keys |= basis_may_be_elsewhere(write);
    judgement->has_unseen |= kind == CHECK_UNSEEN;
    judgement->checks_guarded |= basis.finding == FINDING_CHECK;
    basis.check.kind = kind;
    if (!is_enforced && kind == CHECK_UNSEEN)
        observe_unseen(judgement, write, basis);
    else if (!is_enforced && (kind == CHECK_CLEARED || basis.check.spares_held))
        return;
    else if (basis.finding == FINDING_CHECK && !can_verify(judgement))
        judgement->refusal = verdict_on(write, &basis);
    else
        add_check(judgement, basis.check,
                  kind == CHECK_VALUE ? stale_verdict_on(write, &basis) : unseen_verdict_on(write, &basis));
}

static bool was_read_since(const Write *write, const Basis *basis)
{
    const Engine *engine = write->subject->engine;
    return shape_stats_has_newer_read(&engine->host->shared->shape_stats, stats_key_of_row(engine, write->row->id),
                                      engine->session, basis->read);
}

/* On a pool, the read that a write rests on may have been another connection's. A later one there counts as the basis,
 * until the statement is seen to follow reads of its own connection. */
static bool may_rest_elsewhere(const Write *write, const Basis *basis)
{
    const Engine *engine = write->subject->engine;
    if (basis->place != READ_EARLIER)
        return false;
    Pooling pooling = shape_stats_pooling(&engine->host->shared->shape_stats,
                                          stats_key(write->subject->execution, engine->client.identity_id));
    return pooling == POOLING_OFTEN || (pooling != POOLING_NONE && was_read_since(write, basis));
}

/* Without the statement's whole WHERE, a prelude could wait for a row, or refuse one, that the write leaves out. */
static bool can_prove(const Judgement *judgement, const Basis *basis)
{
    return basis->finding == FINDING_CHECK && can_verify(judgement) && judgement->is_exact &&
           !case_prelude_fails(judgement->subject, judgement->use->target) &&
           (case_enforces(judgement->subject, judgement->use->target) || !basis->check.spares_held);
}

static bool is_reset(Judgement *judgement, const Write *write, const Basis *basis)
{
    TableUse *use = judgement->use;
    const Engine *engine = write->subject->engine;
    if (!use->overwrites)
        use->overwrites = ARENA_NEW(&write->subject->execution->arena, WrittenValue, use->target->change_count);
    WrittenValue written = basis_written_value(write, basis->read);
    written.is_pooled = basis->is_shared;
    use->overwrites[write->change - use->target->changes] = written;
    uint64_t stats_id =
        stats_key(write->subject->execution, hash_number(engine->client.identity_id, write->change->id));
    return basis->read && basis->read->form != SEEN_WRITTEN &&
           shape_stats_is_reset(&engine->host->shared->shape_stats, stats_id, written);
}

static void judge_watched(Judgement *judgement, const Write *write)
{
    Basis basis = find_basis(judgement, write, basis_of_watched(write));
    judgement->needs_replies |= awaits_relevant_reply(write, &basis);
    if (!basis_is_amount(write, basis.read))
        return;
    judgement->use->counted = write->change->column;
    bool is_of_request = write->subject->execution->request && basis.is_shared;
    bool rests_elsewhere = basis.read && !basis.is_shared && may_rest_elsewhere(write, &basis);
    judgement->use->had_read |= basis.finding != FINDING_NO_READ && (!basis.is_shared || is_of_request);
    judgement->use->may_rest_elsewhere |= rests_elsewhere;

    bool resets = is_reset(judgement, write, &basis);
    if (basis.finding == FINDING_SAFE || basis.finding == FINDING_NO_READ || !basis.read)
        return;
    if (resets || write->value.is_unproven || !can_prove(judgement, &basis)) {
        judgement->note = (Verdict){.rule = RULE_UNLOCKED_WRITE,
                                    .action = ACTION_OBSERVED,
                                    .target = write->use->target,
                                    .column = write->change->column,
                                    .related = basis.read->shape,
                                    .read = basis.place,
                                    .needs_rows = true};
        return;
    }
    Verdict verdict = stale_verdict_on(write, &basis);
    if (rests_elsewhere) {
        verdict.read = READ_POOLED;
        verdict.action = ACTION_OBSERVED;
        basis.check.spares_held = false;
    }
    add_check(judgement, basis.check, verdict);
}

/* Check, then decrement, is how balances go negative. A WHERE that tests the column is the client's own check. */
static void judge_subtraction(Judgement *judgement, const Write *write)
{
    const Tracked *change = write->change;
    bool is_computable = change->assignment->text.is_there ||
                         write->use->written[change - write->use->target->changes].step.form == VALUE_TEXT;
    if (!is_computable || !key_is_number(change->column) || !prelude_may_copy(write->subject) ||
        column_set_has(&write->use->target->access->tested, change->column->name) ||
        (write->use->target->needs_joins && !judgement->search.filter))
        return;
    Basis basis = find_basis(judgement, write, basis_of_watched(write));
    judgement->needs_replies |= basis.read && awaits_relevant_reply(write, &basis);
    basis = merge_basis_of_subtraction(write, basis);
    basis.check.spares_solvent = true;
    if (basis.read && basis.read->is_selected && can_prove(judgement, &basis))
        add_check(judgement, basis.check, stale_verdict_on(write, &basis));
}

static void judge_row(Judgement *judgement, Write write, const RowKey *named)
{
    const TableUse *use = judgement->use;
    for (size_t i = 0; i < use->target->change_count; i++) {
        write.change = &use->target->changes[i];
        write.value =
            named && use->written_by_row[i] ? use->written_by_row[i][named - use->rows.items] : use->written[i];
        if (!write.change->is_in_question || case_is_adding(write.subject, write.change->column))
            continue;
        if (write.change->is_guarded && write_can_be_stale(write.value.kind))
            judge_guarded(judgement, &write);
        else if (write.change->is_guarded && write.value.may_lower && named)
            judge_subtraction(judgement, &write);
        else if (!write.change->is_guarded && write.value.kind == WRITE_OVERWRITE && named)
            judge_watched(judgement, &write);
    }
}

static const RowKey *find_named(const TableUse *use, const ListedRow *row)
{
    const RowKey *named = NULL;
    for (size_t i = 0; i < use->target->identity_count && !named; i++)
        named = rows_find(&use->rows, row->ids[i]);
    return named;
}

static void judge_rows(Judgement *judgement)
{
    const TableUse *use = judgement->use;
    const Target *target = use->target;
    Write write = {judgement->subject, use, .kind = target->lookup.kind};
    if (use->listing && use->listing->is_whole && use->listing->rows.length) {
        judgement->search.key = target->identities;
        FOR_EACH_LISTED(row, use->listing)
        {
            write.row = &row->key;
            write.ids = row->ids;
            write.id_count = target->identity_count;
            judge_row(judgement, write, find_named(use, row));
        }
    } else if (use->rows.is_known && (judgement->search.count || !judgement->search.filter)) {
        FOR_EACH (row, use->rows.items, use->rows.count) {
            write.row = row;
            write.ids = &row->id;
            write.id_count = 1;
            judge_row(judgement, write, row);
        }
    } else {
        write.kind = 0;
        judge_row(judgement, write, NULL);
    }
}

/* A row that was not read under the key that the statement uses may have been read under another. */
static bool may_be_known_otherwise(const Case *subject, const TableUse *use)
{
    const Engine *engine = subject->engine;
    const Target *target = use->target;
    bool may_rest_on_reads = case_is_in_transaction(subject) || engine->policy->outside_transaction == OUTSIDE_VERIFY;
    if (!may_rest_on_reads || (!read_set_has_rows(&engine->read_set) && !engine->transaction.locks.entries))
        return false;
    return !use->rows.is_known ||
           ((!target->lookup.is_exact || target->identity_count > 1) && !engine->transaction.locks.is_full);
}

/* Whether the statement could change a row that its preludes have not met. */
static bool may_overreach(const Judgement *judgement)
{
    const Target *target = judgement->use->target;
    if (judgement->use->listing || judgement->has_unseen)
        return true;
    return judgement->checks_guarded &&
           (judgement->search.filter || target->access->inserts || !target->lookup.is_exact);
}

static void drop_cleared(Buffer *checks)
{
    ValueCheck *kept = BUFFER_ITEMS(checks, ValueCheck);
    size_t count = 0;
    FOR_EACH (check, kept, BUFFER_COUNT(checks, ValueCheck))
        if (check->kind != CHECK_CLEARED || check->locks)
            kept[count++] = *check;
    checks->length = count * sizeof *kept;
}

static const ValueCheck *find_check(const Buffer *checks, bool (*is_wanted)(const ValueCheck *check))
{
    FOR_EACH (check, BUFFER_ITEMS(checks, ValueCheck), BUFFER_COUNT(checks, ValueCheck))
        if (is_wanted(check))
            return check;
    return NULL;
}

static bool fails_every_row(const ValueCheck *check)
{
    return check->kind == CHECK_UNSEEN && !check->spares_held && !check->spares_own;
}

static bool is_of_guard(const ValueCheck *check)
{
    return check->change->is_guarded && !check->spares_solvent;
}

static Verdict as_refusal(const ValueCheck *check)
{
    Verdict verdict = check->verdict;
    verdict.rule = RULE_UNLOCKED_WRITE;
    verdict.sqlstate = "LG001";
    verdict.word = word_unlocked;
    return verdict;
}

static void conclude(Judgement *judgement)
{
    Case *subject = judgement->subject;
    bool needs_tally =
        case_enforces(subject, judgement->use->target) && judgement->has_guarded && may_overreach(judgement);
    bool is_tallied = needs_tally && verify_can_tally(judgement->use->target);
    const ValueCheck *blind = needs_tally && !is_tallied ? find_check(&judgement->checks, fails_every_row) : NULL;
    if (blind)
        judgement->refusal = blind->verdict;
    if (judgement->refusal.target)
        case_refuse(subject, judgement->refusal);
    if (judgement->note.target)
        case_note(subject, judgement->note);
    if (!is_tallied)
        drop_cleared(&judgement->checks);
    Verification verification = {judgement->search, BUFFER_ITEMS(&judgement->checks, ValueCheck),
                                 BUFFER_COUNT(&judgement->checks, ValueCheck), is_tallied, !judgement->refusal.target};
    if (!verification.count)
        return;
    judgement->use->verification = arena_copy(&subject->execution->arena, &verification, sizeof verification);
    judgement->use->checks = judgement->checks;
    judgement->checks = (Buffer){0};
}

static Need judge_use(Case *subject, TableUse *use)
{
    Judgement first = {.subject = subject, .use = use};
    first.can_search = search_of_use(subject, use, &first.search, &first.is_exact);
    Judgement judgement = first;
    judge_rows(&judgement);
    Need need = judgement.needs_replies ? NEED_REPLIES : NEED_NOTHING;
    if (need == NEED_NOTHING && (judgement.has_unseen || judgement.has_other_keys) &&
        may_be_known_otherwise(subject, use))
        need = listing_probe(subject, use);
    if (need == NEED_NOTHING && use->listing) {
        buffer_free(&judgement.checks);
        judgement = first;
        judge_rows(&judgement);
    }
    if (need == NEED_NOTHING && judgement.needs_values && !judgement.refusal.target)
        need = merge_probe(subject, use);
    if (need == NEED_NOTHING)
        conclude(&judgement);
    buffer_free(&judgement.checks);
    return need;
}

/* The first column that is overwritten, or else the first that is in question at all. */
static const Tracked *first_in_question(const TableUse *use, bool *is_overwritten)
{
    const Tracked *found = NULL;
    for (size_t i = 0; use->written && i < use->target->change_count && !*is_overwritten; i++) {
        *is_overwritten = use->target->changes[i].is_in_question && write_can_be_stale(use->written[i].kind);
        found = use->target->changes[i].is_in_question ? &use->target->changes[i] : found;
    }
    return found;
}

static Need judge_overwrites(Case *subject)
{
    FOR_EACH (use, subject->execution->uses, subject->execution->use_count) {
        bool is_overwritten = false;
        const Tracked *change = first_in_question(use, &is_overwritten);
        Need need = change && !subject->execution->decision.is_refused && !subject->is_allowed ? judge_use(subject, use)
                                                                                               : NEED_NOTHING;
        if (need != NEED_NOTHING)
            return need;
        if (change && subject->is_allowed && is_overwritten)
            case_note(subject, (Verdict){.rule = RULE_UNLOCKED_WRITE,
                                         .action = ACTION_ALLOWED,
                                         .target = use->target,
                                         .column = change->column});
    }
    return NEED_NOTHING;
}

static void add_verifications(Case *subject)
{
    merge_remember(subject);
    bool is_tallied = false;
    FOR_EACH (use, subject->execution->uses, subject->execution->use_count) {
        shared_basis_use_up(subject, use);
        if (!use->verification || subject->execution->decision.is_refused)
            continue;
        const ValueCheck *unwritable =
            verify_add(subject, use, use->verification) ? NULL : find_check(&use->checks, is_of_guard);
        if (unwritable)
            case_refuse(subject, as_refusal(unwritable));
        buffer_free(&use->checks);
        is_tallied |= use->is_tallied;
    }
    if (is_tallied && !subject->execution->decision.is_refused && !verify_add_postlude(subject))
        case_refuse(subject, (Verdict){.rule = RULE_LIMIT,
                                       .sqlstate = "54000",
                                       .word = word_plainly,
                                       .text = "the statement writes too many guarded tables to be checked"});
}

const Check overwrite_check = {.cases = CASE_OF_CHANGE, .judge = judge_overwrites, .inject = add_verifications};
