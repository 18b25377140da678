/* Under which keys a statement can be a check or an act: a unique key, a column that it tests for equality or sets, or
 * the whole table. */
#ifndef LOCKGATE_PLAN_TURN_KEYS_H
#define LOCKGATE_PLAN_TURN_KEYS_H

#include "plan/operands.h"

enum { MOST_CHECK_KEYS = 3 };

typedef struct TurnKey {
    KeyColumns columns;   /* none: the whole table */
    const Match *matches; /* that give its values */
    size_t match_count;
    bool is_unique;
    bool is_serialized; /* serialize_by names it */
} TurnKey;

/* Fills in the targets' turn keys. A read's come best first. */
void turn_keys_plan(Plan *plan, const Facts *facts);
/* The ids of the key's values. For the whole table there is one. */
Rows turn_key_values(const TurnKey *key, const Arguments *arguments);
/* Whether serialize_by names this column; with NULL, the whole table. */
bool turn_keys_is_serialized(const Target *target, const Column *column);

static inline uint64_t column_bit(const Column *column)
{
    return UINT64_C(1) << column->id % 64;
}

#endif
