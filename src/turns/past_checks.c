#include "turns/past_checks.h"

#include "base/buffer.h"

#include <string.h>

void own_checks_add(OwnChecks *own, const PastCheck *check)
{
    FOR_EACH (old, own->checks, OWN_CHECKS) {
        if (old->key == check->key && old->path == check->path) {
            *old = *check;
            return;
        }
    }
    own->checks[own->next++ % OWN_CHECKS] = *check;
}

static PastCheck load(const _Atomic uint64_t *place, uint64_t client)
{
    uint64_t words[CHECK_WORDS], sum = client;
    for (size_t i = 0; i < CHECK_WORDS; i++)
        sum += words[i] = atomic_load_explicit(&place[i], memory_order_relaxed);
    PastCheck check = {0};
    if (sum == atomic_load_explicit(&place[CHECK_WORDS], memory_order_relaxed))
        memcpy(&check, words, sizeof check);
    return check;
}

void shared_checks_add(SharedChecks *shared, uint64_t client, const PastCheck *check)
{
    _Atomic uint64_t(*ways)[CHECK_WORDS + 1] = shared->checks[(check->key ^ client) % CHECK_BUCKETS];
    PastCheck first = load(ways[0], client), second = load(ways[1], client);
    bool is_first = first.key == check->key && first.path == check->path;
    bool is_second = second.key == check->key && second.path == check->path;
    _Atomic uint64_t *place = ways[is_second || (!is_first && second.time < first.time)];
    uint64_t words[CHECK_WORDS], sum = client;
    memcpy(words, check, sizeof words);
    for (size_t i = 0; i < CHECK_WORDS; i++) {
        atomic_store_explicit(&place[i], words[i], memory_order_relaxed);
        sum += words[i];
    }
    atomic_store_explicit(&place[CHECK_WORDS], sum, memory_order_relaxed);
}

void shared_checks_find(const SharedChecks *shared, uint64_t client, uint64_t key, PastCheck *found)
{
    for (size_t way = 0; way < CHECK_WAYS; way++) {
        found[way] = load(shared->checks[(key ^ client) % CHECK_BUCKETS][way], client);
        found[way].key = found[way].key == key ? key : 0;
    }
}

void shared_checks_note_kind(SharedChecks *shared, uint64_t table, uint64_t kind)
{
    if (!shared_checks_has_kind(shared, table, kind))
        atomic_fetch_or(&shared->kinds[table % KEYED_TABLE_SLOTS], UINT64_C(1) << kind % 64);
}

bool shared_checks_has_kind(const SharedChecks *shared, uint64_t table, uint64_t kind)
{
    return atomic_load_explicit(&shared->kinds[table % KEYED_TABLE_SLOTS], memory_order_relaxed) >> kind % 64 & 1U;
}

/* An act is one word: the high bits of its key, and the low bits of its time. */
#define TIME_MASK ((UINT64_C(1) << 44) - 1)

void shared_checks_note_act(SharedChecks *shared, uint64_t key, uint64_t time)
{
    atomic_store_explicit(&shared->acts[key % ACT_SLOTS], (key & ~TIME_MASK) | (time & TIME_MASK),
                          memory_order_relaxed);
}

bool shared_checks_has_act_since(const SharedChecks *shared, uint64_t key, uint64_t time)
{
    uint64_t word = atomic_load_explicit(&shared->acts[key % ACT_SLOTS], memory_order_relaxed);
    return (word & ~TIME_MASK) == (key & ~TIME_MASK) && (word & TIME_MASK) > (time & TIME_MASK);
}
