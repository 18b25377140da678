#include "proxy/net/listener.h"

#include "base/hash.h"
#include "proxy/net/tcp.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { QUEUE_LENGTH = 65535, ACCEPTS_PER_TURN = 64, REST_MS = 50 };

/* One socket, and the head of a list of them. */
struct Listener {
    Listener *next;
    ListenerOptions options;
    Address address;
    ino_t inode; /* of a Unix socket's file */
    int fd;
    int spare_fd; /* given up when descriptors run out, so that a client can still be told */
    uv_poll_t poll;
    uv_timer_t rest;
};

static int open_spare(void)
{
    return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

/* False, with errno, if nobody was accepted. */
static bool accept_one(Listener *listener)
{
    if (listener->spare_fd < 0)
        listener->spare_fd = open_spare();
    Address peer = {.length = sizeof peer.local};
    int fd = accept4(listener->fd, &peer.any, &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool uses_spare = fd < 0 && (errno == EMFILE || errno == ENFILE) && listener->spare_fd >= 0;
    if (uses_spare) {
        close(listener->spare_fd);
        listener->spare_fd = -1;
        fd = accept4(listener->fd, &peer.any, &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    }
    int failure = errno;
    if (listener->address.any.sa_family == AF_UNIX)
        peer = (Address){.local = {.sun_family = AF_UNIX}, .length = sizeof peer.local};
    if (fd >= 0)
        listener->options.on_accept(listener->options.owner, fd, &peer, uses_spare);
    if (uses_spare)
        listener->spare_fd = open_spare();
    errno = failure;
    return fd >= 0 || failure == ECONNABORTED;
}

static void on_readable(uv_poll_t *poll, int status, int events);

static void on_rested(uv_timer_t *timer)
{
    Listener *listener = timer->data;
    uv_poll_start(&listener->poll, UV_READABLE, on_readable);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    Listener *listener = poll->data;
    int accepted = 0;
    while (accepted < ACCEPTS_PER_TURN && accept_one(listener))
        accepted++;
    if (status == 0 && (accepted == ACCEPTS_PER_TURN || errno == EAGAIN))
        return;
    /* Whatever is short now will be short in the next turn too. */
    uv_poll_stop(poll);
    uv_timer_start(&listener->rest, on_rested, REST_MS, 0);
}

static bool switch_on(int fd, int level, int name)
{
    return setsockopt(fd, level, name, &(int){1}, sizeof(int)) == 0;
}

/* Sends every new connection to the second socket on the port. With only one left, the kernel falls back on that. */
static void steer_to_newcomer(int fd)
{
    struct sock_filter second = BPF_STMT(BPF_RET | BPF_K, 1);
    struct sock_fprog program = {.len = 1, .filter = &second};
    setsockopt(fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof program);
}

/* SO_REUSEPORT comes before bind() only to take over: set afterwards, it admits a successor but joins nobody. */
static bool listen_tcp(int fd, Address *address, bool takes_over)
{
    if (!switch_on(fd, SOL_SOCKET, SO_REUSEADDR) || (takes_over && !switch_on(fd, SOL_SOCKET, SO_REUSEPORT)) ||
        (address->any.sa_family == AF_INET6 && !switch_on(fd, IPPROTO_IPV6, IPV6_V6ONLY)) ||
        bind(fd, &address->any, address->length) != 0 || listen(fd, QUEUE_LENGTH) != 0)
        return false;
    if (takes_over)
        steer_to_newcomer(fd);
    return switch_on(fd, SOL_SOCKET, SO_REUSEPORT) && getsockname(fd, &address->any, &address->length) == 0;
}

static bool is_served(const Address *address)
{
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return true;
    bool is_stale = connect(probe, &address->any, address->length) != 0 && errno == ECONNREFUSED;
    close(probe);
    return !is_stale;
}

/* The socket is made under another name and renamed, so that its path never stops answering. */
static bool listen_unix(int fd, const Address *address, bool takes_over, mode_t mode, ino_t *inode)
{
    const char *path = address->local.sun_path;
    struct stat status;
    if (lstat(path, &status) == 0 && (!S_ISSOCK(status.st_mode) || (!takes_over && is_served(address)))) {
        errno = S_ISSOCK(status.st_mode) ? EADDRINUSE : EEXIST;
        return false;
    }
    Address draft = *address;
    char *draft_path = draft.local.sun_path;
    if (snprintf(draft_path, sizeof draft.local.sun_path, "%s~%x", path, getpid()) >=
        (int)sizeof draft.local.sun_path) {
        errno = ENAMETOOLONG;
        return false;
    }
    if (bind(fd, &draft.any, draft.length) != 0)
        return false;
    if (chmod(draft_path, mode) == 0 && listen(fd, QUEUE_LENGTH) == 0 && lstat(draft_path, &status) == 0 &&
        rename(draft_path, path) == 0) {
        *inode = status.st_ino;
        return true;
    }
    int failure = errno;
    unlink(draft_path);
    errno = failure;
    return false;
}

/* NULL, with errno, on failure. */
static Listener *listen_on(const Address *address, const ListenerOptions *options, mode_t mode)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    if (address->any.sa_family != AF_UNIX)
        tcp_tune(fd, options->peer_timeout_ms);
    Listener *listener = ALLOC(Listener);
    *listener = (Listener){.options = *options, .address = *address, .fd = fd};
    bool listens = address->any.sa_family == AF_UNIX
                       ? listen_unix(fd, address, options->takes_over, mode, &listener->inode)
                       : listen_tcp(fd, &listener->address, options->takes_over);
    int failure = listens ? -uv_poll_init(options->loop, &listener->poll, fd) : errno;
    if (failure) {
        close(fd);
        free(listener);
        errno = failure;
        return NULL;
    }
    listener->spare_fd = open_spare();
    uv_timer_init(options->loop, &listener->rest);
    listener->poll.data = listener->rest.data = listener;
    uv_poll_start(&listener->poll, UV_READABLE, on_readable);
    return listener;
}

/* A name may stand for addresses of a kind that this machine lacks; then the others will do. */
static bool listen_on_all(Listener **list, const Buffer *addresses, const ListenerOptions *options, Buffer *error)
{
    const Listener *first = NULL;
    size_t left = BUFFER_COUNT(addresses, Address);
    FOR_EACH (address, BUFFER_ITEMS(addresses, Address), BUFFER_COUNT(addresses, Address)) {
        left--;
        if (first)
            address_set_port(address, address_port(&first->address));
        Listener *listener = listen_on(address, options, ACCESSPERMS);
        int failure = errno;
        if (listener) {
            LL_APPEND(*list, listener);
            first = first ? first : listener;
        } else if ((failure != EADDRNOTAVAIL && failure != EAFNOSUPPORT) || (!first && !left)) {
            buffer_printf(error, "cannot listen on %s: %s%s", address_text(address).text, strerror(failure),
                          failure == EADDRINUSE && !options->takes_over
                              ? "; choose another address, or pass --take-over to replace a running lockgate"
                              : "");
            return false;
        }
    }
    return true;
}

Listener *listener_open(const char *places, uint16_t default_port, const ListenerOptions *options, Buffer *error)
{
    Listener *list = NULL;
    char *copy = alloc_string(places);
    bool is_fine = true;
    for (char *rest = copy; rest && is_fine;) {
        const char *place = strsep(&rest, ",");
        Buffer addresses = {0};
        is_fine = address_parse_listen(place + strspn(place, " "), default_port, &addresses, error) &&
                  listen_on_all(&list, &addresses, options, error);
        buffer_free(&addresses);
    }
    free(copy);
    if (is_fine)
        return list;
    listener_close(list);
    return NULL;
}

Listener *listener_open_private(const char *path, const ListenerOptions *options, Buffer *error)
{
    Address address;
    errno = ENAMETOOLONG;
    Listener *listener = address_from_path(&address, path) ? listen_on(&address, options, S_IRUSR | S_IWUSR) : NULL;
    if (!listener)
        buffer_printf(error, "cannot listen on %s: %s", path, strerror(errno));
    return listener;
}

uint16_t listener_port(const Listener *listener)
{
    return address_port(&listener->address);
}

void listener_describe(const Listener *listener, Buffer *text)
{
    for (; listener; listener = listener->next)
        buffer_printf(text, "%s%s", address_text(&listener->address).text, listener->next ? ", " : "");
}

static void on_rest_closed(uv_handle_t *handle)
{
    free(handle->data);
}

static void on_poll_closed(uv_handle_t *handle)
{
    Listener *listener = handle->data;
    uv_close((uv_handle_t *)&listener->rest, on_rest_closed);
}

void listener_close(Listener *listener)
{
    for (; listener; listener = listener->next) {
        struct stat status;
        const char *path = listener->address.local.sun_path;
        if (listener->inode && lstat(path, &status) == 0 && status.st_ino == listener->inode)
            unlink(path);
        for (int accepted = 0; accepted < QUEUE_LENGTH && accept_one(listener);)
            accepted++;
        uv_timer_stop(&listener->rest);
        uv_close((uv_handle_t *)&listener->poll, on_poll_closed);
        close(listener->fd);
        if (listener->spare_fd >= 0)
            close(listener->spare_fd);
    }
}
