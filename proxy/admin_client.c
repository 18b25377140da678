#include "proxy/admin_client.h"

#include "proxy/net/address.h"

#include <errno.h>
#include <sys/time.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 5 };

static int read_all(int fd, const Address *address, Buffer *answer)
{
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
        connect(fd, &address->any, address->length) != 0)
        return errno;
    char part[16384];
    for (ssize_t size = 0; (size = read(fd, part, sizeof part)) != 0;) {
        if (size > 0)
            buffer_append(answer, part, (size_t)size);
        else if (errno != EINTR)
            return errno == EAGAIN ? ETIMEDOUT : errno;
    }
    return answer->failed ? ENOMEM : 0;
}

int admin_client_read(const char *path, Buffer *answer)
{
    Address address;
    if (!address_from_path(&address, path))
        return ENAMETOOLONG;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    int failure = read_all(fd, &address, answer);
    close(fd);
    return failure;
}
