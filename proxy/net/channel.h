/* One socket on an event loop, plain or in TLS. Input arrives in the thread's buffer and output is written at once,
 * so a channel holds memory only while its peer is slow:
 *
 *     channel_send -> [ backlog: text that had to wait ] -> TLS -> [ sealed: records that had to wait ] -> socket
 *
 * No event is raised from inside a call on a channel. A peer that fails is always reported through `on_gone`, after
 * whatever it had still sent. */
#ifndef LOCKGATE_PROXY_NET_CHANNEL_H
#define LOCKGATE_PROXY_NET_CHANNEL_H

#include "proxy/net/address.h"
#include "proxy/net/tls.h"

#include <stdatomic.h>
#include <uv.h>

/* Bytes that wait in all channels. Past the limit reads become small, and large additions are refused. */
typedef struct {
    atomic_size_t used;
    size_t limit;
} BacklogBudget;

/* The kernel clears the processor's record of return addresses, so each function that is open across a system call
 * costs a misprediction. */
#define AROUND_SYSTEM_CALL inline __attribute__((always_inline))

enum { CHANNEL_READ_SIZE = 256 << 10 };

/* What the channels of one thread share. */
typedef struct {
    uv_loop_t *loop;
    BacklogBudget *budget;
    uint32_t peer_timeout_ms; /* see tcp.h */
    Buffer encrypted;
    char received[CHANNEL_READ_SIZE];
    char decrypted[CHANNEL_READ_SIZE + 2 * TLS_RECORD_SIZE];
} ChannelHost;

/* Each may close the channel or give it another owner. */
typedef struct {
    void (*on_input)(void *owner, Text input);       /* the input is borrowed for the call */
    void (*on_gone)(void *owner, const char *cause); /* the owner must still close it */
    void (*on_writable)(void *owner);                /* optional: it has connected, or its backlog is gone */
    void (*on_secured)(void *owner);                 /* optional: the TLS handshake is done */
    /* Optional: the peer has sent all that it will, but may still be reading. Without this, that is `on_gone`. */
    void (*on_input_end)(void *owner);
} ChannelEvents;

typedef struct {
    uv_poll_t poll;
    ChannelHost *host;
    const ChannelEvents *events; /* NULL once it is closed */
    void *owner;
    Tls *tls;
    Buffer backlog, sealed;
    size_t backlog_sent;
    uv_timer_t *linger;
    int fd;
    int watched;
    bool is_connecting, is_shaking_hands, is_paused, is_secret;
    bool is_broken; /* output is thrown away */
    bool has_input_ended, is_gone;
    bool has_written_since_end; /* so a peer that has closed altogether answers with a reset */
    bool needs_review;          /* the kernel may hold output */
} Channel;

/* Takes over a socket that does not block. On failure both give NULL and set errno. */
MUST_CHECK Channel *channel_adopt(ChannelHost *host, int fd, const ChannelEvents *events, void *owner);
MUST_CHECK Channel *channel_connect(ChannelHost *host, const Address *address, const ChannelEvents *events,
                                    void *owner);
void channel_set_owner(Channel *channel, const ChannelEvents *events, void *owner);
/* Ends the events, gives the backlog a few seconds to leave, and frees the channel. NULL is fine. */
void channel_close(Channel *channel);

/* Takes over `tls`. `early` is the start of the handshake, if that came already; only then may events follow at once.
 */
void channel_start_tls(Channel *channel, Tls *tls, Text early);
/* For the login: while this is on, reads are small, and every copy of the input is wiped after `on_input`. */
void channel_set_secret(Channel *channel, bool is_secret);
/* A peer that hangs up is read to its end even so. */
void channel_pause(Channel *channel, bool is_paused);

/* Sends one text after the other. False if there is no room to keep what has to wait: that breaks the channel. */
bool channel_send_both(Channel *channel, Text first, Text second);
/* The same, but a large `first` is taken over instead of copied, which leaves that buffer empty. */
bool channel_send_taking(Channel *channel, Buffer *first, Text second);
/* Sends a buffer's contents and frees it. A buffer that has failed breaks the channel. */
void channel_send_buffer(Channel *channel, Buffer *buffer);
/* Tells the peer that nothing more will come, unless something is still waiting. */
void channel_end_output(Channel *channel);
/* Call as often as tcp_review() asks, or a peer that is slow to read is taken for gone. NULL is fine. */
void channel_review(Channel *channel);

static inline void channel_send(Channel *channel, Text text)
{
    channel_send_both(channel, text, (Text){0});
}

static inline bool channel_is_backed_up(const Channel *channel)
{
    return channel->backlog.length || channel->sealed.length;
}

#endif
