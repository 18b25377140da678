#include "proxy/worker/worker.h"

#include "base/hash.h"
#include "proxy/net/tcp.h"
#include "proxy/worker/connection.h"

#include <stdlib.h>

/* The parser recurses, and a thread's default stack depends on the environment. */
enum { STACK_SIZE = 16 << 20 };

typedef struct Arrival {
    struct Arrival *prev, *next;
    int fd;
    Address peer;
} Arrival;

static void ring_and_unlock(Mailbox *mailbox)
{
    if (!mailbox->is_closed)
        uv_async_send(&mailbox->bell);
    pthread_mutex_unlock(&mailbox->lock);
}

void worker_give_client(Worker *worker, int fd, const Address *peer)
{
    Arrival *arrival = ALLOC(Arrival);
    *arrival = (Arrival){.fd = fd, .peer = *peer};
    worker_count(&worker->counters.connections);
    worker_count(&worker->counters.accepted);
    pthread_mutex_lock(&worker->mailbox.lock);
    DL_APPEND(worker->mailbox.arrivals, arrival);
    ring_and_unlock(&worker->mailbox);
}

void worker_give_settings(Worker *worker, const ProxySettings *settings)
{
    pthread_mutex_lock(&worker->mailbox.lock);
    settings_assign(&worker->mailbox.settings, settings);
    ring_and_unlock(&worker->mailbox);
}

void worker_ask_census(Worker *worker, Census *census)
{
    pthread_mutex_lock(&worker->mailbox.lock);
    if (worker->mailbox.is_closed)
        census_answer(census, NULL);
    else
        worker->mailbox.census = census;
    ring_and_unlock(&worker->mailbox);
}

void worker_drain(Worker *worker, uint64_t deadline)
{
    pthread_mutex_lock(&worker->mailbox.lock);
    if (!worker->mailbox.drain_deadline || deadline < worker->mailbox.drain_deadline)
        worker->mailbox.drain_deadline = deadline;
    ring_and_unlock(&worker->mailbox);
}

void worker_wake(void *connection)
{
    Connection *woken = connection;
    Mailbox *mailbox = &woken->worker->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    if (!woken->is_woken)
        LL_PREPEND2(mailbox->woken, woken, next_woken);
    woken->is_woken = true;
    ring_and_unlock(mailbox);
}

void worker_forget(Connection *connection)
{
    Mailbox *mailbox = &connection->worker->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    if (connection->is_woken)
        LL_DELETE2(mailbox->woken, connection, next_woken);
    pthread_mutex_unlock(&mailbox->lock);
}

static Connection *take_woken(Mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    Connection *connection = mailbox->woken;
    if (connection) {
        mailbox->woken = connection->next_woken;
        connection->is_woken = false;
    }
    pthread_mutex_unlock(&mailbox->lock);
    return connection;
}

static void close_handles(Worker *worker)
{
    uv_close((uv_handle_t *)&worker->mailbox.bell, NULL);
    uv_close((uv_handle_t *)&worker->channel_review, NULL);
}

void worker_end_if_drained(Worker *worker)
{
    if (!worker->drain_start || worker->connections || worker->mailbox.is_closed)
        return;
    pthread_mutex_lock(&worker->mailbox.lock);
    worker->mailbox.is_closed = true;
    if (worker->mailbox.census)
        census_answer(worker->mailbox.census, NULL);
    pthread_mutex_unlock(&worker->mailbox.lock);
    close_handles(worker);
}

static void begin_drain(Worker *worker, uint64_t deadline)
{
    if (!worker->drain_start)
        worker->drain_start = worker_now();
    worker->drain_deadline = deadline;
    Connection *connection = NULL;
    Connection *next = NULL;
    DL_FOREACH_SAFE (worker->connections, connection, next)
        connection_review(connection);
    worker_end_if_drained(worker);
}

static void on_bell(uv_async_t *bell)
{
    Worker *worker = bell->data;
    Mailbox *mailbox = &worker->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    Arrival *arrivals = mailbox->arrivals;
    ProxySettings settings = mailbox->settings;
    uint64_t drain_deadline = mailbox->drain_deadline;
    Census *census = mailbox->census;
    mailbox->census = NULL;
    mailbox->arrivals = NULL;
    mailbox->settings = (ProxySettings){0};
    pthread_mutex_unlock(&mailbox->lock);

    if (census)
        census_answer(census, worker->connections);
    if (settings.rules) {
        if (settings.rules != worker->settings.rules)
            session_host_set_rules(worker->sessions, settings.rules);
        settings_release(&worker->settings);
        worker->settings = settings;
    }
    Arrival *arrival = NULL;
    Arrival *next = NULL;
    DL_FOREACH_SAFE (arrivals, arrival, next) {
        connection_open(worker, arrival->fd, &arrival->peer);
        free(arrival);
    }
    for (Connection *woken = take_woken(mailbox); woken; woken = take_woken(mailbox)) {
        if (!woken->is_closed)
            connection_review(woken);
    }
    if (drain_deadline != worker->drain_deadline)
        begin_drain(worker, drain_deadline);
}

static void review_channels(uv_timer_t *timer)
{
    const Worker *worker = timer->data;
    Connection *connection = NULL;
    DL_FOREACH (worker->connections, connection) {
        channel_review(connection->client);
        channel_review(connection->server);
    }
}

DialRequest worker_dial_request(Worker *worker, const Endpoint *server, void (*on_done)(void *, const DialResult *),
                                void *owner)
{
    const Upstream *upstream = worker->shared->options.upstream;
    return (DialRequest){.channels = &worker->channels,
                         .endpoint = *server,
                         .ssl_mode = upstream->ssl_mode,
                         .timeout_ms = upstream->connect_timeout_ms,
                         .tls = worker->settings.upstream_tls,
                         .on_done = on_done,
                         .owner = owner};
}

static void *run(void *data)
{
    Worker *worker = data;
    pthread_setname_np(pthread_self(), "lockgate-worker");
    uv_run(&worker->loop, UV_RUN_DEFAULT);
    atomic_store(&worker->has_ended, true);
    return NULL;
}

static int start_thread(Worker *worker)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int failure = pthread_create(&worker->thread, &attributes, run, worker);
    pthread_attr_destroy(&attributes);
    return failure;
}

static void release(Worker *worker)
{
    uv_loop_close(&worker->loop);
    session_host_free(worker->sessions);
    settings_release(&worker->settings);
    settings_release(&worker->mailbox.settings);
    pthread_mutex_destroy(&worker->mailbox.lock);
    buffer_free(&worker->io.to_client.made);
    buffer_free(&worker->io.to_server.made);
    buffer_free(&worker->channels.encrypted);
    free(worker);
}

Worker *worker_start(WorkerShared *shared, const ProxySettings *settings, FindingSink *sink)
{
    Worker *worker = ALLOC(Worker);
    int failure = -uv_loop_init(&worker->loop);
    if (failure) {
        free(worker);
        errno = failure;
        return NULL;
    }
    worker->shared = shared;
    worker->sink = sink;
    worker->sessions = session_host_new(shared->sessions, settings->rules, sink);
    FOR_EACH (queue, worker->session_jobs, TEXT_CLASSES)
        *queue = (JobQueue){.loop = &worker->loop, .free_slots = 1};
    worker->login_jobs = (JobQueue){.loop = &worker->loop, .free_slots = WORKER_LOGIN_JOBS};
    worker->channels.loop = &worker->loop;
    worker->channels.budget = &shared->budget;
    worker->channels.peer_timeout_ms = shared->options.peer_timeout_ms;
    settings_assign(&worker->settings, settings);
    pthread_mutex_init(&worker->mailbox.lock, NULL);
    uv_async_init(&worker->loop, &worker->mailbox.bell, on_bell);
    uv_timer_init(&worker->loop, &worker->channel_review);
    worker->mailbox.bell.data = worker->channel_review.data = worker;
    uint64_t review_ms = shared->options.peer_timeout_ms / TCP_REVIEWS_PER_TIMEOUT;
    uv_timer_start(&worker->channel_review, review_channels, review_ms, review_ms);

    failure = start_thread(worker);
    if (!failure)
        return worker;
    close_handles(worker);
    uv_run(&worker->loop, UV_RUN_DEFAULT);
    release(worker);
    errno = failure;
    return NULL;
}

void worker_free(Worker *worker)
{
    pthread_join(worker->thread, NULL);
    release(worker);
}
