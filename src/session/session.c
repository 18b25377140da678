/* The calls that a driver makes. */
#include "session/session.h"

#include "engine/engine.h"
#include "engine/transaction_events.h"
#include "engine/turn_waits.h"
#include "session/conversation.h"
#include "session/from_client.h"
#include "session/from_server.h"
#include "session/journaling.h"
#include "session/retry.h"
#include "session/statements.h"

#include <stdlib.h>

/* Held bytes are counted in steps, so that ordinary traffic never touches the shared count. */
enum { BUFFERED_STEP = 64 << 10, FULL_BACKLOG = 256 << 10 };

SessionShared *session_shared_new(const SessionOptions *options)
{
    SessionShared *shared = ALLOC(SessionShared);
    shared->engines = engine_shared_new(options->requires_audit);
    shared->buffered_limit = options->buffered_limit;
    return shared;
}

void session_shared_free(SessionShared *shared)
{
    if (shared)
        engine_shared_free(shared->engines);
    free(shared);
}

const TurnCounts *session_turn_counts(const SessionShared *shared)
{
    return engine_turn_counts(shared->engines);
}

SessionHost *session_host_new(SessionShared *shared, const Rules *rules, FindingSink *sink)
{
    SessionHost *host = ALLOC(SessionHost);
    host->shared = shared;
    host->engines = engine_host_new(shared->engines, rules, sink);
    return host;
}

void session_host_free(SessionHost *host)
{
    script_free(&host->script);
    known_texts_free(&host->known_texts);
    buffer_free(&host->parameters);
    buffer_free(&host->fields);
    buffer_free(&host->error);
    buffer_free(&host->sql);
    engine_host_free(host->engines);
    free(host);
}

void session_host_set_rules(SessionHost *host, const Rules *rules)
{
    engine_host_set_rules(host->engines, rules);
}

const SessionCounters *session_host_counters(const SessionHost *host)
{
    return &host->counters;
}

static bool names_lock_timeout(const char *options)
{
    return strcasestr(options, "lock_timeout=") || strcasestr(options, "lock-timeout=");
}

/* deadlock_timeout ends in the same letters. */
static bool sets_lock_timeout(const char *options)
{
    const char *deadlock = strcasestr(options, "deadlock");
    if (!deadlock)
        return names_lock_timeout(options);
    char *before = alloc_substring(options, (size_t)(deadlock - options));
    bool does = names_lock_timeout(before) || names_lock_timeout(deadlock + strlen("deadlock"));
    free(before);
    return does;
}

Session *session_new(SessionHost *host, const SessionStart *start)
{
    EngineStart who = {.user = "",
                       .application = "",
                       .address = start->address,
                       .client = start->client,
                       .wake = start->wake,
                       .wake_context = start->wake_context};
    WireReader reader = wire_reader(start->startup);
    for (Text name = wire_read_string(&reader); name.length; name = wire_read_string(&reader)) {
        const char *value = wire_read_string(&reader).data;
        if (text_is(name, "user"))
            who.user = value;
        else if (text_is(name, "database"))
            who.database = value;
        else if (text_is(name, "application_name"))
            who.application = value;
        who.sets_lock_timeout |=
            text_is_ignoring_case(name, "lock_timeout") || (text_is(name, "options") && sets_lock_timeout(value));
    }
    if (!who.database || !*who.database)
        who.database = who.user;
    Session *session = ALLOC(Session);
    session->host = host;
    session->engine = engine_new(host->engines, &who);
    session->pipeline = engine_pipeline(session->engine);
    session_expect(session, (Expected){.due = DUE_READY});
    session->pause = PAUSE_FOR_REPLIES;
    return session;
}

void session_free(Session *session)
{
    while (expected_count(&session->expected))
        session_drop_head(session);
    buffer_free(&session->expected.entries);
    statements_finish(session);
    retry_free(session);
    names_free(&session->names, session->engine);
    engine_free(session->engine);
    buffer_free(&session->client.held);
    buffer_free(&session->server.held);
    buffer_free(&session->withheld);
    if (session->buffered)
        atomic_fetch_sub(&session->host->shared->buffered, session->buffered);
    free(session->cancel_key);
    free(session);
}

static void account_for_buffers(Session *session)
{
    SessionShared *shared = session->host->shared;
    size_t held = (framer_held(&session->client) + framer_held(&session->server)) / BUFFERED_STEP * BUFFERED_STEP;
    if (held == session->buffered || session->pause == PAUSE_FOR_JOB)
        return;
    size_t change = held - session->buffered;
    size_t total = atomic_fetch_add(&shared->buffered, change) + change;
    bool has_grown = held > session->buffered;
    session->buffered = held;
    if (!has_grown || !shared->buffered_limit || total <= shared->buffered_limit || session->is_over)
        return;
    session_give_up(session, RULE_LIMIT, "53200", "too many bytes of unfinished messages are held at once; try again");
    /* Now, or another session could be refused for bytes that are about to be freed. */
    atomic_fetch_sub(&shared->buffered, session->buffered);
    session->buffered = 0;
}

/* What was written while memory was short may lack a prelude, so none of it is sent. */
static void end_out_of_memory(Session *session, bool was_between_messages)
{
    outlet_clear(&session->io->to_server);
    outlet_clear(&session->io->to_client);
    session->has_passed_fatal = !was_between_messages;
    session->server.unsent = 0;
    session_give_up(session, RULE_LIMIT, "53200", "out of memory");
    alloc_was_starved();
}

static bool begin_call(Session *session, SessionIo *io)
{
    session->io = io;
    engine_set_time(session->engine, io->now);
    session->is_urgent = false;
    session->retry.recorded = outlet_length(&io->to_server);
    if (session->withheld.data) {
        buffer_append_text(to_client(session), buffer_text(&session->withheld));
        buffer_free(&session->withheld);
    }
    return !session->is_over;
}

/* The server sends a Query's small results together, at its end. A client may count on that: having seen the first, it
 * blocks for the rest. */
static void withhold_early_results(Session *session)
{
    enum { SERVER_SEND_BUFFER = 8192 };
    Outlet *outlet = &session->io->to_client;
    if (!session->progress.sent_bytes || session->is_urgent || session->is_over ||
        outlet_length(outlet) >= SERVER_SEND_BUFFER)
        return;
    session->withheld = *outlet_buffer(outlet);
    *outlet = (Outlet){0};
}

static bool has_terminate_waiting(Session *session)
{
    static const Text TERMINATE = {"X\0\0\0\4", WIRE_HEADER_SIZE};
    Text backlog = framer_backlog(&session->client);
    return backlog.length >= TERMINATE.length &&
           text_equals(text_from(backlog, backlog.length - TERMINATE.length), TERMINATE);
}

/* A client that sent its last statements and Terminate without waiting means them to run, and closing the server's side
 * before it has answered could stop them. Work that can no longer commit is not waited for. */
static bool has_work_to_finish(Session *session)
{
    const Engine *engine = session->engine;
    if (session->has_terminated)
        return engine_pipeline(engine)->predicted.status != TRANSACTION_OPEN ||
               engine_pipeline(engine)->boundary_at > engine_pipeline(engine)->answered;
    /* A job has the backlog, so that has to be looked at afterwards. */
    return session->pause == PAUSE_FOR_JOB || (session->pause != PAUSE_NONE && has_terminate_waiting(session));
}

static void end_if_client_left(Session *session)
{
    session->is_over |= session->has_terminated && !expected_count(&session->expected);
    if (session->is_over || !session->has_lost_client || has_work_to_finish(session))
        return;
    if (!session->has_terminated)
        engine_client_gone(session->engine);
    session_end(session, NULL);
}

static void advance(Session *session)
{
    bool was_between_messages = framer_is_between_messages(&session->server) && !session->progress.sent_bytes;
    server_advance(session);
    framer_keep_rest(&session->server);
    retry_advance(session);
    client_advance(session);
    journaling_add_sent(session);
    framer_keep_rest(&session->client);
    uint64_t held = engine_take_lock_hold_time(session->engine);
    if (held)
        histogram_add(&session->host->counters.lock_hold_time, held);
    uint64_t waited = engine_take_turn_wait_time(session->engine);
    if (waited)
        histogram_add(&session->host->counters.turn_wait_time, waited);
    account_for_buffers(session);
    end_if_client_left(session);
    withhold_early_results(session);
    if (alloc_was_starved())
        end_out_of_memory(session, was_between_messages);
}

void session_from_client(Session *session, Text input, SessionIo *io)
{
    if (!begin_call(session, io))
        return;
    engine_note_activity(session->engine);
    framer_feed(&session->client, input);
    advance(session);
}

void session_from_server(Session *session, Text input, SessionIo *io)
{
    if (!begin_call(session, io))
        return;
    journaling_add_replies(session, input);
    framer_feed(&session->server, input);
    advance(session);
}

static bool is_waiting_for_client(const Session *session)
{
    return !expected_count(&session->expected) && session->pause == PAUSE_NONE;
}

void session_tick(Session *session, SessionIo *io)
{
    Buffer error = {0};
    if (begin_call(session, io) && engine_tick(session->engine, is_waiting_for_client(session), &error))
        session_end(session, &error);
    buffer_free(&error);
    if (session->pause == PAUSE_FOR_TURN && !session->is_over) {
        session->pause = PAUSE_FOR_NOTHING;
        advance(session);
    } else if (session->retry.replay && !session->is_over) {
        advance(session);
    }
}

/* While an earlier message of the client's is with the server, that one is what the request is for. */
static bool is_holding_back(const Session *session)
{
    for (size_t i = 0; i < expected_count(&session->expected) && !session->progress.is_split; i++) {
        const Expected *entry = expected_at(&session->expected, i);
        if (entry->purpose == FOR_CLIENT && entry->due == DUE_RESULT)
            return false;
    }
    return session->pause != PAUSE_NONE;
}

void session_cancel(Session *session, SessionIo *io)
{
    retry_cancel(session);
    session->is_cancelled |= !session->retry.replay && is_holding_back(session);
    session_tick(session, io);
}

TurnWait session_turn_wait(const Session *session)
{
    return engine_turn_wait(session->engine);
}

void session_client_gone(Session *session, SessionIo *io)
{
    if (!begin_call(session, io))
        return;
    session->has_lost_client = true;
    end_if_client_left(session);
}

void session_terminate(Session *session, const char *sqlstate, const char *message, SessionIo *io)
{
    if (!begin_call(session, io))
        return;
    Buffer error = {0};
    wire_put_error(&error, &(WireError){.is_fatal = true, .sqlstate = sqlstate, .message = message});
    session_end(session, session->has_terminated ? NULL : &error);
    buffer_free(&error);
}

void session_server_gone(Session *session, SessionIo *io)
{
    session_terminate(session, "08006", "lockgate: the server closed the connection unexpectedly", io);
    session->needs_cancel = false;
}

static uint64_t sooner(uint64_t time, uint64_t other)
{
    return time && (!other || time < other) ? time : other;
}

SessionStatus session_status(const Session *session)
{
    uint64_t turn_deadline = session->pause == PAUSE_FOR_TURN ? session_turn_wait(session).ask_again_at : 0;
    bool is_waiting = is_waiting_for_client(session);
    return (SessionStatus){
        .is_over = session->is_over,
        .needs_cancel = session->needs_cancel,
        .is_full =
            (session->pause != PAUSE_NONE || session->retry.replay) && framer_held(&session->client) >= FULL_BACKLOG,
        .is_idle =
            is_waiting && session->status == 'I' && session->segment == SEGMENT_EMPTY && !framer_held(&session->client),
        .has_job = session->progress.wants_job && !session->is_over,
        .deadline =
            sooner(sooner(turn_deadline, retry_deadline(session)), engine_deadline(session->engine, is_waiting)),
    };
}

Text session_cancel_key(const Session *session)
{
    return (Text){session->cancel_key, session->cancel_key_length};
}

struct SessionJob {
    Buffer backlog; /* the client's, lent */
    Text text;
    Dialect dialect;
    Script *script;
    bool has_failed;
};

SessionJob *session_take_job(Session *session)
{
    Progress *progress = &session->progress;
    SessionJob *job = ALLOC(SessionJob);
    job->backlog = framer_lend(&session->client);
    job->text = text_slice(buffer_text(&job->backlog), progress->job_start, progress->job_start + progress->job_length);
    job->dialect = engine_dialect(session->engine);
    job->script = ALLOC(Script);
    progress->wants_job = false;
    return job;
}

size_t session_job_size(const SessionJob *job)
{
    return job->text.length;
}

void session_job_run(SessionJob *job)
{
    job->has_failed = script_read_slowly(job->script, job->text, job->dialect) != SCRIPT_READ;
    job->has_failed |= alloc_was_starved();
}

void session_job_done(Session *session, SessionJob *job, SessionIo *io)
{
    session->progress.script = job->script;
    session->progress.text = job->text.data;
    session->pause = PAUSE_NONE;
    framer_take_back(&session->client, job->backlog);
    if (begin_call(session, io) && job->has_failed) {
        session_give_up(session, RULE_LIMIT, "53200", "out of memory");
    } else if (!session->is_over) {
        script_share_shapes(job->script, engine_host_shapes(session->host->engines));
        advance(session);
    }
    free(job);
}
