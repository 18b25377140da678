#include "state/locks.h"

#include "base/hash.h"

#include <stdlib.h>

typedef struct LockEntry {
    UT_hash_handle hh;
    struct LockEntry *prev, *next; /* by `changed_at`, so that a rollback visits only what it takes back */
    uint64_t what;
    uint64_t changed_at;
    LockState state;
    uint64_t since[LOCK_MODE_COUNT];
} LockEntry;

enum {
    ROW_WRITERS = LOCK_BIT(LOCK_NO_KEY_UPDATE) | LOCK_BIT(LOCK_UPDATE) | LOCK_BIT(LOCK_INSERTED),
    TABLE_WRITERS = LOCK_BIT(LOCK_TABLE_SHARE_ROW_EXCLUSIVE) | LOCK_BIT(LOCK_TABLE_EXCLUSIVE),
};

LockModes lock_conflicts(LockMode mode)
{
    static const LockModes CONFLICTS[LOCK_MODE_COUNT] = {
        [LOCK_KEY_SHARE] = LOCK_BIT(LOCK_UPDATE),
        [LOCK_SHARE] = LOCK_BIT(LOCK_NO_KEY_UPDATE) | LOCK_BIT(LOCK_UPDATE),
        [LOCK_NO_KEY_UPDATE] = LOCK_BIT(LOCK_SHARE) | LOCK_BIT(LOCK_NO_KEY_UPDATE) | LOCK_BIT(LOCK_UPDATE),
        [LOCK_UPDATE] =
            LOCK_BIT(LOCK_KEY_SHARE) | LOCK_BIT(LOCK_SHARE) | LOCK_BIT(LOCK_NO_KEY_UPDATE) | LOCK_BIT(LOCK_UPDATE),
        [LOCK_TABLE_ROW_SHARE] = LOCK_BIT(LOCK_TABLE_EXCLUSIVE),
        [LOCK_TABLE_ROW_EXCLUSIVE] = LOCK_BIT(LOCK_TABLE_SHARE) | TABLE_WRITERS,
        [LOCK_TABLE_SHARE] = LOCK_BIT(LOCK_TABLE_ROW_EXCLUSIVE) | TABLE_WRITERS,
        [LOCK_TABLE_SHARE_ROW_EXCLUSIVE] =
            LOCK_BIT(LOCK_TABLE_ROW_EXCLUSIVE) | LOCK_BIT(LOCK_TABLE_SHARE) | TABLE_WRITERS,
        [LOCK_TABLE_EXCLUSIVE] = LOCK_BIT(LOCK_TABLE_ROW_SHARE) | LOCK_BIT(LOCK_TABLE_ROW_EXCLUSIVE) |
                                 LOCK_BIT(LOCK_TABLE_SHARE) | TABLE_WRITERS,
    };
    return CONFLICTS[mode];
}

bool lock_is_retaken(LockModes modes, LockMode mode)
{
    LockModes as_strong = !lock_mode_is_of_table(mode) ? LOCK_BIT(LOCK_INSERTED + 1) - LOCK_BIT(mode) : LOCK_BIT(mode);
    return (modes & (as_strong | ROW_WRITERS | TABLE_WRITERS)) != 0;
}

bool lock_is_upgraded(LockModes modes, LockMode mode)
{
    if (modes & (LOCK_BIT(mode) | LOCK_BIT(LOCK_UPDATE) | LOCK_BIT(LOCK_INSERTED) | TABLE_WRITERS))
        return false;
    if (modes & ROW_WRITERS)
        modes &= ~LOCK_BIT(LOCK_SHARE);
    return (modes & lock_conflicts(mode) & ~(LockModes)ROW_WRITERS) != 0;
}

bool lock_stops_writers(LockModes modes)
{
    return (modes & (LOCK_BIT(LOCK_SHARE) | ROW_WRITERS | LOCK_BIT(LOCK_TABLE_SHARE) | TABLE_WRITERS)) != 0;
}

void locks_init(Locks *locks, uint64_t session, uint64_t database)
{
    *locks = (Locks){.mutex = PTHREAD_MUTEX_INITIALIZER, .session = session, .database = database};
}

void locks_free(Locks *locks)
{
    locks_release_from(locks, 0);
    buffer_free(&locks->awaited);
    pthread_mutex_destroy(&locks->mutex);
}

static LockEntry *find(const Locks *locks, uint64_t what)
{
    LockEntry *entry = NULL;
    HASH_FIND_BYHASHVALUE(hh, locks->entries, &what, sizeof what, (unsigned)what, entry);
    return entry;
}

LockState locks_find(const Locks *locks, uint64_t what)
{
    const LockEntry *entry = find(locks, what);
    return entry ? entry->state : (LockState){0};
}

static LockEntry *take(Locks *locks, LockRequest request, uint64_t serial, Shape *shape)
{
    LockEntry *entry = find(locks, request.what);
    if (!entry) {
        if (HASH_COUNT(locks->entries) >= MOST_LOCKS && !lock_mode_is_of_table(request.mode)) {
            locks->is_full = true;
            return NULL;
        }
        entry = ALLOC(LockEntry);
        entry->what = request.what;
        entry->state.shape = shape_retain(shape);
        HASH_ADD_BYHASHVALUE(hh, locks->entries, what, sizeof entry->what, (unsigned)entry->what, entry);
    } else if (entry->state.asked & LOCK_BIT(request.mode)) {
        return entry;
    } else {
        DL_DELETE(locks->by_change, entry);
    }
    entry->state.asked |= LOCK_BIT(request.mode);
    locks->modes |= LOCK_BIT(request.mode);
    entry->since[request.mode] = serial;
    uint64_t latest = locks->by_change ? locks->by_change->prev->changed_at : 0;
    entry->changed_at = serial > latest ? serial : latest;
    DL_APPEND(locks->by_change, entry);
    return entry;
}

void locks_ask(Locks *locks, const LockRequest *requests, size_t count, uint64_t serial, Shape *shape, bool may_wait)
{
    locks_doubt_conditional(locks, serial);
    pthread_mutex_lock(&locks->mutex);
    FOR_EACH (request, requests, count) {
        LockEntry *entry = take(locks, *request, serial, shape);
        if (!entry)
            continue;
        entry->state.asked_at = serial;
        if (!may_wait || (entry->state.held & LOCK_BIT(request->mode)))
            continue;
        bool shares_place = request->is_unordered && request != requests && request[-1].is_unordered;
        locks->places += !shares_place;
        AwaitedLock awaited = {*request, serial, locks->places};
        entry->state.place = awaited.place;
        BUFFER_PUSH(&locks->awaited, awaited);
        atomic_store_explicit(&locks->is_waiting, true, memory_order_relaxed);
    }
    pthread_mutex_unlock(&locks->mutex);
}

void locks_hold(Locks *locks, LockRequest request, uint64_t serial, Shape *shape)
{
    if (locks_find(locks, request.what).held & LOCK_BIT(request.mode))
        return;
    pthread_mutex_lock(&locks->mutex);
    LockEntry *entry = take(locks, request, serial, shape);
    if (entry && entry->since[request.mode] != serial) {
        /* Asked for by another statement: it is this one's that a rollback has to take back. */
        entry->state.asked &= ~LOCK_BIT(request.mode);
        entry = take(locks, request, serial, shape);
    }
    if (entry) {
        if (!lock_stops_writers(entry->state.held))
            entry->state.held_at = serial;
        entry->state.held |= LOCK_BIT(request.mode);
    }
    pthread_mutex_unlock(&locks->mutex);
}

void locks_presume(Locks *locks, LockRequest request)
{
    LockEntry *entry = find(locks, request.what);
    if (!entry)
        return;
    pthread_mutex_lock(&locks->mutex);
    entry->state.presumed |= entry->state.asked & LOCK_BIT(request.mode);
    pthread_mutex_unlock(&locks->mutex);
}

static void drop_if_unused(Locks *locks, LockEntry *entry)
{
    if (entry->state.asked)
        return;
    DL_DELETE(locks->by_change, entry);
    HASH_DELETE(hh, locks->entries, entry);
    shape_release(entry->state.shape);
    free(entry);
}

void locks_miss(Locks *locks, LockRequest request, uint64_t serial)
{
    LockEntry *entry = find(locks, request.what);
    if (!entry || (entry->state.held & LOCK_BIT(request.mode)) || entry->state.asked_at > serial)
        return;
    pthread_mutex_lock(&locks->mutex);
    entry->state.asked &= ~LOCK_BIT(request.mode);
    entry->state.presumed &= entry->state.asked;
    drop_if_unused(locks, entry);
    pthread_mutex_unlock(&locks->mutex);
}

void locks_doubt_conditional(Locks *locks, uint64_t serial)
{
    size_t count = BUFFER_COUNT(&locks->awaited, AwaitedLock);
    AwaitedLock *last = count ? BUFFER_ITEMS(&locks->awaited, AwaitedLock) + count - 1 : NULL;
    if (!last || !last->request.is_conditional || last->serial >= serial)
        return;
    pthread_mutex_lock(&locks->mutex);
    last->request = (LockRequest){0};
    pthread_mutex_unlock(&locks->mutex);
}

void locks_stop_waiting(Locks *locks, uint64_t serial)
{
    size_t count = BUFFER_COUNT(&locks->awaited, AwaitedLock);
    if (!count)
        return;
    pthread_mutex_lock(&locks->mutex);
    const AwaitedLock *awaited = BUFFER_ITEMS(&locks->awaited, AwaitedLock);
    while (locks->awaited_start < count && awaited[locks->awaited_start].serial <= serial)
        locks->awaited_start++;
    if (locks->awaited_start * 2 >= count) {
        buffer_drop_front(&locks->awaited, locks->awaited_start * sizeof *awaited);
        locks->awaited_start = 0;
    }
    atomic_store_explicit(&locks->is_waiting, locks->awaited.length != 0, memory_order_relaxed);
    pthread_mutex_unlock(&locks->mutex);
}

void locks_release_from(Locks *locks, uint64_t serial)
{
    enum { KEPT_AWAITED_SIZE = 512 };
    if (!locks->entries)
        return;
    locks_stop_waiting(locks, UINT64_MAX);
    pthread_mutex_lock(&locks->mutex);
    for (LockEntry *entry = locks->by_change->prev, *earlier = NULL; entry && entry->changed_at >= serial;
         entry = earlier) {
        earlier = entry == locks->by_change ? NULL : entry->prev;
        for (unsigned mode = 0; mode < LOCK_MODE_COUNT; mode++) {
            if (entry->since[mode] >= serial)
                entry->state.asked &= ~LOCK_BIT(mode);
        }
        entry->state.held &= entry->state.asked;
        entry->state.presumed &= entry->state.asked;
        entry->changed_at = serial - 1;
        drop_if_unused(locks, entry);
    }
    locks->is_full &= serial != 0;
    if (!serial)
        atomic_store_explicit(&locks->has_new_key, false, memory_order_relaxed);
    locks->modes = serial ? locks->modes : 0;
    if (locks->awaited.capacity > KEPT_AWAITED_SIZE)
        buffer_free(&locks->awaited);
    pthread_mutex_unlock(&locks->mutex);
}
