/* The clauses by which a statement finds its rows, as text that can be run again. The tree locates only some tokens, so
 * the clauses are found in the text. */
#ifndef LOCKGATE_SQL_FILTER_H
#define LOCKGATE_SQL_FILTER_H

#include "sql/analysis.h"

FilterMark filter_mark(const Analysis *analysis);
void filter_keep_select(Analysis *analysis, Level *level, const Node *select, FilterMark mark);
/* `joined` is the statement's FROM or USING list, and `keyword` which of the two. */
void filter_keep_write(Analysis *analysis, WriteTarget *target, const Node *statement, const Node *joined,
                       const char *keyword, FilterMark mark);
void filter_keep_upsert(Analysis *analysis, WriteTarget *target, const Node *conflict, FilterMark mark);
void filter_keep_merge(Analysis *analysis, WriteTarget *target, const Node *merge, FilterMark mark);
/* The expression of an item of SET. */
Clause filter_keep_assigned(Analysis *analysis, const Node *item);
/* Notes that this CTE of the statement, like all before it, can be run again. */
void filter_extend_with(Analysis *analysis, const Node *definition);

#endif
