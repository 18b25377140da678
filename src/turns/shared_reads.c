#include "turns/shared_reads.h"

void shared_reads_init(SharedReads *reads)
{
    FOR_EACH (mutex, reads->mutexes, SHARED_READ_MUTEXES)
        pthread_mutex_init(mutex, NULL);
}

static pthread_mutex_t *mutex_of(SharedReads *reads, SharedKey key)
{
    return &reads->mutexes[key.id % SHARED_READ_MUTEXES];
}

/* Its entry, or else the one that would make room for it. Call leave() afterwards. */
static SharedRead *enter(SharedReads *reads, SharedKey key)
{
    SharedRead *ways = reads->entries[key.is_guarded][key.id % SHARED_READ_BUCKETS], *oldest = ways;
    pthread_mutex_lock(mutex_of(reads, key));
    FOR_EACH (entry, ways, SHARED_READ_WAYS) {
        if (entry->id == key.id)
            return entry;
        oldest = entry->sighting.time < oldest->sighting.time ? entry : oldest;
    }
    return oldest;
}

static void leave(SharedReads *reads, SharedKey key)
{
    pthread_mutex_unlock(mutex_of(reads, key));
}

void shared_reads_add(SharedReads *reads, SharedKey key, const Sighting *sighting, bool keeps_first, uint64_t since)
{
    SharedRead *entry = enter(reads, key);
    bool is_open = entry->id == key.id && entry->unused && entry->sighting.time >= since;
    bool is_same = is_open && sighting_has_same_value(&entry->sighting, sighting);
    if (is_same || (is_open && keeps_first && !entry->is_written)) {
        entry->unused = (uint16_t)(entry->unused + (is_same && entry->unused < UINT16_MAX));
        entry->sighting.time = sighting->time;
    } else {
        *entry = (SharedRead){key.id, *sighting, .unused = 1, .has_outdated = is_open};
    }
    leave(reads, key);
}

bool shared_reads_find(SharedReads *reads, SharedKey key, SharedRead *found)
{
    *found = *enter(reads, key);
    leave(reads, key);
    return found->id == key.id;
}

void shared_reads_use(SharedReads *reads, SharedKey key)
{
    SharedRead *entry = enter(reads, key);
    if (entry->id == key.id) {
        entry->unused = (uint16_t)(entry->unused - (entry->unused > 0));
        entry->is_written = true;
    }
    leave(reads, key);
}

void shared_reads_note_write(SharedReads *reads, SharedKey key, const Sighting *written)
{
    SharedRead *entry = enter(reads, key);
    if (entry->id == key.id && !written)
        *entry = (SharedRead){0};
    else if (entry->id == key.id && !entry->unused)
        entry->sighting = *written;
    leave(reads, key);
}
