/* Tells a clock reading from an amount: the latest one simply wins, so overwriting it loses nothing. */
#ifndef LOCKGATE_PLAN_CLOCK_H
#define LOCKGATE_PLAN_CLOCK_H

#include "catalog/table.h"
#include "wire/value.h"

/* A number from a day before now to a year after, in seconds, milli-, micro- or nanoseconds. */
bool clock_is_reading(Value number, Arena *arena);
/* That, or any value of a timestamp column but NULL. */
bool clock_is_written(const Column *column, Value value, Arena *arena);

#endif
