/* The items of SET. */
#ifndef LOCKGATE_SQL_ASSIGNMENT_H
#define LOCKGATE_SQL_ASSIGNMENT_H

#include "sql/analysis.h"

/* assignment.c */
void assignments_read(Analysis *analysis, Level *level, WriteTarget *target, Node *set_list);

#endif
