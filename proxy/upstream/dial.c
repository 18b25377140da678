#include "proxy/upstream/dial.h"

#include "proxy/upstream/startup.h"

#include <stdlib.h>

struct Dial {
    DialRequest request;
    Buffer addresses;
    size_t tried;
    DialResult result;
    uv_timer_t timer;
    uv_getaddrinfo_t lookup;
    bool is_resolving, is_over, is_timer_closed;
};

static void free_if_unused(Dial *dial)
{
    if (dial->is_resolving || !dial->is_timer_closed)
        return;
    SSL_CTX_free(dial->request.tls);
    buffer_free(&dial->addresses);
    free(dial);
}

static void on_timer_closed(uv_handle_t *handle)
{
    Dial *dial = handle->data;
    dial->is_timer_closed = true;
    free_if_unused(dial);
}

void dial_abort(Dial *dial)
{
    if (!dial)
        return;
    dial->is_over = true;
    channel_close(dial->result.channel);
    if (dial->is_resolving)
        uv_cancel((uv_req_t *)&dial->lookup);
    uv_close((uv_handle_t *)&dial->timer, on_timer_closed);
}

static void finish(Dial *dial)
{
    DialResult result = dial->result;
    dial->result.channel = NULL;
    dial_abort(dial);
    dial->request.on_done(dial->request.owner, &result);
}

static void try_next(Dial *dial);

static void fail_attempt(void *owner, const char *cause)
{
    Dial *dial = owner;
    channel_close(dial->result.channel);
    dial->result = (DialResult){.failure = cause};
    try_next(dial);
}

static void on_timeout(uv_timer_t *timer)
{
    Dial *dial = timer->data;
    fail_attempt(dial, dial->is_resolving ? "the name look-up timed out" : "the connection timed out");
}

static void start_timeout(Dial *dial)
{
    if (dial->request.timeout_ms)
        uv_timer_start(&dial->timer, on_timeout, dial->request.timeout_ms, 0);
}

static void on_connected(void *owner)
{
    Dial *dial = owner;
    if (dial->result.channel->tls)
        return;
    if (dial->request.ssl_mode < SSLMODE_PREFER || dial->result.endpoint.address.any.sa_family == AF_UNIX) {
        finish(dial);
        return;
    }
    Buffer request = {0};
    startup_put_packet(&request, STARTUP_SSL, (Text){0});
    channel_send_buffer(dial->result.channel, &request);
}

/* Anything that came along with the one byte was never protected, so it is an error. */
static void on_ssl_answer(void *owner, Text answer)
{
    Dial *dial = owner;
    if (text_is(answer, "S") && dial->request.tls && !dial->result.channel->tls) {
        Tls *tls = tls_connect(dial->request.tls, dial->request.endpoint.host->name,
                               dial->request.ssl_mode == SSLMODE_VERIFY_FULL);
        if (tls)
            channel_start_tls(dial->result.channel, tls, (Text){0});
        else
            fail_attempt(dial, "out of memory");
    } else if (!text_is(answer, "N")) {
        fail_attempt(dial,
                     answer.data[0] == 'E' ? "it turned the connection away" : "it does not answer as PostgreSQL");
    } else if (dial->request.ssl_mode >= SSLMODE_REQUIRE) {
        fail_attempt(dial, "it does not offer TLS, which sslmode requires");
    } else {
        finish(dial);
    }
}

static void on_secured(void *owner)
{
    finish(owner);
}

static void try_next(Dial *dial)
{
    static const ChannelEvents events = {
        .on_input = on_ssl_answer, .on_gone = fail_attempt, .on_writable = on_connected, .on_secured = on_secured};
    while (dial->tried < BUFFER_COUNT(&dial->addresses, Address)) {
        const Address *address = &BUFFER_ITEMS(&dial->addresses, Address)[dial->tried++];
        Channel *channel = channel_connect(dial->request.channels, address, &events, dial);
        if (channel) {
            dial->result = (DialResult){.channel = channel, .endpoint = {dial->request.endpoint.host, *address}};
            start_timeout(dial);
            return;
        }
        dial->result.lacks_descriptor = errno == EMFILE || errno == ENFILE;
        dial->result.failure = strerror(errno);
    }
    finish(dial);
}

static void on_resolved(uv_getaddrinfo_t *lookup, int status, struct addrinfo *results)
{
    Dial *dial = lookup->data;
    dial->is_resolving = false;
    address_append_resolved(&dial->addresses, results, dial->request.endpoint.host->port);
    uv_freeaddrinfo(results);
    if (dial->is_over) {
        free_if_unused(dial);
        return;
    }
    if (status)
        dial->result = (DialResult){.failure = uv_strerror(status), .lacks_descriptor = status == UV_EMFILE};
    try_next(dial);
}

static void on_begin(uv_timer_t *timer)
{
    Dial *dial = timer->data;
    if (dial->request.endpoint.address.length) {
        try_next(dial);
        return;
    }
    int status = uv_getaddrinfo(timer->loop, &dial->lookup, on_resolved, dial->request.endpoint.host->name, NULL,
                                &(struct addrinfo){.ai_socktype = SOCK_STREAM});
    dial->is_resolving = status == 0;
    if (status)
        fail_attempt(dial, uv_strerror(status));
    else
        start_timeout(dial);
}

Dial *dial_start(const DialRequest *request)
{
    Dial *dial = ALLOC(Dial);
    dial->request = *request;
    dial->result.failure = "out of memory";
    if (request->tls)
        SSL_CTX_up_ref(request->tls);
    if (!request->endpoint.address.length)
        dial->request.endpoint.address = request->endpoint.host->address;
    if (dial->request.endpoint.address.length)
        BUFFER_PUSH(&dial->addresses, dial->request.endpoint.address);
    uv_timer_init(request->channels->loop, &dial->timer);
    dial->timer.data = dial->lookup.data = dial;
    uv_timer_start(&dial->timer, on_begin, 0, 0);
    return dial;
}
