#include "proxy/http.h"

#include "base/hash.h"

#include <http_parser.h>
#include <stdlib.h>

enum { MAX_EXCHANGES = 64, MAX_REQUEST_SIZE = 16 << 10, REQUEST_TIMEOUT_MS = 10 * 1000 };

typedef struct Exchange {
    struct Exchange *prev, *next;
    HttpServer *server;
    Channel *channel;
    uv_timer_t timer;
    http_parser parser;
    Buffer target;
    size_t size;
    bool is_complete;
} Exchange;

static void on_timer_closed(uv_handle_t *handle)
{
    Exchange *exchange = handle->data;
    buffer_free(&exchange->target);
    free(exchange);
}

static void close_exchange(Exchange *exchange)
{
    DL_DELETE(exchange->server->exchanges, exchange);
    exchange->server->exchange_count--;
    channel_close(exchange->channel);
    uv_close((uv_handle_t *)&exchange->timer, on_timer_closed);
}

static int make_body(const Exchange *exchange, Buffer *body)
{
    struct http_parser_url url = {0};
    Text target = buffer_text(&exchange->target);
    if (!exchange->is_complete || http_parser_parse_url(target.data, target.length, 0, &url) != 0)
        return HTTP_STATUS_BAD_REQUEST;
    if (exchange->parser.method != HTTP_GET && exchange->parser.method != HTTP_HEAD)
        return HTTP_STATUS_METHOD_NOT_ALLOWED;
    size_t start = url.field_data[UF_PATH].off;
    Text path = text_slice(target, start, start + url.field_data[UF_PATH].len);
    return exchange->server->respond(exchange->server->owner, path, body);
}

static void respond(Exchange *exchange)
{
    Buffer body = {0};
    Buffer response = {0};
    int status = make_body(exchange, &body);
    buffer_printf(&response,
                  "HTTP/1.1 %d %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: %zu\r\n"
                  "Allow: GET, HEAD\r\nConnection: close\r\n\r\n",
                  status, http_status_str((enum http_status)status), body.length);
    if (exchange->parser.method != HTTP_HEAD)
        buffer_append_text(&response, buffer_text(&body));
    response.failed |= body.failed;
    buffer_free(&body);
    channel_send_buffer(exchange->channel, &response);
    close_exchange(exchange);
}

static int on_target(http_parser *parser, const char *part, size_t length)
{
    Exchange *exchange = parser->data;
    buffer_append(&exchange->target, part, length);
    return exchange->target.failed;
}

static int on_complete(http_parser *parser)
{
    Exchange *exchange = parser->data;
    exchange->is_complete = true;
    http_parser_pause(parser, 1);
    return 0;
}

static void on_input(void *owner, Text input)
{
    static const http_parser_settings settings = {.on_url = on_target, .on_message_complete = on_complete};
    Exchange *exchange = owner;
    exchange->size += input.length;
    if (exchange->size <= MAX_REQUEST_SIZE)
        http_parser_execute(&exchange->parser, &settings, input.data, input.length);
    if (exchange->size > MAX_REQUEST_SIZE || exchange->is_complete || exchange->parser.http_errno != HPE_OK)
        respond(exchange);
}

static void on_gone(void *owner, const char *cause)
{
    (void)cause;
    close_exchange(owner);
}

static void on_timeout(uv_timer_t *timer)
{
    close_exchange(timer->data);
}

void http_serve(HttpServer *server, int fd)
{
    static const ChannelEvents events = {.on_input = on_input, .on_gone = on_gone};
    /* The oldest makes way, so that silent peers cannot lock a probe out. */
    if (server->exchange_count == MAX_EXCHANGES)
        close_exchange(server->exchanges);
    Exchange *exchange = ALLOC(Exchange);
    exchange->server = server;
    DL_APPEND(server->exchanges, exchange);
    server->exchange_count++;
    http_parser_init(&exchange->parser, HTTP_REQUEST);
    uv_timer_init(server->channels->loop, &exchange->timer);
    exchange->parser.data = exchange->timer.data = exchange;
    uv_timer_start(&exchange->timer, on_timeout, REQUEST_TIMEOUT_MS, 0);
    exchange->channel = channel_adopt(server->channels, fd, &events, exchange);
    if (!exchange->channel)
        close_exchange(exchange);
}

void http_close_all(HttpServer *server)
{
    while (server->exchanges)
        close_exchange(server->exchanges);
}
