/* The demo's shop. Each buyer reads the stock, thinks, and writes back what it read less a pair: a lost update. */
#ifndef LOCKGATE_CLI_DEMO_RACE_H
#define LOCKGATE_CLI_DEMO_RACE_H

#include "base/alloc.h"

#include <libpq-fe.h>

enum { DEMO_BUYERS = 10, DEMO_STOCK = 10, DEMO_PAIR = 2 };

/* Borrows both. */
typedef struct {
    PGconn *owner;
    const char *schema; /* needs no quoting */
} DemoShop;

typedef struct {
    long orders, stock; /* as the tables have them afterwards */
    long turned_away;   /* buyers who found it sold out */
    long retries;       /* after a serialization failure */
} DemoOutcome;

/* Each gives false if it failed, and has said why. */
MUST_CHECK bool demo_shop_create(const DemoShop *shop);
MUST_CHECK bool demo_shop_remove(const DemoShop *shop);
/* Restocks, and lets DEMO_BUYERS connections buy at once. */
MUST_CHECK bool demo_shop_race(const DemoShop *shop, PGconn *const *connections, bool in_transaction,
                               DemoOutcome *outcome);

#endif
