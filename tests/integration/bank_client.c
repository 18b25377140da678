#include "tests/integration/bank_client.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* In these, a and b are accounts, and n is the other unique key of a. A move adds d to a and e to b, which makes them
 * x and y as far as the client knows; o is what it takes a to hold now, and v is a version. */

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

static bool is_connected(const Client *session)
{
    return PQstatus(session->connection) == CONNECTION_OK;
}

static bool met_outage(const Client *session)
{
    return *session->sqlstate && strstr(OUTAGES, session->sqlstate);
}

static bool deliver(BankClient *client)
{
    Client *session = client->borrowed;
    if (client_run(session))
        return true;
    bool is_expected = strstr(CONFLICTS, session->sqlstate) || (client->branch.is_stormy && met_outage(session));
    if (!is_expected && !client->complaint.length)
        buffer_printf(&client->complaint, "the error %s in:\n%s", session->sqlstate,
                      buffer_string(&session->transcript));
    client->tally.failed++;
    return false;
}

static bool ask(BankClient *client, const char *sql, const Values *values)
{
    client_add_template(client->borrowed, sql, values);
    return deliver(client);
}

static void learn(BankClient *client, const Values *values)
{
    const Client *session = client->borrowed;
    int balance_at = PQnfields(session->last) > 1;
    for (int row = 0; row < PQntuples(session->last); row++) {
        long account = balance_at ? client_number(session, row, 0) : VALUE(*values, 'a');
        client->known.of[account] = client_number(session, row, balance_at) - client->pending.of[account];
    }
}

static bool read_with(BankClient *client, const char *sql, const Values *values)
{
    if (!ask(client, sql, values))
        return false;
    learn(client, values);
    usleep((useconds_t)dice_roll(&client->dice, 1000));
    return true;
}

static Values choose_accounts(BankClient *client)
{
    Values values = {{0}};
    long account = VALUE(values, 'a') = 1 + dice_roll(&client->dice, ACCOUNTS);
    VALUE(values, 'b') = 1 + (account + dice_roll(&client->dice, ACCOUNTS - 1)) % ACCOUNTS;
    VALUE(values, 'n') = 100 + account;
    return values;
}

/* Amounts are large, so that two faults do not cancel out. */
static void choose_amounts(BankClient *client, Values *values)
{
    long a = VALUE(*values, 'a');
    long b = VALUE(*values, 'b');
    VALUE(*values, 'd') = (dice_roll(&client->dice, 2000000) - 1000000L) * AMOUNT_STEP + 1;
    VALUE(*values, 'e') = (dice_roll(&client->dice, 2000000) - 1000000L) * AMOUNT_STEP + 1;
    VALUE(*values, 'o') = client->known.of[a] + client->pending.of[a];
    VALUE(*values, 'x') = VALUE(*values, 'o') + VALUE(*values, 'd');
    VALUE(*values, 'y') = client->known.of[b] + client->pending.of[b] + VALUE(*values, 'e');
}

/* A move that needs no answer may wait for the next batch. If that fails, the rollback takes the move back. */
static bool make_move(BankClient *client, const Move *move, Values *values)
{
    char sql[512];
    snprintf(sql, sizeof sql, "%s%s %s", move->assignment,
             client->branch.has_version ? ", version = accounts.version + 1" : "", move->rest);
    choose_amounts(client, values);
    client_add_template(client->borrowed, sql, values);
    if ((move->traits & (MAY_MISS | RETURNS)) && !deliver(client))
        return false;
    if ((move->traits & MAY_MISS) && atoi(PQcmdTuples(client->borrowed->last)) == 0)
        return true;
    client->pending.of[VALUE(*values, 'a')] += VALUE(*values, 'd');
    client->pending.of[VALUE(*values, 'b')] += move->traits & MOVES_BOTH ? VALUE(*values, 'e') : 0;
    client->pending_overwrites += move->traits & OVERWRITES;
    if (move->traits & RETURNS)
        learn(client, values);
    return true;
}

static bool read_for(BankClient *client, const Move *move, Values *values, bool may_lock)
{
    Dice *dice = &client->dice;
    if (move == &VERSIONED_MOVE) {
        if (!read_with(client, "SELECT id, balance, version FROM accounts WHERE id = $a", values))
            return false;
        VALUE(*values, 'v') = client_number(client->borrowed, 0, 2);
        return true;
    }
    if (dice_one_in(dice, move->traits & OVERWRITES ? 8 : 2))
        return true;
    if ((move->traits & MOVES_BOTH) && !dice_one_in(dice, 4))
        return read_with(client, "SELECT id, balance FROM accounts WHERE id IN ($a, $b)", values);
    return read_with(client, may_lock && dice_one_in(dice, 3) ? DICE_PICK(dice, LOCKING_READS) : DICE_PICK(dice, READS),
                     values);
}

static const Move *choose_move(BankClient *client)
{
    bool is_versioned = client->branch.has_version && dice_one_in(&client->dice, 4);
    return is_versioned ? &VERSIONED_MOVE : &DICE_PICK(&client->dice, MOVES);
}

static bool play_steps(BankClient *client, Values *values, int depth);

/* What was read inside stays known after a rollback, though its lock is gone. */
static bool play_savepoint(BankClient *client, Values *values, int depth)
{
    Values level = {{depth}};
    if (!ask(client, "SAVEPOINT level#a", &level))
        return false;
    Amounts pending = client->pending;
    long overwrites = client->pending_overwrites;
    if (play_steps(client, values, depth + 1) && deliver(client) && dice_one_in(&client->dice, 2))
        return ask(client, "RELEASE level#a", &level);
    client->pending = pending;
    client->pending_overwrites = overwrites;
    if (met_outage(client->borrowed) || !ask(client, "ROLLBACK TO level#a", &level))
        return false;
    return dice_one_in(&client->dice, 2) || make_move(client, &MOVES[0], values);
}

static bool play_step(BankClient *client, Values *values, int depth)
{
    Dice *dice = &client->dice;
    if (dice_one_in(dice, 2))
        *values = choose_accounts(client);
    if (depth < MOST_SAVEPOINTS && dice_one_in(dice, 5))
        return play_savepoint(client, values, depth);
    const Move *move = choose_move(client);
    if (!read_for(client, move, values, true))
        return false;
    if (dice_one_in(dice, 8))
        client_add_template(client->borrowed, DICE_PICK(dice, BARE_LOCKS), values);
    return make_move(client, move, values);
}

static bool play_steps(BankClient *client, Values *values, int depth)
{
    for (int steps = 1 + dice_roll(&client->dice, 2); steps > 0; steps--)
        if (!play_step(client, values, depth))
            return false;
    return true;
}

static void enter_in_books(BankClient *client)
{
    for (int account = 1; account <= ACCOUNTS; account++) {
        client->books.of[account] += client->pending.of[account];
        client->known.of[account] += client->pending.of[account];
    }
    client->tally.committed++;
    client->tally.overwrites += client->pending_overwrites;
}

static bool commit(BankClient *client)
{
    client_add_template(client->borrowed, "INSERT INTO journal VALUES ($a)", &(Values){{++client->ticket}});
    if (ask(client, "COMMIT", NULL)) {
        enter_in_books(client);
        return true;
    }
    Doubt doubt = {client->ticket, client->pending};
    if (met_outage(client->borrowed))
        BUFFER_PUSH(&client->doubts, doubt);
    return false;
}

static void play_transaction(BankClient *client)
{
    Values values = choose_accounts(client);
    if (dice_one_in(&client->dice, 6) && !read_with(client, DICE_PICK(&client->dice, READS), &values))
        return;
    client_add(client->borrowed, DICE_PICK(&client->dice, BEGINNINGS));
    if (play_steps(client, &values, 0) && !dice_one_in(&client->dice, 10) && commit(client))
        return;
    /* The first one may share its batch with a move that fails. */
    for (int tries = 0; tries < 2 && !met_outage(client->borrowed); tries++)
        if (ask(client, "ROLLBACK", NULL))
            return;
}

static bool borrow_connection(BankClient *client)
{
    int which = client->branch.keeps_connection ? 0 : dice_roll(&client->dice, 2);
    Client *session = client->borrowed = &client->pool[which];
    session->mode = (ClientMode)dice_roll(&client->dice, CLIENT_MODE_COUNT);
    session->is_bundling = dice_one_in(&client->dice, 2);
    session->fate = client->branch.is_stormy ? &client->dice : NULL;
    if (is_connected(session) && !met_outage(session))
        return true;
    *session->sqlstate = '\0';
    if (client_connect(session, DICE_PICK(&client->dice, client->branch.ports), NULL))
        return true;
    if (!client->branch.is_stormy)
        buffer_printf(&client->complaint, "no connection: %s", PQerrorMessage(session->connection));
    return false;
}

static void play_without_transaction(BankClient *client)
{
    Values values = choose_accounts(client);
    const Move *move = choose_move(client);
    if (read_for(client, move, &values, false) && borrow_connection(client) && make_move(client, move, &values) &&
        deliver(client))
        enter_in_books(client);
}

void bank_client_play(BankClient *client)
{
    client->pending = (Amounts){{0}};
    client->pending_overwrites = 0;
    FOR_EACH (session, client->pool, COUNT_OF(client->pool))
        buffer_clear(&session->transcript);
    if (!borrow_connection(client))
        return;
    client->tally.played++;
    if (!client->branch.is_stormy && dice_one_in(&client->dice, 4))
        play_without_transaction(client);
    else
        play_transaction(client);
}
