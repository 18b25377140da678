/* The comment tags of a connection's latest few statement shapes, so that a finding can say where in the application
 * the read or the earlier lock was. All zeroes is empty. */
#ifndef LOCKGATE_STATE_RECENT_TAGS_H
#define LOCKGATE_STATE_RECENT_TAGS_H

#include "base/text.h"

#include <stdint.h>

enum { RECENT_TAG_SLOTS = 16 };

typedef struct {
    struct TagSlot *slots;
} RecentTags;

void recent_tags_put(RecentTags *recent, uint64_t shape, Text tags);
/* Borrowed until the next put; empty if they are not known. */
Text recent_tags_find(const RecentTags *recent, uint64_t shape);
void recent_tags_free(RecentTags *recent);

#endif
