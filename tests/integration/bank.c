#include "tests/integration/bank.h"

#include "tests/support/db.h"

#include <stdlib.h>
#include <unistd.h>

static const long TICKETS_EACH = 1000000000;

void bank_create_tables(PGconn *admin)
{
    db_run(admin, "CREATE TABLE accounts (id bigint PRIMARY KEY, number bigint UNIQUE, balance bigint NOT NULL,"
                  "                       version bigint NOT NULL DEFAULT 0, note text,"
                  "                       holder bigint, region bigint, slot bigint, UNIQUE (region, slot));"
                  "CREATE TABLE cards (id bigint PRIMARY KEY, account bigint);"
                  "CREATE VIEW holdings AS SELECT id AS holder, balance AS funds FROM accounts;"
                  "CREATE TABLE journal (ticket bigint PRIMARY KEY);"
                  "CREATE FUNCTION trip() RETURNS trigger LANGUAGE plpgsql AS"
                  "    $$ BEGIN RAISE 'this overwrote %% in account %%', OLD.balance, OLD.id; END $$");
}

void bank_set_tripwire(PGconn *admin, bool is_wanted)
{
    db_run(admin, "DROP TRIGGER IF EXISTS tripwire ON accounts");
    if (is_wanted)
        db_run(admin,
               "CREATE TRIGGER tripwire AFTER UPDATE OF balance ON accounts FOR EACH ROW WHEN (NEW.id <= %d "
               "AND (NEW.balance - OLD.balance - 1) %% %d <> 0) EXECUTE FUNCTION trip()",
               ACCOUNTS, AMOUNT_STEP);
}

void bank_set_floor(PGconn *admin, bool is_wanted)
{
    db_run(admin, "ALTER TABLE accounts DROP CONSTRAINT IF EXISTS floor%s",
           is_wanted ? ", ADD CONSTRAINT floor CHECK (balance >= 0) NOT VALID" : "");
}

const char *bank_choose_rules(Dice *dice, Branch *branch)
{
    static const char *const STRATEGIES[] = {"auto", "pessimistic", "optimistic"};
    static const char *const ORDERS[] = {"repair", "repair, wait: 10ms", "warn", "reject"};
    branch->keeps_connection = branch->merges ? !branch->has_tags : dice_one_in(dice, 2);
    branch->has_version = dice_one_in(dice, 3);
    const char *strategy = branch->merges ? "merge" : DICE_PICK(dice, STRATEGIES);
    const char *order = DICE_PICK(dice, ORDERS);
    return formatted("strategy: %s\noutside_transaction: %s\nlock_order: {tables: [accounts], on_violation: %s}\n"
                     "tables:\n  journal: {append_only: true}\n  accounts: {guard: [balance], nowait: %s%s}\n",
                     strategy, branch->keeps_connection ? "verify" : "reject", order,
                     dice_one_in(dice, 5) ? "true" : "false", branch->has_version ? ", version: version" : "");
}

static void *work(void *argument)
{
    Desk *desk = argument;
    Bank *bank = desk->bank;
    BankClient *client = &desk->client;
    if (bank->has_one_client && desk != bank->desks)
        return NULL;
    for (long turn = 0; (bank->turns ? turn < bank->turns : !bank->is_closing) && !client->complaint.length; turn++) {
        long before = client->tally.committed;
        bank_client_play(client);
        bank->committed += client->tally.committed - before;
        usleep(bank->pause_microseconds);
    }
    if (client->complaint.length)
        bank->is_closing = true;
    FOR_EACH (session, client->pool, COUNT_OF(client->pool))
        client_close(session);
    return NULL;
}

void bank_open(Bank *bank, PGconn *admin, Dice *dice)
{
    db_run(admin,
           "TRUNCATE accounts, cards, journal;"
           "INSERT INTO accounts (id, number, balance, holder, region, slot)"
           "    SELECT n, 100 + n, 0, 300 + n, n %% 2, n / 2 FROM generate_series(1, %d) AS n;"
           "INSERT INTO cards SELECT 200 + id, id FROM accounts;"
           "INSERT INTO accounts (id, balance) SELECT 999 + n, 0 FROM generate_series(1, %d) AS n",
           ACCOUNTS, DORMANT_ACCOUNTS);
    FOR_EACH (desk, bank->desks, BANK_CLIENTS) {
        desk->bank = bank;
        desk->client = (BankClient){
            .branch = bank->branch, .dice = dice_fork(dice), .ticket = (desk - bank->desks) * TICKETS_EACH};
        desk->client.name = desk->client.dice.state;
        assert_int_equal(pthread_create(&desk->thread, NULL, work, desk), 0);
    }
}

static void add_amounts(Amounts *sum, const Amounts *more)
{
    for (int account = 1; account <= ACCOUNTS; account++)
        sum->of[account] += more->of[account];
}

static void hand_in(BankClient *client, PGconn *admin, Amounts *books, BankAudit *audit)
{
    add_amounts(books, &client->books);
    FOR_EACH (doubt, BUFFER_ITEMS(&client->doubts, Doubt), BUFFER_COUNT(&client->doubts, Doubt)) {
        audit->doubts++;
        if (atoi(db_run(admin, "SELECT count(*) FROM journal WHERE ticket = %ld", doubt->ticket))) {
            audit->doubts_committed++;
            add_amounts(books, &doubt->amounts);
        }
    }
    audit->tally.played += client->tally.played;
    audit->tally.committed += client->tally.committed;
    audit->tally.overwrites += client->tally.overwrites;
    audit->tally.failed += client->tally.failed;
    for (size_t setting = 0; setting < SETTING_COUNT; setting++)
        audit->tally.merged[setting] += client->tally.merged[setting];
    audit->vanishings += client->pool[0].vanishings + client->pool[1].vanishings;
    if (client->complaint.length)
        audit->complaint = kept(buffer_text(&client->complaint));
    buffer_free(&client->doubts);
    buffer_free(&client->complaint);
}

void bank_close(Bank *bank, PGconn *admin, BankAudit *audit)
{
    bank->is_closing = true;
    FOR_EACH (desk, bank->desks, BANK_CLIENTS)
        pthread_join(desk->thread, NULL);
    WAIT_UNTIL(atoi(db_run(admin, "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'")) == 1);
    Amounts books = {0};
    FOR_EACH (desk, bank->desks, BANK_CLIENTS)
        hand_in(&desk->client, admin, &books, audit);
    for (int account = 1; account <= ACCOUNTS; account++) {
        long balance = atol(db_run(admin, "SELECT balance FROM accounts WHERE id = %d", account));
        if (balance != books.of[account])
            audit->difference =
                formatted("account %d holds %ld, but %ld was committed", account, balance, books.of[account]);
    }
}

const char *bank_fault(const BankAudit *audit, unsigned long seed, const char *rules)
{
    const char *fault = audit->complaint ? audit->complaint : audit->difference;
    return fault ? formatted("SEED=%lu: %s\nunder the rules:\n%s", seed, fault, rules) : NULL;
}
