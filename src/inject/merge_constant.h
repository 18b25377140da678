/* The one constant of a statement that a row's column gets: its number, and how another is put in its place. */
#ifndef LOCKGATE_INJECT_MERGE_CONSTANT_H
#define LOCKGATE_INJECT_MERGE_CONSTANT_H

#include "base/decimal.h"
#include "track/case.h"

/* One column of one row that a statement assigns. */
typedef struct {
    const Case *subject;
    const TableUse *use;
    const Tracked *change;
    const RowKey *row;
} MergedCell;

typedef struct {
    const Formula *formula;
    const Constant *constant;
    ExactNumber number; /* as the column would store it */
} MergeConstant;

/* As the column would store it. False for NULL, NaN, too many digits, and rounding that cannot be foretold. */
MUST_CHECK bool merge_read_number(Value value, const Column *column, Arena *arena, ExactNumber *number);
/* False unless it can be replaced, and reaches the column as it is. */
MUST_CHECK bool merge_find_constant(const MergedCell *cell, MergeConstant *found);
/* Sets the place and the text of `replacement`. False if `number` would not reach the column as it is. */
MUST_CHECK bool merge_spell(const MergedCell *cell, const MergeConstant *old, ExactNumber number,
                            Replacement *replacement);

#endif
