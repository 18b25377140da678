#include "turns/shared_reads.h"

#include <sys/param.h>

void shared_reads_init(SharedReads *reads)
{
    for (size_t i = 0; i < SHARED_READ_MUTEXES; i++)
        pthread_mutex_init(&reads->mutexes[i], NULL);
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

static uint16_t add_counts(unsigned left, unsigned right)
{
    return (uint16_t)MIN(left + right, UINT16_MAX);
}

static void start_value(SharedRead *entry, uint64_t id, const Sighting *sighting, uint64_t session)
{
    SharedRead old = entry->id == id ? *entry : (SharedRead){0};
    unsigned stale = shared_read_has_stale(&old, sighting->time) ? old.stale : 0;
    bool is_read_again = old.due == 1 && old.session == session;
    unsigned due = sighting->time < old.due_until && !is_read_again ? old.due : 0;
    *entry = (SharedRead){id, *sighting, .unused = 1, .stale = add_counts(stale, due),
                          .stale_until = due ? old.due_until : old.stale_until};
}

void shared_reads_add(SharedReads *reads, SharedKey key, const Sighting *sighting, SharedReadTerms terms)
{
    SharedRead *entry = enter(reads, key);
    bool is_open = entry->id == key.id && entry->unused && entry->sighting.time >= terms.since;
    bool is_same = is_open && sighting_has_same_value(&entry->sighting, sighting);
    if (is_same || (is_open && terms.keeps_first && !entry->is_written)) {
        entry->unused = add_counts(entry->unused, is_same);
        entry->sighting.time = sighting->time;
        entry->sighting.is_disputed |= !is_same;
    } else {
        start_value(entry, key.id, sighting, terms.session);
    }
    entry->session = terms.session;
    if (terms.patience) {
        unsigned due = sighting->time < entry->due_until ? entry->due : 0;
        if (!due)
            entry->sighting.shape = sighting->shape;
        /* Reads of different shapes may be of one request, which acts once. */
        entry->due = add_counts(due, entry->sighting.shape == sighting->shape);
        entry->due_until = sighting->time + terms.patience;
    }
    leave(reads, key);
}

void shared_reads_put(SharedReads *reads, SharedKey key, const Sighting *sighting, uint64_t session)
{
    *enter(reads, key) = (SharedRead){key.id, *sighting, .session = session};
    leave(reads, key);
}

bool shared_reads_find(SharedReads *reads, SharedKey key, SharedRead *found)
{
    *found = *enter(reads, key);
    leave(reads, key);
    return found->id == key.id;
}

void shared_reads_use(SharedReads *reads, SharedKey key, uint64_t now)
{
    SharedRead *entry = enter(reads, key);
    if (entry->id == key.id && shared_read_has_stale(entry, now)) {
        entry->stale--;
    } else if (entry->id == key.id) {
        entry->unused = (uint16_t)(entry->unused - (entry->unused > 0));
        entry->due = (uint16_t)(entry->due - (entry->due > 0));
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
