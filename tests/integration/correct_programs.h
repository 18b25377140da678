/* A grammar of programs that lose no update, and so must not notice lockgate. Many of them end in PostgreSQL's own
 * errors. */
#ifndef LOCKGATE_TESTS_CORRECT_PROGRAMS_H
#define LOCKGATE_TESTS_CORRECT_PROGRAMS_H

#include "tests/integration/client.h"

typedef enum { ANYWHERE, INSIDE_TRANSACTION, OUTSIDE_TRANSACTION } Place;

/* The `basis` is sent, and only if all went well up to there, the `action` that rests on it. */
typedef struct {
    Place place;
    const char *basis[3];
    const char *action[3];
} Phrase;

/* Makes the tables anew. */
extern const char CORRECT_PROGRAMS_SCHEMA[];

const Phrase *correct_phrase(Dice *dice, bool is_in_transaction);
Values correct_values(Dice *dice);
/* NULL stands for no rules file. */
const char *correct_rules(Dice *dice);

#endif
