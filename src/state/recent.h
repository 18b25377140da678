/* Plain reads that have not been put into a Memory's index yet. Most are never followed by an overwrite, and appending
 * one to a list costs a fraction of finding its row. All zeroes is an empty list. */
#ifndef LOCKGATE_STATE_RECENT_H
#define LOCKGATE_STATE_RECENT_H

#include "state/sighting.h"

typedef struct {
    struct RecentBlock *oldest, *newest;
    size_t used, room; /* of the newest block */
    size_t size;
    uint64_t oldest_time; /* of the last read in the oldest block that is full; 0 if none is */
} RecentReads;

typedef void RecentVisitor(void *context, uint64_t table, uint64_t row, const Sighting *sightings, size_t count);

/* The sightings are of one statement, unprotected, and not of its own writes. */
void recent_add(RecentReads *recent, uint64_t table, uint64_t row, const Sighting *sightings, size_t count);
/* Does nothing unless `oldest_time` is set. */
void recent_drop_oldest(RecentReads *recent);
/* Gives each read to `visit`, oldest first, and empties the list. */
void recent_drain(RecentReads *recent, RecentVisitor *visit, void *context);
void recent_free(RecentReads *recent);

#endif
