#include "session/from_client.h"

#include "engine/engine.h"
#include "engine/judge.h"
#include "engine/settings.h"
#include "engine/transaction_events.h"
#include "session/conversation.h"
#include "session/extended.h"
#include "session/injected.h"
#include "session/migration.h"
#include "session/shielded_lookup.h"
#include "session/simple_query.h"
#include "session/statements.h"

void session_expect(Session *session, Expected entry)
{
    if (!expected_push(&session->expected, &entry))
        return;
    if (entry.execution)
        execution_retain(entry.execution);
    session->copies_due += entry.awaits_copy;
    if (entry.due == DUE_READY)
        session->names.synced = session->names.serial;
}

void session_pass(Session *session, const Message *message)
{
    framer_pass(&session->client, message, &session->io->to_server);
}

Place session_place(const Session *session)
{
    if (session->segment == SEGMENT_BOUND)
        return PLACE_LATER;
    return session->segment == SEGMENT_PARSED && expected_count(&session->expected) ? PLACE_AFTER_PARSE : PLACE_FIRST;
}

static void pass_with_ready(Session *session, const Message *message)
{
    bool is_call = message->type == 'F';
    if (is_call)
        engine_send_unknown(session->engine);
    engine_send_sync(session->engine);
    session_expect(session, (Expected){.due = DUE_READY, .is_in_query = is_call, .serial = session->pipeline->serial});
    session->segment = SEGMENT_EMPTY;
    session->needs_flush = false;
    session_pass(session, message);
}

/* The server ignores Sync and Flush during COPY, unless it has already failed. Not sending them settles which. */
static void handle_in_copy(Session *session, const Message *message)
{
    if (message->type == 'S' || message->type == 'H') {
        framer_drop(&session->client, message);
        return;
    }
    session->is_copying_in = false;
    session->needs_flush = session->segment != SEGMENT_EMPTY;
    session_pass(session, message);
}

static bool handle_request(Session *session, Message *message)
{
    switch (message->type) {
    case 'Q':
        return simple_query_handle(session, message);
    case 'P':
        return extended_parse(session, message);
    case 'B':
        return extended_bind(session, message);
    case 'E':
        return extended_execute(session, message);
    case 'D':
    case 'C':
        return extended_describe_or_close(session, message);
    default:
        pass_with_ready(session, message);
        return true;
    }
}

static bool is_request(char type)
{
    return type == 'Q' || type == 'P' || type == 'B' || type == 'E' || type == 'D' || type == 'C' || type == 'F' ||
           type == 'S';
}

/* Only these make any Progress. */
static bool has_statement(char type)
{
    return type == 'Q' || type == 'P' || type == 'B';
}

static void pass_terminate(Session *session, const Message *message)
{
    if (session->pipeline->predicted.status == TRANSACTION_OPEN)
        engine_client_gone(session->engine);
    session->has_terminated = true;
    session_pass(session, message);
}

/* Not before the first request: a pooler in session mode would set a server connection aside for a client that may
 * never send one. As a Query, which even a pooler's console answers. */
static bool ask_settings(Session *session)
{
    injected_send_query(session, engine_settings_sql(session->engine),
                        (Expected){.purpose = FOR_SETTINGS, .is_own_round = true}, FOR_NOBODY);
    return session_pause(session, PAUSE_FOR_REPLIES);
}

/* PgBouncer before 1.21 takes the server away once all the Syncs that it has seen are answered. If a Bind then waits
 * here, with its Sync behind it, the reply to its Parse is lost. */
static bool may_lose_server(const Session *session, char type)
{
    return session->segment == SEGMENT_EMPTY && expected_count(&session->expected) && type != 'Q' && type != 'S' &&
           session->pipeline->predicted.status != TRANSACTION_OPEN && engine_is_pooled(session->engine);
}

static bool handle(Session *session, Message *message)
{
    char type = message->type;
    if (migration_holds_back(session, type))
        return session_pause(session, PAUSE_FOR_REPLIES);
    if (type == 'X') {
        pass_terminate(session, message);
    } else if (session->copies_due && !session->is_copying_in) {
        return session_pause(session, PAUSE_FOR_COPY);
    } else if (session->is_copying_in && (type == 'c' || type == 'f' || type == 'S' || type == 'H')) {
        handle_in_copy(session, message);
    } else if (!is_request(type)) {
        session->needs_flush &= type != 'H';
        session_pass(session, message);
        framer_pass_all(&session->client, 'd', &session->io->to_server);
    } else if (session->is_copying_in) {
        session_give_up(session, RULE_PROTOCOL, "08P01", "the client sent a request in the middle of COPY");
    } else if (!engine_has_logged_in(session->engine)) {
        return ask_settings(session);
    } else if (type == 'P' && session->segment == SEGMENT_EMPTY && shielded_lookup_send_trial(session)) {
        return session_pause(session, PAUSE_FOR_REPLIES);
    } else if (session->segment == SEGMENT_SKIPPED && type != 'S') {
        framer_drop(&session->client, message);
    } else if (expected_count(&session->expected) >= MOST_EXPECTED) {
        return session_pause(session, PAUSE_FOR_ROOM);
    } else {
        if (session->segment == SEGMENT_EMPTY)
            session->has_own_execute = session->has_clients_execute = false;
        session->has_clients_execute |= type == 'E';
        if (session->segment == SEGMENT_EMPTY && !session->progress.is_split && !engine_lookup(session->engine)) {
            engine_refresh_rules(session->engine);
            injected_check_rules(session);
        }
        if (may_lose_server(session, type))
            return session_pause(session, PAUSE_FOR_REPLIES);
        return handle_request(session, message);
    }
    return true;
}

static bool may_go_on(const Session *session)
{
    size_t due = expected_count(&session->expected);
    switch (session->pause) {
    case PAUSE_NONE:
    case PAUSE_FOR_NOTHING:
        return true;
    case PAUSE_FOR_REPLIES:
        return due == 0;
    case PAUSE_FOR_ROOM:
        return due <= MOST_EXPECTED / 2;
    case PAUSE_FOR_COPY:
        return session->is_copying_in || !session->copies_due;
    default:
        return false;
    }
}

void client_advance(Session *session)
{
    while (!session->is_over && !session->has_terminated && !session->retry.replay && may_go_on(session)) {
        session->pause = PAUSE_NONE;
        if (!expected_count(&session->expected))
            engine_settle(session->engine);
        Message message;
        FrameResult result = framer_next(&session->client, &session->io->to_server, &message);
        if (result == FRAME_MALFORMED)
            session_give_up(session, RULE_PROTOCOL, "08P01", "the client sent a message with an impossible length");
        if (result != FRAME_READY)
            return;
        if (handle(session, &message)) {
            if (has_statement(message.type) || session->is_cancelled)
                statements_finish(session);
            continue;
        }
        statements_hold(session);
        if (session->pause == PAUSE_NONE)
            return;
    }
}
