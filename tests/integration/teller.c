#include "tests/integration/teller.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* In these, a and b are accounts, and n is the other unique key of a. A move adds d to a and e to b, which makes them
 * x and y as far as the teller knows; o is what it takes a to hold now, and v is a version. */

/* One column is the balance of a; two are an account and its balance. */
static const char *const READS[] = {
    "SELECT balance FROM accounts WHERE id = $a",
    "SELECT balance FROM accounts WHERE number = $n",
    "SELECT id, balance FROM accounts WHERE id = $a",
    "SELECT t.id, t.balance FROM public.accounts AS t WHERE t.id = $a LIMIT 1",
    "SELECT id, balance FROM accounts WHERE id IN ($b, $a)",
    "SELECT id, balance FROM accounts WHERE id = ANY ('{#a,#b}')",
    "SELECT id, balance FROM accounts",
    "SELECT holder, funds FROM holdings WHERE holder = $a",
    "SELECT a.id, a.balance FROM accounts a JOIN accounts b ON b.id = $b WHERE a.id = $a",
    "WITH one AS (SELECT * FROM accounts WHERE id = $a) SELECT id, balance FROM one",
    "SELECT balance + 0 FROM accounts WHERE id = $a",
};

static const char *const LOCKING_READS[] = {
    "SELECT balance FROM accounts WHERE id = $a FOR UPDATE",
    "SELECT id, balance FROM accounts WHERE id = $a FOR SHARE",
    "SELECT id, balance FROM accounts WHERE id = $a FOR KEY SHARE",
    "SELECT id, balance FROM accounts WHERE id IN ($a, $b) ORDER BY id FOR NO KEY UPDATE",
    "SELECT id, balance FROM accounts WHERE id IN ($a, $b) FOR UPDATE SKIP LOCKED",
    "SELECT id, balance FROM accounts WHERE number = $n FOR UPDATE NOWAIT",
    "SELECT a.id, a.balance FROM accounts a JOIN accounts b ON b.id = $b WHERE a.id = $a FOR UPDATE OF b",
};

/* A lock that comes after the read protects nothing. */
static const char *const BARE_LOCKS[] = {
    "SELECT 1 FROM accounts WHERE id = $a FOR UPDATE",
    "SELECT id FROM accounts WHERE id IN ($a, $b) ORDER BY id FOR UPDATE",
    "UPDATE accounts SET note = 'seen' WHERE id = $a",
};

static const char *const BEGINNINGS[] = {
    "BEGIN",
    "BEGIN",
    "START TRANSACTION",
    "BEGIN ISOLATION LEVEL READ COMMITTED",
    "BEGIN ISOLATION LEVEL REPEATABLE READ",
    "BEGIN ISOLATION LEVEL SERIALIZABLE",
};

typedef enum { OVERWRITES = 1, MOVES_BOTH = 2, MAY_MISS = 4, RETURNS = 8 } Trait;

/* A change of the version, if there is one, goes between the two parts. */
typedef struct {
    const char *assignment;
    const char *rest;
    unsigned traits;
} Move;

static const Move MOVES[] = {
    {"UPDATE accounts SET balance = $x", "WHERE id = $a", OVERWRITES},
    {"UPDATE accounts SET balance = $x", "WHERE id = $a", OVERWRITES},
    {"UPDATE accounts SET note = 'paid', balance = $x::bigint", "WHERE number = $n", OVERWRITES},
    {"UPDATE accounts SET balance = $x", "WHERE id = $a RETURNING id, balance", OVERWRITES | RETURNS},
    {"UPDATE accounts SET balance = $x", "WHERE id = $a AND balance = $o", OVERWRITES | MAY_MISS},
    {"UPDATE accounts SET balance = $x", "WHERE id = $a AND balance <> $x", OVERWRITES | MAY_MISS},
    {"WITH paid AS (UPDATE accounts SET balance = $x", "WHERE id = $a RETURNING id) SELECT id FROM paid", OVERWRITES},
    {"INSERT INTO accounts (id, number, balance) VALUES ($a, $n, $x) ON CONFLICT (id) DO UPDATE "
     "SET balance = EXCLUDED.balance",
     "", OVERWRITES},
    {"MERGE INTO accounts USING (SELECT 1) AS one ON id = $a WHEN MATCHED THEN UPDATE SET balance = $x", "",
     OVERWRITES},
    {"UPDATE accounts SET balance = CASE id WHEN $a THEN $x::bigint ELSE $y::bigint END", "WHERE id IN ($a, $b)",
     OVERWRITES | MOVES_BOTH},
    {"UPDATE accounts SET balance = new.balance",
     "FROM (VALUES ($a::bigint, $x::bigint), ($b, $y)) AS new (id, balance) WHERE accounts.id = new.id",
     OVERWRITES | MOVES_BOTH},
    {"INSERT INTO accounts (id, balance) VALUES ($a, $x), ($b, $y) ON CONFLICT (id) DO UPDATE "
     "SET balance = EXCLUDED.balance",
     "", OVERWRITES | MOVES_BOTH},
    {"UPDATE accounts SET balance = balance + $d", "WHERE id = $a", 0},
    {"UPDATE accounts SET balance = balance + $d", "WHERE id = $a AND balance > -1000000000000000", MAY_MISS},
    {"UPDATE accounts SET balance = balance + $d", "WHERE id = $a RETURNING id, balance", RETURNS},
    {"UPDATE accounts SET balance = balance + CASE id WHEN $a THEN $d::bigint ELSE $e::bigint END",
     "WHERE id IN ($a, $b)", MOVES_BOTH},
    {"INSERT INTO accounts (id, balance) VALUES ($a, $d) ON CONFLICT (id) DO UPDATE "
     "SET balance = accounts.balance + EXCLUDED.balance",
     "", 0},
};

static const Move VERSIONED_MOVE = {"UPDATE accounts SET balance = $x", "WHERE id = $a AND version = $v",
                                    OVERWRITES | MAY_MISS};

static const char CONFLICTS[] = "40001 40P01 55P03 LG001 LG003";
static const char OUTAGES[] = "closed 57P01 57P02 57P03 08006";

static bool is_connected(const Courier *courier)
{
    return PQstatus(courier->connection) == CONNECTION_OK;
}

static bool met_outage(const Courier *courier)
{
    return *courier->sqlstate && strstr(OUTAGES, courier->sqlstate);
}

static bool deliver(Teller *teller)
{
    Courier *courier = teller->courier;
    if (courier_deliver(courier))
        return true;
    bool is_expected = strstr(CONFLICTS, courier->sqlstate) || (teller->branch.is_stormy && met_outage(courier));
    if (!is_expected && !teller->complaint.length)
        buffer_printf(&teller->complaint, "the error %s in:\n%s", courier->sqlstate,
                      buffer_string(&courier->transcript));
    teller->tally.failed++;
    return false;
}

static bool ask(Teller *teller, const char *sql, const Values *values)
{
    courier_add(teller->courier, sql, values);
    return deliver(teller);
}

static void learn(Teller *teller, const Values *values)
{
    const Courier *courier = teller->courier;
    int balance_at = PQnfields(courier->last) > 1;
    for (int row = 0; row < PQntuples(courier->last); row++) {
        long account = balance_at ? courier_number(courier, row, 0) : VALUE(*values, 'a');
        teller->known.of[account] = courier_number(courier, row, balance_at) - teller->pending.of[account];
    }
}

static bool read_with(Teller *teller, const char *sql, const Values *values)
{
    if (!ask(teller, sql, values))
        return false;
    learn(teller, values);
    usleep((useconds_t)dice_roll(&teller->dice, 1000));
    return true;
}

static Values choose_accounts(Teller *teller)
{
    Values values = {{0}};
    long account = VALUE(values, 'a') = 1 + dice_roll(&teller->dice, ACCOUNTS);
    VALUE(values, 'b') = 1 + (account + dice_roll(&teller->dice, ACCOUNTS - 1)) % ACCOUNTS;
    VALUE(values, 'n') = 100 + account;
    return values;
}

/* Amounts are large, so that two faults do not cancel out. */
static void choose_amounts(Teller *teller, Values *values)
{
    long a = VALUE(*values, 'a');
    long b = VALUE(*values, 'b');
    VALUE(*values, 'd') = (dice_roll(&teller->dice, 2000000) - 1000000L) * AMOUNT_STEP + 1;
    VALUE(*values, 'e') = (dice_roll(&teller->dice, 2000000) - 1000000L) * AMOUNT_STEP + 1;
    VALUE(*values, 'o') = teller->known.of[a] + teller->pending.of[a];
    VALUE(*values, 'x') = VALUE(*values, 'o') + VALUE(*values, 'd');
    VALUE(*values, 'y') = teller->known.of[b] + teller->pending.of[b] + VALUE(*values, 'e');
}

/* A move that needs no answer may wait for the next batch. If that fails, the rollback takes the move back. */
static bool make_move(Teller *teller, const Move *move, Values *values)
{
    char sql[512];
    snprintf(sql, sizeof sql, "%s%s %s", move->assignment,
             teller->branch.has_version ? ", version = accounts.version + 1" : "", move->rest);
    choose_amounts(teller, values);
    courier_add(teller->courier, sql, values);
    if ((move->traits & (MAY_MISS | RETURNS)) && !deliver(teller))
        return false;
    if ((move->traits & MAY_MISS) && atoi(PQcmdTuples(teller->courier->last)) == 0)
        return true;
    teller->pending.of[VALUE(*values, 'a')] += VALUE(*values, 'd');
    teller->pending.of[VALUE(*values, 'b')] += move->traits & MOVES_BOTH ? VALUE(*values, 'e') : 0;
    teller->pending_overwrites += move->traits & OVERWRITES;
    if (move->traits & RETURNS)
        learn(teller, values);
    return true;
}

static bool read_for(Teller *teller, const Move *move, Values *values, bool may_lock)
{
    Dice *dice = &teller->dice;
    if (move == &VERSIONED_MOVE) {
        if (!read_with(teller, "SELECT id, balance, version FROM accounts WHERE id = $a", values))
            return false;
        VALUE(*values, 'v') = courier_number(teller->courier, 0, 2);
        return true;
    }
    if (dice_one_in(dice, move->traits & OVERWRITES ? 8 : 2))
        return true;
    if ((move->traits & MOVES_BOTH) && !dice_one_in(dice, 4))
        return read_with(teller, "SELECT id, balance FROM accounts WHERE id IN ($a, $b)", values);
    return read_with(teller, may_lock && dice_one_in(dice, 3) ? DICE_PICK(dice, LOCKING_READS) : DICE_PICK(dice, READS),
                     values);
}

static const Move *choose_move(Teller *teller)
{
    bool is_versioned = teller->branch.has_version && dice_one_in(&teller->dice, 4);
    return is_versioned ? &VERSIONED_MOVE : &DICE_PICK(&teller->dice, MOVES);
}

static bool play_steps(Teller *teller, Values *values, int depth);

/* What was read inside stays known after a rollback, though its lock is gone. */
static bool play_savepoint(Teller *teller, Values *values, int depth)
{
    Values level = {{depth}};
    if (!ask(teller, "SAVEPOINT level#a", &level))
        return false;
    Amounts pending = teller->pending;
    long overwrites = teller->pending_overwrites;
    if (play_steps(teller, values, depth + 1) && deliver(teller) && dice_one_in(&teller->dice, 2))
        return ask(teller, "RELEASE level#a", &level);
    teller->pending = pending;
    teller->pending_overwrites = overwrites;
    if (met_outage(teller->courier) || !ask(teller, "ROLLBACK TO level#a", &level))
        return false;
    return dice_one_in(&teller->dice, 2) || make_move(teller, &MOVES[0], values);
}

static bool play_step(Teller *teller, Values *values, int depth)
{
    Dice *dice = &teller->dice;
    if (dice_one_in(dice, 2))
        *values = choose_accounts(teller);
    if (depth < MOST_SAVEPOINTS && dice_one_in(dice, 5))
        return play_savepoint(teller, values, depth);
    const Move *move = choose_move(teller);
    if (!read_for(teller, move, values, true))
        return false;
    if (dice_one_in(dice, 8))
        courier_add(teller->courier, DICE_PICK(dice, BARE_LOCKS), values);
    return make_move(teller, move, values);
}

static bool play_steps(Teller *teller, Values *values, int depth)
{
    for (int steps = 1 + dice_roll(&teller->dice, 2); steps > 0; steps--)
        if (!play_step(teller, values, depth))
            return false;
    return true;
}

static void enter_in_books(Teller *teller)
{
    for (int account = 1; account <= ACCOUNTS; account++) {
        teller->books.of[account] += teller->pending.of[account];
        teller->known.of[account] += teller->pending.of[account];
    }
    teller->tally.committed++;
    teller->tally.overwrites += teller->pending_overwrites;
}

static bool commit(Teller *teller)
{
    courier_add(teller->courier, "INSERT INTO journal VALUES ($a)", &(Values){{++teller->ticket}});
    if (ask(teller, "COMMIT", NULL)) {
        enter_in_books(teller);
        return true;
    }
    Doubt doubt = {teller->ticket, teller->pending};
    if (met_outage(teller->courier))
        BUFFER_PUSH(&teller->doubts, doubt);
    return false;
}

static void play_transaction(Teller *teller)
{
    Values values = choose_accounts(teller);
    if (dice_one_in(&teller->dice, 6) && !read_with(teller, DICE_PICK(&teller->dice, READS), &values))
        return;
    courier_add(teller->courier, DICE_PICK(&teller->dice, BEGINNINGS), NULL);
    if (play_steps(teller, &values, 0) && !dice_one_in(&teller->dice, 10) && commit(teller))
        return;
    /* The first one may share its batch with a move that fails. */
    for (int tries = 0; tries < 2 && !met_outage(teller->courier); tries++)
        if (ask(teller, "ROLLBACK", NULL))
            return;
}

static bool borrow_connection(Teller *teller)
{
    int which = teller->branch.keeps_connection ? 0 : dice_roll(&teller->dice, 2);
    Courier *courier = teller->courier = &teller->couriers[which];
    courier->manner = (Manner)dice_roll(&teller->dice, MANNER_COUNT);
    courier->is_bundling = dice_one_in(&teller->dice, 2);
    courier->fate = teller->branch.is_stormy ? &teller->dice : NULL;
    if (is_connected(courier) && !met_outage(courier))
        return true;
    *courier->sqlstate = '\0';
    if (courier_connect(courier, DICE_PICK(&teller->dice, teller->branch.ports), "postgres"))
        return true;
    if (!teller->branch.is_stormy)
        buffer_printf(&teller->complaint, "no connection: %s", PQerrorMessage(courier->connection));
    return false;
}

static void play_without_transaction(Teller *teller)
{
    Values values = choose_accounts(teller);
    const Move *move = choose_move(teller);
    if (read_for(teller, move, &values, false) && borrow_connection(teller) && make_move(teller, move, &values) &&
        deliver(teller))
        enter_in_books(teller);
}

void teller_play(Teller *teller)
{
    teller->pending = (Amounts){{0}};
    teller->pending_overwrites = 0;
    FOR_EACH (courier, teller->couriers, COUNT_OF(teller->couriers))
        buffer_clear(&courier->transcript);
    if (!borrow_connection(teller))
        return;
    teller->tally.played++;
    if (!teller->branch.is_stormy && dice_one_in(&teller->dice, 4))
        play_without_transaction(teller);
    else
        play_transaction(teller);
}
