#include "tests/integration/bank_client.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

static const char *const BEGINNINGS[] = {
    "BEGIN",
    "BEGIN",
    "START TRANSACTION",
    "BEGIN ISOLATION LEVEL READ COMMITTED",
    "BEGIN ISOLATION LEVEL REPEATABLE READ",
    "BEGIN ISOLATION LEVEL SERIALIZABLE",
};

static const Move VERSIONED_MOVE = {"UPDATE accounts SET balance = $x", "WHERE id = $a AND version = $v",
                                    OVERWRITES | MAY_MISS};

static const Move MERGED_MOVES[] = {
    {"UPDATE accounts SET balance = $x", "WHERE id = $a", OVERWRITES},
    {"UPDATE accounts SET balance = $x", "WHERE id = $a RETURNING id, balance", OVERWRITES | RETURNS},
    {"UPDATE accounts SET balance = $x::bigint", "WHERE id = $a RETURNING id, balance", OVERWRITES | RETURNS},
    {"UPDATE accounts SET balance = CASE id WHEN $a THEN $x::bigint WHEN $b THEN $y::bigint END",
     "WHERE id IN ($a, $b)", OVERWRITES | MOVES_BOTH},
};

static const char CONFLICTS[] = "40001 40P01 55P03 LG001 LG003";
static const char OUTAGES[] = "closed 57P01 57P02 57P03 08006";

/* The branch's family, mixed with the plain one. */
static const BankForms *choose_forms(BankClient *client)
{
    return &BANK_FORMS[dice_one_in(&client->dice, 3) ? 0 : client->branch.family];
}

static const char *choose_from(BankClient *client, Spellings spellings)
{
    return spellings.items[dice_roll(&client->dice, (int)spellings.count)];
}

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

static void add(BankClient *client, const char *sql, const Values *values)
{
    char tagged[1024];
    snprintf(tagged, sizeof tagged, "%s /*request_id='%" PRIx64 "'*/", sql, client->request);
    client_add_template(client->borrowed, client->branch.has_tags ? tagged : sql, values);
}

static bool ask(BankClient *client, const char *sql, const Values *values)
{
    add(client, sql, values);
    return deliver(client);
}

static void learn(BankClient *client, const Values *values)
{
    const Client *session = client->borrowed;
    int balance_at = PQnfields(session->last) > 1;
    for (int row = 0; row < PQntuples(session->last); row++) {
        long account = balance_at ? client_number(session, row, 0) : VALUE(*values, 'a');
        if (account <= ACCOUNTS)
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
    VALUE(values, 'c') = 200 + account;
    VALUE(values, 'k') = 200 + VALUE(values, 'b');
    VALUE(values, 'h') = 300 + account;
    VALUE(values, 'i') = 300 + VALUE(values, 'b');
    VALUE(values, 'r') = account % 2;
    VALUE(values, 's') = account / 2;
    return values;
}

/* Amounts are large, so that two faults do not cancel out. Where there is a floor, only an overwrite withdraws, and
 * often all that the client takes the account to hold. */
static long choose_amount(BankClient *client, const Move *move, long account)
{
    long steps = dice_roll(&client->dice, 2000000) - 1000000L;
    long held = client->known.of[account] + client->pending.of[account];
    long lowest = move->traits & OVERWRITES ? -held / AMOUNT_STEP + (held < 0) : 0;
    return (client->branch.merges ? MAX(steps, lowest) : steps) * AMOUNT_STEP + 1;
}

static void choose_amounts(BankClient *client, const Move *move, Values *values)
{
    long a = VALUE(*values, 'a');
    long b = VALUE(*values, 'b');
    VALUE(*values, 'd') = choose_amount(client, move, a);
    VALUE(*values, 'e') = choose_amount(client, move, b);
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
    choose_amounts(client, move, values);
    add(client, sql, values);
    if ((move->traits & (MAY_MISS | RETURNS)) && !deliver(client))
        return false;
    if ((move->traits & MAY_MISS) && atoi(PQcmdTuples(client->borrowed->last)) == 0)
        return true;
    client->pending.of[VALUE(*values, 'a')] += VALUE(*values, 'd');
    client->pending.of[VALUE(*values, 'b')] += move->traits & MOVES_BOTH ? VALUE(*values, 'e') : 0;
    client->pending_overwrites += move->traits & OVERWRITES;
    if (!(move->traits & RETURNS))
        return true;
    learn(client, values);
    if (move->traits & OVERWRITES)
        client->tally.merged[client->setting] += client_number(client->borrowed, 0, 1) != VALUE(*values, 'x');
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
    const BankForms *forms = choose_forms(client);
    bool locks = may_lock && dice_one_in(dice, 3);
    return read_with(client, choose_from(client, locks ? forms->locking_reads : forms->reads), values);
}

static const Move *choose_move(BankClient *client)
{
    bool is_versioned = client->branch.has_version && dice_one_in(&client->dice, 4);
    if (client->branch.merges && dice_one_in(&client->dice, 2))
        return &DICE_PICK(&client->dice, MERGED_MOVES);
    const BankForms *forms = choose_forms(client);
    return is_versioned ? &VERSIONED_MOVE : &forms->moves[dice_roll(&client->dice, (int)forms->move_count)];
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
    return dice_one_in(&client->dice, 2) || make_move(client, BANK_FORMS[0].moves, values);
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
    if (dice_one_in(dice, 4) && !read_with(client, choose_from(client, choose_forms(client)->other_reads), values))
        return false;
    if (dice_one_in(dice, 6))
        add(client, choose_from(client, choose_forms(client)->bare_locks), values);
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
    add(client, "INSERT INTO journal VALUES ($a)", &(Values){{++client->ticket}});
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
    if (dice_one_in(&client->dice, 6) && !read_with(client, choose_from(client, choose_forms(client)->reads), &values))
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
    /* A blind write makes the connections of one application look like a pool, where `verify` is only best effort. */
    char keywords[48] = "";
    if (client->branch.keeps_connection)
        (void)snprintf(keywords, sizeof keywords, "application_name=%" PRIx64, client->name);
    if (client_connect(session, DICE_PICK(&client->dice, client->branch.ports), keywords))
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
    client->request = client->dice.state;
    if (!client->branch.is_stormy && dice_one_in(&client->dice, client->branch.merges ? 2 : 4)) {
        client->setting = client->branch.has_tags ? BY_TAG : ON_KEPT_CONNECTION;
        play_without_transaction(client);
    } else {
        client->setting = IN_TRANSACTION;
        play_transaction(client);
    }
}
