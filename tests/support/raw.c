#include "tests/support/raw.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sys/time.h>
#include <unistd.h>

enum { PROTOCOL_3_0 = 3 << 16 };

RawClient raw_open(int port)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0 || connect(descriptor, (struct sockaddr *)&address, sizeof address) != 0)
        FAIL("cannot connect to port %d: %s", port, strerror(errno));
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    return (RawClient){.socket = descriptor, .sqlstate = ""};
}

RawClient raw_login(int port)
{
    RawClient client = raw_open(port);
    raw_put_startup(&client, "postgres", "postgres");
    if (!strchr(raw_read_until(&client, 'Z'), 'Z'))
        FAIL("the login failed with SQLSTATE \"%s\"", client.sqlstate);
    return client;
}

void raw_close(RawClient *client)
{
    close(client->socket);
    buffer_free(&client->out);
    buffer_free(&client->in);
}

void raw_put_startup(RawClient *client, const char *user, const char *database)
{
    const char *strings[] = {"user", user, "database", database, ""};
    size_t begun = wire_begin(&client->out, 0);
    wire_put_u32(&client->out, PROTOCOL_3_0);
    FOR_EACH (string, strings, COUNT_OF(strings))
        wire_put_string(&client->out, text_of(*string));
    wire_end(&client->out, begun);
}

void raw_put_query(RawClient *client, const char *sql)
{
    wire_put_message(&client->out, 'Q', (Text){sql, strlen(sql) + 1});
}

void raw_put_parse(RawClient *client, const char *statement, const char *sql)
{
    size_t begun = wire_begin(&client->out, 'P');
    wire_put_string(&client->out, text_of(statement));
    wire_put_string(&client->out, text_of(sql));
    wire_put_u16(&client->out, 0);
    wire_end(&client->out, begun);
}

void raw_put_bind(RawClient *client, const char *portal, const char *statement, const char *const *values)
{
    uint16_t count = 0;
    while (values && values[count])
        count++;
    size_t begun = wire_begin(&client->out, 'B');
    wire_put_string(&client->out, text_of(portal));
    wire_put_string(&client->out, text_of(statement));
    wire_put_u16(&client->out, 0);
    wire_put_u16(&client->out, count);
    FOR_EACH (value, values, count)
        wire_put_value(&client->out, text_of(*value));
    wire_put_u16(&client->out, 0);
    wire_end(&client->out, begun);
}

void raw_put_describe(RawClient *client, char kind, const char *name)
{
    size_t begun = wire_begin(&client->out, 'D');
    buffer_append_char(&client->out, kind);
    wire_put_string(&client->out, text_of(name));
    wire_end(&client->out, begun);
}

void raw_put_execute(RawClient *client, const char *portal, uint32_t row_limit)
{
    size_t begun = wire_begin(&client->out, 'E');
    wire_put_string(&client->out, text_of(portal));
    wire_put_u32(&client->out, row_limit);
    wire_end(&client->out, begun);
}

void raw_put_sync(RawClient *client)
{
    wire_put_message(&client->out, 'S', (Text){0});
}

/* Whether a send or receive moved any bytes. */
static bool has_moved(ssize_t size)
{
    if (size < 0 && errno == EAGAIN)
        FAIL("waited in vain for the other side");
    return size > 0;
}

bool raw_send(RawClient *client)
{
    while (client->out.length) {
        ssize_t size = send(client->socket, client->out.data, client->out.length, MSG_NOSIGNAL);
        if (!has_moved(size)) {
            buffer_clear(&client->out);
            return false;
        }
        buffer_drop_front(&client->out, (size_t)size);
    }
    return true;
}

Text raw_read_bytes(RawClient *client, size_t size)
{
    raw_send(client);
    buffer_clear(&client->in);
    while (client->in.length < size) {
        char block[16384];
        size_t missing = size - client->in.length;
        ssize_t received = recv(client->socket, block, missing < sizeof block ? missing : sizeof block, 0);
        if (!has_moved(received))
            break;
        buffer_append(&client->in, block, (size_t)received);
    }
    return buffer_text(&client->in);
}

RawMessage raw_read(RawClient *client)
{
    WireReader header = wire_reader(raw_read_bytes(client, WIRE_HEADER_SIZE));
    RawMessage message = {.type = wire_read_char(&header)};
    size_t size = wire_read_u32(&header) - sizeof(uint32_t);
    if (header.failed || (message.body = raw_read_bytes(client, size)).length < size)
        return (RawMessage){0};
    WireReader body = wire_reader(message.body);
    if (message.type == 'K')
        client->backend_pid = wire_read_u32(&body);
    if (message.type == 'E')
        client->sqlstate = kept(wire_error_field(message.body, 'C'));
    return message;
}

const char *raw_read_until(RawClient *client, char type)
{
    Buffer types = {0};
    for (char found = raw_read(client).type; found; found = raw_read(client).type) {
        buffer_append_char(&types, found);
        if (found == type)
            break;
    }
    const char *copy = kept(buffer_text(&types));
    buffer_free(&types);
    return copy;
}
