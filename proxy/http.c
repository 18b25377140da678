#include "proxy/http.h"

#include "base/hash.h"

#include <microhttpd.h>
#include <stdlib.h>

enum { MAX_PEERS = 64, MAX_REQUEST_SIZE = 16 << 10, IDLE_SECONDS = 10 };

typedef struct HttpPeer {
    struct HttpPeer *prev, *next;
    int fd;
} HttpPeer;

struct HttpServer {
    struct MHD_Daemon *daemon;
    HttpResponder *respond;
    void *owner;
    HttpPeer *peers; /* the newest first */
};

static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status, const Buffer *body)
{
    struct MHD_Response *response =
        body->failed ? NULL : MHD_create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *data, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *version, const char *upload, size_t *upload_size, void **context)
{
    (void)version, (void)upload, (void)upload_size, (void)context;
    HttpServer *server = data;
    Buffer body = {0};
    bool is_read = strcmp(method, MHD_HTTP_METHOD_GET) == 0 || strcmp(method, MHD_HTTP_METHOD_HEAD) == 0;
    unsigned status = is_read ? server->respond(server->owner, text_of(path), &body) : MHD_HTTP_METHOD_NOT_ALLOWED;
    enum MHD_Result result = send_response(connection, status, &body);
    buffer_free(&body);
    return result;
}

/* The oldest makes way, so that silent peers can neither lock a probe out nor use up the descriptors. */
static void on_peer(void *data, struct MHD_Connection *connection, void **context,
                    enum MHD_ConnectionNotificationCode event)
{
    HttpServer *server = data;
    HttpPeer *peer = *context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        DL_DELETE(server->peers, peer);
        free(peer);
        return;
    }
    *context = peer = ALLOC(HttpPeer);
    peer->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    DL_PREPEND(server->peers, peer);
    unsigned count = 0;
    DL_FOREACH (server->peers, peer) {
        if (++count > MAX_PEERS)
            shutdown(peer->fd, SHUT_RDWR);
    }
}

HttpServer *http_start(HttpResponder *respond, void *owner)
{
    HttpServer *server = ALLOC(HttpServer);
    *server = (HttpServer){.respond = respond, .owner = owner};
    server->daemon = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ITC, 0, NULL,
                                      NULL, on_request, server, MHD_OPTION_NOTIFY_CONNECTION, on_peer, server,
                                      MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_REQUEST_SIZE,
                                      MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (server->daemon)
        return server;
    free(server);
    return NULL;
}

void http_serve(HttpServer *server, int fd, const Address *peer)
{
    MHD_add_connection(server->daemon, fd, &peer->any, peer->length);
}

void http_stop(HttpServer *server)
{
    if (server)
        MHD_stop_daemon(server->daemon);
    free(server);
}
