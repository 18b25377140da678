/* Follows the transaction as statements are sent, answered and failed. */
#include "policy/judge.h"

#include <stdlib.h>
#include <sys/param.h>

static void hold_shape(Shape **place, Shape *shape)
{
    if (*place == shape)
        return;
    if (*place)
        shape_release(*place);
    *place = shape ? shape_retain(shape) : NULL;
}

static void apply(const Warden *warden, Transaction *transaction, const Run *run)
{
    transaction_apply(transaction, run->facts, &warden->login);
    FOR_EACH (update, run->settings, run->setting_count)
        transaction_set(transaction, update, &warden->login);
}

static bool ends_or_undoes(StatementKind kind)
{
    return kind == STATEMENT_COMMIT || kind == STATEMENT_ROLLBACK || kind == STATEMENT_ROLLBACK_TO;
}

static bool steers_transaction(const Run *run)
{
    StatementKind kind = run->facts->kind;
    return (kind >= STATEMENT_DO && kind <= STATEMENT_DISCARD_ALL) || run->setting_count ||
           run->facts->changes_schema || run->facts->makes_temporary || kind == STATEMENT_PREPARE;
}

/* A write by primary key is the one kind of statement whose effect on what was seen is known before its reply. */
static bool is_murky(const Warden *warden, const Run *run)
{
    FOR_EACH (use, run->uses, run->use_count) {
        const Target *target = use->target;
        bool is_by_primary = use->rows.is_known && target->lookup.is_primary && target->lookup.is_exact;
        if (target->seen_count || use->listing || (target->row_lock && (!is_by_primary || !target_writes(target))))
            return true;
    }
    return run->has_effects || run->is_unlisted || run->facts->kind == STATEMENT_FETCH || warden->locks.is_full;
}

static void predict(Warden *warden, const Run *run)
{
    const Facts *facts = run->facts;
    bool had_changed_schema = warden->predicted.has_changed_schema;
    apply(warden, &warden->predicted, run);
    reuse_send(&warden->reuse, run);
    if (run->bound)
        warden->last_bound = run->bound;
    warden->has_temporary_tables |= facts->makes_temporary;
    warden->is_unsettling |= steers_transaction(run) || run->preludes || run->bound;
    if (facts->changes_schema || facts->makes_temporary || facts->kind == STATEMENT_DISCARD_ALL)
        warden->schema_changes++;
    if (ends_or_undoes(facts->kind)) {
        warden->boundary_at = run->moment;
        warden->is_unsure |= had_changed_schema || facts->kind == STATEMENT_ROLLBACK_TO;
    }
}

void warden_send(Warden *warden, Run *run)
{
    run->moment = run->has_started || run->serial < warden->serial ? ++warden->serial : run->serial;
    run->sent_at = warden->active_at = warden->now;
    warden->sent = run->moment;
    if (warden->predicted.status == TRANSACTION_NONE)
        warden->started_at = warden->now;
    if (is_murky(warden, run))
        warden->murky_at = run->moment;
    locks_doubt_conditional(&warden->locks, run->serial);
    if (run->plan && run->plan->writes)
        warden->written_at = run->moment;
    if (!run->has_started)
        predict(warden, run);
    run->has_started = true;
}

void warden_send_unknown(Warden *warden)
{
    warden->murky_at = warden->sent = ++warden->serial;
    transaction_start(&warden->predicted);
}

void warden_send_sync(Warden *warden)
{
    warden->is_unsure |= warden->is_unsettling;
    warden->is_unsettling = false;
    if (warden->predicted.status != TRANSACTION_IMPLICIT)
        return;
    warden->boundary_at = ++warden->serial;
    transaction_end(&warden->predicted, true);
}

static Savepoint *innermost_savepoint(const Warden *warden)
{
    size_t count = BUFFER_COUNT(&warden->savepoints, Savepoint);
    return count ? BUFFER_ITEMS(&warden->savepoints, Savepoint) + count - 1 : NULL;
}

static void pop_savepoint(Warden *warden)
{
    free(innermost_savepoint(warden)->name);
    warden->savepoints.length -= sizeof(Savepoint);
    const Savepoint *outer = innermost_savepoint(warden);
    warden->memory.savepoint = outer ? outer->serial : 0;
}

static const Savepoint *unwind_to(Warden *warden, const char *name)
{
    while (innermost_savepoint(warden) && strcmp(innermost_savepoint(warden)->name, name) != 0)
        pop_savepoint(warden);
    return innermost_savepoint(warden);
}

void warden_forget_transaction(Warden *warden)
{
    while (innermost_savepoint(warden))
        pop_savepoint(warden);
    buffer_free(&warden->savepoints);
    hold_shape(&warden->last_write, NULL);
    hold_shape(&warden->failed_statement, NULL);
    warden->aborted_by = RULE_COUNT;
    warden->has_reported_duration = warden->has_asked_xid = false;
}

static void restyle(Warden *warden, Style style)
{
    warden->restyled_at[style] = warden->answered;
}

/* The end of a transaction undoes SET LOCAL, and a rollback any SET. */
static void undo_styles(Warden *warden)
{
    if (!warden->has_restyled)
        return;
    restyle(warden, STYLE_OF_NUMBERS);
    restyle(warden, STYLE_OF_OTHERS);
}

static void take_back(Warden *warden, uint64_t serial)
{
    undo_styles(warden);
    warden->memory.rebased_at = warden->answered;
    memory_roll_back(&warden->memory, serial, warden->answered);
    locks_release_from(&warden->locks, serial);
    trail_roll_back(&warden->trail, serial);
    if (warden->confirmed.has_changed_schema || warden->has_temporary_tables)
        warden->schema_changes++;
}

/* All but `confirmed` itself. */
static void close_transaction(Warden *warden, bool commits)
{
    WardenShared *shared = warden->host->shared;
    FOR_EACH_STEP (step, &warden->trail) {
        if (step->is_held && !warden->lock_hold_time)
            warden->lock_hold_time = MAX(warden->now - step->time, 1);
    }
    if (!commits)
        take_back(warden, 0);
    else if (warden->confirmed.has_changed_schema)
        atomic_fetch_add(&shared->schema_generations[warden->database_slot], 1);
    undo_styles(warden);
    warden->has_restyled = false;
    memory_end_transaction(&warden->memory, warden->answered);
    memory_expire(&warden->memory, warden->now - MIN(warden->now, warden->policy->read_window * UINT64_C(1000)));
    waits_leave(warden_waits(warden), &warden->locks);
    locks_release_from(&warden->locks, 0);
    trail_finish(&warden->trail, &shared->habits, warden->now);
    warden_forget_transaction(warden);
    warden->started_at = warden->now;
}

static void end_transaction(Warden *warden, bool commits)
{
    close_transaction(warden, commits);
    transaction_end(&warden->confirmed, commits);
}

static void follow_savepoint(Warden *warden, const Run *run)
{
    if (run->facts->kind == STATEMENT_SAVEPOINT) {
        Savepoint savepoint = {alloc_string(run->facts->name), run->moment, warden->confirmed.level};
        BUFFER_PUSH(&warden->savepoints, savepoint);
        if (warden->savepoints.failed)
            free(savepoint.name);
        warden->memory.savepoint = run->moment;
        return;
    }
    const Savepoint *savepoint = unwind_to(warden, run->facts->name);
    if (savepoint && run->facts->kind == STATEMENT_RELEASE) {
        uint64_t released = savepoint->serial;
        pop_savepoint(warden);
        trail_release(&warden->trail, released, warden->memory.savepoint);
    } else if (savepoint) {
        take_back(warden, savepoint->serial);
        warden->confirmed.level = savepoint->level;
        warden->aborted_by = RULE_COUNT;
    }
}

static void confirm(Warden *warden, const Run *run)
{
    switch (run->facts->kind) {
    case STATEMENT_COMMIT:
    case STATEMENT_ROLLBACK:
    case STATEMENT_DISCARD_ALL:
        close_transaction(warden,
                          run->facts->kind != STATEMENT_ROLLBACK && warden->confirmed.status != TRANSACTION_FAILED);
        break;
    case STATEMENT_SAVEPOINT:
    case STATEMENT_RELEASE:
    case STATEMENT_ROLLBACK_TO:
        follow_savepoint(warden, run);
        break;
    default:
        break;
    }
    apply(warden, &warden->confirmed, run);
    reuse_complete(&warden->reuse, run);
    bool resets_session = run->facts->kind == STATEMENT_DISCARD_ALL;
    FOR_EACH (update, run->settings, run->setting_count) {
        bool is_of_numbers = update->name == SETTING_NUMBER_STYLE || update->name == SETTING_ALL;
        if (is_of_numbers)
            restyle(warden, STYLE_OF_NUMBERS);
        if (is_of_numbers || update->name == SETTING_OUTPUT_STYLE)
            restyle(warden, STYLE_OF_OTHERS);
        warden->has_restyled |= update->name == SETTING_NUMBER_STYLE;
        resets_session |= update->name == SETTING_ALL && warden->confirmed.status != TRANSACTION_OPEN;
    }
    /* A pool resets a connection between two of its users. */
    if (resets_session)
        memory_forget_all(&warden->memory);
}

static bool takes_own_lock(const Facts *facts)
{
    FOR_EACH (access, facts->accesses, facts->access_count)
        if (access->lock >= ROW_LOCK_SHARE)
            return true;
    return facts->kind == STATEMENT_LOCK_TABLE || facts->advisory_lock_count;
}

static void report_notes(Warden *warden, Run *run, int64_t rows)
{
    for (const Verdict *note = run->notes; note; note = note->next)
        if (rows != 0 || !note->needs_rows)
            warden_report(warden, run, note, NULL);
    run->notes = NULL;
}

static void mark_answered(Warden *warden, uint64_t serial)
{
    warden->answered = MAX(warden->answered, serial);
    warden->active_at = warden->now;
    locks_stop_waiting(&warden->locks, warden->answered);
}

void warden_complete(Warden *warden, Run *run, int64_t rows)
{
    bool is_first = !run->has_finished;
    run->has_finished = true;
    if (is_first) {
        report_notes(warden, run, rows);
        transaction_start(&warden->confirmed);
    }
    if (run->plan) {
        learn_locks(warden, run, is_first ? rows : ROWS_UNCOUNTED);
        if (is_first && run->plan->writes && learn_writes(warden, run, rows)) {
            warden->confirmed.level.has_written = true;
            hold_shape(&warden->last_write, run->shape);
        }
        learn_reads(warden, run, rows);
    }
    if (run->has_effects)
        memory_note_effects(&warden->memory, run->moment);
    if (is_first && takes_own_lock(run->facts))
        warden->memory.rebased_at = run->serial - 1;
    mark_answered(warden, run->moment);
    if (is_first)
        confirm(warden, run);
}

void warden_withdraw_rows(Warden *warden, const Run *run)
{
    if (run->remembered)
        memory_withdraw(&warden->memory, run->plan->locks ? run->moment : run->serial);
}

/* An error frees the locks taken since the innermost savepoint at once, before any ROLLBACK. */
void warden_abort(Warden *warden, Run *run, Rule by)
{
    if (run) {
        report_notes(warden, run, ROWS_UNCOUNTED);
        mark_answered(warden, run->moment);
        warden_withdraw_rows(warden, run);
    }
    reuse_forget_unconfirmed(&warden->reuse);
    warden->is_unsure = true;
    Transaction *transaction = &warden->confirmed;
    if (transaction->status == TRANSACTION_FAILED)
        return;
    if (transaction->status != TRANSACTION_OPEN) {
        end_transaction(warden, false);
        return;
    }
    take_back(warden, warden->memory.savepoint);
    transaction->status = TRANSACTION_FAILED;
    warden->aborted_by = by;
    hold_shape(&warden->failed_statement, run ? run->shape : NULL);
}

void warden_ready(Warden *warden, char status, uint64_t serial)
{
    mark_answered(warden, serial);
    Transaction *transaction = &warden->confirmed;
    if (status == 'I' && transaction->status != TRANSACTION_NONE) {
        end_transaction(warden, transaction->status != TRANSACTION_FAILED);
    } else if (status != 'I') {
        TransactionStatus actual = status == 'T' ? TRANSACTION_OPEN : TRANSACTION_FAILED;
        warden->is_unsure |= transaction->status != actual;
        transaction_start(transaction);
        transaction->status = actual;
    }
}

void warden_settle(Warden *warden)
{
    warden->predicted = warden->confirmed;
    warden->is_unsure = false;
    mark_answered(warden, warden->sent);
    warden->boundary_at = MIN(warden->boundary_at, warden->answered);
}

void warden_client_gone(Warden *warden)
{
    if (warden->confirmed.status != TRANSACTION_OPEN || !warden->confirmed.level.has_written)
        return;
    Run last = {.shape = warden->last_write};
    warden_report(warden, &last,
                  &(Verdict){.rule = RULE_ABANDONED_TRANSACTION,
                             .action = ACTION_OBSERVED,
                             .word = word_plainly,
                             .text = "the client left with writes that it had not committed",
                             .duration_ms = (warden->now - warden->started_at) / 1000},
                  NULL);
}
