/* From an expression back to the slot that holds its value. */
#ifndef LOCKGATE_SQL_OPERAND_H
#define LOCKGATE_SQL_OPERAND_H

#include "sql/analysis.h"

/* operand.c */
Node *operand_strip_casts(Node *expression);
/* Operand.cast of what has the cast `inner`, and stands inside the casts of this expression. */
const char *operand_cast(Analysis *analysis, Node *expression, const char *inner);
Operand operand_read(Analysis *analysis, Node *expression);
/* An operand that stands for the elements of an array. */
Operand operand_read_elements(Analysis *analysis, Node *array);
Operand *operand_read_all(Analysis *analysis, Node *expressions);
/* The FuncCall's name, if it may be a built-in's; otherwise "". */
const char *operand_builtin_name(const Node *call);

#endif
