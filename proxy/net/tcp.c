#include "proxy/net/tcp.h"

#include "base/buffer.h"

#include <linux/tcp.h>
#include <netinet/in.h>

enum { KEEPALIVE_PROBES = 3, UNANSWERED_LIMIT = 3 };

void tcp_tune(int fd, uint32_t peer_timeout_ms)
{
    int idle_seconds = (int)(peer_timeout_ms / 2000);
    const struct {
        int level, name, value;
    } settings[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, idle_seconds},
        {IPPROTO_TCP, TCP_KEEPINTVL, (idle_seconds + KEEPALIVE_PROBES - 1) / KEEPALIVE_PROBES},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, (int)peer_timeout_ms},
    };
    FOR_EACH (setting, settings, COUNT_OF(settings))
        setsockopt(fd, setting->level, setting->name, &setting->value, sizeof setting->value);
}

bool tcp_review(int fd, uint32_t peer_timeout_ms)
{
    struct tcp_info info = {0};
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0)
        return false;
    bool has_output_waiting = info.tcpi_notsent_bytes != 0;
    bool is_answering = info.tcpi_probes < UNANSWERED_LIMIT && info.tcpi_retransmits < UNANSWERED_LIMIT;
    uint32_t timeout_ms = has_output_waiting && is_answering ? 0 : peer_timeout_ms;
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);
    return has_output_waiting;
}
