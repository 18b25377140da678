/* The statements that a bank client chooses from, in families.
 *
 * In them, a and b are accounts. Account a has the number n, the card c, the holder h, and the slot s in region r; b
 * has the card k and the holder i. No key makes a holder unique, though it is. Accounts from 1000 up are dormant. A
 * move adds d to a and e to b, which makes them x and y as far as the client knows; o is what it takes a to hold now,
 * and v is a version. */
#ifndef LOCKGATE_TESTS_BANK_FORMS_H
#define LOCKGATE_TESTS_BANK_FORMS_H

#include <stddef.h>

typedef enum { OVERWRITES = 1, MOVES_BOTH = 2, MAY_MISS = 4, RETURNS = 8 } MoveTrait;

/* A change of the version, if there is one, goes between the two parts. */
typedef struct {
    const char *assignment;
    const char *rest;
    unsigned traits;
} Move;

typedef struct {
    const char *const *items;
    size_t count;
} Spellings;

/* A result of one column is the balance of a; one of two is accounts and their balances. */
typedef struct {
    const char *name;
    Spellings reads;
    Spellings locking_reads;
    Spellings other_reads; /* protected reads that leave out a, and so do not cover it */
    Spellings bare_locks;  /* these show no balance, so a read made before them stays unprotected */
    const Move *moves;
    size_t move_count;
} BankForms;

enum { BANK_FAMILIES = 5 };
/* The first is the plain one. Its first move overwrites a by its id. */
extern const BankForms BANK_FORMS[BANK_FAMILIES];

#endif
