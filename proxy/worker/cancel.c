#include "proxy/worker/cancel.h"

#include "proxy/upstream/dial.h"
#include "proxy/upstream/startup.h"
#include "proxy/worker/connection.h"

#include <stdlib.h>

enum { TICK_MS = 500, MAX_TICKS = 20 };

/* The request's way to one server. */
typedef struct {
    struct Cancel *cancel;
    Endpoint server;
    Dial *dial;
    Channel *carrier;
} CancelAttempt;

typedef struct Cancel {
    Worker *worker;
    Buffer packet;
    Channel *waiting; /* the client that asked, or the server connection to end */
    bool ends_backend;
    uv_timer_t timer;
    unsigned ticks;
    size_t under_way, attempt_count;
    CancelAttempt attempts[];
} Cancel;

static void on_timer_closed(uv_handle_t *handle)
{
    Cancel *cancel = handle->data;
    buffer_free(&cancel->packet);
    free(cancel);
}

static void finish(Cancel *cancel)
{
    FOR_EACH (attempt, cancel->attempts, cancel->attempt_count) {
        dial_abort(attempt->dial);
        channel_close(attempt->carrier);
    }
    channel_close(cancel->waiting);
    uv_close((uv_handle_t *)&cancel->timer, on_timer_closed);
}

static void ignore_input(void *owner, Text input)
{
    (void)owner, (void)input;
}

static void end_attempt(void *owner, const char *cause)
{
    (void)cause;
    CancelAttempt *attempt = owner;
    Cancel *cancel = attempt->cancel;
    channel_close(attempt->carrier);
    attempt->carrier = NULL;
    if (--cancel->under_way)
        return;
    /* Only now: a pooler forgets the key of a client that has left. */
    if (cancel->ends_backend)
        channel_end_output(cancel->waiting);
    else
        finish(cancel);
}

static void on_dialed(void *owner, const DialResult *result)
{
    static const ChannelEvents events = {.on_input = ignore_input, .on_gone = end_attempt};
    CancelAttempt *attempt = owner;
    attempt->dial = NULL;
    attempt->carrier = result->channel;
    if (!attempt->carrier) {
        end_attempt(attempt, result->failure);
        return;
    }
    channel_set_owner(attempt->carrier, &events, attempt);
    channel_send(attempt->carrier, buffer_text(&attempt->cancel->packet));
    worker_count(&attempt->cancel->worker->counters.cancels);
}

static void start_attempts(Cancel *cancel)
{
    cancel->under_way = cancel->attempt_count;
    FOR_EACH (attempt, cancel->attempts, cancel->attempt_count) {
        DialRequest request = worker_dial_request(cancel->worker, &attempt->server, on_dialed, attempt);
        attempt->dial = dial_start(&request);
    }
}

static void on_tick(uv_timer_t *timer)
{
    Cancel *cancel = timer->data;
    if (++cancel->ticks == MAX_TICKS)
        finish(cancel);
    else if (!cancel->under_way)
        start_attempts(cancel);
}

static void on_waiting_gone(void *owner, const char *cause)
{
    (void)cause;
    Cancel *cancel = owner;
    channel_close(cancel->waiting);
    cancel->waiting = NULL;
    if (cancel->ends_backend)
        finish(cancel);
}

/* With no `server`, it goes to every host. */
static void start(const Cancel *plan, Text key, const Endpoint *server)
{
    static const ChannelEvents events = {.on_input = ignore_input, .on_gone = on_waiting_gone};
    const Upstream *upstream = plan->worker->shared->options.upstream;
    size_t count = server ? 1 : upstream->host_count;
    Cancel *cancel = alloc_zeroed(sizeof *cancel + count * sizeof(CancelAttempt));
    *cancel = *plan;
    cancel->attempt_count = count;
    for (size_t i = 0; i < count; i++)
        cancel->attempts[i] =
            (CancelAttempt){.cancel = cancel, .server = server ? *server : (Endpoint){.host = &upstream->hosts[i]}};
    startup_put_packet(&cancel->packet, STARTUP_CANCEL, key);
    channel_set_owner(cancel->waiting, &events, cancel);
    channel_pause(cancel->waiting, false);
    uv_timer_init(&cancel->worker->loop, &cancel->timer);
    cancel->timer.data = cancel;
    uv_timer_start(&cancel->timer, on_tick, TICK_MS, TICK_MS);
    if (cancel->packet.failed)
        finish(cancel);
    else
        start_attempts(cancel);
}

static void tell_connection(void *owner)
{
    Connection *connection = owner;
    atomic_store(&connection->is_cancelled, true);
    worker_wake(connection);
}

void cancel_relay(Worker *worker, Text key, Channel *client)
{
    Endpoint server;
    bool is_known = routes_find(&worker->shared->routes, key, &server, tell_connection);
    start(&(Cancel){.worker = worker, .waiting = client}, key, is_known ? &server : NULL);
}

void cancel_and_close(Worker *worker, Text key, const Endpoint *endpoint, Channel *server)
{
    start(&(Cancel){.worker = worker, .waiting = server, .ends_backend = true}, key, endpoint);
}
