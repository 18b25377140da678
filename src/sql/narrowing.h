/* Carries what is known of some columns' values along equalities, out of subqueries and into them, to the tables. */
#ifndef LOCKGATE_SQL_NARROWING_H
#define LOCKGATE_SQL_NARROWING_H

#include "sql/analysis.h"

/* Its height is 0 if the budget is spent. */
Tuples *tuples_new(Analysis *analysis, size_t width, size_t height);
/* The level's own column that a value is exactly, or NULL. */
ColumnReference *narrowing_own_column(Analysis *analysis, const Level *level, ColumnReference *value);
void narrowing_equate(Analysis *analysis, Level *level, ColumnReference *left, ColumnReference *right, bool has_cast);
/* Adds to the relation's level what its inner level knows of its columns. */
void narrowing_import(Analysis *analysis, ScopeRelation *relation);
/* Turns what the level knows into conditions of the tables below it. */
void narrowing_solve(Analysis *analysis, Level *level);

#endif
