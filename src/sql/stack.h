/* Runs a call on a stack of a chosen size, on the calling thread. A thread for each call would not do: libpg_query uses
 * up one of the process's few thread-local keys for every thread that it ever runs on. */
#ifndef LOCKGATE_SQL_STACK_H
#define LOCKGATE_SQL_STACK_H

#include "base/alloc.h"

/* All zeroes is empty. Only the part that gets used takes memory. */
typedef struct {
    char *base;
    size_t size;
} Stack;

/* False, with nothing run, if memory ran out. */
MUST_CHECK bool stack_run(Stack *stack, size_t size, void (*function)(void *argument), void *argument);
void stack_free(Stack *stack);

#endif
