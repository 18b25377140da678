/* A channel whose peer is slow, and the budget that all backlogs share. */
#include "proxy/net/channel.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <unistd.h>

enum { MEGABYTE = 1 << 20 };

static uv_loop_t loop;
static BacklogBudget budget;
static ChannelHost host = {.loop = &loop, .budget = &budget};
static char payload[8 * MEGABYTE];

typedef struct {
    Channel *channel;
    int peer;
    size_t received, largest_read;
    bool is_gone;
} Pair;

static void on_input(void *owner, Text input)
{
    Pair *pair = owner;
    pair->received += input.length;
    pair->largest_read = input.length > pair->largest_read ? input.length : pair->largest_read;
}

static void on_gone(void *owner, const char *cause)
{
    ((Pair *)owner)->is_gone = true;
}

static void open_pair(Pair *pair)
{
    static const ChannelEvents events = {.on_input = on_input, .on_gone = on_gone};
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    *pair = (Pair){.channel = channel_adopt(&host, ends[0], &events, pair), .peer = ends[1]};
}

static void close_pair(Pair *pair)
{
    close(pair->peer);
    channel_close(pair->channel);
    uv_run(&loop, UV_RUN_NOWAIT);
}

static void assert_all_released(void)
{
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(atomic_load(&budget.used), 0);
}

static void what_had_to_wait_arrives_in_order_even_after_the_close(void **state)
{
    Pair pair;
    budget.limit = SIZE_MAX;
    open_pair(&pair);
    Text all = {payload, sizeof payload};
    assert_true(channel_send_both(pair.channel, text_slice(all, 0, 7), text_slice(all, 7, MEGABYTE)));
    assert_true(channel_is_backed_up(pair.channel));
    assert_true(channel_send_both(pair.channel, text_slice(all, MEGABYTE, MEGABYTE + 1), text_from(all, MEGABYTE + 1)));
    channel_close(pair.channel);
    size_t arrived = 0;
    char block[50000];
    for (ssize_t size = 0; (size = read(pair.peer, block, sizeof block)) != 0; uv_run(&loop, UV_RUN_NOWAIT)) {
        if (size < 0)
            continue;
        assert_memory_equal(block, payload + arrived, (size_t)size);
        arrived += (size_t)size;
    }
    assert_int_equal(arrived, sizeof payload);
    close(pair.peer);
    assert_all_released();
}

static void past_the_budget_large_output_is_refused_and_the_others_read_less(void **state)
{
    Pair slow;
    Pair refused;
    Pair neighbour;
    budget.limit = 4 * MEGABYTE;
    open_pair(&slow);
    open_pair(&refused);
    open_pair(&neighbour);
    assert_true(channel_send_both(slow.channel, (Text){payload, 4 * MEGABYTE}, (Text){payload, CHANNEL_READ_SIZE}));
    assert_true(channel_send_both(slow.channel, (Text){payload, CHANNEL_READ_SIZE}, (Text){0}));
    assert_false(channel_send_both(refused.channel, (Text){payload, 2 * MEGABYTE}, (Text){0}));
    assert_int_equal(write(neighbour.peer, payload, 40000), 40000);
    while (neighbour.received < 40000 || !refused.is_gone)
        uv_run(&loop, UV_RUN_ONCE);
    assert_int_equal(neighbour.largest_read, 4096);
    assert_false(slow.is_gone || neighbour.is_gone);
    close_pair(&slow);
    close_pair(&refused);
    close_pair(&neighbour);
    assert_all_released();
}

static void a_paused_channel_reads_nothing_until_its_peer_hangs_up(void **state)
{
    Pair pair;
    open_pair(&pair);
    channel_pause(pair.channel, true);
    assert_int_equal(write(pair.peer, "last words", 10), 10);
    uv_run(&loop, UV_RUN_NOWAIT);
    assert_int_equal(pair.received, 0);
    shutdown(pair.peer, SHUT_WR);
    while (!pair.is_gone)
        uv_run(&loop, UV_RUN_ONCE);
    assert_int_equal(pair.received, 10);
    close_pair(&pair);
    assert_all_released();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_had_to_wait_arrives_in_order_even_after_the_close),
        cmocka_unit_test(past_the_budget_large_output_is_refused_and_the_others_read_less),
        cmocka_unit_test(a_paused_channel_reads_nothing_until_its_peer_hangs_up),
    };
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (char)(i % 251);
    uv_loop_init(&loop);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    uv_loop_close(&loop);
    return failures;
}
