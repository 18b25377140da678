/* Statements of lockgate's own, as extended-protocol messages.
 *
 * They go under a name, since an unnamed one would replace the client's. They are closed before use as well as after,
 * since an error makes the server skip the Close that follows it. And they are never followed by a Query without a Sync
 * between: after an error that would hang, and from PostgreSQL 18 on it would not commit. */
#include "session/conversation.h"

#include "policy/unmatched.h"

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

static void put_bind_and_execute(Buffer *out, Text name, const Value *parameters, size_t count)
{
    size_t begun = wire_begin(out, 'B');
    wire_put_string(out, NAME);
    wire_put_string(out, name);
    wire_put_u16(out, (uint16_t)count);
    FOR_EACH (parameter, parameters, count)
        wire_put_u16(out, parameter->form == VALUE_BINARY);
    wire_put_u16(out, (uint16_t)count);
    FOR_EACH (parameter, parameters, count)
        wire_put_value(out, parameter->bytes);
    wire_put_u16(out, 0);
    wire_end(out, begun);

    begun = wire_begin(out, 'E');
    wire_put_string(out, NAME);
    wire_put_u32(out, 0);
    wire_end(out, begun);
}

static void send_statement(Session *session, Text sql, const Value *parameters, size_t count, Expected entry)
{
    Buffer *out = to_server(session);
    Preparation preparation = entry.prelude ? reuse_choose(&session->warden.reuse, entry.prelude) : (Preparation){0};
    bool is_kept = preparation.name[0] != '\0';
    Text name = is_kept ? text_of(preparation.name) : NAME;
    const char *closed = is_kept ? "P" : "PS";
    put_closes(out, closed);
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

void hidden_send_sync(Session *session)
{
    wire_put_message(to_server(session), 'S', (Text){0});
    session_expect(session, (Expected){.due = DUE_READY, .purpose = FOR_NOBODY, .serial = session->warden.sent});
    session->needs_flush = session->has_own_execute = false;
}

void hidden_send_prelude(Session *session, Run *run, Prelude *prelude)
{
    counter_add(&session->host->counters.preludes, 1);
    send_statement(session, prelude->sql, prelude->parameters, prelude->parameter_count,
                   (Expected){.purpose = FOR_PRELUDE, .run = run, .prelude = prelude});
}

void hidden_send_timeout(Session *session, const TimeoutChange *change)
{
    if (change->way != TIMEOUT_ON_ITS_OWN && change->way != TIMEOUT_AS_PRELUDE)
        return;
    bool is_own_round = change->way == TIMEOUT_ON_ITS_OWN;
    warden_send_timeout(&session->warden, change);
    send_statement(session, text_of(change->sql), NULL, 0,
                   (Expected){.purpose = FOR_TIMEOUT, .timeout = change->update, .is_own_round = is_own_round});
    if (is_own_round)
        hidden_send_sync(session);
}

void hidden_send_query(Session *session, const char *sql, Expected result, Purpose ready)
{
    wire_put_message(to_server(session), 'Q', (Text){sql, strlen(sql) + 1});
    result.due = DUE_RESULT;
    result.is_in_query = true;
    session_expect(session, result);
    session_expect(session,
                   (Expected){.due = DUE_READY, .purpose = ready, .is_in_query = true, .serial = session->warden.sent});
}

bool hidden_supply(Session *session, Need need, bool may_sync)
{
    Warden *warden = &session->warden;
    Value parameter = {.form = VALUE_TEXT, .type = OID_TEXT};
    if (need == NEED_REPLIES || (need == NEED_SETTINGS && expected_count(&session->expected)))
        return session_pause(session, PAUSE_FOR_REPLIES);
    if (need == NEED_SETTINGS) {
        session->progress.lookups++;
        send_statement(session, text_of(warden_settings_sql(warden)), NULL, 0, (Expected){.purpose = FOR_SETTINGS});
    } else if (need == NEED_ROWS) {
        hidden_send_prelude(session, warden->probe, warden->probe->preludes);
    } else if (catalog_lookup_next(warden->lookup, &parameter.bytes)) {
        counter_add(&session->host->counters.catalog_lookups, 1);
        send_statement(session, text_of(CATALOG_LOOKUP_SQL), &parameter, 1, (Expected){.purpose = FOR_LOOKUP});
    } else {
        warden_finish_lookup(warden);
        session->progress.lookups++;
        return true;
    }
    if (may_sync)
        hidden_send_sync(session);
    return session_pause(session, PAUSE_FOR_REPLIES);
}

void hidden_check_rules(Session *session)
{
    Warden *warden = &session->warden;
    if (warden->predicted.status != TRANSACTION_NONE || warden->is_unsure || !warden_claims_rules_check(warden))
        return;
    Buffer names = {0};
    unmatched_append_parameter(&names, warden->rules);
    Value parameter = {.form = VALUE_TEXT, .type = OID_TEXT, .bytes = buffer_text(&names)};
    send_statement(session, text_of(UNMATCHED_RULES_SQL), &parameter, 1,
                   (Expected){.purpose = FOR_RULES_CHECK, .is_own_round = true});
    hidden_send_sync(session);
    buffer_free(&names);
}
