/* Whose turn it is under each key of one database, and who waits. Safe on any thread. Times are microseconds.
 *
 *     taken --------------> attached to its taker -----------------------------------------> ends with the transaction
 *     taken, `is_loose` --> attached until the read is answered --> loose --+--> claimed by an act, and ends with its
 *                                                                           |    transaction
 *                                                                           +--> expires
 *
 * An ended turn goes to the first waiter. Nothing here can fail a statement: whoever cannot wait goes on without. */
#ifndef LOCKGATE_TURNS_TURN_TABLE_H
#define LOCKGATE_TURNS_TURN_TABLE_H

#include "state/shape_stats.h"

#include <pthread.h>
#include <stdatomic.h>

enum { TURN_FILTER_SLOTS = 4096, MOST_TURNS = 65536 };

/* What the tables of a process share. All zeroes is new. */
typedef struct {
    _Atomic uint32_t open_by_key[TURN_FILTER_SLOTS];
    _Atomic uint64_t open, taken, expired, waits_abandoned, paths_let_go;
} TurnCounts;

typedef struct {
    pthread_mutex_t mutex;
    ShapeStats *stats;
    TurnCounts *counts;
    struct TurnsOfKey *keys;
    struct TurnClient *clients;
    struct Turn *loose; /* oldest first */
} TurnTable;

typedef struct {
    uint64_t key;
    uint64_t lane;    /* turns of one key in different lanes do not wait for each other */
    uint64_t request; /* 0: it has no tag */
    uint64_t path;
    uint64_t serial; /* of the statement */
    uint64_t patience;
    uint64_t time_left; /* that it may still wait */
    uint64_t slow_gap;  /* how long its path's turns take, if only a few fit into a wait; else 0 */
    bool is_loose;      /* the read is outside a transaction */
    bool is_ruled;      /* the rules ask for this turn */
    bool keeps_connection;
    bool holds_locks; /* for which the holder might be waiting */

} TurnRequest;

/* One connection. The table changes it, under its mutex. */
typedef struct TurnTaker {
    uint64_t session;
    void (*wake)(void *context); /* from any thread: its wait may be over */
    void *context;
    _Atomic uint64_t in_server_since; /* its owner sets this while a statement that takes locks is unanswered */

    struct TurnClient *client;
    struct Turn *held, *awaited;
    struct TurnTaker *prev, *next;
    TurnRequest wish;
    uint64_t waits_since;
    bool is_dismissed;
} TurnTaker;

typedef struct {
    bool is_taken;
    uint64_t ask_again_at; /* if not woken sooner; 0: it need not wait */
    uint64_t holder;       /* the session that is in the way */
} TurnAnswer;

void turn_table_init(TurnTable *table, ShapeStats *stats, TurnCounts *counts);
void turn_table_free(TurnTable *table);
/* The connections of one `client` may be one pool. */
void turn_table_join(TurnTable *table, TurnTaker *taker, uint64_t client);
void turn_table_leave(TurnTable *table, TurnTaker *taker);

/* Asking again for a turn that it has is harmless. */
TurnAnswer turn_table_ask(TurnTable *table, TurnTaker *taker, const TurnRequest *request, uint64_t now);
/* The statement with this serial is not going to be sent. */
void turn_table_withdraw(TurnTable *table, TurnTaker *taker, uint64_t serial);
/* Takes no lock, and may say yes in error. */
bool turn_table_may_have(const TurnTable *table, uint64_t key);
/* Two requests of its client have raced. */
void turn_table_note_race(TurnTable *table, const TurnTaker *taker);
/* An act is being sent. Of `act`, the key, request and serial count. */
void turn_table_claim(TurnTable *table, TurnTaker *taker, const TurnRequest *act);
/* The turns that this statement took in this lane have served their purpose. */
void turn_table_hand_on(TurnTable *table, TurnTaker *taker, uint64_t serial, uint64_t lane);
/* The transaction of the statements up to `serial` has ended. Gives whether it still has turns, for later ones. */
bool turn_table_finish(TurnTable *table, TurnTaker *taker, uint64_t serial, bool has_committed, uint64_t now);

#endif
