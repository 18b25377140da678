/* INSERT, UPDATE, DELETE and MERGE. The target is the first relation of its level. */
#ifndef LOCKGATE_SQL_WRITE_H
#define LOCKGATE_SQL_WRITE_H

#include "sql/analysis.h"

/* write.c: each takes the statement's own node */
void write_read_insert(Analysis *analysis, Level *level, const Node *insert);
void write_read_update(Analysis *analysis, Level *level, const Node *update);
void write_read_delete(Analysis *analysis, Level *level, const Node *delete);
void write_read_merge(Analysis *analysis, Level *level, const Node *merge);

#endif
