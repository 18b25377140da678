/* Who waits for whom, among the sessions of one database. Databases may share a Waits, but never an edge.
 *
 * The graph is not stored. It is read from the sessions' own Locks, which bounds its memory by theirs.
 *
 * Transactions that all climb one order cannot deadlock, so a cycle needs a *stray*: one that has asked for a lock not
 * known to come after all that it has. While there is none, nobody searches, and the shared mutex is not taken.
 *
 * A cycle is found by the request that closes it. What is not guaranteed: locks that the wire does not show (those of
 * triggers, of rows not known by key, of other instances) are no edges, and a deadlock through one is left to the
 * server's own detector. */
#ifndef LOCKGATE_STATE_WAITS_H
#define LOCKGATE_STATE_WAITS_H

#include "state/locks.h"

enum { LONGEST_HOLDER_STATEMENT = 1024 };

typedef struct {
    pthread_mutex_t mutex;
    Locks *known;
    Buffer waiting; /* scratch space of the search */
    atomic_size_t strays;
    uint64_t visit;
} Waits;

typedef struct {
    uint64_t session;                         /* 0: none is known */
    char statement[LONGEST_HOLDER_STATEMENT]; /* that took the lock */
} Holder;

void waits_init(Waits *waits);
void waits_free(Waits *waits);

/* Lets others name this session as a holder, until waits_forget(). */
void waits_introduce(Waits *waits, Locks *locks);
void waits_forget(Waits *waits, Locks *locks);

/* Asks for the locks as locks_ask() does, unless waiting for them would close a cycle. Then it asks for nothing, and
 * gives the session that is in the way. Call waits_leave() when the transaction ends. */
Holder waits_ask(Waits *waits, Locks *locks, const LockRequest *requests, size_t count, uint64_t serial, Shape *shape,
                 bool is_in_order);
void waits_leave(Waits *waits, Locks *locks);

/* Another session that holds one of these. It looks at every session, so it is for after a failure. */
Holder waits_find_holder(Waits *waits, const Locks *locks, const LockRequest *requests, size_t count);

#endif
