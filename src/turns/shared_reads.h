/* Values that were read outside one connection's sight: by a tagged request, or by a client that may be a pool. The
 * caller makes each key from the owner, the row and the column. Fixed in size: the oldest entry of a bucket makes room,
 * and watched columns never push out guarded ones. Safe on any thread. */
#ifndef LOCKGATE_TURNS_SHARED_READS_H
#define LOCKGATE_TURNS_SHARED_READS_H

#include "state/sighting.h"

#include <pthread.h>

enum { SHARED_READ_BUCKETS = 8192, SHARED_READ_WAYS = 4, SHARED_READ_MUTEXES = 256 };

typedef struct {
    uint64_t id;
    bool is_guarded;
} SharedKey;

typedef struct {
    uint64_t id;
    Sighting sighting;
    uint16_t unused;   /* reads of this value that no write has used up */
    bool is_written;   /* a write has followed it */
    bool has_outdated; /* reads of the value before it were left unused */
} SharedRead;

typedef struct {
    pthread_mutex_t mutexes[SHARED_READ_MUTEXES];
    SharedRead entries[2][SHARED_READ_BUCKETS][SHARED_READ_WAYS];
} SharedReads;

/* It has to be all zeroes before. */
void shared_reads_init(SharedReads *reads);
/* With `keeps_first`, an earlier read that no write has followed stays, if it was made after `since`. */
void shared_reads_add(SharedReads *reads, SharedKey key, const Sighting *sighting, bool keeps_first, uint64_t since);
MUST_CHECK bool shared_reads_find(SharedReads *reads, SharedKey key, SharedRead *found);
/* A write is being sent. */
void shared_reads_use(SharedReads *reads, SharedKey key);
/* It has succeeded. What it wrote is the next basis, unless another read is still unused; NULL if that is not known. */
void shared_reads_note_write(SharedReads *reads, SharedKey key, const Sighting *written);

#endif
