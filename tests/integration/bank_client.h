/* A careless client of a bank. It plays random transactions, many of which write back a balance that it read with no
 * lock, or long ago, or on another connection. It keeps books of what was committed. */
#ifndef LOCKGATE_TESTS_BANK_CLIENT_H
#define LOCKGATE_TESTS_BANK_CLIENT_H

#include "tests/integration/bank_forms.h"
#include "tests/integration/client.h"

enum { ACCOUNTS = 6, DORMANT_ACCOUNTS = 300, MOST_SAVEPOINTS = 3 };
/* Every amount is one more than a multiple of this, and so a sum of several is not. */
enum { AMOUNT_STEP = 1000 };

/* By account, from 1. */
typedef struct {
    long of[ACCOUNTS + 1];
} Amounts;

/* A transaction whose connection ended before the answer to its COMMIT. */
typedef struct {
    long ticket;
    Amounts amounts;
} Doubt;

/* What ties a write to its read. */
typedef enum { IN_TRANSACTION, ON_KEPT_CONNECTION, BY_TAG, SETTING_COUNT } Setting;

typedef struct {
    long played;
    long committed;
    long overwrites; /* committed ones */
    long failed;
    long merged[SETTING_COUNT]; /* overwrites whose RETURNING showed another value */
} Tally;

/* What all the clients of a history have in common. */
typedef struct {
    int ports[2];
    size_t family;         /* of BANK_FORMS */
    bool keeps_connection; /* else each transaction, and each statement outside one, borrows either connection */
    bool has_version;
    bool has_tags;  /* each turn is one request */
    bool merges;    /* under `merge`: nobody means to take a balance below zero */
    bool is_stormy; /* connections die, so every write is in a transaction with a journal row */
} Branch;

typedef struct {
    Branch branch;
    Dice dice;
    uint64_t name; /* no client of an earlier history had it */
    long ticket;   /* counts up, from where no other client's gets */
    Client pool[2];

    Amounts books;
    Buffer doubts;
    Tally tally;
    Buffer complaint; /* an answer that no history should get */

    Client *borrowed;
    Setting setting;
    uint64_t request;
    Amounts known; /* each balance as last read, with this client's commits since */
    Amounts pending;
    long pending_overwrites;
} BankClient;

/* Plays one transaction, or one request with none. */
void bank_client_play(BankClient *client);

#endif
