/* SELECT, VALUES and set operations. */
#ifndef LOCKGATE_SQL_QUERY_H
#define LOCKGATE_SQL_QUERY_H

#include "sql/analysis.h"

/* A wrapped SELECT, INSERT, UPDATE, DELETE or MERGE. */
Level *query_read(Analysis *analysis, Level *outer, Node *statement, bool is_first);
void query_read_outputs(Analysis *analysis, Level *level, Node *targets);

#endif
