/* A statement while it is being read: its neutral text so far, with a place and a slot for each marker, and the
 * constants. Folding shortens all four at their ends. The buffers are a script's. */
#ifndef LOCKGATE_SQL_DRAFT_H
#define LOCKGATE_SQL_DRAFT_H

#include "sql/neutral.h"

/* Past this many in one statement, which takes 4 MiB of text, the list being read keeps only its length. */
enum { DRAFT_MOST_CONSTANTS = 2 << 20 };

typedef struct {
    Buffer *text, *places, *slots, *constants;
    size_t earlier_slots, earlier_constants; /* those of the statements before it */
} Draft;

/* A point in a draft: how much of each part lies before it. */
typedef struct {
    uint32_t offset, slot, constant;
} DraftPoint;

static inline uint32_t *draft_places(const Draft *draft)
{
    return BUFFER_ITEMS(draft->places, uint32_t);
}

static inline Slot *draft_slots(const Draft *draft)
{
    return BUFFER_ITEMS(draft->slots, Slot) + draft->earlier_slots;
}

static inline Constant *draft_constants(const Draft *draft)
{
    return BUFFER_ITEMS(draft->constants, Constant) + draft->earlier_constants;
}

static inline char *draft_marker(const Draft *draft, size_t slot)
{
    return draft->text->data + draft_places(draft)[slot];
}

/* The parts then no longer fit together. */
static inline bool draft_has_failed(const Draft *draft)
{
    return draft->text->failed || draft->places->failed || draft->slots->failed || draft->constants->failed;
}

static inline DraftPoint draft_end(const Draft *draft)
{
    return (DraftPoint){(uint32_t)draft->text->length, (uint32_t)BUFFER_COUNT(draft->places, uint32_t),
                        (uint32_t)(BUFFER_COUNT(draft->constants, Constant) - draft->earlier_constants)};
}

static inline void draft_cut(const Draft *draft, DraftPoint end)
{
    draft->text->length = end.offset;
    draft->places->length = end.slot * sizeof(uint32_t);
    draft->slots->length = (draft->earlier_slots + end.slot) * sizeof(Slot);
    draft->constants->length = (draft->earlier_constants + end.constant) * sizeof(Constant);
}

static inline void draft_add_marker(const Draft *draft, const char *marker, Slot slot)
{
    uint32_t place = (uint32_t)draft->text->length;
    BUFFER_PUSH(draft->places, place);
    BUFFER_PUSH(draft->slots, slot);
    buffer_append(draft->text, marker, MARKER_SIZE);
}

/* Where the text before `end` ends without its blanks. */
static inline uint32_t draft_before_blanks(const Draft *draft, size_t end)
{
    while (end && neutral_is_blank(draft->text->data[end - 1]))
        end--;
    return (uint32_t)end;
}

#endif
