/* Boils the working model down to the facts that a shape keeps. */
#ifndef LOCKGATE_SQL_SUMMARY_H
#define LOCKGATE_SQL_SUMMARY_H

#include "sql/analysis.h"

/* summary.c */
void summary_write(Analysis *analysis);

#endif
