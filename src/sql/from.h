/* WITH, and the items of FROM. */
#ifndef LOCKGATE_SQL_FROM_H
#define LOCKGATE_SQL_FROM_H

#include "sql/analysis.h"

/* from.c */
void from_read_ctes(Analysis *analysis, Level *level, const Node *with);
void from_read_item(Analysis *analysis, Level *level, Node *item);
/* A relation that shows the inner level's result, with its first columns renamed. */
ScopeRelation *from_derive(Analysis *analysis, Level *level, Level *inner, Node *column_names);

#endif
