/* Which column a name stands for, and which tables' columns a value comes from. */
#ifndef LOCKGATE_SQL_COLUMNS_H
#define LOCKGATE_SQL_COLUMNS_H

#include "sql/analysis.h"

/* columns.c */
ColumnReference *column_new(Analysis *analysis, ScopeRelation *relation, const char *name);
ColumnReference *column_from(Analysis *analysis, ColumnReference *source, bool is_exact);
/* Adds the next of its columns, as a copy of `model` if that is not NULL. */
ColumnReference *relation_add_column(Analysis *analysis, ScopeRelation *relation, const ColumnReference *model);
/* NULL if it has none by that name. */
ColumnReference *relation_column(Analysis *analysis, ScopeRelation *relation, const char *name);
/* Among the level's relations from `first` up to `end`; NULL if none can have it. */
ColumnReference *columns_find(Analysis *analysis, Level *level, size_t first, size_t end, const char *name);
ColumnReference *columns_resolve(Analysis *analysis, Level *level, const Node *column_ref);
/* Appends what a reference that ends in `*` stands for. */
void columns_expand(Analysis *analysis, Level *level, const Node *column_ref, List *outputs);
void column_mark(Analysis *analysis, ColumnReference *column, ColumnUse use);

#endif
