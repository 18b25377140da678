/* The calls that a driver makes. */
#include "session/conversation.h"

#include <stdlib.h>

/* Held bytes are counted in steps, so that ordinary traffic never touches the shared count. */
enum { BUFFERED_STEP = 64 << 10, FULL_BACKLOG = 256 << 10 };

SessionShared *session_shared_new(const SessionOptions *options)
{
    SessionShared *shared = ALLOC(SessionShared);
    shared->wardens = warden_shared_new(options->requires_audit);
    shared->buffered_limit = options->buffered_limit;
    return shared;
}

void session_shared_free(SessionShared *shared)
{
    if (shared)
        warden_shared_free(shared->wardens);
    free(shared);
}

SessionHost *session_host_new(SessionShared *shared, const Rules *rules, FindingSink *sink)
{
    SessionHost *host = ALLOC(SessionHost);
    host->shared = shared;
    warden_host_init(&host->wardens, shared->wardens, rules, sink);
    return host;
}

void session_host_free(SessionHost *host)
{
    script_free(&host->script);
    buffer_free(&host->parameters);
    buffer_free(&host->fields);
    buffer_free(&host->error);
    buffer_free(&host->sql);
    warden_host_free(&host->wardens);
    free(host);
}

void session_host_set_rules(SessionHost *host, const Rules *rules)
{
    warden_host_set_rules(&host->wardens, rules);
}

const SessionCounters *session_host_counters(const SessionHost *host)
{
    return &host->counters;
}

void histogram_add(Histogram *histogram, uint64_t microseconds)
{
    uint64_t scaled = microseconds ? (microseconds - 1) >> HISTOGRAM_FIRST_SHIFT : 0;
    int bucket = scaled ? 64 - __builtin_clzll(scaled) : 0;
    counter_add(&histogram->buckets[bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1], 1);
    counter_add(&histogram->sum, microseconds);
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
    WardenStart who = {.user = "", .application = "", .address = start->address, .client = start->client};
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
    warden_init(&session->warden, &host->wardens, &who);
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
    names_free(&session->names, &session->warden);
    warden_free(&session->warden);
    buffer_free(&session->client.held);
    buffer_free(&session->server.held);
    buffer_free(&session->withheld);
    if (session->buffered)
        atomic_fetch_sub(&session->host->shared->buffered, session->buffered);
    free(session->cancel_key);
    free(session);
}

static bool is_running_statement(const Session *session)
{
    for (size_t i = 0; i < expected_count(&session->expected); i++) {
        Purpose purpose = expected_at(&session->expected, i)->purpose;
        if (session->warden.has_logged_in && purpose != FOR_NOBODY)
            return true;
    }
    return false;
}

/* `error` is for the client, unless it is incomplete or the client is in the middle of a message. */
static void end_session(Session *session, const Buffer *error)
{
    if (error && !error->failed && framer_is_between_messages(&session->server) && !session->has_heard_fatal)
        buffer_append_text(to_client(session), buffer_text(error));
    session->is_over = true;
    session->needs_cancel = is_running_statement(session);
}

void session_give_up(Session *session, Rule rule, const char *sqlstate, const char *message)
{
    Buffer error = {0};
    warden_report_closing(&session->warden, rule, sqlstate, message, &error);
    end_session(session, &error);
    buffer_free(&error);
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
static void survive_starvation(Session *session, bool was_between_messages)
{
    outlet_clear(&session->io->to_server);
    outlet_clear(&session->io->to_client);
    session->has_heard_fatal = !was_between_messages;
    session->server.unsent = 0;
    session_give_up(session, RULE_LIMIT, "53200", "out of memory");
    alloc_was_starved();
}

static bool begin_call(Session *session, SessionIo *io)
{
    session->io = io;
    session->warden.now = io->now;
    session->is_urgent = false;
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

static bool has_goodbye_waiting(Session *session)
{
    static const Text TERMINATE = {"X\0\0\0\4", WIRE_HEADER_SIZE};
    Text backlog = framer_backlog(&session->client);
    return backlog.length >= TERMINATE.length &&
           text_equals(text_from(backlog, backlog.length - TERMINATE.length), TERMINATE);
}

/* A client that sent its last statements and Terminate without waiting means them to run, and closing the server's side
 * before it has answered could stop them. Work that can no longer commit is not waited for. */
static bool has_bequest(Session *session)
{
    const Warden *warden = &session->warden;
    if (session->has_said_goodbye)
        return warden->predicted.status != TRANSACTION_OPEN || warden->boundary_at > warden->answered;
    /* A job has the backlog, so that has to be looked at afterwards. */
    return session->pause == PAUSE_FOR_JOB || (session->pause != PAUSE_NONE && has_goodbye_waiting(session));
}

static void end_if_deserted(Session *session)
{
    session->is_over |= session->has_said_goodbye && !expected_count(&session->expected);
    if (session->is_over || !session->has_lost_client || has_bequest(session))
        return;
    if (!session->has_said_goodbye)
        warden_client_gone(&session->warden);
    end_session(session, NULL);
}

static void advance(Session *session)
{
    bool was_between_messages = framer_is_between_messages(&session->server) && !session->progress.sent_bytes;
    server_advance(session);
    framer_keep_rest(&session->server);
    client_advance(session);
    framer_keep_rest(&session->client);
    if (session->warden.lock_hold_time)
        histogram_add(&session->host->counters.lock_hold_time, session->warden.lock_hold_time);
    session->warden.lock_hold_time = 0;
    account_for_buffers(session);
    end_if_deserted(session);
    withhold_early_results(session);
    if (alloc_was_starved())
        survive_starvation(session, was_between_messages);
}

void session_from_client(Session *session, Text input, SessionIo *io)
{
    if (!begin_call(session, io))
        return;
    session->warden.active_at = io->now;
    framer_feed(&session->client, input);
    advance(session);
}

void session_from_server(Session *session, Text input, SessionIo *io)
{
    if (!begin_call(session, io))
        return;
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
    if (begin_call(session, io) && warden_tick(&session->warden, is_waiting_for_client(session), &error))
        end_session(session, &error);
    buffer_free(&error);
}

void session_client_gone(Session *session, SessionIo *io)
{
    if (!begin_call(session, io))
        return;
    session->has_lost_client = true;
    end_if_deserted(session);
}

void session_terminate(Session *session, const char *sqlstate, const char *message, SessionIo *io)
{
    if (!begin_call(session, io))
        return;
    Buffer error = {0};
    wire_put_error(&error, &(WireError){.is_fatal = true, .sqlstate = sqlstate, .message = message});
    end_session(session, session->has_said_goodbye ? NULL : &error);
    buffer_free(&error);
}

void session_server_gone(Session *session, SessionIo *io)
{
    session_terminate(session, "08006", "lockgate: the server closed the connection unexpectedly", io);
    session->needs_cancel = false;
}

SessionStatus session_status(const Session *session)
{
    bool is_waiting = is_waiting_for_client(session);
    return (SessionStatus){
        .is_over = session->is_over,
        .needs_cancel = session->needs_cancel,
        .is_full = session->pause != PAUSE_NONE && framer_held(&session->client) >= FULL_BACKLOG,
        .is_idle =
            is_waiting && session->status == 'I' && session->segment == SEGMENT_EMPTY && !framer_held(&session->client),
        .has_job = session->progress.wants_job && !session->is_over,
        .deadline = warden_deadline(&session->warden, is_waiting),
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
    job->dialect = session->warden.dialect;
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
        script_share_shapes(job->script, session->host->wardens.shapes);
        advance(session);
    }
    free(job);
}
