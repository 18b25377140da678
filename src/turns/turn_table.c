#include "turns/turn_table.h"

#include "base/hash.h"
#include "turns/code_path.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    REVIEW_INTERVAL = 25000,
    /* A statement that takes locks and is this slow is most likely waiting for one. */
    STUCK_AFTER = 100000,
    LONGEST_CHAIN = 64,
    SWEPT_AT_ONCE = 4,
    FEWEST_LONE_WAITS = 4,
    MOST_LONE_WAITS = 24,
    LONE_WAITS_PER_RACE = 4,
    SHORT_WAIT = 4000,
};

typedef struct TurnClient {
    UT_hash_handle hh;
    uint64_t id;
    size_t connections, waiting;
    size_t lone_waits; /* that ran out, less the signs that it has had two requests at once */
} TurnClient;

typedef struct TurnsOfKey {
    UT_hash_handle hh;
    uint64_t key;
    struct Turn *lanes;
} TurnsOfKey;

typedef struct Turn {
    struct Turn *prev, *next; /* among its taker's, or else among the loose ones */
    struct Turn *next_lane;
    TurnsOfKey *of_key;
    TurnRequest check;
    uint64_t session, client; /* of the check */
    TurnTaker *taker;         /* NULL while it is loose */
    uint64_t expires_at;
    size_t passengers; /* checks that went on beside it, and whose acts are still to come */
    bool has_act;
    TurnTaker *waiters;
    size_t waiter_count;
} Turn;

static void count(_Atomic uint64_t *counter)
{
    atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}

void turn_table_init(TurnTable *table, ShapeStats *stats, TurnCounts *counts)
{
    *table = (TurnTable){.stats = stats, .counts = counts};
    pthread_mutex_init(&table->mutex, NULL);
}

static TurnsOfKey *find_key(const TurnTable *table, uint64_t key)
{
    TurnsOfKey *found = NULL;
    HASH_FIND_BYHASHVALUE(hh, table->keys, &key, sizeof key, (unsigned)key, found);
    return found;
}

static Turn *find_turn(const TurnTable *table, const TurnRequest *request)
{
    const TurnsOfKey *of_key = find_key(table, request->key);
    Turn *turn = of_key ? of_key->lanes : NULL;
    while (turn && turn->check.lane != request->lane)
        turn = turn->next_lane;
    return turn;
}

static void unlink_turn(TurnTable *table, Turn *turn)
{
    Turn **list = turn->taker ? &turn->taker->held : &table->loose;
    DL_DELETE(*list, turn);
}

static void attach(Turn *turn, TurnTaker *taker)
{
    turn->taker = taker;
    DL_APPEND(taker->held, turn);
}

static void grant(TurnTable *table, Turn *turn, TurnTaker *taker, const TurnRequest *request)
{
    turn->check = *request;
    turn->session = taker->session;
    turn->client = taker->client->id;
    turn->passengers = 0;
    turn->has_act = false;
    attach(turn, taker);
    count(&table->counts->taken);
}

static void open_turn(TurnTable *table, TurnTaker *taker, const TurnRequest *request)
{
    TurnsOfKey *of_key = find_key(table, request->key);
    if (!of_key) {
        of_key = ALLOC(TurnsOfKey);
        of_key->key = request->key;
        HASH_ADD_BYHASHVALUE(hh, table->keys, key, sizeof of_key->key, (unsigned)of_key->key, of_key);
    }
    Turn *turn = ALLOC(Turn);
    turn->of_key = of_key;
    LL_PREPEND2(of_key->lanes, turn, next_lane);
    atomic_fetch_add(&table->counts->open_by_key[request->key % TURN_FILTER_SLOTS], 1);
    count(&table->counts->open);
    grant(table, turn, taker, request);
}

static void free_turn(TurnTable *table, Turn *turn)
{
    TurnsOfKey *of_key = turn->of_key;
    atomic_fetch_sub(&table->counts->open_by_key[of_key->key % TURN_FILTER_SLOTS], 1);
    atomic_fetch_sub(&table->counts->open, 1);
    LL_DELETE2(of_key->lanes, turn, next_lane);
    free(turn);
    if (of_key->lanes)
        return;
    assert(table->keys);
    HASH_DELETE(hh, table->keys, of_key);
    free(of_key);
}

static void stop_waiting(TurnTaker *taker)
{
    Turn *turn = taker->awaited;
    if (!turn)
        return;
    DL_DELETE(turn->waiters, taker);
    turn->waiter_count--;
    taker->client->waiting--;
    taker->awaited = NULL;
}

static void wake(const TurnTaker *taker)
{
    if (taker->wake)
        taker->wake(taker->context);
}

/* With path 0, all of them. */
static void dismiss_waiters(Turn *turn, uint64_t path)
{
    TurnTaker *waiter = NULL, *next = NULL;
    DL_FOREACH_SAFE (turn->waiters, waiter, next) {
        if (path && waiter->wish.path != path)
            continue;
        stop_waiting(waiter);
        waiter->is_dismissed = true;
        wake(waiter);
    }
}

static void count_idle_turn(TurnTable *table, Turn *turn, uint64_t idle_for)
{
    if (!code_path_count_idle_turn(table->stats, turn->check.path, turn->waiter_count, idle_for))
        return;
    count(&table->counts->paths_let_go);
    dismiss_waiters(turn, turn->check.path);
}

static void end_turn(TurnTable *table, Turn *turn)
{
    if (!turn->has_act)
        count_idle_turn(table, turn, turn->taker ? 0 : turn->check.patience);
    else if (turn->waiters)
        code_path_count_useful_turn(table->stats, turn->check.path);
    unlink_turn(table, turn);
    TurnTaker *next = turn->waiters;
    if (!next) {
        free_turn(table, turn);
        return;
    }
    stop_waiting(next);
    grant(table, turn, next, &next->wish);
    wake(next);
}

static bool expire(TurnTable *table, Turn *turn, uint64_t now)
{
    if (!turn || turn->taker || now < turn->expires_at)
        return false;
    count(&table->counts->expired);
    if (turn->waiter_count == 1 && turn->waiters->client->id == turn->client)
        turn->waiters->client->lone_waits += turn->waiters->client->lone_waits < MOST_LONE_WAITS;
    end_turn(table, turn);
    return true;
}

void turn_table_free(TurnTable *table)
{
    while (expire(table, table->loose, UINT64_MAX))
        continue;
    pthread_mutex_destroy(&table->mutex);
}

void turn_table_join(TurnTable *table, TurnTaker *taker, uint64_t client)
{
    pthread_mutex_lock(&table->mutex);
    HASH_FIND(hh, table->clients, &client, sizeof client, taker->client);
    if (!taker->client) {
        taker->client = ALLOC(TurnClient);
        taker->client->id = client;
        HASH_ADD(hh, table->clients, id, sizeof client, taker->client);
    }
    taker->client->connections++;
    pthread_mutex_unlock(&table->mutex);
}

/* The holder waits for a turn that the taker has, perhaps through others; or in the server, perhaps for a lock of the
 * taker's. */
static bool holder_waits_on(const Turn *turn, const TurnTaker *taker, const TurnRequest *request, uint64_t now)
{
    const TurnTaker *holder = turn->taker;
    for (size_t i = 0; holder && holder != taker && holder->awaited && i < LONGEST_CHAIN; i++)
        holder = holder->awaited->taker;
    uint64_t since = holder ? atomic_load_explicit(&holder->in_server_since, memory_order_relaxed) : 0;
    return holder == taker || (request->holds_locks && since && now > since + STUCK_AFTER);
}

/* Behind ten payments of half a second each, a wait would only keep a connection from other requests. */
static bool is_hopeless(const Turn *turn, const TurnTaker *taker, const TurnRequest *request)
{
    uint64_t expected = 0;
    for (const TurnTaker *ahead = turn->waiters; request->slow_gap && ahead && ahead != taker; ahead = ahead->next)
        expected += request->slow_gap;
    return expected >= request->time_left;
}

static bool is_own(const Turn *turn, const TurnTaker *taker, const TurnRequest *request)
{
    if (request->request)
        return turn->taker == taker || request->request == turn->check.request;
    return turn->taker == taker || (request->keeps_connection && turn->session == taker->session);
}

/* On a pool, the holder's act needs a connection. */
static bool takes_last_connection(const Turn *turn, const TurnTaker *taker)
{
    const TurnClient *client = taker->client;
    bool is_acting = turn->taker && turn->has_act;
    return turn->check.is_loose && !is_acting && turn->client == client->id &&
           client->waiting + 1 >= client->connections;
}

/* All go at once and read the same value, so that the first act wins and verify stops the rest. Until those acts have
 * come, nobody else reads a newer value that one of them could be taken to rest on. */
static void let_all_go(TurnTable *table, Turn *turn, uint64_t now)
{
    turn->passengers += turn->waiter_count + 1;
    turn->expires_at = now + turn->check.patience;
    if (turn->waiters)
        count_idle_turn(table, turn, 0);
    dismiss_waiters(turn, 0);
}

static void note_race(TurnClient *client)
{
    client->lone_waits -= MIN(client->lone_waits, LONE_WAITS_PER_RACE);
}

/* One request that reads a row twice looks like two on a pool, and waits for itself. A client that keeps doing so, and
 * seldom has two requests at once, waits just long enough for a crowd to show. */
static uint64_t end_of_wait(const Turn *turn, const TurnTaker *taker)
{
    const TurnClient *client = taker->client;
    bool may_be_alone = client->lone_waits >= FEWEST_LONE_WAITS && client->id == turn->client &&
                        !taker->wish.is_ruled && !taker->wish.request && !turn->passengers;
    return may_be_alone ? MIN(turn->expires_at, taker->waits_since + SHORT_WAIT) : turn->expires_at;
}

static TurnAnswer join_queue(Turn *turn, TurnTaker *taker, const TurnRequest *request, uint64_t now)
{
    if (!taker->awaited) {
        DL_APPEND(turn->waiters, taker);
        turn->waiter_count++;
        taker->client->waiting++;
        if (turn->waiter_count > 1)
            taker->client->lone_waits = 0;
        taker->awaited = turn;
        taker->wish = *request;
        taker->waits_since = now;
    }
    uint64_t review = now + MIN(REVIEW_INTERVAL, request->patience);
    return (TurnAnswer){.ask_again_at = turn->taker ? review : MIN(review, end_of_wait(turn, taker)),
                        .holder = turn->session};
}

static TurnAnswer answer(TurnTable *table, TurnTaker *taker, const TurnRequest *request, uint64_t now)
{
    for (size_t i = 0; i < SWEPT_AT_ONCE && expire(table, table->loose, now); i++)
        continue;
    if (taker->awaited && now >= end_of_wait(taker->awaited, taker))
        taker->awaited->expires_at = now;
    expire(table, find_turn(table, request), now);
    Turn *turn = find_turn(table, request);
    if (taker->is_dismissed || (!turn && atomic_load(&table->counts->open) >= MOST_TURNS))
        return (TurnAnswer){0};
    if (!turn) {
        open_turn(table, taker, request);
        return (TurnAnswer){.is_taken = true};
    }
    if (is_own(turn, taker, request)) {
        if (turn->taker == taker)
            turn->check.serial = request->serial;
        turn->expires_at = now + request->patience;
        return (TurnAnswer){.is_taken = true};
    }
    if (taker->awaited != turn)
        stop_waiting(taker);
    if (is_hopeless(turn, taker, request) || holder_waits_on(turn, taker, request, now)) {
        count(&table->counts->waits_abandoned);
        return (TurnAnswer){0};
    }
    if (taker->awaited || !takes_last_connection(turn, taker))
        return join_queue(turn, taker, request, now);
    let_all_go(table, turn, now);
    return (TurnAnswer){0};
}

TurnAnswer turn_table_ask(TurnTable *table, TurnTaker *taker, const TurnRequest *request, uint64_t now)
{
    pthread_mutex_lock(&table->mutex);
    TurnAnswer result = answer(table, taker, request, now);
    bool is_awaited = taker->awaited && taker->wish.key == request->key;
    if (!result.ask_again_at && (!result.is_taken || is_awaited))
        stop_waiting(taker);
    taker->is_dismissed = false;
    pthread_mutex_unlock(&table->mutex);
    return result;
}

void turn_table_note_race(TurnTable *table, const TurnTaker *taker)
{
    pthread_mutex_lock(&table->mutex);
    note_race(taker->client);
    pthread_mutex_unlock(&table->mutex);
}

bool turn_table_may_have(const TurnTable *table, uint64_t key)
{
    return atomic_load_explicit(&table->counts->open_by_key[key % TURN_FILTER_SLOTS], memory_order_relaxed) != 0;
}

static void claim(TurnTable *table, Turn *turn, TurnTaker *taker, const TurnRequest *act)
{
    bool is_its_act = turn->check.request ? turn->check.request == act->request : turn->client == taker->client->id;
    if (turn->taker ? turn->taker != taker : !is_its_act)
        return;
    turn->has_act = true;
    if (turn->waiters)
        note_race(taker->client);
    if (!turn->taker && turn->passengers) {
        turn->passengers--;
        code_path_count_useful_turn(table->stats, turn->check.path);
        return;
    }
    if (!turn->taker && turn->waiters && turn->session == taker->session)
        code_path_count_kept(table->stats, turn->check.path);
    turn->check.serial = act->serial;
    unlink_turn(table, turn);
    attach(turn, taker);
}

void turn_table_claim(TurnTable *table, TurnTaker *taker, const TurnRequest *act)
{
    pthread_mutex_lock(&table->mutex);
    const TurnsOfKey *of_key = find_key(table, act->key);
    for (Turn *turn = of_key ? of_key->lanes : NULL; turn; turn = turn->next_lane)
        claim(table, turn, taker, act);
    pthread_mutex_unlock(&table->mutex);
}

void turn_table_hand_on(TurnTable *table, TurnTaker *taker, uint64_t serial, uint64_t lane)
{
    pthread_mutex_lock(&table->mutex);
    Turn *turn = NULL, *next = NULL;
    DL_FOREACH_SAFE (taker->held, turn, next) {
        if (turn->check.serial != serial || turn->check.lane != lane)
            continue;
        turn->has_act = true;
        end_turn(table, turn);
    }
    pthread_mutex_unlock(&table->mutex);
}

static void finish_turns(TurnTable *table, TurnTaker *taker, uint64_t first, uint64_t last, bool has_committed,
                         uint64_t now)
{
    Turn *turn = NULL, *next = NULL;
    DL_FOREACH_SAFE (taker->held, turn, next) {
        if (turn->check.serial < first || turn->check.serial > last)
            continue;
        if (!has_committed || !turn->check.is_loose || turn->has_act) {
            end_turn(table, turn);
            continue;
        }
        unlink_turn(table, turn);
        turn->taker = NULL;
        turn->expires_at = now + turn->check.patience;
        DL_APPEND(table->loose, turn);
    }
}

bool turn_table_finish(TurnTable *table, TurnTaker *taker, uint64_t serial, bool has_committed, uint64_t now)
{
    pthread_mutex_lock(&table->mutex);
    finish_turns(table, taker, 0, serial, has_committed, now);
    bool has_more = taker->held || taker->awaited;
    pthread_mutex_unlock(&table->mutex);
    return has_more;
}

void turn_table_withdraw(TurnTable *table, TurnTaker *taker, uint64_t serial)
{
    pthread_mutex_lock(&table->mutex);
    stop_waiting(taker);
    taker->is_dismissed = false;
    finish_turns(table, taker, serial, UINT64_MAX, false, 0);
    pthread_mutex_unlock(&table->mutex);
}

void turn_table_leave(TurnTable *table, TurnTaker *taker)
{
    turn_table_withdraw(table, taker, 0);
    pthread_mutex_lock(&table->mutex);
    if (!--taker->client->connections) {
        HASH_DELETE(hh, table->clients, taker->client);
        free(taker->client);
    }
    pthread_mutex_unlock(&table->mutex);
}
