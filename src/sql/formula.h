/* From an assigned expression to its Formula. */
#ifndef LOCKGATE_SQL_FORMULA_H
#define LOCKGATE_SQL_FORMULA_H

#include "sql/analysis.h"

/* Reads an expression that is assigned to a column of the target. */
Formula formula_read(Analysis *analysis, Level *level, const WriteTarget *target, const char *column, Node *expression);
/* The same for a value that has been read already. */
Formula formula_of_value(Analysis *analysis, const WriteTarget *target, const char *column, ColumnReference *value);
/* The target's column that an expression is, under any casts; NULL if it is something else. */
const char *formula_column(Analysis *analysis, Level *level, const WriteTarget *target, Node *expression);
/* One of two that a test which is not known chooses between. */
Formula formula_either(Analysis *analysis, Formula first, Formula second);

#endif
