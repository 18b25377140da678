#include "cli/demo_race.h"

#include "base/printable.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THINKING_MS = 150, MOST_RETRIES = 100 };

typedef enum { STEP_FINE, STEP_CONFLICT, STEP_FAILED } StepState;

/* A run of statements. After the first that fails, the rest are skipped. */
typedef struct {
    PGconn *connection;
    StepState state;
} Steps;

typedef struct {
    const char *schema;
    bool in_transaction;
    atomic_int reads;
} Race;

typedef struct {
    Race *race;
    Steps steps;
    pthread_t thread;
    long retries;
    bool was_turned_away;
} Buyer;

static void complain(const char *sql, const char *cause)
{
    Buffer text = {0};
    printable_append(&text, (Text){cause, strcspn(cause, "\n")}, PRINT_TERMINAL);
    fprintf(stderr, "lockgate: the demo could not run: %s\n  %s\n", sql, buffer_string(&text));
    buffer_free(&text);
}

/* Gives the number that the statement returns, or 0. */
PRINTF_LIKE(2, 3) static long step(Steps *steps, const char *format, ...)
{
    if (steps->state != STEP_FINE)
        return 0;
    char sql[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sql, sizeof sql, format, arguments);
    va_end(arguments);

    PGresult *result = PQexec(steps->connection, sql);
    if (text_is(text_of(PQresultErrorField(result, PG_DIAG_SQLSTATE)), "40001")) {
        steps->state = STEP_CONFLICT;
    } else if (PQresultStatus(result) == PGRES_FATAL_ERROR) {
        steps->state = STEP_FAILED;
        complain(sql, PQerrorMessage(steps->connection));
    }
    long number = PQntuples(result) ? strtol(PQgetvalue(result, 0, 0), NULL, 10) : 0;
    PQclear(result);
    return number;
}

bool demo_shop_create(const DemoShop *shop)
{
    Steps steps = {.connection = shop->owner};
    step(&steps,
         "CREATE SCHEMA %s CREATE TABLE products (id int PRIMARY KEY, stock int NOT NULL) "
         "CREATE TABLE orders (quantity int NOT NULL)",
         shop->schema);
    return steps.state == STEP_FINE;
}

bool demo_shop_remove(const DemoShop *shop)
{
    Steps steps = {.connection = shop->owner};
    step(&steps, "DROP TABLE %s.orders, %s.products; DROP SCHEMA %s", shop->schema, shop->schema, shop->schema);
    return steps.state == STEP_FINE;
}

/* Until all the others have read the stock too, which they cannot if this buyer's read has locked the row. */
static void think(Race *race)
{
    for (int waited = 0; waited < THINKING_MS && race->reads < DEMO_BUYERS; waited++)
        usleep(1000);
}

static void try_to_buy(Buyer *buyer)
{
    Race *race = buyer->race;
    Steps *steps = &buyer->steps;
    if (race->in_transaction)
        step(steps, "BEGIN ISOLATION LEVEL READ COMMITTED");
    long stock = step(steps, "SELECT stock FROM %s.products WHERE id = 1", race->schema);
    race->reads++;
    buyer->was_turned_away = stock < DEMO_PAIR;
    if (!buyer->was_turned_away) {
        think(race);
        step(steps, "UPDATE %s.products SET stock = %ld WHERE id = 1", race->schema, stock - DEMO_PAIR);
        step(steps, "INSERT INTO %s.orders VALUES (%d)", race->schema, DEMO_PAIR);
    }
    if (race->in_transaction)
        step(steps, "COMMIT");
    if (PQtransactionStatus(steps->connection) == PQTRANS_INERROR)
        PQclear(PQexec(steps->connection, "ROLLBACK"));
}

static void *buy(void *argument)
{
    Buyer *buyer = argument;
    for (try_to_buy(buyer); buyer->steps.state == STEP_CONFLICT && buyer->retries < MOST_RETRIES; try_to_buy(buyer)) {
        buyer->steps.state = STEP_FINE;
        buyer->retries++;
    }
    if (buyer->steps.state == STEP_CONFLICT)
        complain("a purchase", "Every retry ended in a conflict.");
    return NULL;
}

static bool run_buyers(Race *race, PGconn *const *connections, DemoOutcome *outcome)
{
    Buyer buyers[DEMO_BUYERS];
    size_t started = 0;
    for (; started < DEMO_BUYERS; started++) {
        buyers[started] = (Buyer){.race = race, .steps.connection = connections[started]};
        if (pthread_create(&buyers[started].thread, NULL, buy, &buyers[started]) != 0) {
            complain("a buyer", "There is no thread for it.");
            break;
        }
    }
    bool have_all_finished = started == DEMO_BUYERS;
    FOR_EACH (buyer, buyers, started) {
        pthread_join(buyer->thread, NULL);
        have_all_finished &= buyer->steps.state == STEP_FINE;
        outcome->turned_away += buyer->was_turned_away;
        outcome->retries += buyer->retries;
    }
    return have_all_finished;
}

bool demo_shop_race(const DemoShop *shop, PGconn *const *connections, bool in_transaction, DemoOutcome *outcome)
{
    Race race = {.schema = shop->schema, .in_transaction = in_transaction};
    Steps owner = {.connection = shop->owner};
    *outcome = (DemoOutcome){0};
    step(&owner, "TRUNCATE %s.products, %s.orders", shop->schema, shop->schema);
    step(&owner, "INSERT INTO %s.products VALUES (1, %d)", shop->schema, DEMO_STOCK);
    if (owner.state != STEP_FINE || !run_buyers(&race, connections, outcome))
        return false;
    outcome->orders = step(&owner, "SELECT count(*) FROM %s.orders", shop->schema);
    outcome->stock = step(&owner, "SELECT stock FROM %s.products", shop->schema);
    return owner.state == STEP_FINE;
}
