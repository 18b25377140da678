#include "session/journaling.h"

#include "session/conversation.h"

#include <sys/param.h>

enum {
    /* A large result outside a transaction is not worth copying: a statement that has given rows is not replayed. */
    MOST_REPLIES_OUTSIDE_BLOCK = 32 << 10,
    /* Journals are counted in steps, so that small ones cost nothing. */
    ACCOUNTING_STEP = 32 << 10,
    MOST_PER_HOST = 64 << 20,
};

size_t journaling_unread(const Session *session)
{
    return framer_held(&session->server) + session->server.input.length;
}

bool journaling_is_in_block(const Session *session)
{
    return session->pipeline->confirmed.status == TRANSACTION_OPEN ||
           (session->progress.is_wrapped && session->status == 'T');
}

void journaling_add_replies(Session *session, Text input)
{
    Journal *journal = &session->retry.journal;
    if (session->retry.replay)
        return;
    bool is_outside = session->status == 'I' && session->pipeline->predicted.status == TRANSACTION_NONE;
    journal_add_replies(journal, input,
                        is_outside ? journal->sent.length - journal->sent_start + MOST_REPLIES_OUTSIDE_BLOCK
                                   : LARGEST_JOURNAL);
}

static void account(Session *session)
{
    Retry *retry = &session->retry;
    size_t size = journal_size(&retry->journal) / ACCOUNTING_STEP * ACCOUNTING_STEP;
    if (size == retry->accounted)
        return;
    size_t others = session->host->journal_bytes - retry->accounted;
    if (others + size > MOST_PER_HOST && !retry->replay && !retry->transaction.migration.serial) {
        journal_drop(&retry->journal);
        size = 0;
    }
    session->host->journal_bytes = others + size;
    retry->accounted = size;
}

static void restart(Session *session)
{
    if (session->server.unsent)
        journal_drop(&session->retry.journal);
    else
        journal_restart(&session->retry.journal, framer_backlog(&session->server));
}

void journaling_add_sent(Session *session)
{
    Retry *retry = &session->retry;
    const Outlet *outlet = &session->io->to_server;
    /* A connection that listens gets notifications while it is idle. */
    if (!retry->journal.sent.length && retry->journal.replies.length)
        restart(session);
    size_t in_made = MIN(retry->recorded, outlet->made.length);
    journal_add_sent(&retry->journal, text_from(buffer_text(&outlet->made), in_made), LARGEST_JOURNAL);
    journal_add_sent(&retry->journal, text_from(outlet->passed, retry->recorded - in_made), LARGEST_JOURNAL);
    retry->recorded = outlet_length(outlet);
    account(session);
}

/* A volatile function may take a session's advisory lock, or write through dblink. */
static bool is_undone_by_rollback(const Session *session, const Execution *execution, bool has_succeeded)
{
    const Facts *facts = execution->facts;
    if (!execution->shape || execution->shape->side_effects.outlasts_rollback ||
        (execution->plan && execution->plan->calls_writer))
        return false;
    switch (facts->kind) {
    case STATEMENT_EMPTY:
    case STATEMENT_QUERY:
    case STATEMENT_TRUNCATE:
    case STATEMENT_LOCK_TABLE:
    case STATEMENT_BEGIN:
    case STATEMENT_SAVEPOINT:
    case STATEMENT_RELEASE:
    case STATEMENT_ROLLBACK_TO:
    case STATEMENT_SET_TRANSACTION:
    case STATEMENT_SET_CHARACTERISTICS:
    case STATEMENT_SET:
        return true;
    case STATEMENT_COMMIT:
        return !has_succeeded;
    case STATEMENT_OTHER:
        /* VACUUM and REINDEX commit as they go, where they are alone. */
        return execution->shape->side_effects.locks_table || journaling_is_in_block(session);
    default:
        return false;
    }
}

/* Its reply is a tag with no count in it. */
static bool is_independent_of_data(const Shape *shape)
{
    const Facts *facts = shape->facts;
    return shape->side_effects.locks_table || facts->kind == STATEMENT_BEGIN || facts->kind == STATEMENT_SET ||
           facts->kind == STATEMENT_SET_TRANSACTION || facts->kind == STATEMENT_LOCK_TABLE ||
           (facts->kind == STATEMENT_OTHER && facts->changes_schema);
}

void journaling_note_result(Session *session, const Expected *entry, bool has_succeeded)
{
    RetryTransaction *transaction = &session->retry.transaction;
    const Execution *execution = entry->execution;
    if (entry->purpose == FOR_TIMEOUT || entry->purpose == FOR_NOBODY || entry->due != DUE_RESULT)
        return;
    bool is_clients = entry->purpose == FOR_CLIENT;
    if (is_clients && (!execution || !is_undone_by_rollback(session, execution, has_succeeded)))
        transaction->contents.is_unrepeatable = true;
    if (!has_succeeded)
        return;
    session->retry.request_has_result = true;
    if (!is_clients || !execution || !execution->shape || !is_independent_of_data(execution->shape)) {
        transaction->contents.may_differ = true;
        return;
    }
    transaction->contents.busy_time += session->io->now - MAX(execution->sent_at, transaction->resumed_at);
    transaction->has_locked_table |=
        execution->shape->side_effects.locks_table || execution->facts->kind == STATEMENT_LOCK_TABLE;
    if (execution->serial == transaction->migration.serial)
        transaction->migration = (Migration){0};
}

void journaling_note_ready(Session *session)
{
    Retry *retry = &session->retry;
    retry->request_has_result = retry->is_cancelled = false;
    if (session->status != 'I')
        return;
    retry->transaction = (RetryTransaction){0};
    const ClientPolicy *policy = engine_policy(session->engine);
    if (policy->mode != MODE_ENFORCE || !(policy->replay || policy->timeouts.migration))
        journal_drop(&retry->journal);
    else if (!expected_count(&session->expected) && !session->client.unsent)
        restart(session);
    else
        journal_drop_answered(&retry->journal, journaling_unread(session));
}

void journaling_free(Session *session)
{
    journal_drop(&session->retry.journal);
    session->host->journal_bytes -= session->retry.accounted;
}
