#include "state/wait_graph.h"

#include "base/hash.h"

#include <stdio.h>

/* How many of one session's requests are followed. It bounds the time under the mutex. */
enum { MOST_FOLLOWED = 256 };

/* A session that the search has reached, and the session that the asker itself would wait for on the way there. */
typedef struct {
    Locks *locks;
    size_t after_place;
    size_t first;  /* its place among those reached */
    uint64_t what; /* the lock by which it was reached */
} Reached;

void wait_graph_init(WaitGraph *wait_graph)
{
    *wait_graph = (WaitGraph){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

void wait_graph_free(WaitGraph *wait_graph)
{
    buffer_free(&wait_graph->waiting);
    pthread_mutex_destroy(&wait_graph->mutex);
}

void wait_graph_introduce(WaitGraph *wait_graph, Locks *locks)
{
    if (locks->is_known)
        return;
    pthread_mutex_lock(&wait_graph->mutex);
    DL_APPEND(wait_graph->known, locks);
    locks->is_known = true;
    pthread_mutex_unlock(&wait_graph->mutex);
}

void wait_graph_leave(WaitGraph *wait_graph, Locks *locks)
{
    atomic_store_explicit(&locks->is_followed, false, memory_order_relaxed);
    if (locks->is_stray)
        atomic_fetch_sub(&wait_graph->strays, 1);
    locks->is_stray = false;
}

void wait_graph_forget(WaitGraph *wait_graph, Locks *locks)
{
    wait_graph_leave(wait_graph, locks);
    if (!locks->is_known)
        return;
    pthread_mutex_lock(&wait_graph->mutex);
    DL_DELETE(wait_graph->known, locks);
    locks->is_known = false;
    pthread_mutex_unlock(&wait_graph->mutex);
}

static LockModes granted(LockState state)
{
    return state.held | state.presumed;
}

static bool is_awaited(const Locks *locks, LockState state)
{
    return locks->awaited_start < BUFFER_COUNT(&locks->awaited, AwaitedLock) &&
           state.place >= BUFFER_ITEMS(&locks->awaited, AwaitedLock)[locks->awaited_start].place;
}

/* Whether `other` is in the way of a request. A lock that it has asked for counts as well, since it is ahead in the
 * queue; it then goes on to wait for what it asked for after that. Its mutex is held. */
static bool is_in_the_way(const Locks *other, LockRequest request, Reached *reached)
{
    LockState state = locks_find(other, request.what);
    LockModes conflicts = lock_conflicts(request.mode);
    bool is_ahead = (state.asked & conflicts) && is_awaited(other, state);
    reached->after_place = granted(state) & conflicts ? 0 : state.place;
    reached->what = request.what;
    return (granted(state) & conflicts) || (is_ahead && state.place < other->places);
}

static void reach_blockers(WaitGraph *wait_graph, const LockRequest *requests, size_t count, const size_t *first,
                           Buffer *found)
{
    FOR_EACH (waiting, BUFFER_ITEMS(&wait_graph->waiting, Reached), BUFFER_COUNT(&wait_graph->waiting, Reached)) {
        Locks *other = waiting->locks;
        if (other->visit == wait_graph->visit)
            continue;
        Reached reached = {.locks = other};
        pthread_mutex_lock(&other->mutex);
        for (size_t i = 0; i < count && other->visit != wait_graph->visit; i++) {
            if (!is_in_the_way(other, requests[i], &reached))
                continue;
            other->visit = wait_graph->visit;
            reached.first = first ? *first : BUFFER_COUNT(found, Reached);
            BUFFER_PUSH(found, reached);
        }
        pthread_mutex_unlock(&other->mutex);
    }
}

static size_t copy_awaited(const Reached *reached, LockRequest *requests)
{
    Locks *locks = reached->locks;
    size_t count = 0;
    pthread_mutex_lock(&locks->mutex);
    const AwaitedLock *awaited = BUFFER_ITEMS(&locks->awaited, AwaitedLock);
    for (size_t i = locks->awaited_start; i < BUFFER_COUNT(&locks->awaited, AwaitedLock) && count < MOST_FOLLOWED;
         i++) {
        if (awaited[i].place > reached->after_place)
            requests[count++] = awaited[i].request;
    }
    pthread_mutex_unlock(&locks->mutex);
    return count;
}

static void name_holder(Holder *holder, Locks *locks, uint64_t what)
{
    pthread_mutex_lock(&locks->mutex);
    const Shape *shape = locks_find(locks, what).shape;
    holder->session = locks->session;
    holder->has_new_key = atomic_load_explicit(&locks->has_new_key, memory_order_relaxed);
    (void)snprintf(holder->statement, sizeof holder->statement, "%s", shape ? shape->text : "");
    pthread_mutex_unlock(&locks->mutex);
}

static void list_waiting(WaitGraph *wait_graph, uint64_t database)
{
    buffer_clear(&wait_graph->waiting);
    for (Locks *other = wait_graph->known; other; other = other->next) {
        Reached waiting = {.locks = other};
        if (other->database == database && atomic_load(&other->is_followed) && atomic_load(&other->is_waiting))
            BUFFER_PUSH(&wait_graph->waiting, waiting);
    }
}

/* Breadth first, from the asker's requests back to the asker. Its own unanswered locks count as held. */
static Holder find_cycle(WaitGraph *wait_graph, Locks *asker, const LockRequest *requests, size_t count)
{
    Holder holder = {0};
    Buffer found = {0};
    asker->visit = ++wait_graph->visit;
    list_waiting(wait_graph, asker->database);
    reach_blockers(wait_graph, requests, count < MOST_FOLLOWED ? count : MOST_FOLLOWED, NULL, &found);
    for (size_t next = 0; !holder.session && next < BUFFER_COUNT(&found, Reached); next++) {
        Reached reached = BUFFER_ITEMS(&found, Reached)[next];
        const Reached *first = &BUFFER_ITEMS(&found, Reached)[reached.first];
        LockRequest wanted[MOST_FOLLOWED];
        size_t wanted_count = copy_awaited(&reached, wanted);
        FOR_EACH (request, wanted, wanted_count) {
            LockState own = locks_find(asker, request->what);
            if ((asker->awaited.length ? own.asked : granted(own)) & lock_conflicts(request->mode))
                name_holder(&holder, first->locks, first->what);
        }
        reach_blockers(wait_graph, wanted, wanted_count, &reached.first, &found);
    }
    buffer_free(&found);
    return holder;
}

/* It shows its wait and then looks for strays, while a stray shows itself and then looks for waits. So of two that come
 * at once, at least one sees the other. */
static bool ask_among_orderly(WaitGraph *wait_graph, Locks *locks, const LockRequest *requests, size_t count,
                              uint64_t serial, Shape *shape)
{
    if (locks->awaited.length || atomic_load_explicit(&wait_graph->strays, memory_order_relaxed))
        return false;
    locks_ask(locks, requests, count, serial, shape, true);
    atomic_thread_fence(memory_order_seq_cst);
    if (!atomic_load(&wait_graph->strays))
        return true;
    locks_stop_waiting(locks, serial);
    return false;
}

Holder wait_graph_ask(WaitGraph *wait_graph, Locks *locks, const LockRequest *requests, size_t count, uint64_t serial,
                      Shape *shape, bool is_in_order)
{
    atomic_store_explicit(&locks->is_followed, true, memory_order_relaxed);
    if (is_in_order && ask_among_orderly(wait_graph, locks, requests, count, serial, shape))
        return (Holder){0};
    if (!is_in_order && !locks->is_stray) {
        locks->is_stray = true;
        atomic_fetch_add(&wait_graph->strays, 1);
    }
    pthread_mutex_lock(&wait_graph->mutex);
    Holder holder = find_cycle(wait_graph, locks, requests, count);
    if (!holder.session)
        locks_ask(locks, requests, count, serial, shape, true);
    pthread_mutex_unlock(&wait_graph->mutex);
    return holder;
}

size_t wait_graph_count_askers(WaitGraph *wait_graph, const Locks *locks, LockRequest request)
{
    size_t count = 0;
    pthread_mutex_lock(&wait_graph->mutex);
    for (Locks *other = wait_graph->known; other; other = other->next) {
        if (other == locks || other->database != locks->database || !atomic_load(&other->is_waiting))
            continue;
        pthread_mutex_lock(&other->mutex);
        LockState state = locks_find(other, request.what);
        count += (state.asked & ~granted(state) & lock_conflicts(request.mode)) && is_awaited(other, state);
        pthread_mutex_unlock(&other->mutex);
    }
    pthread_mutex_unlock(&wait_graph->mutex);
    return count;
}

static const LockRequest *find_blocked(Locks *other, const LockRequest *requests, size_t count)
{
    const LockRequest *blocked = NULL;
    pthread_mutex_lock(&other->mutex);
    for (size_t i = 0; other->entries && !blocked && i < count && i < MOST_FOLLOWED; i++) {
        if (granted(locks_find(other, requests[i].what)) & lock_conflicts(requests[i].mode))
            blocked = &requests[i];
    }
    pthread_mutex_unlock(&other->mutex);
    return blocked;
}

Holder wait_graph_find_holder(WaitGraph *wait_graph, const Locks *locks, const LockRequest *requests, size_t count)
{
    Holder holder = {0};
    pthread_mutex_lock(&wait_graph->mutex);
    for (Locks *other = wait_graph->known; other && !holder.session; other = other->next) {
        bool is_neighbour = other != locks && other->database == locks->database;
        const LockRequest *blocked = is_neighbour ? find_blocked(other, requests, count) : NULL;
        if (blocked)
            name_holder(&holder, other, blocked->what);
    }
    pthread_mutex_unlock(&wait_graph->mutex);
    return holder;
}
