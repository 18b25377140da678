#include "session/injected.h"

#include "config/unmatched.h"
#include "engine/engine.h"
#include "engine/judge.h"
#include "engine/settings.h"
#include "session/conversation.h"
#include "session/from_client.h"
#include "session/shielded_lookup.h"

#include <inttypes.h>

/* No driver or person would choose it. */
static const Text NAME = {"<lockgate>", 10};

/* Of the portal (P), the statement (S), or both. */
static void put_closes(Buffer *out, const char *kinds)
{
    for (const char *kind = kinds; *kind; kind++) {
        size_t begun = wire_begin(out, 'C');
        buffer_append_char(out, *kind);
        wire_put_string(out, NAME);
        wire_end(out, begun);
    }
}

static void put_parse(Buffer *out, Text name, Text sql, const Value *parameters, size_t count)
{
    size_t begun = wire_begin(out, 'P');
    wire_put_string(out, name);
    wire_put_string(out, sql);
    wire_put_u16(out, (uint16_t)count);
    FOR_EACH (parameter, parameters, count)
        wire_put_u32(out, parameter->type);
    wire_end(out, begun);
}

void injected_put_parameters(Buffer *out, const Value *parameters, size_t count)
{
    wire_put_u16(out, (uint16_t)count);
    FOR_EACH (parameter, parameters, count)
        wire_put_u16(out, parameter->form == VALUE_BINARY);
    wire_put_u16(out, (uint16_t)count);
    FOR_EACH (parameter, parameters, count)
        wire_put_value(out, parameter->bytes);
}

static void put_bind_and_execute(Buffer *out, Text name, const Value *parameters, size_t count)
{
    size_t begun = wire_begin(out, 'B');
    wire_put_string(out, NAME);
    wire_put_string(out, name);
    injected_put_parameters(out, parameters, count);
    wire_put_u16(out, 0);
    wire_end(out, begun);

    begun = wire_begin(out, 'E');
    wire_put_string(out, NAME);
    wire_put_u32(out, 0);
    wire_end(out, begun);
}

/* PgBouncer 1.21 and later keeps a named statement prepared under its text, whoever closes it. After ALTER TYPE, the
 * same text would fail for good with "cached plan must not change result type". */
static Text with_definition(Text sql, const Table *table, Buffer *marked)
{
    buffer_clear(marked);
    buffer_printf(marked, "/* %016" PRIx64 " */ ", table ? table->definition : 0);
    buffer_append_text(marked, sql);
    return buffer_text(marked);
}

void injected_send_statement(Session *session, Text sql, const Value *parameters, size_t count, Expected entry)
{
    Buffer *out = to_server(session);
    Preparation preparation = entry.prelude ? engine_prepare_prelude(session->engine, entry.prelude) : (Preparation){0};
    bool is_kept = preparation.name[0] != '\0';
    Text name = is_kept ? text_of(preparation.name) : NAME;
    const char *closed = is_kept ? "P" : "PS";
    put_closes(out, closed);
    if (entry.prelude && entry.prelude->use && engine_is_pooled(session->engine))
        sql = with_definition(sql, entry.prelude->use->target->table, &session->host->sql);
    if (!is_kept || preparation.is_new)
        put_parse(out, name, sql, parameters, count);
    put_bind_and_execute(out, name, parameters, count);
    put_closes(out, closed);
    session->has_own_execute = true;
    entry.due = DUE_RESULT;
    entry.closes_left = (uint8_t)(2 * strlen(closed));
    session_expect(session, entry);
    session->needs_flush = true;
}

void injected_send_sync(Session *session)
{
    wire_put_message(to_server(session), 'S', (Text){0});
    session_expect(session, (Expected){.due = DUE_READY, .purpose = FOR_NOBODY, .serial = session->pipeline->sent});
    session->needs_flush = session->has_own_execute = false;
}

void injected_send_prelude(Session *session, Execution *execution, Prelude *prelude)
{
    counter_add(&session->host->counters.preludes, 1);
    injected_send_statement(session, prelude->sql, prelude->parameters, prelude->parameter_count,
                            (Expected){.purpose = FOR_PRELUDE, .execution = execution, .prelude = prelude});
}

void injected_send_timeout(Session *session, const TimeoutChange *change)
{
    if (change->way != TIMEOUT_ON_ITS_OWN && change->way != TIMEOUT_AS_PRELUDE)
        return;
    bool is_own_round = change->way == TIMEOUT_ON_ITS_OWN;
    engine_send_timeout(session->engine, change);
    injected_send_statement(
        session, text_of(change->sql), NULL, 0,
        (Expected){.purpose = FOR_TIMEOUT, .timeout = change->update, .is_own_round = is_own_round});
    if (is_own_round)
        injected_send_sync(session);
}

void injected_send_query(Session *session, const char *sql, Expected result, Purpose ready)
{
    wire_put_message(to_server(session), 'Q', (Text){sql, strlen(sql) + 1});
    result.due = DUE_RESULT;
    result.is_in_query = true;
    session_expect(session, result);
    session_expect(
        session,
        (Expected){.due = DUE_READY, .purpose = ready, .is_in_query = true, .serial = session->pipeline->sent});
}

bool injected_supply(Session *session, Need need, bool may_sync)
{
    Engine *engine = session->engine;
    if (need == NEED_TURN)
        return session_pause(session, PAUSE_FOR_TURN);
    if (need == NEED_REPLIES || (need == NEED_SETTINGS && expected_count(&session->expected)))
        return session_pause(session, PAUSE_FOR_REPLIES);
    if (need == NEED_SETTINGS) {
        session->progress.lookups++;
        injected_send_statement(session, text_of(engine_settings_sql(engine)), NULL, 0,
                                (Expected){.purpose = FOR_SETTINGS});
    } else if (need == NEED_ROWS) {
        injected_send_prelude(session, engine_probe(engine), engine_probe(engine)->decision.preludes);
    } else if (!shielded_lookup_send(session, may_sync)) {
        return true;
    }
    if (may_sync)
        injected_send_sync(session);
    return session_pause(session, PAUSE_FOR_REPLIES);
}

void injected_check_rules(Session *session)
{
    Engine *engine = session->engine;
    if (engine_pipeline(engine)->predicted.status != TRANSACTION_NONE || engine_pipeline(engine)->is_unsure ||
        !engine_takes_rules_check(engine))
        return;
    Buffer names = {0};
    unmatched_append_parameter(&names, engine_rules(engine));
    Value parameter = {.form = VALUE_TEXT, .type = OID_TEXT, .bytes = buffer_text(&names)};
    injected_send_statement(session, text_of(UNMATCHED_RULES_SQL), &parameter, 1,
                            (Expected){.purpose = FOR_RULES_CHECK, .is_own_round = true});
    injected_send_sync(session);
    buffer_free(&names);
}
