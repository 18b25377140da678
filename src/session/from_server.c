#include "session/from_server.h"

#include "engine/engine.h"
#include "engine/judge.h"
#include "engine/lookups.h"
#include "engine/prelude_results.h"
#include "engine/settings.h"
#include "engine/timeouts.h"
#include "engine/transaction_events.h"
#include "session/conversation.h"
#include "session/journaling.h"
#include "session/retry.h"
#include "session/server_error.h"
#include "session/statements.h"
#include "track/findings.h"
#include "track/learn_fields.h"
#include "track/learn_reads.h"

#include <stdio.h>
#include <stdlib.h>

/* Fields that lie beyond what is read of a row are not known. */
enum { LONGEST_ROW_READ = 1 << 20, LONGEST_OWN_ROW = 64 << 20 };

static Expected *head(const Session *session)
{
    return expected_at(&session->expected, 0);
}

static void release_head(Session *session, bool has_succeeded)
{
    Expected entry = *head(session);
    expected_pop(&session->expected);
    if (entry.adds_statement)
        names_drop_statements(&session->names, entry.name, has_succeeded ? 0 : entry.serial,
                              entry.serial - has_succeeded);
    if (entry.due == DUE_BIND && entry.execution && !has_succeeded)
        names_drop_portal(&session->names, session->engine, entry.name, entry.execution->serial);
    session->copies_due -= entry.awaits_copy;
    session->is_urgent |= entry.purpose == FOR_CLIENT && (entry.due == DUE_READY || !entry.is_in_query);
    execution_release(session->engine, entry.execution);
    execution_release(session->engine, entry.cursor);
}

void session_drop_head(Session *session)
{
    release_head(session, false);
}

static void pass_or_hide(Session *session, const Message *message, bool is_passed)
{
    framer_pass(&session->server, message, is_passed ? &session->io->to_client : NULL);
}

/* The execution whose rows this entry's result has: for a FETCH, the one that declared the cursor. */
static Execution *source_of_rows(Session *session, Expected *entry)
{
    if (!entry->execution || entry->execution->facts->kind != STATEMENT_FETCH || entry->cursor)
        return entry->cursor ? entry->cursor : entry->execution;
    const Portal *portal = names_find_portal(&session->names, name_id(text_of(entry->execution->facts->name)));
    if (!portal || !portal->execution->has_started)
        return entry->execution;
    entry->cursor = execution_retain(portal->execution);
    execution_resume(entry->cursor, entry->execution);
    return entry->cursor;
}

/* Gives how many fields the row has. */
static size_t read_fields(Text body, Buffer *fields)
{
    WireReader reader = wire_reader(body);
    size_t count = wire_read_u16(&reader);
    buffer_clear(fields);
    Text *items = count ? buffer_extend(fields, count * sizeof *items) : NULL;
    for (size_t i = 0; items && i < count; i++) {
        items[i] = wire_read_value(&reader);
        if (reader.failed) {
            fields->length = i * sizeof *items;
            break;
        }
    }
    return count;
}

static void take_hidden_row(Session *session, const Expected *entry, const Text *fields, size_t count)
{
    Engine *engine = session->engine;
    if (entry->purpose == FOR_PRELUDE)
        engine_prelude_row(engine, entry->execution, entry->prelude, fields, count);
    else if (entry->purpose == FOR_SETTINGS)
        engine_take_settings(engine, fields, count);
    else if (entry->purpose == FOR_RULES_CHECK && count)
        engine_take_unmatched(engine, fields[0]);
    else if (entry->purpose == FOR_LOOKUP && (!count || !engine_take_lookup_row(engine, fields[0])))
        session_give_up(session, RULE_PROTOCOL, "08P01", "the server's catalog could not be read");
}

static bool handle_row(Session *session, Expected *entry, Message *message)
{
    bool is_clients = entry->purpose == FOR_CLIENT;
    Execution *execution = is_clients ? source_of_rows(session, entry) : NULL;
    if (is_clients && !(execution && execution->result.wants_rows)) {
        pass_or_hide(session, message, true);
        framer_pass_all(&session->server, 'D', &session->io->to_client);
        return true;
    }
    if (!framer_collect(&session->server, message, is_clients ? LONGEST_ROW_READ : LONGEST_OWN_ROW))
        return false;
    Buffer *fields = &session->host->fields;
    size_t count = read_fields(message->body, fields);
    if (is_clients)
        engine_row(session->engine, execution, BUFFER_ITEMS(fields, Text), BUFFER_COUNT(fields, Text), count);
    else
        take_hidden_row(session, entry, BUFFER_ITEMS(fields, Text), BUFFER_COUNT(fields, Text));
    pass_or_hide(session, message, is_clients);
    return true;
}

/* The number that ends a command tag, ahead of its NUL. */
static int64_t count_in_tag(Text body)
{
    enum { MOST_DIGITS = 18 };
    int64_t count = 0, weight = 1;
    size_t end = body.length - (body.length > 0), at = end;
    for (; at && end - at < MOST_DIGITS && body.data[at - 1] >= '0' && body.data[at - 1] <= '9'; at--, weight *= 10)
        count += (body.data[at - 1] - '0') * weight;
    return at && at < end && body.data[at - 1] == ' ' ? count : ROWS_UNCOUNTED;
}

/* The postlude has passed. In lockgate's own BEGIN, the last tag still has to wait for the COMMIT. */
static void release_tag(Session *session, const Expected *entry)
{
    Text tag = entry->execution->result.tag;
    if (entry->defers_tag)
        session->progress.last_tag = alloc_substring(tag.data, tag.length);
    else
        wire_put_message(to_client(session), 'C', tag);
    session->is_urgent |= !entry->is_in_query;
}

static void complete_result(Session *session, Expected *entry, const Message *message)
{
    Engine *engine = session->engine;
    int64_t rows = message->type == 'C' ? count_in_tag(message->body) : ROWS_UNCOUNTED;
    journaling_note_result(session, entry, true);
    if (entry->purpose == FOR_PRELUDE)
        engine_prelude_done(engine, entry->execution, entry->prelude);
    if (entry->purpose == FOR_PRELUDE && entry->prelude == entry->execution->decision.postlude &&
        entry->execution->result.tag.data)
        release_tag(session, entry);
    if (entry->purpose == FOR_LOOKUP)
        engine_complete_lookup_round(engine);
    if (entry->purpose == FOR_TIMEOUT) {
        engine_confirm_timeout(engine, &entry->timeout);
        session->failed_timeouts = 0;
    }
    if (entry->purpose != FOR_CLIENT || !entry->execution)
        return;
    if (entry->cursor)
        engine_complete(engine, entry->cursor, rows);
    bool is_first = !entry->execution->has_finished;
    histogram_add(&session->host->counters.statement_time, session->io->now - entry->execution->sent_at);
    engine_complete(engine, entry->execution, rows);
    if (is_first)
        statements_complete(session, entry);
}

/* These give false if the message is not one that the entry can get. */

static bool take_result(Session *session, Expected *entry, const Message *message)
{
    bool is_passed = entry->purpose == FOR_CLIENT;
    bool ends_entry = false;
    switch (message->type) {
    case 'T':
        if (is_passed && entry->execution)
            engine_describe(session->engine, source_of_rows(session, entry), message->body);
        break;
    case 'C':
    case 'I':
    case 's':
        complete_result(session, entry, message);
        if (is_passed && message->type == 'C' && entry->execution && entry->execution->decision.postlude &&
            !entry->execution->result.tag.data) {
            entry->execution->result.tag = (Text){
                arena_copy(&entry->execution->arena, message->body.data, message->body.length), message->body.length};
            is_passed = false;
        } else if (is_passed && entry->defers_tag) {
            session->progress.last_tag = alloc_substring(message->body.data, message->body.length);
            is_passed = false;
        }
        ends_entry = !entry->closes_left;
        break;
    case 'G':
        session->is_copying_in = true;
        session->copies_due -= entry->awaits_copy;
        entry->awaits_copy = false;
        break;
    case '3':
        if (!entry->closes_left)
            return false;
        ends_entry = --entry->closes_left == 0;
        break;
    default:
        if (message->type == '1' || message->type == '2' ? is_passed : message->type != 'H' && message->type != 'c')
            return false;
    }
    pass_or_hide(session, message, is_passed);
    if (ends_entry)
        release_head(session, true);
    return true;
}

static bool take_description(Session *session, const Expected *entry, const Message *message)
{
    bool is_of_statement = entry->due == DUE_STATEMENT_DESCRIPTION;
    Prepared *prepared = is_of_statement ? names_find_statement_at(&session->names, entry->name, entry->serial) : NULL;
    WireReader reader = wire_reader(message->body);
    if (message->type == 't' && is_of_statement) {
        if (prepared)
            prepared_set_types(prepared, &reader);
        pass_or_hide(session, message, true);
        return true;
    }
    if (message->type != 'T' && message->type != 'n')
        return false;
    if (message->type == 'T' && prepared)
        prepared->field_count = wire_read_u16(&reader);
    if (message->type == 'T' && entry->execution)
        engine_describe(session->engine, entry->execution, message->body);
    pass_or_hide(session, message, true);
    release_head(session, true);
    return true;
}

void session_take_ready(Session *session, uint64_t serial)
{
    engine_ready(session->engine, session->status, serial);
    if (session->status == 'I')
        names_drop_portals(&session->names, session->engine, serial, false);
}

static bool take_ready(Session *session, const Expected *entry, const Message *message)
{
    if (message->type == 'V' && entry->is_in_query) {
        pass_or_hide(session, message, true);
        return true;
    }
    if (message->type != 'Z' || message->body.length != 1)
        return false;
    bool is_greeting = !session->status;
    session->status = message->body.data[0];
    /* Inside lockgate's own BEGIN, the server's status is not the client's. */
    if (entry->purpose == FOR_CLIENT || session->status == 'I')
        session_take_ready(session, entry->serial);
    pass_or_hide(session, message, entry->purpose == FOR_CLIENT);
    release_head(session, true);
    if (!is_greeting && !engine_has_logged_in(session->engine))
        engine_take_settings(session->engine, NULL, 0);
    journaling_note_ready(session);
    return true;
}

static bool take_acknowledgement(Session *session, const Expected *entry, const Message *message)
{
    static const char TYPES[] = {[DUE_PARSE] = '1', [DUE_BIND] = '2', [DUE_CLOSE] = '3'};
    if (message->type != TYPES[entry->due])
        return false;
    if (entry->due == DUE_CLOSE && entry->closes_portal)
        names_drop_portal(&session->names, session->engine, entry->name, entry->serial);
    else if (entry->due == DUE_CLOSE)
        names_drop_statements(&session->names, entry->name, 0, entry->serial);
    pass_or_hide(session, message, true);
    release_head(session, true);
    return true;
}

static bool take_reply(Session *session, const Message *message)
{
    Expected *entry = head(session);
    if (!entry)
        return false;
    switch (entry->due) {
    case DUE_RESULT:
        return take_result(session, entry, message);
    case DUE_STATEMENT_DESCRIPTION:
    case DUE_PORTAL_DESCRIPTION:
        return take_description(session, entry, message);
    case DUE_READY:
        return take_ready(session, entry, message);
    default:
        return take_acknowledgement(session, entry, message);
    }
}

/* These answer nothing, and can come at any time. */
static void take_asynchronous(Session *session, const Message *message)
{
    WireReader reader = wire_reader(message->body);
    if (message->type == 'S') {
        Text name = wire_read_string(&reader);
        Text value = wire_read_string(&reader);
        engine_take_parameter(session->engine, name, value);
        if (text_is(name, "client_encoding"))
            (void)snprintf(session->encoding.text, sizeof session->encoding.text, "%s", value.data);
    } else if (message->type == 'K' && !session->cancel_key) {
        engine_set_backend_pid(session->engine, wire_read_u32(&reader));
        session->cancel_key = alloc_substring(message->body.data, message->body.length);
        session->cancel_key_length = message->body.length;
    }
    pass_or_hide(session, message, true);
}

/* False if more of the message has to come first. */
static bool handle(Session *session, Message *message)
{
    Expected *entry = head(session);
    char type = message->type;
    bool is_in_result = entry && entry->due == DUE_RESULT && !session->retry.replay;
    if (type == 'D' && is_in_result)
        return handle_row(session, entry, message);
    if (type == 'd' && is_in_result && entry->purpose == FOR_CLIENT) {
        pass_or_hide(session, message, true);
        framer_pass_all(&session->server, 'd', &session->io->to_client);
        return true;
    }
    if (!framer_collect(&session->server, message, LONGEST_ROW_READ))
        return false;
    if (session->retry.replay && retry_take_reply(session, message))
        return true;
    if (type == 'E')
        server_error_handle(session, message);
    else if (type == 'N')
        server_notice_handle(session, message);
    else if (type == 'S' || type == 'K' || type == 'A' || type == 'v')
        take_asynchronous(session, message);
    else if (!take_reply(session, message))
        session_give_up(session, RULE_PROTOCOL, "08P01", "the server sent a reply that was not due");
    return true;
}

void server_advance(Session *session)
{
    while (!session->is_over) {
        Message message;
        FrameResult result = framer_next(&session->server, &session->io->to_client, &message);
        if (result == FRAME_MALFORMED)
            session_give_up(session, RULE_PROTOCOL, "08P01", "the server sent a message with an impossible length");
        if (result != FRAME_READY || !handle(session, &message))
            return;
    }
}
