/* Clients at work on one set of accounts, each on a thread, and the audit of their books. The caller owns the bank. */
#ifndef LOCKGATE_TESTS_BANK_H
#define LOCKGATE_TESTS_BANK_H

#include "tests/integration/bank_client.h"

#include <pthread.h>
#include <stdatomic.h>

enum { BANK_CLIENTS = 6 };

/* For a server on which deadlocks are cheap. */
#define BANK_SERVER_SETTINGS "deadlock_timeout = 20ms\nlog_min_messages = fatal\nautovacuum = on"

typedef struct Bank Bank;

typedef struct {
    Bank *bank;
    pthread_t thread;
    BankClient client;
} Desk;

struct Bank {
    Branch branch;
    long turns; /* for each client; 0 plays until the bank closes */
    bool has_one_client;
    unsigned pause_microseconds;
    atomic_bool is_closing; /* also once a client has a complaint */
    atomic_long committed;
    Desk desks[BANK_CLIENTS];
};

typedef struct {
    Tally tally;
    long vanishings;
    long doubts;
    long doubts_committed;
    const char *complaint;  /* NULL if no client had one */
    const char *difference; /* NULL if the balances equal the books */
} BankAudit;

void bank_create_tables(PGconn *admin);
/* A trigger that fails the very statement that loses an update, so that the client's complaint shows it. */
void bank_set_tripwire(PGconn *admin, bool is_wanted);
/* A constraint that fails the statement that takes a balance below zero. */
void bank_set_floor(PGconn *admin, bool is_wanted);
/* Random rules that guard the balances, and a branch that fits them. The caller has set `merges` and `has_tags`. */
const char *bank_choose_rules(Dice *dice, Branch *branch);
/* Sets every balance to 0, and starts the clients. */
void bank_open(Bank *bank, PGconn *admin, Dice *dice);
/* Waits for the clients and their sessions to end, and adds their figures to the audit. */
void bank_close(Bank *bank, PGconn *admin, BankAudit *audit);
/* The complaint or the difference, with what it takes to play it again; NULL if there is none. */
const char *bank_fault(const BankAudit *audit, unsigned long seed, const char *rules);

#endif
