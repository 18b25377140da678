/* Cuts one direction of a conversation into messages, however its bytes arrive. All zeroes is a new framer.
 *
 *     the stream:   [ held, from `start` on ][ input ]
 *
 * Only the part of a message that the caller asks to see is ever collected; the rest streams through. `input` is
 * borrowed from framer_feed() to framer_keep_rest(). */
#ifndef LOCKGATE_WIRE_FRAMER_H
#define LOCKGATE_WIRE_FRAMER_H

#include "wire/message.h"
#include "wire/outlet.h"

typedef struct {
    Buffer held;
    size_t start;
    Text input;
    size_t unsent;    /* what is still to come of the message that was last passed or dropped */
    bool is_dropping; /* and which of the two it was */
} Framer;

typedef struct {
    char type;
    size_t size; /* of the whole body */
    Text body;   /* as much as was collected; valid until the framer is next used */
} Message;

typedef enum { FRAME_READY, FRAME_INCOMPLETE, FRAME_MALFORMED } FrameResult;

void framer_feed(Framer *framer, Text input);
/* Finishes the message under way, and reads the next one's header. It stays next until it is passed or dropped. */
MUST_CHECK FrameResult framer_next(Framer *framer, Outlet *outlet, Message *message);
/* Fills in the first `limit` bytes of the body. False if they have not all come. */
MUST_CHECK bool framer_collect(Framer *framer, Message *message, size_t limit);
void framer_pass(Framer *framer, const Message *message, Outlet *outlet);
void framer_drop(Framer *framer, const Message *message);
/* Passes the whole messages of this type that come next. */
void framer_pass_all(Framer *framer, char type, Outlet *outlet);
/* All that has come and is not yet passed or dropped, in one piece. Earlier bodies may move. */
Text framer_backlog(Framer *framer);
/* Copies what is left of the input. */
void framer_keep_rest(Framer *framer);

/* Hands the held bytes over, for another thread to read, and takes them back ahead of what came meanwhile. The next
 * message is at the start of the buffer. */
Buffer framer_lend(Framer *framer);
void framer_take_back(Framer *framer, Buffer lent);

static inline size_t framer_held(const Framer *framer)
{
    return framer->held.length - framer->start;
}

static inline bool framer_is_between_messages(const Framer *framer)
{
    return framer->unsent == 0 || framer->is_dropping;
}

#endif
