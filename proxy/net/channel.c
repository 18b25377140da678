#include "proxy/net/channel.h"

#include "proxy/net/tcp.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SMALL_READ_SIZE = 4 << 10,
    LARGE_ADDITION = 2 * CHANNEL_READ_SIZE, /* more than one read brings: a message that was collected whole */
    SEAL_SIZE = CHANNEL_READ_SIZE,
    LINGER_MS = 5000,
};

static void on_poll(uv_poll_t *poll, int status, int events);

static void watch(Channel *channel)
{
    int wanted = UV_DISCONNECT;
    if (!channel->is_paused)
        wanted |= UV_READABLE;
    /* Both of those would fire for ever. libuv reports a reset only as long as something is watched. */
    if (channel->has_input_ended)
        wanted = UV_PRIORITIZED;
    if (channel->is_connecting || channel_is_backed_up(channel))
        wanted |= UV_WRITABLE;
    if (channel->is_gone)
        wanted = 0;
    if (wanted == channel->watched)
        return;
    channel->watched = wanted;
    uv_poll_start(&channel->poll, wanted, on_poll);
}

/* send() and recv() without their two atomic operations for thread cancellation, which nothing here uses. */
static ssize_t send_once(int fd, Text text)
{
    return syscall(SYS_sendto, fd, text.data, text.length, MSG_NOSIGNAL, NULL, 0);
}

static ssize_t receive_once(int fd, char *into, size_t room)
{
    return syscall(SYS_recvfrom, fd, into, room, 0, NULL, NULL);
}

/* Output */

static void release(Channel *channel, Buffer *waiting)
{
    if (waiting->length)
        atomic_fetch_sub_explicit(&channel->host->budget->used, waiting->length, memory_order_relaxed);
    if (waiting->data && channel->is_secret)
        explicit_bzero(waiting->data, waiting->length);
    buffer_free(waiting);
}

static void drop_output(Channel *channel)
{
    channel->is_broken = true;
    release(channel, &channel->backlog);
    release(channel, &channel->sealed);
    channel->backlog_sent = 0;
}

/* The shutdown makes the loop report a hang-up, so that every failure takes the one path through `on_gone`. */
static void break_off(Channel *channel)
{
    drop_output(channel);
    shutdown(channel->fd, SHUT_RDWR);
}

static bool keep(Channel *channel, Buffer *waiting, Text text)
{
    if (!text.data || !text.length || channel->is_broken)
        return true;
    BacklogBudget *budget = channel->host->budget;
    size_t used = atomic_load_explicit(&budget->used, memory_order_relaxed);
    bool is_over_budget = text.length > LARGE_ADDITION && used + text.length > budget->limit;
    if (!is_over_budget)
        buffer_append_text(waiting, text);
    if (is_over_budget || waiting->failed) {
        break_off(channel);
        return false;
    }
    atomic_fetch_add_explicit(&budget->used, text.length, memory_order_relaxed);
    return true;
}

/* How many bytes the socket took. */
static AROUND_SYSTEM_CALL size_t write_socket(Channel *channel, Text first, Text second)
{
    struct iovec parts[] = {{(void *)first.data, first.length}, {(void *)second.data, second.length}};
    ssize_t size = second.length
                       ? sendmsg(channel->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL)
                       : send_once(channel->fd, first);
    channel->needs_review = true;
    channel->has_written_since_end = channel->has_input_ended;
    if (size < 0 && errno != EAGAIN && errno != EINTR)
        break_off(channel);
    return size < 0 ? 0 : (size_t)size;
}

/* Sends what TLS has just made. */
static void send_records(Channel *channel)
{
    Buffer *records = &channel->host->encrypted;
    if (records->failed)
        break_off(channel);
    if (records->length && !channel->is_broken) {
        size_t sent = channel->sealed.length ? 0 : write_socket(channel, buffer_text(records), (Text){0});
        keep(channel, &channel->sealed, text_from(buffer_text(records), sent));
    }
    buffer_clear(records);
}

/* How much of the text was taken. A large one goes in slices, so that its encryption does not hold up the loop. */
static size_t write_tls(Channel *channel, Text text)
{
    size_t size = text.length < SEAL_SIZE ? text.length : SEAL_SIZE;
    if (!tls_write(channel->tls, text_slice(text, 0, size))) {
        tls_take_failure(channel->tls);
        break_off(channel);
    }
    send_records(channel);
    return size;
}

static AROUND_SYSTEM_CALL size_t write_now(Channel *channel, Text first, Text second)
{
    if (!channel->tls)
        return write_socket(channel, first, second);
    if (!second.length || first.length + second.length > TLS_RECORD_SIZE) {
        size_t taken = write_tls(channel, first);
        bool has_room = taken == first.length && !channel->sealed.length && !channel->is_broken;
        return second.length && has_room ? taken + write_tls(channel, second) : taken;
    }
    char joined[TLS_RECORD_SIZE];
    memcpy(joined, first.data, first.length);
    memcpy(joined + first.length, second.data, second.length);
    return write_tls(channel, (Text){joined, first.length + second.length});
}

bool channel_send_both(Channel *channel, Text first, Text second)
{
    if (!first.length) {
        first = second;
        second = (Text){0};
    }
    if (!first.length || channel->is_broken)
        return true;
    size_t taken = channel_is_backed_up(channel) ? 0 : write_now(channel, first, second);
    if (taken == first.length + second.length && !channel->sealed.length)
        return true;
    size_t of_first = taken < first.length ? taken : first.length;
    bool is_kept = keep(channel, &channel->backlog, text_from(first, of_first)) &&
                   keep(channel, &channel->backlog, text_from(second, taken - of_first));
    watch(channel);
    return is_kept;
}

void channel_send_buffer(Channel *channel, Buffer *buffer)
{
    if (buffer->failed)
        break_off(channel);
    channel_send(channel, buffer_text(buffer));
    if (buffer->data && channel->is_secret)
        explicit_bzero(buffer->data, buffer->length);
    buffer_free(buffer);
}

static void drop_sent(Channel *channel, Buffer *waiting, size_t size)
{
    atomic_fetch_sub_explicit(&channel->host->budget->used, size, memory_order_relaxed);
    buffer_drop_front(waiting, size);
    if (!waiting->length)
        buffer_free(waiting);
}

static void flush(Channel *channel)
{
    if (channel->sealed.length)
        drop_sent(channel, &channel->sealed, write_socket(channel, buffer_text(&channel->sealed), (Text){0}));
    if (channel->sealed.length || !channel->backlog.length)
        return;
    size_t taken = write_now(channel, text_from(buffer_text(&channel->backlog), channel->backlog_sent), (Text){0});
    if (channel->is_broken)
        return;
    channel->backlog_sent += taken;
    if (channel->backlog_sent == channel->backlog.length)
        release(channel, &channel->backlog);
    else if (channel->backlog_sent > channel->backlog.length / 2)
        drop_sent(channel, &channel->backlog, channel->backlog_sent);
    else
        return;
    channel->backlog_sent = 0;
}

bool channel_send_taking(Channel *channel, Buffer *first, Text second)
{
    BacklogBudget *budget = channel->host->budget;
    if (first->length <= LARGE_ADDITION || channel->backlog.data || channel->is_broken ||
        atomic_load_explicit(&budget->used, memory_order_relaxed) + first->length > budget->limit)
        return channel_send_both(channel, buffer_text(first), second);
    atomic_fetch_add_explicit(&budget->used, first->length, memory_order_relaxed);
    channel->backlog = *first;
    *first = (Buffer){0};
    bool is_kept = keep(channel, &channel->backlog, second);
    flush(channel);
    watch(channel);
    return is_kept;
}

void channel_end_output(Channel *channel)
{
    if (channel_is_backed_up(channel))
        return;
    channel->is_broken = true;
    shutdown(channel->fd, SHUT_WR);
}

void channel_review(Channel *channel)
{
    if (channel && channel->needs_review)
        channel->needs_review = tcp_review(channel->fd, channel->host->peer_timeout_ms);
}

/* Closing */

static void free_handle_data(uv_handle_t *handle)
{
    free(handle->data);
}

static bool is_finished(const Channel *channel)
{
    return uv_is_closing((const uv_handle_t *)&channel->poll);
}

static void finish(Channel *channel)
{
    if (channel->tls && !channel->is_shaking_hands && !channel->is_broken && !channel_is_backed_up(channel)) {
        tls_say_goodbye(channel->tls);
        send_records(channel);
    }
    /* Unread input would turn the close into a reset, which can overtake the last message. */
    if (!channel->is_gone)
        recv(channel->fd, channel->host->received, CHANNEL_READ_SIZE, MSG_TRUNC);
    drop_output(channel);
    tls_free(channel->tls);
    channel->tls = NULL;
    channel->watched = 0;
    channel->is_gone = true;
    if (channel->linger) {
        channel->linger->data = channel->linger;
        uv_close((uv_handle_t *)channel->linger, free_handle_data);
    }
    uv_close((uv_handle_t *)&channel->poll, free_handle_data);
    close(channel->fd);
}

static void on_linger_over(uv_timer_t *timer)
{
    finish(timer->data);
}

void channel_close(Channel *channel)
{
    if (!channel)
        return;
    channel->events = NULL;
    if (!channel_is_backed_up(channel)) {
        finish(channel);
        return;
    }
    channel->linger = ALLOC(uv_timer_t);
    channel->linger->data = channel;
    uv_timer_init(channel->host->loop, channel->linger);
    uv_timer_start(channel->linger, on_linger_over, LINGER_MS, 0);
    channel_pause(channel, false);
}

/* Input */

static void report_gone(Channel *channel, const char *cause)
{
    if (channel->is_gone)
        return;
    channel->is_gone = true;
    drop_output(channel);
    watch(channel);
    if (channel->events)
        channel->events->on_gone(channel->owner, cause);
}

static void report_input_end(Channel *channel)
{
    if (channel->is_shaking_hands || (channel->events && !channel->events->on_input_end)) {
        report_gone(channel, "the connection was closed");
        return;
    }
    channel->has_input_ended = true;
    watch(channel);
    if (channel->events)
        channel->events->on_input_end(channel->owner);
}

static AROUND_SYSTEM_CALL void deliver(Channel *channel, char *input, size_t length)
{
    bool is_secret = channel->is_secret;
    channel->events->on_input(channel->owner, (Text){input, length});
    if (is_secret)
        explicit_bzero(input, length);
}

static void shake_hands(Channel *channel)
{
    TlsProgress progress = tls_handshake(channel->tls);
    send_records(channel);
    watch(channel);
    if (progress == TLS_ENDED)
        report_gone(channel, tls_take_failure(channel->tls));
    if (progress != TLS_DONE)
        return;
    channel->is_shaking_hands = false;
    if (channel->events->on_secured)
        channel->events->on_secured(channel->owner);
}

static void decrypt(Channel *channel, Text records)
{
    channel->tls->input = records;
    if (channel->is_shaking_hands)
        shake_hands(channel);
    if (channel->is_shaking_hands || !channel->events)
        return;
    ChannelHost *host = channel->host;
    size_t length = 0;
    TlsProgress progress = tls_read(channel->tls, host->decrypted, sizeof host->decrypted, &length);
    bool has_said_goodbye = progress == TLS_ENDED && tls_has_heard_goodbye(channel->tls);
    const char *failure = progress == TLS_ENDED ? tls_take_failure(channel->tls) : NULL;
    if (host->encrypted.length || host->encrypted.failed) {
        send_records(channel);
        watch(channel);
    }
    if (length)
        deliver(channel, host->decrypted, length);
    if (has_said_goodbye && !channel->is_gone)
        report_input_end(channel);
    else if (failure)
        report_gone(channel, failure);
}

/* False if there was nothing to read. */
static AROUND_SYSTEM_CALL bool receive(Channel *channel)
{
    ChannelHost *host = channel->host;
    bool is_scarce = atomic_load_explicit(&host->budget->used, memory_order_relaxed) >= host->budget->limit;
    size_t room = is_scarce || channel->is_secret ? SMALL_READ_SIZE : CHANNEL_READ_SIZE;
    ssize_t size = receive_once(channel->fd, host->received, room);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (size < 0)
        report_gone(channel, strerror(errno));
    else if (size == 0)
        report_input_end(channel);
    else if (channel->events && channel->tls)
        decrypt(channel, (Text){host->received, (size_t)size});
    else if (channel->events)
        deliver(channel, host->received, (size_t)size);
    return true;
}

static void on_room(Channel *channel)
{
    channel->is_connecting = false;
    flush(channel);
    watch(channel);
    if (!channel_is_backed_up(channel) && channel->events && channel->events->on_writable)
        channel->events->on_writable(channel->owner);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    Channel *channel = poll->data;
    if (status < 0) {
        /* libuv has stopped watching, but the peer's last words may still be in the socket. */
        while (!channel->is_gone && !channel->has_input_ended && receive(channel))
            continue;
        report_gone(channel, "the connection failed");
    }
    if (events & UV_PRIORITIZED)
        report_gone(channel, "the connection was closed");
    if (events & UV_WRITABLE)
        on_room(channel);
    if (!channel->is_gone && (events & UV_DISCONNECT || (events & UV_READABLE && !channel->is_paused)))
        receive(channel);
    if (!channel->events && !channel_is_backed_up(channel) && !is_finished(channel))
        finish(channel);
}

void channel_pause(Channel *channel, bool is_paused)
{
    if (channel->is_paused == is_paused)
        return;
    channel->is_paused = is_paused;
    watch(channel);
}

/* Setting up */

void channel_set_owner(Channel *channel, const ChannelEvents *events, void *owner)
{
    channel->events = events;
    channel->owner = owner;
}

void channel_set_secret(Channel *channel, bool is_secret)
{
    channel->is_secret = is_secret;
    if (channel->tls)
        tls_set_wiping(channel->tls, is_secret);
}

void channel_start_tls(Channel *channel, Tls *tls, Text early)
{
    channel->tls = tls;
    channel->is_shaking_hands = true;
    tls->output = &channel->host->encrypted;
    if (early.length) {
        decrypt(channel, early);
        return;
    }
    if (tls_handshake(tls) == TLS_ENDED)
        break_off(channel);
    send_records(channel);
    watch(channel);
}

Channel *channel_adopt(ChannelHost *host, int fd, const ChannelEvents *events, void *owner)
{
    Channel *channel = ALLOC(Channel);
    *channel = (Channel){.host = host, .events = events, .owner = owner, .fd = fd};
    int failure = uv_poll_init(host->loop, &channel->poll, fd);
    if (failure) {
        free(channel);
        close(fd);
        errno = -failure;
        return NULL;
    }
    channel->poll.data = channel;
    watch(channel);
    return channel;
}

Channel *channel_connect(ChannelHost *host, const Address *address, const ChannelEvents *events, void *owner)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    if (address->any.sa_family != AF_UNIX)
        tcp_tune(fd, host->peer_timeout_ms);
    if (connect(fd, &address->any, address->length) != 0 && errno != EINPROGRESS) {
        int failure = errno;
        close(fd);
        errno = failure;
        return NULL;
    }
    Channel *channel = channel_adopt(host, fd, events, owner);
    if (channel) {
        channel->is_connecting = true;
        watch(channel);
    }
    return channel;
}
