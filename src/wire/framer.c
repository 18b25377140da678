#include "wire/framer.h"

#include <sys/param.h>

enum { LENGTH_SIZE = 4, LARGEST_MESSAGE = 0x7fffffff, WORTH_HANDING_OVER = 64 << 10 };

static Text front(const Framer *framer)
{
    return framer_held(framer) ? text_from(buffer_text(&framer->held), framer->start) : framer->input;
}

static void hold(Framer *framer, size_t size)
{
    if (framer->start >= framer_held(framer)) {
        buffer_drop_front(&framer->held, framer->start);
        framer->start = 0;
    }
    buffer_append(&framer->held, framer->input.data, size);
    framer->input = text_from(framer->input, size);
}

/* The same as front(), once the next `size` bytes are one piece, as far as they have come. */
static inline Text gather(Framer *framer, size_t size)
{
    size_t held = framer_held(framer);
    if (!held)
        return framer->input;
    if (held < size)
        hold(framer, MIN(size - held, framer->input.length));
    return front(framer);
}

/* Gives the outlet the held buffer itself, and copies what lies around the next `size` bytes instead of them. */
static bool hand_over(Framer *framer, size_t size, Outlet *outlet)
{
    Buffer *ahead = outlet_buffer(outlet);
    Buffer behind = {0};
    buffer_append_text(&behind, text_from(front(framer), size));
    if (ahead->failed || behind.failed || !buffer_grow(&framer->held, ahead->length)) {
        buffer_free(&behind);
        return false;
    }
    Buffer whole = framer->held;
    memmove(whole.data + ahead->length, whole.data + framer->start, size);
    whole.length = 0;
    buffer_append_text(&whole, buffer_text(ahead));
    whole.length += size;
    buffer_free(ahead);
    *ahead = whole;
    framer->held = behind;
    framer->start = 0;
    return true;
}

static void send_held(Framer *framer, size_t size, Outlet *outlet)
{
    size_t around = outlet_length(outlet) + framer_held(framer) - size;
    if (size >= WORTH_HANDING_OVER && size > around && hand_over(framer, size, outlet))
        return;
    buffer_append_text(outlet_buffer(outlet), text_slice(front(framer), 0, size));
    framer->start += size;
}

static inline void take_input(Framer *framer, size_t size, Outlet *outlet)
{
    if (size && outlet)
        outlet_pass(outlet, text_slice(framer->input, 0, size));
    framer->input = text_from(framer->input, size);
}

static void stream(Framer *framer, Outlet *outlet)
{
    size_t size = MIN(framer->unsent, framer_held(framer));
    if (size && outlet)
        send_held(framer, size, outlet);
    else
        framer->start += size;
    framer->unsent -= size;

    size = MIN(framer->unsent, framer->input.length);
    take_input(framer, size, outlet);
    framer->unsent -= size;
}

void framer_feed(Framer *framer, Text input)
{
    framer->input = input;
}

FrameResult framer_next(Framer *framer, Outlet *outlet, Message *message)
{
    if (framer->unsent)
        stream(framer, framer->is_dropping ? NULL : outlet);
    Text next = framer->unsent ? (Text){0} : gather(framer, WIRE_HEADER_SIZE);
    if (next.length < WIRE_HEADER_SIZE)
        return FRAME_INCOMPLETE;
    uint32_t length = wire_u32_at(next.data + 1);
    if (length < LENGTH_SIZE || length > LARGEST_MESSAGE)
        return FRAME_MALFORMED;
    *message = (Message){.type = next.data[0], .size = length - LENGTH_SIZE};
    return FRAME_READY;
}

bool framer_collect(Framer *framer, Message *message, size_t limit)
{
    size_t end = WIRE_HEADER_SIZE + MIN(message->size, limit);
    Text next = gather(framer, end);
    if (next.length < end)
        return false;
    message->body = text_slice(next, WIRE_HEADER_SIZE, end);
    return true;
}

void framer_pass(Framer *framer, const Message *message, Outlet *outlet)
{
    size_t size = WIRE_HEADER_SIZE + message->size;
    if (!framer_held(framer) && size <= framer->input.length) {
        take_input(framer, size, outlet);
        return;
    }
    framer->unsent = size;
    framer->is_dropping = !outlet;
    stream(framer, outlet);
}

void framer_drop(Framer *framer, const Message *message)
{
    framer_pass(framer, message, NULL);
}

void framer_pass_all(Framer *framer, char type, Outlet *outlet)
{
    if (framer->unsent || framer_held(framer))
        return;
    Text rest = framer->input;
    for (WireReader reader = wire_reader(rest); wire_read_char(&reader) == type; rest = reader.rest) {
        wire_read_bytes(&reader, (size_t)wire_read_u32(&reader) - LENGTH_SIZE);
        if (reader.failed)
            break;
    }
    if (rest.length != framer->input.length)
        outlet_pass(outlet, text_slice(framer->input, 0, framer->input.length - rest.length));
    framer->input = rest;
}

Text framer_backlog(Framer *framer)
{
    if (framer_held(framer) && framer->input.length)
        hold(framer, framer->input.length);
    return front(framer);
}

void framer_keep_rest(Framer *framer)
{
    if (framer->input.length)
        hold(framer, framer->input.length);
    framer->input = (Text){0};
    if (framer->held.data && !framer_held(framer) && !framer->held.failed) {
        buffer_free(&framer->held);
        framer->start = 0;
    }
}

Buffer framer_lend(Framer *framer)
{
    Buffer lent = framer->held;
    buffer_drop_front(&lent, framer->start);
    framer->held = (Buffer){0};
    framer->start = 0;
    return lent;
}

void framer_take_back(Framer *framer, Buffer lent)
{
    buffer_append_text(&lent, buffer_text(&framer->held));
    buffer_free(&framer->held);
    framer->held = lent;
}
