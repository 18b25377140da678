#include "session/server_error.h"

#include "engine/failure.h"
#include "engine/transaction_events.h"
#include "session/conversation.h"
#include "session/from_server.h"
#include "session/retry.h"
#include "session/shielded_lookup.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_FAILED_TIMEOUTS = 8 };

/* The position in the client's text, or 0 if it lies in a statement of lockgate's. A syntax error comes before any
 * reply, and may be in any statement of the Query. */
static long client_position(const Session *session, long position)
{
    const Expected *entry = expected_at(&session->expected, 0);
    if (!entry || !entry->is_in_query)
        return entry && entry->purpose != FOR_CLIENT ? 0 : position;
    for (size_t i = 1; entry->due != DUE_READY; i++) {
        const Expected *next = expected_at(&session->expected, i);
        if (!next || next->start >= position)
            break;
        entry = next;
    }
    return entry->purpose == FOR_CLIENT || entry->due == DUE_READY ? position - entry->shift : 0;
}

static void put_with_position(Buffer *out, const Message *message, long position)
{
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%ld", position);
    size_t begun = wire_begin(out, message->type);
    WireReader reader = wire_reader(message->body);
    for (char code = wire_read_char(&reader); code; code = wire_read_char(&reader)) {
        Text field = wire_read_string(&reader);
        if (code == 'P' && position <= 0)
            continue;
        buffer_append_char(out, code);
        wire_put_string(out, code == 'P' ? text_of(digits) : field);
    }
    buffer_append_char(out, '\0');
    wire_end(out, begun);
}

static void pass_on(Session *session, const Message *message)
{
    long position = strtol(wire_error_field(message->body, 'P').data, NULL, 10);
    long corrected =
        position > 0 && message->body.length == message->size ? client_position(session, position) : position;
    session->is_urgent = true;
    if (corrected == position) {
        framer_pass(&session->server, message, &session->io->to_client);
        return;
    }
    put_with_position(to_client(session), message, corrected);
    framer_drop(&session->server, message);
}

/* A Query is parsed whole before its first statement runs, so a notice that comes during a spliced one may be about the
 * client's text. */
void server_notice_handle(Session *session, const Message *message)
{
    const Expected *entry = expected_at(&session->expected, 0);
    bool is_ours = entry && entry->purpose != FOR_CLIENT && entry->due == DUE_RESULT &&
                   (!entry->is_in_query || entry->is_own_round);
    if (is_ours || (entry && entry->hides_warning))
        framer_drop(&session->server, message);
    else
        pass_on(session, message);
}

/* The rest of a Query, or all that was sent up to the next Sync. */
static void skip_after_error(Session *session)
{
    const Expected *entry = expected_at(&session->expected, 0);
    bool is_in_query = entry->is_in_query;
    while (entry && (entry->due != DUE_READY || (entry->is_in_query && !is_in_query))) {
        session_drop_head(session);
        entry = expected_at(&session->expected, 0);
    }
    if (!entry)
        session->segment = SEGMENT_SKIPPED;
    session->is_copying_in = false;
}

static void judge_failure(Session *session, const Expected *entry, Text error, Buffer *replacement)
{
    const Prepared *parsed =
        entry->due == DUE_PARSE ? names_find_statement_at(&session->names, entry->name, entry->serial) : NULL;
    if (entry->cursor)
        engine_withdraw_rows(session->engine, entry->cursor);
    Execution unbound = {.shape = parsed ? parsed->statement->shape : NULL};
    engine_fail(session->engine, parsed ? &unbound : entry->execution, entry->prelude, error, replacement);
}

void server_error_handle(Session *session, const Message *message)
{
    const Expected *entry = expected_at(&session->expected, 0);
    Text severity = wire_error_field(message->body, 'V');
    if (!severity.length)
        severity = wire_error_field(message->body, 'S');
    if (!entry || !session->status || text_is(severity, "FATAL") || text_is(severity, "PANIC")) {
        pass_on(session, message);
        session->has_passed_fatal = true;
        return;
    }
    if ((entry->purpose == FOR_LOOKUP || entry->purpose == FOR_LOOKUP_TIMEOUT) &&
        shielded_lookup_recover(session, message))
        return;
    /* The client hears nothing of such a failure, and its statement may be waiting for another attempt. */
    if (entry->is_own_round && entry->purpose == FOR_TIMEOUT && ++session->failed_timeouts == MOST_FAILED_TIMEOUTS) {
        session_give_up(session, RULE_PROTOCOL, "08P01", "the server keeps refusing to set lock_timeout");
        return;
    }
    if (retry_take_error(session, entry, message))
        return;
    Buffer *replacement = &session->host->error;
    buffer_clear(replacement);
    judge_failure(session, entry, message->body, replacement);
    if (replacement->length || entry->is_own_round) {
        buffer_append_text(to_client(session), buffer_text(replacement));
        framer_drop(&session->server, message);
    } else {
        pass_on(session, message);
    }
    bool is_own_round = entry->is_own_round;
    skip_after_error(session);
    /* An error that ends in a ReadyForQuery of the client's belongs to a request ahead of the split one. */
    const Expected *ready = expected_at(&session->expected, 0);
    session->progress.has_failed |=
        session->progress.is_split && !is_own_round && ready && ready->purpose != FOR_CLIENT;
}
