#include "proxy/worker/connection.h"

#include "base/hash.h"
#include "proxy/worker/greeting.h"
#include "proxy/worker/login.h"
#include "proxy/worker/relay.h"

#include <stdlib.h>

void connection_open(Worker *worker, int fd, const Address *peer)
{
    Connection *connection = ALLOC(Connection);
    *connection = (Connection){.worker = worker, .peer = *peer, .holds = 1};
    DL_APPEND(worker->connections, connection);
    uv_timer_init(&worker->loop, &connection->timer);
    connection->timer.data = connection;
    greeting_start(connection, fd);
}

void connection_hold(Connection *connection)
{
    connection->holds++;
}

void connection_release(Connection *connection)
{
    if (--connection->holds)
        return;
    login_free(connection->login);
    if (connection->session)
        session_free(connection->session);
    worker_forget(connection);
    free(connection->user);
    free(connection->database);
    free(connection->application);
    free(connection);
}

static void on_timer_closed(uv_handle_t *handle)
{
    connection_release(handle->data);
}

void connection_close(Connection *connection)
{
    Worker *worker = connection->worker;
    connection->is_closed = true;
    if (connection->is_admitted)
        atomic_fetch_sub(&worker->shared->admitted, 1);
    atomic_fetch_sub(&worker->counters.connections, 1);
    if (connection->login)
        dial_abort(connection->login->dial);
    channel_close(connection->server);
    channel_close(connection->client);
    connection->client = connection->server = NULL;
    routes_remove(&worker->shared->routes, connection->route);
    DL_DELETE(worker->connections, connection);
    uv_close((uv_handle_t *)&connection->timer, on_timer_closed);
    worker_end_if_drained(worker);
}

void connection_review(Connection *connection)
{
    if (connection->login)
        login_review(connection);
    else
        relay_review(connection);
}

static void on_timer(uv_timer_t *timer)
{
    Connection *connection = timer->data;
    connection->wake_time = 0;
    connection_review(connection);
}

void connection_wake_at(Connection *connection, uint64_t time)
{
    if (!time || (connection->wake_time && connection->wake_time <= time))
        return;
    uint64_t now = worker_now();
    connection->wake_time = time;
    uv_timer_start(&connection->timer, on_timer, time > now ? (time - now) / 1000 + 1 : 1, 0);
}

void connection_record(const Connection *connection, const Refusal *refusal)
{
    Finding finding = {.action = connection->login && connection->user ? ACTION_REFUSED : ACTION_TERMINATED,
                       .user = connection->user,
                       .database = connection->database,
                       .application = connection->application};
    refusal_record(refusal, connection->worker->sink, &connection->peer, finding);
}
