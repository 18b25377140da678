/* Seeded chance for the generated tests, and how long they run. */
#ifndef LOCKGATE_TESTS_DICE_H
#define LOCKGATE_TESTS_DICE_H

#include "tests/support/basics.h"

typedef struct {
    uint64_t state;
} Dice;

/* From 0 to sides - 1. */
int dice_roll(Dice *dice, int sides);
bool dice_one_in(Dice *dice, int sides);
/* Dice for another thread. */
Dice dice_fork(Dice *dice);
#define DICE_PICK(dice, array) ((array)[dice_roll((dice), (int)COUNT_OF(array))])

/* A run plays rounds with consecutive seeds, from SEED on. A quick run plays a fixed number, from 1 by default. If the
 * variable that `seconds_variable` names is set, rounds go on for that long, by default from a seed that is new. */
typedef struct {
    unsigned long seed; /* of the round in play */
    int played;
    int quick_count;
    long seconds;
    long started;
} Rounds;

Rounds rounds_plan(const char *seconds_variable, int quick_count);
/* Moves to the next round, if there is one. */
bool rounds_next(Rounds *rounds);

#endif
