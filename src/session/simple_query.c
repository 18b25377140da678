#include "session/simple_query.h"

#include "engine/engine.h"
#include "engine/judge.h"
#include "engine/transaction_events.h"
#include "inject/prelude.h"
#include "session/conversation.h"
#include "session/from_client.h"
#include "session/from_server.h"
#include "session/injected.h"
#include "session/migration.h"
#include "session/statements.h"

#include <assert.h>
#include <stdio.h>

enum { MOST_STATEMENTS_PER_PIECE = 4096, MOST_STATEMENTS_UNSPLIT = 25000 };

#define TOO_MANY_STATEMENTS \
    "a query that has COPY FROM STDIN, a syntax error or syntax that lockgate cannot read may have at most 25000 " \
    "statements; send it in parts"

/* One Query message on its way to the server. Until something is spliced in, nothing of it has been written. */
typedef struct {
    Session *session;
    Text text; /* the client's, whole */
    Dialect dialect;
    size_t copied;
    size_t count; /* of the client's statements */
    bool is_edited;
    bool may_travel_alone; /* the text has one statement, or can be split */
    size_t begun;
    long characters, start, shift;
} Piece;

static long count_characters(const Piece *piece, Text text)
{
    return (long)encoding_count_characters(piece->dialect.encoding, text);
}

/* Characters are counted only to place what follows. */
static void copy_up_to(Piece *piece, size_t end, bool is_followed)
{
    Buffer *out = to_server(piece->session);
    if (!piece->is_edited)
        piece->begun = wire_begin(out, 'Q');
    piece->is_edited = true;
    Text part = text_slice(piece->text, piece->copied, end);
    buffer_append_text(out, part);
    if (is_followed)
        piece->characters += count_characters(piece, part);
    piece->copied = end;
}

/* Where a place in the client's text that is not yet copied comes to lie in the text that is sent. */
static size_t sent_offset(const Piece *piece, size_t offset)
{
    size_t written = piece->is_edited ? to_server(piece->session)->length - piece->begun - sizeof(uint32_t) : 0;
    return written + offset - piece->copied;
}

static void expect_in_piece(Piece *piece, Expected entry)
{
    entry.is_in_query = true;
    entry.start = piece->start;
    entry.shift = piece->shift;
    session_expect(piece->session, entry);
}

/* Puts a statement in at this offset. The line break ends a comment that the client's text may stop in. */
static void splice(Piece *piece, size_t offset, bool follows_statement, Text sql, Expected entry)
{
    copy_up_to(piece, offset, true);
    Buffer *out = to_server(piece->session);
    size_t before = out->length;
    entry.offset = sent_offset(piece, offset);
    buffer_append_string(out, follows_statement ? "\n;" : "");
    buffer_append_text(out, sql);
    buffer_append_char(out, ';');
    entry.due = DUE_RESULT;
    piece->start = piece->characters;
    expect_in_piece(piece, entry);
    long added = count_characters(piece, text_from(buffer_text(out), before));
    piece->start = piece->characters += added;
    piece->shift += added;
}

static size_t start_of(const Piece *piece, const Statement *statement)
{
    return (size_t)(statement->text.data - piece->text.data);
}

static void splice_prelude(Piece *piece, size_t offset, Execution *execution, Prelude *prelude, bool defers_tag)
{
    counter_add(&piece->session->host->counters.preludes, 1);
    Buffer *sql = &piece->session->host->sql;
    Preparation preparation = engine_prepare_prelude(piece->session->engine, prelude);
    buffer_clear(sql);
    if (preparation.is_new) {
        prelude_append_prepare(sql, prelude, preparation.name);
        splice(piece, offset, prelude == execution->decision.postlude, buffer_text(sql),
               (Expected){.purpose = FOR_NOBODY, .execution = execution, .prelude = prelude});
        buffer_clear(sql);
    }
    if (preparation.name[0])
        prelude_append_execute(sql, prelude, preparation.name);
    else
        prelude_append_spliced(sql, prelude);
    splice(piece, offset, prelude == execution->decision.postlude, buffer_text(sql),
           (Expected){.purpose = FOR_PRELUDE, .execution = execution, .prelude = prelude, .defers_tag = defers_tag});
}

/* False if it has to wait for replies. */
static bool align_timeout(Piece *piece, const Statement *statement, uint32_t bound)
{
    Session *session = piece->session;
    TimeoutChange change;
    Place place = piece->count || piece->is_edited ? PLACE_LATER : session_place(session);
    engine_align_timeout(session->engine, statement->shape->facts, bound, place, false, &change);
    if (change.way == TIMEOUT_ON_ITS_OWN) {
        injected_send_timeout(session, &change);
    } else if (change.way == TIMEOUT_AS_PRELUDE) {
        engine_send_timeout(session->engine, &change);
        splice(piece, start_of(piece, statement), false, text_of(change.sql),
               (Expected){.purpose = FOR_TIMEOUT, .timeout = change.update});
    }
    return change.way != TIMEOUT_NEEDS_REPLIES;
}

typedef struct {
    const char *name, *of_text, *current;
} ReadingSetting;

typedef struct {
    char text[80];
} SetCommand;

static SetCommand set_command(const Session *session, const char *name, const char *value)
{
    SetCommand command;
    (void)snprintf(command.text, sizeof command.text, "SET %s%s = '%s'", session->status == 'I' ? "" : "LOCAL ", name,
                   value);
    return command;
}

static const char *conforming_strings(Dialect dialect)
{
    return dialect.has_backslash_escapes ? "off" : "on";
}

/* The server reads a whole Query before it runs any of it. So where an earlier piece has changed how text is read, the
 * change is undone until this piece has been read. */
static void keep_dialect(Piece *piece)
{
    Session *session = piece->session;
    const ReadingSetting settings[] = {
        {"client_encoding", session->progress.encoding.text, session->encoding.text},
        {"standard_conforming_strings", conforming_strings(piece->dialect),
         conforming_strings(engine_dialect(session->engine))},
    };
    FOR_EACH (setting, settings, COUNT_OF(settings)) {
        if (strcmp(setting->of_text, setting->current) != 0)
            injected_send_query(session, set_command(session, setting->name, setting->of_text).text,
                                (Expected){.purpose = FOR_NOBODY}, FOR_NOBODY);
    }
    FOR_EACH (setting, settings, COUNT_OF(settings)) {
        if (strcmp(setting->of_text, setting->current) != 0)
            splice(piece, piece->copied, false, text_of(set_command(session, setting->name, setting->current).text),
                   (Expected){.purpose = FOR_NOBODY});
    }
}

/* Outside a BEGIN of the client's, these statements fail or warn, so lockgate's own has to end ahead of them. */
static const char *unwrapping_for(const Execution *execution)
{
    StatementKind kind = execution->facts->kind;
    if (execution->facts->chains || kind == STATEMENT_ROLLBACK || statement_is_of_savepoint(kind))
        return "ROLLBACK";
    bool is_commit = kind == STATEMENT_COMMIT && !strcasestr(execution->shape->text, "PREPARE");
    return is_commit && !execution->decision.is_refused ? "COMMIT" : NULL;
}

static void replace_literals(Piece *piece, size_t start, const Execution *execution)
{
    if (execution->decision.is_refused)
        return;
    for (const Replacement *each = execution->decision.replacements; each; each = each->next) {
        copy_up_to(piece, start + each->offset, true);
        buffer_append_text(to_server(piece->session), each->text);
        piece->copied += each->length;
        piece->characters += (long)each->text.length;
        piece->shift += (long)each->text.length - (long)each->length;
    }
}

static void add_statement(Piece *piece, const Statement *statement, Execution *execution, bool is_last)
{
    Session *session = piece->session;
    StatementKind kind = execution->facts->kind;
    size_t start = start_of(piece, statement);
    if (session->progress.sent_bytes && !piece->count)
        keep_dialect(piece);
    SavepointCommands commands =
        migration_prepare(session, execution, piece->may_travel_alone ? statement->text.length : SIZE_MAX);
    for (size_t i = 0; i < COUNT_OF(commands.sql); i++) {
        if (commands.sql[i])
            splice(piece, start, false, text_of(commands.sql[i]), (Expected){.purpose = FOR_NOBODY});
    }
    align_timeout(piece, statement, execution->decision.bound);
    const char *unwrapping = session->progress.is_wrapped ? unwrapping_for(execution) : NULL;
    if (unwrapping)
        splice(piece, start, false, text_of(unwrapping), (Expected){.purpose = FOR_NOBODY});
    for (Prelude *prelude = execution->decision.preludes; prelude; prelude = prelude->next)
        splice_prelude(piece, start, execution, prelude, false);
    Expected entry = statements_send(session, execution, kind == STATEMENT_PREPARE ? statement_keep(statement) : NULL);
    entry.offset = sent_offset(piece, start);
    entry.hides_warning = session->progress.is_wrapped && kind == STATEMENT_BEGIN;
    session->progress.is_wrapped &= session->pipeline->predicted.status == TRANSACTION_IMPLICIT;
    entry.defers_tag = is_last && session->progress.is_wrapped;
    expect_in_piece(piece, entry);
    replace_literals(piece, start, execution);
    if (execution->decision.postlude)
        splice_prelude(piece, start + statement->text.length, execution, execution->decision.postlude,
                       entry.defers_tag);
    piece->count++;
}

static void end_piece(Piece *piece, size_t end, const char *closing)
{
    Session *session = piece->session;
    Progress *progress = &session->progress;
    if (closing)
        splice(piece, end, true, text_of(closing), (Expected){.purpose = FOR_NOBODY});
    copy_up_to(piece, end, end < piece->text.length);
    buffer_append_char(to_server(session), '\0');
    wire_end(to_server(session), piece->begun);
    if (!progress->sent_bytes)
        progress->encoding = session->encoding;
    progress->sent_bytes = end;
    progress->sent_characters = piece->characters - piece->shift;
}

static void expect_ready(Piece *piece, Purpose purpose)
{
    Session *session = piece->session;
    expect_in_piece(piece, (Expected){.due = DUE_READY, .purpose = purpose, .serial = session->pipeline->serial});
    session->segment = SEGMENT_EMPTY;
    session->needs_flush = false;
}

static bool send_part(Piece *piece, size_t end)
{
    Session *session = piece->session;
    Progress *progress = &session->progress;
    bool needs_wrapping = session->pipeline->predicted.status == TRANSACTION_IMPLICIT && !progress->is_wrapped;
    bool is_last = end == piece->text.length;
    end_piece(piece, end, is_last ? progress->is_wrapped ? "COMMIT" : NULL : needs_wrapping ? "BEGIN" : NULL);
    expect_ready(piece, FOR_NOBODY);
    progress->is_wrapped |= needs_wrapping;
    progress->is_split = true;
    progress->lookups = 0;
    engine_drop_lookup(session->engine);
    return session_pause(session, PAUSE_FOR_REPLIES);
}

static bool send_rest(Piece *piece, const Message *message, const Script *script)
{
    Session *session = piece->session;
    session->progress.next = script->count;
    if (session->progress.sent_bytes || session->progress.is_wrapped)
        return send_part(piece, piece->text.length);
    if (piece->is_edited)
        end_piece(piece, piece->text.length, NULL);
    engine_send_sync(session->engine);
    expect_ready(piece, FOR_CLIENT);
    if (piece->is_edited)
        framer_drop(&session->client, message);
    else
        session_pass(session, message);
    return true;
}

/* All the pieces are answered, or one has failed. */
static bool finish_split(Session *session, const Message *message)
{
    bool has_failed_in_wrapping = session->status == 'E' && session->pipeline->confirmed.status == TRANSACTION_NONE;
    if (has_failed_in_wrapping) {
        injected_send_query(session, "ROLLBACK", (Expected){.purpose = FOR_NOBODY}, FOR_CLIENT);
    } else {
        const char *tag = session->progress.has_failed ? NULL : session->progress.last_tag;
        if (tag)
            wire_put_message(to_client(session), 'C', (Text){tag, strlen(tag) + 1});
        wire_put_message(to_client(session), 'Z', (Text){&session->status, 1});
        session_take_ready(session, session->pipeline->serial);
    }
    session->segment = SEGMENT_EMPTY;
    framer_drop(&session->client, message);
    return true;
}

/* A syntax error has to stop the whole text, and COPY data would be stuck behind the rest of it. */
static bool may_split(const Script *script)
{
    FOR_EACH (statement, script->statements, script->count) {
        if (statement->shape->facts->kind == STATEMENT_UNREADABLE || statement->shape->facts->copies_in)
            return false;
    }
    return true;
}

/* With nothing else due, an error that comes back can only be this Query's. */
static bool supply(Session *session, Need need)
{
    if (expected_count(&session->expected))
        return session_pause(session, PAUSE_FOR_REPLIES);
    bool may_sync = session->segment != SEGMENT_BOUND || session->pipeline->predicted.status == TRANSACTION_OPEN;
    session->progress.is_split |= may_sync && need != NEED_REPLIES && need != NEED_TURN;
    /* The lock that a merge takes ahead of its write has to last until that. */
    if (need == NEED_ROWS && may_sync && session->pipeline->predicted.status == TRANSACTION_NONE &&
        !session->progress.is_wrapped && engine_probe(session->engine)->decision.preludes->kind == PRELUDE_ANSWER) {
        injected_send_query(session, "BEGIN", (Expected){.purpose = FOR_NOBODY}, FOR_NOBODY);
        session->progress.is_wrapped = true;
    }
    return injected_supply(session, need, may_sync);
}

/* One lookup ahead of the text spares splitting it. */
static bool look_ahead(Session *session, const Script *script)
{
    if (script->count > 1 && !session->progress.has_looked_ahead) {
        for (size_t i = 0; i < script->count && i < MOST_STATEMENTS_PER_PIECE; i++) {
            if (!engine_look_ahead(session->engine, &script->statements[i]))
                break;
        }
    }
    session->progress.has_looked_ahead = true;
    return !engine_lookup(session->engine) || supply(session, NEED_CATALOG);
}

static Need judge_next(Piece *piece, const Script *script, bool is_blind, Execution **execution)
{
    size_t index = piece->session->progress.next;
    StatementRequest request = {.statement = &script->statements[index],
                                .is_spliced = true,
                                .can_replace = true,
                                .sequel = index + 1 < script->count ? SEQUEL_MORE : SEQUEL_NONE,
                                .accepts_old_answers = piece->count > 0,
                                .is_blind = is_blind};
    return statements_judge(piece->session, request, execution);
}

/* A statement that is first in its piece can wait where it is. */
static bool judge_first(Piece *piece, const Script *script, Execution **execution)
{
    Session *session = piece->session;
    TimeoutChange change;
    const Facts *facts = script->statements[session->progress.next].shape->facts;
    engine_align_timeout(session->engine, facts, 0, session_place(session), false, &change);
    if (change.way == TIMEOUT_NEEDS_REPLIES)
        return session_pause(session, PAUSE_FOR_REPLIES);
    if (change.way == TIMEOUT_ON_ITS_OWN)
        injected_send_timeout(session, &change);
    if (migration_awaits_replies(session, script->statements[session->progress.next].shape))
        return session_pause(session, PAUSE_FOR_REPLIES);
    if (!look_ahead(session, script))
        return false;
    for (Need need = NEED_NOTHING; (need = judge_next(piece, script, false, execution)) != NEED_NOTHING;) {
        if (!supply(session, need))
            return false;
    }
    return true;
}

static bool send_statements(Piece *piece, const Message *message, const Script *script)
{
    Session *session = piece->session;
    Progress *progress = &session->progress;
    bool is_splittable = script->count > 1 && (progress->sent_bytes || may_split(script));
    piece->may_travel_alone = is_splittable || script->count == 1;
    for (bool is_refused = false; progress->next < script->count && !is_refused; progress->next++) {
        const Statement *statement = &script->statements[progress->next];
        Execution *execution = NULL;
        if (piece->count == 0 && !judge_first(piece, script, &execution))
            return false;
        bool ends_piece =
            is_splittable && (piece->count >= MOST_STATEMENTS_PER_PIECE || migration_holds_back(session, 'Q') ||
                              migration_awaits_replies(session, statement->shape));
        if (piece->count && (ends_piece || judge_next(piece, script, false, &execution) != NEED_NOTHING)) {
            engine_drop_lookup(session->engine);
            if (is_splittable)
                return send_part(piece, start_of(piece, statement));
            Need need = judge_next(piece, script, true, &execution);
            assert(need == NEED_NOTHING);
            (void)need;
        }
        add_statement(piece, statement, execution, progress->next + 1 == script->count);
        is_refused = execution->decision.is_refused ||
                     (execution->decision.postlude && execution->decision.postlude->kind == PRELUDE_REFUSE);
        execution_release(session->engine, execution);
    }
    return send_rest(piece, message, script);
}

static bool refuse_query(Session *session, const Message *message, const char *reason)
{
    Execution *execution = engine_refuse_excess(session->engine, reason);
    injected_send_query(
        session, execution->decision.preludes->sql.data,
        (Expected){.purpose = FOR_PRELUDE, .execution = execution, .prelude = execution->decision.preludes},
        FOR_CLIENT);
    execution_release(session->engine, execution);
    engine_doubt(session->engine);
    session->segment = SEGMENT_EMPTY;
    framer_drop(&session->client, message);
    return true;
}

/* From PostgreSQL 18 on, a Query that follows an Execute with no Sync between is not committed. If the only Execute was
 * lockgate's, ahead of a Bind that the client never ran, the client has no reason to send one. */
static bool end_own_transaction(Session *session)
{
    if (!session->has_own_execute || session->has_clients_execute ||
        session->pipeline->predicted.status == TRANSACTION_OPEN)
        return true;
    if (expected_count(&session->expected))
        return session_pause(session, PAUSE_FOR_REPLIES);
    injected_send_sync(session);
    session->segment = SEGMENT_EMPTY;
    return session_pause(session, PAUSE_FOR_REPLIES);
}

bool simple_query_handle(Session *session, Message *message)
{
    Progress *progress = &session->progress;
    if (message->size > LONGEST_STATEMENT + 1)
        return refuse_query(session, message, TOO_LONG);
    if (!framer_collect(&session->client, message, SIZE_MAX))
        return false;
    /* An unanswered SET may change how the text is to be read. */
    if (session->pipeline->is_unsure)
        return session_pause(session, PAUSE_FOR_REPLIES);
    if (!end_own_transaction(session))
        return false;
    WireReader reader = wire_reader(message->body);
    Text text = progress->script ? text_slice(message->body, 0, message->size - 1) : wire_read_string(&reader);
    if (!progress->script && (reader.failed || reader.rest.length)) {
        session_give_up(session, RULE_PROTOCOL, "08P01", "the client sent a malformed Query");
        return false;
    }
    const Script *script = statements_read(session, message, text);
    if (!script)
        return false;
    if (script->count > MOST_STATEMENTS_UNSPLIT && !progress->sent_bytes && !may_split(script))
        return refuse_query(session, message, TOO_MANY_STATEMENTS);
    if (progress->is_split && (progress->has_failed || progress->next == script->count))
        return finish_split(session, message);
    Piece piece = {.session = session,
                   .text = text,
                   .dialect = script->statements->dialect,
                   .copied = progress->sent_bytes,
                   .shift = -progress->sent_characters};
    return send_statements(&piece, message, script);
}
