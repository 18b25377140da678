/* Who waits for whom, among the sessions of one database. Databases may share a WaitGraph, but never an edge.
 *
 * The graph is not stored. It is read from the sessions' own Locks, which bounds its memory by theirs.
 *
 * Transactions that all climb one order cannot deadlock, so a cycle needs a *stray*: one that has asked for a lock not
 * known to come after all that it has. While there is none, nobody searches, and the shared mutex is not taken.
 *
 * A cycle is found by the request that closes it. What is not guaranteed: locks that the wire does not show (those of
 * triggers, of rows not known by key, of other instances) are no edges, and a deadlock through one is left to the
 * server's own detector. */
#ifndef LOCKGATE_STATE_WAIT_GRAPH_H
#define LOCKGATE_STATE_WAIT_GRAPH_H

#include "state/locks.h"

enum { LONGEST_HOLDER_STATEMENT = 1024 };

typedef struct {
    pthread_mutex_t mutex;
    Locks *known;
    Buffer waiting; /* scratch space of the search */
    atomic_size_t strays;
    uint64_t visit;
} WaitGraph;

typedef struct {
    uint64_t session;                         /* 0: none is known */
    char statement[LONGEST_HOLDER_STATEMENT]; /* that took the lock */
    bool has_new_key;                         /* as in Locks */
} Holder;

void wait_graph_init(WaitGraph *wait_graph);
void wait_graph_free(WaitGraph *wait_graph);

/* Lets others name this session as a holder, until wait_graph_forget(). */
void wait_graph_introduce(WaitGraph *wait_graph, Locks *locks);
void wait_graph_forget(WaitGraph *wait_graph, Locks *locks);

/* Asks for the locks as locks_ask() does, unless waiting for them would close a cycle. Then it asks for nothing, and
 * gives the session that is in the way. Call wait_graph_leave() when the transaction ends. */
Holder wait_graph_ask(WaitGraph *wait_graph, Locks *locks, const LockRequest *requests, size_t count, uint64_t serial,
                      Shape *shape, bool is_in_order);
void wait_graph_leave(WaitGraph *wait_graph, Locks *locks);

/* How many other sessions have asked for a lock that conflicts with this one, and have no answer yet. */
size_t wait_graph_count_askers(WaitGraph *wait_graph, const Locks *locks, LockRequest request);
/* Another session that holds one of these. It looks at every session, so it is for after a failure. */
Holder wait_graph_find_holder(WaitGraph *wait_graph, const Locks *locks, const LockRequest *requests, size_t count);

#endif
