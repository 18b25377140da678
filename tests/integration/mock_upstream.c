#include "tests/integration/mock_upstream.h"

#include <arpa/inet.h>
#include <sys/time.h>
#include <unistd.h>

MockUpstream mock_listen(void)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, 64) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
        FAIL("the mock cannot listen");
    setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    int port = ntohs(address.sin_port);
    return (MockUpstream){listener, port, formatted("postgresql://127.0.0.1:%d?sslmode=disable", port)};
}

RawClient mock_accept(const MockUpstream *mock)
{
    int peer = accept4(mock->socket, NULL, NULL, SOCK_CLOEXEC);
    if (peer < 0)
        FAIL("nobody connected to the mock");
    return (RawClient){.socket = peer, .sqlstate = ""};
}

void mock_close(MockUpstream *mock)
{
    close(mock->socket);
}

Text mock_read_packet(RawClient *peer)
{
    WireReader header = wire_reader(raw_read_bytes(peer, sizeof(uint32_t)));
    uint32_t length = wire_read_u32(&header);
    assert_false(header.failed);
    return raw_read_bytes(peer, length - sizeof length);
}

void mock_put_request(RawClient *peer, uint32_t code, Text details)
{
    size_t begun = wire_begin(&peer->out, 'R');
    wire_put_u32(&peer->out, code);
    buffer_append_text(&peer->out, details);
    wire_end(&peer->out, begun);
}
