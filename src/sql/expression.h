/* What an expression names and calls. */
#ifndef LOCKGATE_SQL_EXPRESSION_H
#define LOCKGATE_SQL_EXPRESSION_H

#include "sql/analysis.h"

/* Reads the subqueries and calls in any part of a tree, and adds the columns that it names to `value`'s sources. */
void expression_collect(Analysis *analysis, Level *level, Node *node, ColumnReference *value);
ColumnReference *expression_read(Analysis *analysis, Level *level, Node *node);
bool expression_is_cast_to_text(const Node *expression);
/* Records a FuncCall whose arguments the caller reads. */
void expression_note_call(Analysis *analysis, Level *level, const Node *call);
/* Reads a SubLink's query, but not its left side. */
Level *expression_read_subquery(Analysis *analysis, Level *level, const Node *sub_link, ColumnReference *value);
/* Reads a condition of which nothing is learnt but the columns that it tests. */
ColumnReference *expression_test(Analysis *analysis, Level *level, Node *node);
/* The name of an A_Expr's operator; "" if it has none, or one of another schema than pg_catalog. */
const char *expression_operator(const Node *names);
/* Whether the server makes up the value of this FuncCall, as of now() or nextval(). */
bool expression_is_made_by_server(const Node *call);

#endif
