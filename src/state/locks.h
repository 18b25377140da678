/* The locks that one transaction holds or has asked for, as far as the wire shows them. A `what` is the id of a row or
 * a table (key.h).
 *
 * A lock is *asked for* when its statement is sent, and *held* once a reply proves that the row was there and was
 * granted. Only held locks protect a read. Only the owner's thread changes a Locks; it does so under `mutex`, which
 * another thread takes only to look for a deadlock or a holder (wait_graph.h). */
#ifndef LOCKGATE_STATE_LOCKS_H
#define LOCKGATE_STATE_LOCKS_H

#include "base/buffer.h"
#include "sql/script.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MOST_LOCKS = 32768 };

/* The row modes have the values of RowLock. */
typedef enum {
    LOCK_NONE,
    LOCK_KEY_SHARE,
    LOCK_SHARE,
    LOCK_NO_KEY_UPDATE,
    LOCK_UPDATE,
    LOCK_INSERTED,
    LOCK_TABLE_ROW_SHARE,
    LOCK_TABLE_ROW_EXCLUSIVE,
    LOCK_TABLE_SHARE,
    LOCK_TABLE_SHARE_ROW_EXCLUSIVE,
    LOCK_TABLE_EXCLUSIVE,
    LOCK_OUT_OF_ORDER, /* no lock, but a mark: lockgate took this row for a read, after one that sorts later */
    LOCK_MODE_COUNT,
} LockMode;

/* Of a row's mode: all but FOR KEY SHARE keep other writers off. */
static inline bool lock_mode_stops_writers(LockMode mode)
{
    return mode >= LOCK_SHARE;
}

static inline bool lock_mode_is_of_table(LockMode mode)
{
    return mode > LOCK_INSERTED;
}

/* Of a table's mode: SHARE and above keep other writers off all its rows. */
static inline bool lock_mode_closes_table(LockMode mode)
{
    return mode >= LOCK_TABLE_SHARE;
}

/* Bit m stands for mode m. */
typedef unsigned LockModes;

#define LOCK_BIT(mode) (1U << (mode))

/* The modes that another transaction cannot be granted beside this one. */
LockModes lock_conflicts(LockMode mode);
/* Whether a transaction that has `modes` is granted `mode` without waiting for a lock of its own kind. */
bool lock_is_retaken(LockModes modes, LockMode mode);
/* Whether two transactions can both have one of `modes`, and then each wait for the other's. */
bool lock_is_upgraded(LockModes modes, LockMode mode);
/* Whether these keep every other writer off a row, or off a whole table. */
bool lock_stops_writers(LockModes modes);

typedef struct {
    uint64_t what;
    LockMode mode;
    bool is_unordered;   /* the server takes it at some point among the other such requests of its statement */
    bool is_conditional; /* the statement's WHERE may leave the row out */
} LockRequest;

typedef struct {
    LockModes asked, held; /* `asked` includes `held` */
    LockModes presumed;    /* granted if the row exists, which the reply did not tell; they count for waits alone */
    uint64_t held_at;      /* the serial since which `held` has stopped writers */
    uint64_t asked_at;     /* the serial of the latest statement that wanted it */
    Shape *shape;          /* of the first; the entry holds it */
    size_t place;          /* among the awaited requests, counted from 1 over the transaction */
} LockState;

/* Whether writers have been stopped since this statement, or longer. */
static inline bool lock_was_held_by(LockState state, uint64_t serial)
{
    return lock_stops_writers(state.held) && state.held_at <= serial;
}

typedef struct {
    LockRequest request;
    uint64_t serial;
    size_t place;
} AwaitedLock;

typedef struct Locks {
    pthread_mutex_t mutex;
    uint64_t session, database;
    struct LockEntry *entries, *by_change;
    LockModes modes; /* all that this transaction has asked for */
    bool is_full;    /* more were taken than are listed */
    Buffer awaited;  /* AwaitedLock: asked for and not yet answered, in the order that the server will take them */
    size_t awaited_start, places;
    atomic_bool is_waiting;
    atomic_bool has_new_key; /* the transaction was shown a key that the server made up, so a replay would differ */

    /* Belong to wait_graph.c. */
    struct Locks *prev, *next;
    bool is_known, is_stray;
    atomic_bool is_followed; /* this transaction has come to wait_graph_ask() */
    uint64_t visit;
} Locks;

void locks_init(Locks *locks, uint64_t session, uint64_t database);
void locks_free(Locks *locks);

/* All zeroes if it was never asked for. */
LockState locks_find(const Locks *locks, uint64_t what);
void locks_ask(Locks *locks, const LockRequest *requests, size_t count, uint64_t serial, Shape *shape, bool may_wait);
void locks_hold(Locks *locks, LockRequest request, uint64_t serial, Shape *shape);
void locks_presume(Locks *locks, LockRequest request);
/* The statement found no such row. */
void locks_miss(Locks *locks, LockRequest request, uint64_t serial);
/* More is sent behind the statements that wait. Their silence then no longer shows that they want a conditional row. */
void locks_doubt_conditional(Locks *locks, uint64_t serial);
/* Statements up to this one wait for nothing any more. */
void locks_stop_waiting(Locks *locks, uint64_t serial);
/* Lets go of what statements from this one on took; 0 lets go of all. */
void locks_release_from(Locks *locks, uint64_t serial);

#endif
