/* The parts of a condition that pin columns to constants or to each other. */
#ifndef LOCKGATE_SQL_PREDICATE_H
#define LOCKGATE_SQL_PREDICATE_H

#include "sql/analysis.h"

/* Reads a WHERE or an inner join's ON into the level's tuples and equalities. */
void predicate_read(Analysis *analysis, Level *level, Node *condition);

#endif
