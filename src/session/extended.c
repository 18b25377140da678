#include "session/extended.h"

#include "engine/judge.h"
#include "engine/transaction_events.h"
#include "engine/turn_waits.h"
#include "session/conversation.h"
#include "session/from_client.h"
#include "session/injected.h"
#include "session/migration.h"
#include "session/statements.h"
#include "track/learn_fields.h"

#include <ctype.h>

/* Keys that lie beyond what is read of a Bind are not known. */
enum { SHORT_MESSAGE = 64 << 10, LONGEST_BIND_READ = 16 << 20, FARTHEST_LOOK_AHEAD = 128 << 10 };

/* Room for a name and 65,535 parameter types. */
enum { LONGEST_PARSE_EXTRAS = 320 << 10 };

static void expect_reply(Session *session, Expected entry)
{
    session_expect(session, entry);
    if (entry.due == DUE_BIND || entry.due == DUE_RESULT)
        session->segment = SEGMENT_BOUND;
    else if (session->segment == SEGMENT_EMPTY)
        session->segment = SEGMENT_PARSED;
    session->needs_flush = true;
}

static void pass_expecting(Session *session, const Message *message, Expected entry)
{
    expect_reply(session, entry);
    session_pass(session, message);
}

static bool fail_message(Session *session, const Message *message, Execution *execution)
{
    injected_send_prelude(session, execution, execution->decision.preludes);
    execution_release(session->engine, execution);
    session->segment = SEGMENT_BOUND;
    engine_unsettle(session->engine);
    framer_drop(&session->client, message);
    return true;
}

static bool refuse_message(Session *session, const Message *message, const char *reason)
{
    return fail_message(session, message, engine_refuse_excess(session->engine, reason));
}

/* The server would refuse it too, but what it makes of the messages that follow is not worth guessing. */
static bool give_up_on(Session *session)
{
    session_give_up(session, RULE_PROTOCOL, "08P01", "the client sent a malformed message");
    return false;
}

static bool depends_on_dialect(Text text)
{
    FOR_EACH (byte, text.data, text.length) {
        if (*byte == '\\' || !isascii(*byte))
            return true;
    }
    return false;
}

static bool align_timeout(Session *session, const Facts *facts, uint32_t bound, bool is_parse)
{
    TimeoutChange change;
    engine_align_timeout(session->engine, facts, bound, session_place(session), is_parse, &change);
    if (change.way == TIMEOUT_NEEDS_REPLIES)
        return session_pause(session, PAUSE_FOR_REPLIES);
    injected_send_timeout(session, &change);
    if (change.way == TIMEOUT_AS_PRELUDE)
        session->segment = SEGMENT_BOUND;
    return true;
}

/* An unanswered SET may have changed how the text is read. */
static bool is_dialect_in_doubt(const Session *session, Text text)
{
    return session->pipeline->is_unsure && (text.length > SHORT_MESSAGE || depends_on_dialect(text));
}

bool extended_parse(Session *session, Message *message)
{
    if (message->size > LONGEST_STATEMENT + LONGEST_PARSE_EXTRAS)
        return refuse_message(session, message, TOO_LONG);
    if (!framer_collect(&session->client, message, SIZE_MAX))
        return false;
    WireReader reader = wire_reader(message->body);
    uint64_t name = name_id(wire_read_string(&reader));
    Text text = wire_read_string(&reader);
    if (reader.failed)
        return give_up_on(session);
    if (text.length > LONGEST_STATEMENT)
        return refuse_message(session, message, TOO_LONG);
    /* Replies that are due may make room. One unnamed statement always fits, or the client could not deallocate. */
    bool has_room = names_has_room_for_statement(&session->names, name, text.length);
    if (expected_count(&session->expected) && (!has_room || is_dialect_in_doubt(session, text)))
        return session_pause(session, PAUSE_FOR_REPLIES);
    if (!has_room && name != UNNAMED)
        return refuse_message(session, message, TOO_MANY_PREPARED);
    Statement *kept = statements_read_kept(session, message, text);
    if (!kept)
        return false;
    /* Parse locks tables too, so it can wait like any statement. */
    if (session->is_cancelled || !align_timeout(session, kept->shape->facts, 0, true)) {
        statement_release(kept);
        return session->is_cancelled && fail_message(session, message, engine_refuse_cancelled(session->engine));
    }
    Prepared *prepared = names_add_statement(&session->names, name, kept);
    prepared_set_types(prepared, &reader);
    if (prepared_shadows_another(prepared) && name != UNNAMED)
        engine_unsettle(session->engine);
    pass_expecting(session, message,
                   (Expected){.due = DUE_PARSE, .adds_statement = true, .name = name, .serial = prepared->serial});
    return true;
}

/* What comes after the Bind at the head and its Execute. A client sends at least that much before it waits. */
static Sequel find_sequel(Session *session)
{
    Text backlog = framer_backlog(&session->client);
    WireReader reader = wire_reader(backlog);
    bool has_executed = false;
    for (bool is_first = true;; is_first = false) {
        char type = wire_read_char(&reader);
        uint32_t length = wire_read_u32(&reader);
        if (reader.failed)
            return SEQUEL_UNKNOWN;
        if (type == 'S')
            return SEQUEL_NONE;
        bool belongs = is_first || type == 'D' || type == 'C' || (type == 'E' && !has_executed);
        if (!belongs || length < 4 || backlog.length - reader.rest.length + length > FARTHEST_LOOK_AHEAD)
            return SEQUEL_MORE;
        has_executed |= type == 'E';
        wire_read_bytes(&reader, length - 4);
    }
}

typedef struct {
    uint64_t portal;
    const Prepared *prepared;
    WireReader rest;
    bool is_whole;
} Bind;

static Bind read_names(const Session *session, const Message *message)
{
    Bind bind = {.rest = wire_reader(message->body), .is_whole = message->body.length == message->size};
    bind.portal = name_id(wire_read_string(&bind.rest));
    bind.prepared = names_find_statement(&session->names, name_id(wire_read_string(&bind.rest)));
    return bind;
}

/* A large value that is only being inserted can stream. */
static bool needs_all_parameters(const Facts *facts)
{
    FOR_EACH (access, facts->accesses, facts->access_count) {
        if (access->condition_count || access->updates)
            return true;
    }
    return facts->kind == STATEMENT_EXECUTE || facts->kind == STATEMENT_PREPARE;
}

static Text read_formats(WireReader *reader)
{
    return wire_read_bytes(reader, (size_t)wire_read_u16(reader) * 2);
}

static void read_parameters(Bind *bind, Buffer *parameters)
{
    Text formats = read_formats(&bind->rest);
    size_t count = wire_read_u16(&bind->rest);
    buffer_clear(parameters);
    for (size_t i = 0; i < count; i++) {
        Text field = wire_read_value(&bind->rest);
        if (bind->rest.failed)
            return;
        uint32_t type = i < bind->prepared->type_count ? bind->prepared->types[i] : 0;
        Value value = value_of_field(field, wire_format_is_binary(formats, i), type);
        BUFFER_PUSH(parameters, value);
    }
}

/* False if the Bind has to be taken up again. */
static bool judge_bind(Session *session, Bind *bind, Execution **execution)
{
    Buffer *parameters = &session->host->parameters;
    read_parameters(bind, parameters);
    StatementRequest request = {.statement = bind->prepared->statement,
                                .parameters = BUFFER_ITEMS(parameters, Value),
                                .parameter_count = BUFFER_COUNT(parameters, Value),
                                .can_replace = bind->is_whole,
                                .described_fields = bind->prepared->field_count,
                                .sequel = session->progress.sequel};
    for (Need need = engine_lookup(session->engine) ? NEED_CATALOG : NEED_NOTHING;;) {
        if (need != NEED_NOTHING && !injected_supply(session, need, false))
            return false;
        need = statements_judge(session, request, execution);
        if (need == NEED_NOTHING)
            return true;
        if (need != NEED_SEQUEL)
            continue;
        /* Looking ahead can move the message, so it is read again either way. */
        session->progress.sequel = find_sequel(session);
        session->pause = session->progress.sequel == SEQUEL_UNKNOWN ? PAUSE_NONE : PAUSE_FOR_NOTHING;
        return false;
    }
}

static void put_replaced_bind(Buffer *out, Text body, Buffer *parameters, const Replacement *replacements,
                              Text result_formats)
{
    Value *values = BUFFER_ITEMS(parameters, Value);
    uint16_t count = (uint16_t)BUFFER_COUNT(parameters, Value);
    for (const Replacement *each = replacements; each; each = each->next)
        values[each->parameter - 1] = (Value){.form = VALUE_TEXT, .bytes = each->text};
    WireReader names = wire_reader(body);
    size_t begun = wire_begin(out, 'B');
    wire_put_string(out, wire_read_string(&names));
    wire_put_string(out, wire_read_string(&names));
    injected_put_parameters(out, values, count);
    wire_put_u16(out, (uint16_t)(result_formats.length / 2));
    buffer_append_text(out, result_formats);
    wire_end(out, begun);
}

static void send_bind(Session *session, const Message *message, Bind *bind, Execution *execution)
{
    const Statement *statement = bind->prepared->statement;
    Text formats = read_formats(&bind->rest);
    if (formats.length)
        execution->result.formats = (Text){arena_text(&execution->arena, formats), formats.length};
    if (bind->rest.failed)
        execution_ignore_values(execution);
    SavepointCommands commands = migration_prepare(session, execution, statement->text.length);
    for (size_t i = 0; i < COUNT_OF(commands.sql); i++) {
        if (commands.sql[i])
            injected_send_statement(session, text_of(commands.sql[i]), NULL, 0, (Expected){.purpose = FOR_NOBODY});
    }
    if (execution->decision.bound)
        align_timeout(session, statement->shape->facts, execution->decision.bound, false);
    for (Prelude *prelude = execution->decision.preludes; prelude; prelude = prelude->next)
        injected_send_prelude(session, execution, prelude);
    bool is_prepare = execution->facts->kind == STATEMENT_PREPARE;
    names_set_portal(&session->names, session->engine, bind->portal,
                     (Portal){execution, is_prepare ? statement_keep(statement) : NULL});
    expect_reply(session, (Expected){.due = DUE_BIND, .execution = execution, .name = bind->portal});
    if (!execution->decision.replacements || execution->decision.is_refused) {
        session_pass(session, message);
        return;
    }
    put_replaced_bind(to_server(session), message->body, &session->host->parameters, execution->decision.replacements,
                      formats);
    framer_drop(&session->client, message);
}

bool extended_bind(Session *session, Message *message)
{
    if (!framer_collect(&session->client, message, SHORT_MESSAGE))
        return false;
    Bind bind = read_names(session, message);
    if (bind.rest.failed)
        return give_up_on(session);
    bool has_room = names_has_room_for_portal(&session->names, bind.portal);
    bool is_in_doubt = bind.prepared && names_is_in_doubt(&session->names, bind.prepared);
    if (expected_count(&session->expected) && (!has_room || is_in_doubt))
        return session_pause(session, PAUSE_FOR_REPLIES);
    if (!has_room)
        return refuse_message(session, message, TOO_MANY_PORTALS);
    if (!bind.prepared) {
        names_drop_portal(&session->names, session->engine, bind.portal, UINT64_MAX);
        pass_expecting(session, message, (Expected){.due = DUE_BIND});
        return true;
    }
    const Facts *facts = bind.prepared->statement->shape->facts;
    if (message->size > SHORT_MESSAGE && needs_all_parameters(facts)) {
        if (!framer_collect(&session->client, message, LONGEST_BIND_READ))
            return false;
        bind = read_names(session, message);
    }
    Execution *execution = NULL;
    if (!bind.prepared || !align_timeout(session, facts, 0, false))
        return false;
    if (migration_awaits_replies(session, bind.prepared->statement->shape))
        return session_pause(session, PAUSE_FOR_REPLIES);
    if (!judge_bind(session, &bind, &execution))
        return false;
    send_bind(session, message, &bind, execution);
    return true;
}

bool extended_execute(Session *session, Message *message)
{
    if (!framer_collect(&session->client, message, SHORT_MESSAGE))
        return false;
    WireReader reader = wire_reader(message->body);
    Portal *portal = names_find_portal(&session->names, name_id(wire_read_string(&reader)));
    if (!portal) {
        engine_send_unknown(session->engine);
        pass_expecting(session, message, (Expected){.due = DUE_RESULT});
        return true;
    }
    Execution *execution = portal->execution;
    bool is_first = !execution->has_started;
    pass_expecting(session, message, statements_send(session, execution, portal->prepares));
    portal->prepares = NULL;
    if (execution->decision.postlude && is_first && framer_is_between_messages(&session->client))
        injected_send_prelude(session, execution, execution->decision.postlude);
    return true;
}

bool extended_describe_or_close(Session *session, Message *message)
{
    if (!framer_collect(&session->client, message, SHORT_MESSAGE))
        return false;
    WireReader reader = wire_reader(message->body);
    bool is_of_portal = wire_read_char(&reader) == 'P';
    Expected entry = {.name = name_id(wire_read_string(&reader)),
                      .serial = is_of_portal ? session->pipeline->serial : session->names.serial};
    if (message->type == 'C') {
        entry.due = DUE_CLOSE;
        entry.closes_portal = is_of_portal;
    } else {
        const Portal *portal = is_of_portal ? names_find_portal(&session->names, entry.name) : NULL;
        entry.due = is_of_portal ? DUE_PORTAL_DESCRIPTION : DUE_STATEMENT_DESCRIPTION;
        entry.execution = portal ? portal->execution : NULL;
    }
    pass_expecting(session, message, entry);
    return true;
}
