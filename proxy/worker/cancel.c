#include "proxy/worker/cancel.h"

#include "proxy/upstream/dial.h"
#include "proxy/upstream/startup.h"

#include <stdlib.h>

enum { TICK_MS = 500, MAX_TICKS = 20 };

typedef struct {
    Worker *worker;
    Buffer packet;
    Address address;  /* of length 0 if it is not known */
    Channel *waiting; /* the client that asked, or the server connection to end */
    bool ends_backend;
    Dial *dial;
    Channel *carrier;
    uv_timer_t timer;
    unsigned ticks;
} Cancel;

static void on_timer_closed(uv_handle_t *handle)
{
    Cancel *cancel = handle->data;
    buffer_free(&cancel->packet);
    free(cancel);
}

static void finish(Cancel *cancel)
{
    dial_abort(cancel->dial);
    channel_close(cancel->carrier);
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
    Cancel *cancel = owner;
    channel_close(cancel->carrier);
    cancel->carrier = NULL;
    /* Only now: a pooler forgets the key of a client that has left. */
    if (cancel->ends_backend)
        channel_end_output(cancel->waiting);
    else
        finish(cancel);
}

static void on_dialed(void *owner, const DialResult *result)
{
    static const ChannelEvents events = {.on_input = ignore_input, .on_gone = end_attempt};
    Cancel *cancel = owner;
    cancel->dial = NULL;
    cancel->carrier = result->channel;
    if (!cancel->carrier) {
        end_attempt(cancel, result->failure);
        return;
    }
    channel_set_owner(cancel->carrier, &events, cancel);
    channel_send(cancel->carrier, buffer_text(&cancel->packet));
    worker_count(&cancel->worker->counters.cancels);
}

static void attempt(Cancel *cancel)
{
    DialRequest request = worker_dial_request(cancel->worker, on_dialed, cancel);
    request.address = cancel->address.length ? &cancel->address : NULL;
    cancel->dial = dial_start(&request);
}

static void on_tick(uv_timer_t *timer)
{
    Cancel *cancel = timer->data;
    if (++cancel->ticks == MAX_TICKS)
        finish(cancel);
    else if (!cancel->dial && !cancel->carrier)
        attempt(cancel);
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

static void start(const Cancel *plan, Text key)
{
    static const ChannelEvents events = {.on_input = ignore_input, .on_gone = on_waiting_gone};
    Cancel *cancel = ALLOC(Cancel);
    *cancel = *plan;
    startup_put_packet(&cancel->packet, STARTUP_CANCEL, key);
    channel_set_owner(cancel->waiting, &events, cancel);
    channel_pause(cancel->waiting, false);
    uv_timer_init(&cancel->worker->loop, &cancel->timer);
    cancel->timer.data = cancel;
    uv_timer_start(&cancel->timer, on_tick, TICK_MS, TICK_MS);
    if (cancel->packet.failed)
        finish(cancel);
    else
        attempt(cancel);
}

void cancel_relay(Worker *worker, Text key, Channel *client)
{
    Cancel plan = {.worker = worker, .waiting = client};
    /* An unknown key may be another instance's. */
    if (!routes_find(&worker->shared->routes, key, &plan.address))
        plan.address.length = 0;
    start(&plan, key);
}

void cancel_and_close(Worker *worker, Text key, const Address *address, Channel *server)
{
    start(&(Cancel){.worker = worker, .waiting = server, .address = *address, .ends_backend = true}, key);
}
