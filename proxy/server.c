#include "proxy/server.h"

#include "proxy/admin.h"
#include "proxy/auth/refusal.h"
#include "proxy/http.h"
#include "proxy/metrics.h"
#include "proxy/net/listener.h"
#include "proxy/upstream/startup.h"

#include <microhttpd.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    DEFAULT_MAX_CONNECTIONS = 20000,
    DEFAULT_MAX_BUFFERED = 1 << 30,
    DEFAULT_LOGIN_TIMEOUT_MS = 60 * 1000,
    DEFAULT_PEER_TIMEOUT_MS = 60 * 1000,
    DEFAULT_METRICS_PORT = 9543,
    SPARE_CONNECTIONS = 1024, /* beyond max_connections: cancel requests, and clients that have not spoken yet */
};

struct Server {
    WorkerShared shared;
    ProxySettings settings;
    AuditLog *audit;
    Worker *workers[SERVER_MAX_WORKERS];
    size_t worker_count;
    Buffer description;
    _Atomic uint64_t drain_deadline;
    atomic_bool is_stopping, has_reload_failed;
    pthread_t thread;
    uv_async_t bell;

    /* The accepting thread's. */
    uv_loop_t loop;
    FindingSink *sink;
    size_t next_worker;
    Listener *listener, *metrics_listener;
    HttpServer *http;
    Admin *admin;
};

ServerOptions server_default_options(void)
{
    unsigned cores = uv_available_parallelism();
    return (ServerOptions){.listen = "127.0.0.1:6543",
                           .workers = cores < SERVER_MAX_WORKERS ? cores : SERVER_MAX_WORKERS,
                           .max_connections = DEFAULT_MAX_CONNECTIONS,
                           .max_buffered = DEFAULT_MAX_BUFFERED,
                           .login_timeout_ms = DEFAULT_LOGIN_TIMEOUT_MS,
                           .peer_timeout_ms = DEFAULT_PEER_TIMEOUT_MS};
}

/* The accepting thread */

static void turn_away(Server *server, int fd, const Address *peer, const Refusal *refusal)
{
    Buffer error = {0};
    refusal_put_error(refusal, &error);
    refusal_record(refusal, server->sink, peer, (Finding){.action = ACTION_TERMINATED});
    send(fd, error.data, error.length, MSG_NOSIGNAL);
    char unread[STARTUP_MAX_SIZE]; /* it would turn the close into a reset, which can overtake the error */
    recv(fd, unread, sizeof unread, 0);
    close(fd);
    buffer_free(&error);
}

/* To the worker with the fewest connections; among equals, to each in turn. */
static void on_client(void *owner, int fd, const Address *peer, bool is_last_descriptor)
{
    Server *server = owner;
    size_t chosen = 0;
    uint64_t fewest = UINT64_MAX;
    uint64_t total = 0;
    for (size_t i = 0; i < server->worker_count; i++) {
        size_t index = (server->next_worker + i) % server->worker_count;
        uint64_t count = atomic_load(&server->workers[index]->counters.connections);
        total += count;
        chosen = count < fewest ? index : chosen;
        fewest = count < fewest ? count : fewest;
    }
    server->next_worker = chosen + 1;
    if (is_last_descriptor)
        turn_away(server, fd, peer, &refusal_out_of_descriptors);
    else if (total >= (uint64_t)server->shared.options.max_connections + SPARE_CONNECTIONS)
        turn_away(server, fd, peer, &refusal_too_many_connections);
    else
        worker_give_client(server->workers[chosen], fd, peer);
}

/* Even on the last descriptor: the exchange is brief, and a failed probe would have the process killed. */
static void on_http_client(void *owner, int fd, const Address *peer, bool is_last_descriptor)
{
    (void)is_last_descriptor;
    http_serve(owner, fd, peer);
}

static unsigned respond(void *owner, Text path, Buffer *body)
{
    Server *server = owner;
    bool is_draining = atomic_load(&server->drain_deadline) != 0;
    if (text_is(path, "/metrics")) {
        metrics_append(&(MetricsSource){server->workers, server->worker_count, &server->shared, server->audit,
                                        is_draining, atomic_load(&server->has_reload_failed)},
                       body);
        return MHD_HTTP_OK;
    }
    if (!text_is(path, "/healthz") && !text_is(path, "/readyz")) {
        buffer_append_string(body, "try /metrics, /healthz or /readyz\n");
        return MHD_HTTP_NOT_FOUND;
    }
    bool is_failing = is_draining && text_is(path, "/readyz");
    buffer_append_string(body, is_failing ? "draining\n" : "ok\n");
    return is_failing ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK;
}

/* Begins or shortens the drain, and at the stop closes all that keeps the loop running. */
static void on_bell(uv_async_t *bell)
{
    Server *server = bell->data;
    bool is_stopping = atomic_load(&server->is_stopping);
    listener_close(server->listener);
    server->listener = NULL;
    FOR_EACH (worker, server->workers, server->worker_count)
        worker_drain(*worker, atomic_load(&server->drain_deadline));
    if (!is_stopping)
        return;
    listener_close(server->metrics_listener);
    server->metrics_listener = NULL;
    admin_close(server->admin);
    http_stop(server->http);
    server->http = NULL;
    uv_stop(&server->loop);
}

static void *run(void *data)
{
    Server *server = data;
    pthread_setname_np(pthread_self(), "lockgate-accept");
    uv_run(&server->loop, UV_RUN_DEFAULT);
    return NULL;
}

/* Starting and stopping */

static void release(Server *server)
{
    FOR_EACH (worker, server->workers, server->worker_count)
        worker_free(*worker);
    admin_free(server->admin);
    uv_close((uv_handle_t *)&server->bell, NULL);
    while (uv_run(&server->loop, UV_RUN_DEFAULT))
        continue;
    uv_loop_close(&server->loop);
    settings_release(&server->settings);
    session_shared_free(server->shared.sessions);
    pthread_mutex_destroy(&server->shared.routes.lock);
    buffer_free(&server->description);
    free(server);
}

static bool start_workers(Server *server, Buffer *error)
{
    unsigned count = server->shared.options.workers;
    jobs_start_pool(&server->loop, count * (WORKER_SESSION_JOBS + WORKER_LOGIN_JOBS));
    for (; server->worker_count < count; server->worker_count++) {
        Worker *worker = worker_start(&server->shared, &server->settings, audit_log_new_sink(server->audit));
        if (!worker) {
            buffer_printf(error, "cannot start %u workers: %s; lower --workers", count, strerror(errno));
            return false;
        }
        server->workers[server->worker_count] = worker;
    }
    return true;
}

/* The clients' port comes last: once that is open, nothing is left to fail. */
static bool open_listeners(Server *server, Buffer *error)
{
    const ServerOptions *options = &server->shared.options;
    if (options->metrics_listen) {
        server->http = http_start(respond, server);
        if (!server->http) {
            buffer_printf(error, "cannot serve metrics: %s", strerror(errno));
            return false;
        }
        ListenerOptions for_metrics = {&server->loop, options->takes_over, on_http_client, server->http,
                                       options->peer_timeout_ms};
        server->metrics_listener = listener_open(options->metrics_listen, DEFAULT_METRICS_PORT, &for_metrics, error);
        if (!server->metrics_listener)
            return false;
    }
    if (options->admin_socket) {
        server->admin = admin_open(&(AdminOptions){&server->loop, options->admin_socket, options->takes_over,
                                                   server->workers, server->worker_count},
                                   error);
        if (!server->admin)
            return false;
    }
    ListenerOptions for_clients = {&server->loop, options->takes_over, on_client, server, options->peer_timeout_ms};
    server->listener = listener_open(options->listen, SERVER_DEFAULT_PORT, &for_clients, error);
    if (!server->listener)
        return false;
    buffer_append_string(&server->description, "listening on ");
    listener_describe(server->listener, &server->description);
    buffer_printf(&server->description, "; upstream %s%s", options->upstream->label,
                  server->metrics_listener ? "; metrics on " : "");
    listener_describe(server->metrics_listener, &server->description);
    buffer_append_char(&server->description, '\0');
    return true;
}

static bool start(Server *server, Buffer *error)
{
    if (!settings_load_tls(&server->settings, &server->shared.options, error) || !start_workers(server, error) ||
        !open_listeners(server, error))
        return false;
    audit_log_started(server->audit, server->settings.rules->digest, server->settings.rules->text);
    int failure = pthread_create(&server->thread, NULL, run, server);
    if (failure)
        buffer_printf(error, "cannot start a thread: %s", strerror(failure));
    return !failure;
}

static void set_up(Server *server, const ServerOptions *options, const Rules *rules, AuditLog *audit)
{
    SessionOptions for_sessions = {.requires_audit = options->requires_audit,
                                   .buffered_limit = options->max_buffered / 2};
    server->shared.options = *options;
    server->shared.sessions = session_shared_new(&for_sessions);
    server->shared.budget.limit = options->max_buffered / 2;
    pthread_mutex_init(&server->shared.routes.lock, NULL);
    settings_set_rules(&server->settings, rules);
    server->audit = audit;
    server->sink = audit_log_new_sink(audit);
    uv_async_init(&server->loop, &server->bell, on_bell);
    server->bell.data = server;
}

Server *server_start(const ServerOptions *options, const Rules *rules, AuditLog *audit, Buffer *error)
{
    alloc_keep_heap_small();
    alloc_keep_reserve();
    Server *server = ALLOC(Server);
    int failure = uv_loop_init(&server->loop);
    if (failure) {
        buffer_printf(error, "cannot start an event loop: %s", uv_strerror(failure));
        free(server);
        return NULL;
    }
    set_up(server, options, rules, audit);

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = start(server, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (has_started)
        return server;
    atomic_store(&server->drain_deadline, worker_now());
    atomic_store(&server->is_stopping, true);
    on_bell(&server->bell);
    release(server);
    return NULL;
}

uint16_t server_port(const Server *server)
{
    return listener_port(server->listener);
}

const char *server_description(const Server *server)
{
    return server->description.failed ? "listening" : server->description.data;
}

/* A file that is caught half written is empty, and taking it would drop every guard. */
static const Rules *load_new_rules(const Server *server, const char *path, Buffer *faults)
{
    const Rules *rules = rules_load(path, faults);
    if (!rules || !rules->is_blank || server->settings.rules->is_blank)
        return rules;
    buffer_printf(faults, "%s:1: the file is empty; to go back to the defaults, write 'mode: enforce'\n", path);
    rules_release(rules);
    return NULL;
}

bool server_reload(Server *server, const char *rules_path, Buffer *faults)
{
    audit_log_reopen(server->audit);
    const Rules *rules = rules_path ? load_new_rules(server, rules_path, faults) : NULL;
    if (rules) {
        settings_set_rules(&server->settings, rules);
        rules_release(rules);
    }
    bool has_certificates = settings_load_tls(&server->settings, &server->shared.options, faults);
    if (!has_certificates)
        buffer_append_char(faults, '\n');
    FOR_EACH (worker, server->workers, server->worker_count)
        worker_give_settings(*worker, &server->settings);

    bool is_fine = has_certificates && (rules || !rules_path);
    atomic_store(&server->has_reload_failed, !is_fine);
    audit_log_reloaded(server->audit, server->settings.rules->digest, server->settings.rules->text,
                       is_fine ? NULL : buffer_string(faults));
    return is_fine;
}

void server_drain(Server *server, uint32_t timeout_ms)
{
    atomic_store(&server->drain_deadline, worker_now() + (uint64_t)timeout_ms * 1000);
    uv_async_send(&server->bell);
}

bool server_is_drained(const Server *server)
{
    FOR_EACH (worker, server->workers, server->worker_count) {
        if (!atomic_load(&(*worker)->has_ended))
            return false;
    }
    return true;
}

void server_stop(Server *server)
{
    atomic_store(&server->drain_deadline, worker_now());
    atomic_store(&server->is_stopping, true);
    uv_async_send(&server->bell);
    pthread_join(server->thread, NULL);
    release(server);
}
