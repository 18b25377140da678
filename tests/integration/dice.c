#include "tests/integration/dice.h"

#include "base/hash.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

int dice_roll(Dice *dice, int sides)
{
    dice->state = hash_number(dice->state, 0);
    return (int)(dice->state % (uint64_t)sides);
}

bool dice_one_in(Dice *dice, int sides)
{
    return dice_roll(dice, sides) == 0;
}

Dice dice_fork(Dice *dice)
{
    return (Dice){hash_number(dice->state, 1 + (uint64_t)dice_roll(dice, INT32_MAX))};
}

static long number_in(const char *variable, long fallback)
{
    const char *text = getenv(variable);
    return text && *text ? atol(text) : fallback;
}

/* Each round keeps its ports reserved until the program ends. */
static void allow_many_ports(void)
{
    struct rlimit files;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
    files.rlim_cur = files.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &files), 0);
}

Rounds rounds_plan(const char *seconds_variable, int quick_count)
{
    Rounds rounds = {.quick_count = quick_count, .seconds = number_in(seconds_variable, 0), .started = time(NULL)};
    rounds.seed = (unsigned long)number_in("SEED", rounds.seconds ? rounds.started : 1);
    print_message("SEED=%lu\n", rounds.seed);
    allow_many_ports();
    return rounds;
}

bool rounds_next(Rounds *rounds)
{
    if (rounds->seconds ? time(NULL) - rounds->started >= rounds->seconds : rounds->played == rounds->quick_count)
        return false;
    rounds->seed += rounds->played++ > 0;
    return true;
}
