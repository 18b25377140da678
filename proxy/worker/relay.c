#include "proxy/worker/relay.h"

#include "proxy/worker/cancel.h"
#include "session/half_close.h"

/* While the worker drains, a client that has only just logged in gets this long to send its first statement. */
enum { FIRST_STATEMENT_GRACE = 1000 * 1000 };

enum { PROBE_INTERVAL = 1000 * 1000 };

static const Refusal over_budget = {RULE_LIMIT, "53200",
                                    "too many bytes are waiting for slow peers; try again, or raise --max-buffered"};

static void apply_back_pressure(Connection *connection, bool is_full)
{
    channel_pause(connection->client, is_full || channel_is_backed_up(connection->server));
    channel_pause(connection->server, connection->is_resting || channel_is_backed_up(connection->client));
}

static SessionIo *begin_io(const Connection *connection)
{
    alloc_was_starved(); /* an earlier failure was not this session's */
    SessionIo *io = &connection->worker->io;
    io->now = worker_now();
    return io;
}

static AROUND_SYSTEM_CALL bool send_outlet(Channel *channel, Outlet *outlet)
{
    if (!outlet_length(outlet))
        return true;
    bool is_kept = channel_send_taking(channel, &outlet->made, outlet->passed);
    outlet_clear(outlet);
    return is_kept;
}

static void end(Connection *connection, bool needs_cancel)
{
    Text key = session_cancel_key(connection->session);
    if (needs_cancel && key.length && !connection->server->is_gone) {
        cancel_and_close(connection->worker, key, &connection->upstream, connection->server);
        connection->server = NULL;
    }
    connection_close(connection);
}

/* Ends a session whose output cannot be trusted or kept. Nothing more reaches the server, and the client is told why
 * unless part of its stream was lost. */
static void cut_off(Connection *connection, const Refusal *refusal)
{
    SessionIo *io = &connection->worker->io;
    connection_record(connection, refusal);
    bool is_whole = !io->to_client.made.failed && send_outlet(connection->client, &io->to_client);
    outlet_clear(&io->to_client);
    outlet_clear(&io->to_server);
    if (!session_status(connection->session).is_over)
        session_terminate(connection->session, refusal->sqlstate, refusal_message(refusal).text, io);
    if (is_whole && !io->to_client.made.failed)
        send_outlet(connection->client, &io->to_client);
    outlet_clear(&io->to_client);
    outlet_clear(&io->to_server);
    end(connection, true);
}

/* Sends what the session has put out. False if the connection is closed now. */
static AROUND_SYSTEM_CALL bool deliver(Connection *connection, SessionStatus *status)
{
    SessionIo *io = &connection->worker->io;
    if (alloc_was_starved() || io->to_client.made.failed || io->to_server.made.failed) {
        cut_off(connection, &refusal_out_of_memory);
        return false;
    }
    if (!send_outlet(connection->server, &io->to_server) || !send_outlet(connection->client, &io->to_client)) {
        cut_off(connection, alloc_was_starved() ? &refusal_out_of_memory : &over_budget);
        return false;
    }
    *status = session_status(connection->session);
    if (status->is_over)
        end(connection, status->needs_cancel);
    return !status->is_over;
}

static void settle(Connection *connection);

static void run_job(void *job)
{
    session_job_run(job);
}

static void on_job_done(void *owner, void *job, bool was_starved)
{
    Connection *connection = owner;
    SessionIo *io = begin_io(connection);
    session_job_done(connection->session, job, io);
    if (connection->is_closed) {
        outlet_clear(&io->to_client);
        outlet_clear(&io->to_server);
    } else if (was_starved) {
        cut_off(connection, &refusal_out_of_memory);
    } else {
        settle(connection);
    }
    connection_release(connection);
}

static TextClass class_of(size_t size)
{
    enum { LARGEST_SMALL = 32 << 10, LARGEST_MEDIUM = 2 << 20 };
    if (size <= LARGEST_SMALL)
        return TEXT_SMALL;
    return size <= LARGEST_MEDIUM ? TEXT_MEDIUM : TEXT_LARGE;
}

static void start_job(Connection *connection)
{
    Job job = {.run = run_job, .on_done = on_job_done, .owner = connection};
    job.data = session_take_job(connection->session);
    connection_hold(connection);
    jobs_submit(&connection->worker->session_jobs[class_of(session_job_size(job.data))], &job);
}

/* When a draining worker ends this session. */
static uint64_t time_to_stop(const Connection *connection, const SessionStatus *status)
{
    uint64_t deadline = connection->worker->drain_deadline;
    if (!status->is_idle || channel_is_backed_up(connection->client))
        return deadline;
    uint64_t grace_end = connection->unused_since + FIRST_STATEMENT_GRACE;
    return grace_end < deadline ? grace_end : deadline;
}

/* A client that has only shut down its sending side gets its answers. One that has closed answers the probe with a
 * reset, and is then gone. False if the connection is closed now. */
static bool serve_half_closed(Connection *connection, SessionStatus *status)
{
    SessionIo *io = begin_io(connection);
    bool awaits_answers = half_close_awaits_answers(connection->session, io);
    if (channel_is_backed_up(connection->client))
        return deliver(connection, status);
    /* The server has stalled in the middle of a row, with locks perhaps. A close is far likelier than a half-close. */
    bool cannot_be_probed =
        connection->probe_time && io->now >= connection->probe_time && !connection->client->has_written_since_end;
    if (!awaits_answers || cannot_be_probed) {
        session_client_gone(connection->session, io);
        return deliver(connection, status);
    }
    if (io->now >= connection->probe_time) {
        half_close_probe_client(connection->session, io);
        connection->probe_time = io->now + PROBE_INTERVAL;
    }
    connection_wake_at(connection, connection->probe_time);
    return deliver(connection, status);
}

/* Follows every call on the session. */
static void settle(Connection *connection)
{
    SessionStatus status;
    if (!deliver(connection, &status))
        return;
    if (connection->is_half_closed && !connection->client->is_gone && !serve_half_closed(connection, &status))
        return;
    if (connection->worker->drain_start) {
        uint64_t stop_time = time_to_stop(connection, &status);
        SessionIo *io = begin_io(connection);
        if (io->now >= stop_time) {
            session_terminate(connection->session, "57P01", "terminating connection due to administrator command", io);
            if (!deliver(connection, &status))
                return;
        }
        connection_wake_at(connection, stop_time);
    }
    if (status.has_job)
        start_job(connection);
    connection_wake_at(connection, status.deadline);
    apply_back_pressure(connection, status.is_full);
}

static void on_client_input(void *owner, Text input)
{
    Connection *connection = owner;
    connection->unused_since = 0;
    connection->streamed = 0;
    connection->is_resting = false;
    session_from_client(connection->session, input, begin_io(connection));
    settle(connection);
}

/* The server sends a long result in pieces of 8 kB, and waking for each costs more than passing it on. While lockgate
 * is the faster of the two, it lets a millisecond's worth gather. */
static void rest_during_long_result(Connection *connection, size_t size)
{
    enum { LONG_RESULT = 4 << 20 };
    connection->streamed += size;
    if (connection->streamed < LONG_RESULT || size > CHANNEL_READ_SIZE / 2 ||
        session_status(connection->session).is_idle)
        return;
    connection->is_resting = true;
    connection_wake_at(connection, connection->worker->io.now);
}

static void on_server_input(void *owner, Text input)
{
    Connection *connection = owner;
    session_from_server(connection->session, input, begin_io(connection));
    if (!connection->route && session_cancel_key(connection->session).length) {
        connection->route = routes_add(&connection->worker->shared->routes, session_cancel_key(connection->session),
                                       &connection->upstream, connection);
    }
    rest_during_long_result(connection, input.length);
    settle(connection);
}

static void on_client_gone(void *owner, const char *cause)
{
    (void)cause;
    Connection *connection = owner;
    /* The session lives on if it still holds statements that the client sent ahead of its Terminate. */
    session_client_gone(connection->session, begin_io(connection));
    settle(connection);
}

static void on_server_gone(void *owner, const char *cause)
{
    (void)cause;
    Connection *connection = owner;
    session_server_gone(connection->session, begin_io(connection));
    settle(connection);
}

static void on_writable(void *owner)
{
    begin_io(owner);
    settle(owner);
}

/* Replication has no session: its bytes pass as they are. */

static void on_raw_client_input(void *owner, Text input)
{
    Connection *connection = owner;
    channel_send(connection->server, input);
    apply_back_pressure(connection, false);
}

static void on_raw_server_input(void *owner, Text input)
{
    Connection *connection = owner;
    channel_send(connection->client, input);
    apply_back_pressure(connection, false);
}

static void on_raw_writable(void *owner)
{
    Connection *connection = owner;
    if (connection->is_half_closed)
        channel_end_output(connection->server);
    apply_back_pressure(connection, false);
}

static void on_raw_gone(void *owner, const char *cause)
{
    (void)cause;
    connection_close(owner);
}

static void on_client_input_end(void *owner)
{
    Connection *connection = owner;
    connection->is_half_closed = true;
    if (connection->session)
        on_writable(connection);
    else
        on_raw_writable(connection);
}

void relay_review(Connection *connection)
{
    SessionIo *io = begin_io(connection);
    uint64_t drain_deadline = connection->worker->drain_deadline;
    if (connection->session) {
        connection->is_resting = false;
        if (atomic_exchange(&connection->is_cancelled, false))
            session_cancel(connection->session, io);
        else
            session_tick(connection->session, io);
        settle(connection);
    } else if (drain_deadline && io->now >= drain_deadline) {
        connection_close(connection);
    } else {
        connection_wake_at(connection, drain_deadline);
    }
}

void relay_start(Connection *connection, const RelayStart *start)
{
    static const ChannelEvents client_events[] = {
        {on_client_input, on_client_gone, on_writable, NULL, on_client_input_end},
        {on_raw_client_input, on_raw_gone, on_raw_writable, NULL, on_client_input_end}};
    static const ChannelEvents server_events[] = {{on_server_input, on_server_gone, on_writable, NULL, NULL},
                                                  {on_raw_server_input, on_raw_gone, on_raw_writable, NULL, NULL}};
    channel_set_owner(connection->client, &client_events[start->is_replication], connection);
    channel_set_owner(connection->server, &server_events[start->is_replication], connection);
    if (!start->is_replication) {
        AddressText host = address_host(&connection->peer);
        AddressText client = address_text(&connection->peer);
        connection->unused_since = begin_io(connection)->now;

        connection->session =
            session_new(connection->worker->sessions,
                        &(SessionStart){start->parameters, host.text, client.text, worker_wake, connection});
        settle(connection);
    }
    if (start->from_server.length && !connection->is_closed)
        connection->server->events->on_input(connection, start->from_server);
    if (start->from_client.length && !connection->is_closed)
        connection->client->events->on_input(connection, start->from_client);
    if (!connection->is_closed && connection->client->has_input_ended)
        on_client_input_end(connection);
    if (!connection->is_closed)
        relay_review(connection);
}
