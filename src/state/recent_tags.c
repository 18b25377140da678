#include "state/recent_tags.h"

#include "base/buffer.h"

#include <stdlib.h>

enum { LONGEST_KEPT = 1024 };

struct TagSlot {
    uint64_t shape;
    Buffer tags;
};

typedef struct TagSlot TagSlots[RECENT_TAG_SLOTS];

void recent_tags_put(RecentTags *recent, uint64_t shape, Text tags)
{
    if (!recent->slots && !tags.length)
        return;
    if (!recent->slots)
        recent->slots = *ALLOC(TagSlots);
    struct TagSlot *slot = &recent->slots[shape % RECENT_TAG_SLOTS];
    if (slot->shape != shape && !tags.length)
        return;
    slot->shape = shape;
    buffer_clear(&slot->tags);
    if (tags.length <= LONGEST_KEPT)
        buffer_append_text(&slot->tags, tags);
}

Text recent_tags_find(const RecentTags *recent, uint64_t shape)
{
    const struct TagSlot *slot = recent->slots ? &recent->slots[shape % RECENT_TAG_SLOTS] : NULL;
    return slot && slot->shape == shape ? buffer_text(&slot->tags) : (Text){0};
}

void recent_tags_free(RecentTags *recent)
{
    if (!recent->slots)
        return;
    FOR_EACH (slot, recent->slots, RECENT_TAG_SLOTS)
        buffer_free(&slot->tags);
    free(recent->slots);
}
