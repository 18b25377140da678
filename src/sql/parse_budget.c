#include "sql/parse_budget.h"

#include "base/alloc.h"

#include <pthread.h>

static pthread_mutex_t medium_turn = PTHREAD_MUTEX_INITIALIZER, large_turn = PTHREAD_MUTEX_INITIALIZER;

static pthread_mutex_t *turn_of(size_t cost)
{
    return cost > PARSE_MEDIUM_COST ? &large_turn : &medium_turn;
}

void parse_budget_take(size_t cost)
{
    if (cost > PARSE_SMALL_COST)
        pthread_mutex_lock(turn_of(cost));
}

void parse_budget_give_back(size_t cost)
{
    if (cost <= PARSE_SMALL_COST)
        return;
    /* Each thread has a heap of its own, so the next parse could not reuse what this one has freed. */
    alloc_give_back();
    pthread_mutex_unlock(turn_of(cost));
}
