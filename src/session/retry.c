#include "session/retry.h"

#include "base/hash.h"
#include "engine/engine.h"
#include "session/conversation.h"
#include "session/journaling.h"
#include "session/migration.h"

#include <sys/param.h>

enum { MOST_ATTEMPTS = 24, MOST_OUT_OF_ORDER_ATTEMPTS = 3 };

/* In microseconds. */
enum { LONGEST_DEADLOCK_PAUSE = 32 * 1000, LONGEST_REPLAYING = 30 * 1000 * 1000 };

static Execution *failed_execution(const Session *session)
{
    return expected_at(&session->expected, 0)->execution;
}

/* What a replay sends is not part of the transaction. */
static void keep_out_of_journal(Session *session)
{
    session->retry.recorded = outlet_length(&session->io->to_server);
}

static bool has_attempts_left(const Session *session)
{
    const Retry *retry = &session->retry;
    const RetryTransaction *transaction = &retry->transaction;
    if (retry->is_cancelled)
        return false;
    if (retry->cause == RETRY_MIGRATION)
        return session->io->now < transaction->migration.gives_up_at;
    return transaction->attempts < (retry->cause == RETRY_DEADLOCK ? MOST_ATTEMPTS : MOST_OUT_OF_ORDER_ATTEMPTS) &&
           (!transaction->attempts || session->io->now < transaction->gives_up_at);
}

static bool may_retry(const Session *session, const Expected *entry)
{
    const Retry *retry = &session->retry;
    const Migration *migration = &retry->transaction.migration;
    if (retry->cause == RETRY_NONE || entry->is_own_round || !has_attempts_left(session))
        return false;
    if (retry->cause == RETRY_MIGRATION)
        return entry->execution->serial == migration->serial;
    return retry->transaction.origin == REPLAY_FROM_BEGIN && !retry->transaction.contents.is_unrepeatable;
}

bool retry_take_error(Session *session, const Expected *entry, const Message *message)
{
    Retry *retry = &session->retry;
    RetryTransaction *transaction = &retry->transaction;
    journaling_note_result(session, entry, false);
    journaling_add_sent(session);
    retry->cause = engine_retry_cause(session->engine, entry->execution, message->body);
    if (retry->journal.is_whole && may_retry(session, entry) && message->body.length == message->size) {
        Failure failure = {.unread = journaling_unread(session),
                           .offset = entry->offset,
                           .encoding = engine_dialect(session->engine).encoding,
                           .is_in_block = journaling_is_in_block(session),
                           .follows_result = retry->request_has_result,
                           .setting = engine_lifting_sql(session->engine, entry->execution)};
        retry->replay = replay_start(&retry->journal, &failure, transaction->origin, to_server(session));
    }
    if (!retry->replay) {
        transaction->contents.may_differ = true;
        transaction->has_savepoint = false;
        transaction->migration = (Migration){0};
        return false;
    }
    retry->journal.replies.length -= journaling_unread(session);
    wire_put_message(&retry->error, 'E', message->body);
    framer_drop(&session->server, message);
    engine_suspend_wait(session->engine);
    keep_out_of_journal(session);
    return true;
}

static void end_replay(Session *session)
{
    Retry *retry = &session->retry;
    replay_free(retry->replay);
    buffer_free(&retry->error);
    retry->replay = NULL;
    retry->repeats_at = 0;
    retry->inquiry = INQUIRY_NONE;
}

/* The error becomes the server's next message. With no journal, it is not retried again. */
static void give_back_error(Session *session)
{
    Retry *retry = &session->retry;
    if (retry->is_cancelled) {
        buffer_clear(&retry->error);
        wire_put_error(&retry->error,
                       &(WireError){.sqlstate = "57014", .message = "canceling statement due to user request"});
    }
    Buffer behind = framer_lend(&session->server);
    buffer_append_text(&retry->error, buffer_text(&behind));
    buffer_free(&behind);
    framer_take_back(&session->server, retry->error);
    retry->error = (Buffer){0};
    journal_drop(&retry->journal);
    engine_forget_preludes(session->engine);
}

static void end_if_done(Session *session)
{
    switch (replay_state(session->retry.replay)) {
    case REPLAY_RESUMED:
        journal_add_replies(&session->retry.journal,
                            text_from(buffer_text(&session->server.held), session->server.start), LARGEST_JOURNAL);
        journal_add_replies(&session->retry.journal, session->server.input, LARGEST_JOURNAL);
        break;
    case REPLAY_ABANDONED:
        give_back_error(session);
        break;
    case REPLAY_LOST:
        session_give_up(session, RULE_PROTOCOL, "08P01", "the server could not be brought back in step after a replay");
        break;
    default:
        return;
    }
    end_replay(session);
}

/* The client is told of each change of a parameter, as the rollback and the replay make them. */
static bool is_for_session(const Message *message)
{
    Text severity = message->type == 'E' ? wire_error_field(message->body, 'V') : text_of("");
    if (message->type == 'E' && !severity.length)
        severity = wire_error_field(message->body, 'S');
    return message->type == 'S' || message->type == 'A' || text_is(severity, "FATAL") || text_is(severity, "PANIC");
}

bool retry_take_reply(Session *session, const Message *message)
{
    if (is_for_session(message))
        return false;
    bool is_taken =
        message->type == 'N' || replay_take(session->retry.replay, message->type, message->body, to_server(session));
    if (is_taken)
        framer_drop(&session->server, message);
    keep_out_of_journal(session);
    end_if_done(session);
    return is_taken;
}

/* From half of `longest` to all of it, so that two victims do not come back in step. */
static uint64_t with_jitter(const Session *session, uint64_t longest)
{
    return longest - hash_number((uintptr_t)session, session->io->now) % (longest / 2 + 1);
}

/* Even the first has one: a row that was just let go is taken by whoever comes first, not by who was waiting. */
static void start_pause(Session *session)
{
    Retry *retry = &session->retry;
    RetryTransaction *transaction = &retry->transaction;
    uint64_t now = session->io->now;
    if (retry->cause == RETRY_MIGRATION) {
        retry->repeats_at =
            MIN(now + with_jitter(session, migration_count_attempt(session)), transaction->migration.gives_up_at);
        return;
    }
    if (!transaction->attempts)
        transaction->gives_up_at = now + LONGEST_REPLAYING;
    retry->repeats_at = now + with_jitter(session, MIN(UINT64_C(500) << transaction->attempts, LONGEST_DEADLOCK_PAUSE));
    transaction->attempts++;
}

static void choose_when_undone(Session *session)
{
    Retry *retry = &session->retry;
    if (retry->is_cancelled || replay_has_differed(retry->replay) ||
        (!retry->repeats_at && !has_attempts_left(session))) {
        replay_abandon(retry->replay, to_server(session));
        return;
    }
    if (!retry->repeats_at)
        start_pause(session);
    if (migration_inquire(session, failed_execution(session)) || session->io->now < retry->repeats_at)
        return;
    retry->repeats_at = 0;
    replay_repeat(retry->replay, to_server(session));
}

static void choose_when_caught_up(Session *session)
{
    Retry *retry = &session->retry;
    const Execution *execution = failed_execution(session);
    if (retry->is_cancelled || !engine_resume_wait(session->engine, execution)) {
        replay_undo(retry->replay, to_server(session));
        return;
    }
    if (retry->cause != RETRY_MIGRATION && retry->transaction.reported != session->pipeline->answered + 1)
        engine_report_replay(session->engine, execution);
    retry->transaction.reported = session->pipeline->answered + 1;
    retry->transaction.resumed_at = session->io->now;
    replay_resume(retry->replay, to_server(session));
}

void retry_advance(Session *session)
{
    Replay *replay = session->retry.replay;
    if (!replay || session->is_over)
        return;
    if (replay_state(replay) == REPLAY_UNDONE)
        choose_when_undone(session);
    if (replay_state(replay) == REPLAY_CAUGHT_UP)
        choose_when_caught_up(session);
    keep_out_of_journal(session);
    end_if_done(session);
}

uint64_t retry_deadline(const Session *session)
{
    const Retry *retry = &session->retry;
    return retry->replay && replay_state(retry->replay) == REPLAY_UNDONE ? retry->repeats_at : 0;
}

void retry_cancel(Session *session)
{
    session->retry.is_cancelled = expected_count(&session->expected) > 0;
}

void retry_free(Session *session)
{
    end_replay(session);
    journaling_free(session);
}
