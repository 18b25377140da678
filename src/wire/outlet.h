/* Bytes on their way to one peer: first `made`, then `passed`.
 *
 *     made:   [ earlier input, copied | messages that lockgate wrote ]     owned
 *     passed: [ the latest unbroken run of input ]                         borrowed from the caller's input
 *
 * Input that goes through unchanged only lengthens `passed`, so it is never copied. */
#ifndef LOCKGATE_WIRE_OUTLET_H
#define LOCKGATE_WIRE_OUTLET_H

#include "base/buffer.h"

typedef struct {
    Buffer made;
    Text passed;
} Outlet;

/* The buffer to write a message into. After this call the outlet borrows nothing. */
static inline Buffer *outlet_buffer(Outlet *outlet)
{
    buffer_append_text(&outlet->made, outlet->passed);
    outlet->passed = (Text){0};
    return &outlet->made;
}

static inline void outlet_pass(Outlet *outlet, Text input)
{
    if (outlet->passed.length && outlet->passed.data + outlet->passed.length == input.data) {
        outlet->passed.length += input.length;
        return;
    }
    outlet_buffer(outlet);
    outlet->passed = input;
}

static inline size_t outlet_length(const Outlet *outlet)
{
    return outlet->made.length + outlet->passed.length;
}

static inline void outlet_clear(Outlet *outlet)
{
    buffer_clear(&outlet->made);
    outlet->passed = (Text){0};
}

#endif
