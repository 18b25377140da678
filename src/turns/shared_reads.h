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
    uint16_t unused; /* reads of this value that no write has used up */
    uint16_t due;    /* those of them that take turns, so that an act is expected */
    uint16_t stale;  /* such reads of earlier values: the next writes most likely rest on them */
    bool is_written; /* a write has followed it */
    uint64_t due_until, stale_until;
    uint64_t session; /* of the latest read */
} SharedRead;

typedef struct {
    pthread_mutex_t mutexes[SHARED_READ_MUTEXES];
    SharedRead entries[2][SHARED_READ_BUCKETS][SHARED_READ_WAYS];
} SharedReads;

/* It has to be all zeroes before. */
void shared_reads_init(SharedReads *reads);
typedef struct {
    uint64_t session;
    uint64_t since;    /* an earlier read is forgotten */
    uint64_t patience; /* within which its act is expected; 0 if none is */
    bool keeps_first;  /* an earlier read that no write has followed stays */
} SharedReadTerms;

void shared_reads_add(SharedReads *reads, SharedKey key, const Sighting *sighting, SharedReadTerms terms);
/* In the place of whatever the key had. */
void shared_reads_put(SharedReads *reads, SharedKey key, const Sighting *sighting, uint64_t session);
MUST_CHECK bool shared_reads_find(SharedReads *reads, SharedKey key, SharedRead *found);
static inline bool shared_read_has_stale(const SharedRead *read, uint64_t now)
{
    return read->stale && now < read->stale_until;
}

/* A write is being sent. */
void shared_reads_use(SharedReads *reads, SharedKey key, uint64_t now);
/* It has committed. What it wrote is the next basis, unless another read is still unused; NULL if that is not known. */
void shared_reads_note_write(SharedReads *reads, SharedKey key, const Sighting *written);

#endif
