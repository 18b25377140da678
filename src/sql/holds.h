/* What the condition of a write says of the values that its rows hold: `version = 3` is a compare-and-set, and
 * `pos < 20` a high-water mark. */
#ifndef LOCKGATE_SQL_HOLDS_H
#define LOCKGATE_SQL_HOLDS_H

#include "sql/analysis.h"

/* Adds what a condition of a write says of the target's columns to its `holds`. */
void holds_read(Analysis *analysis, Level *level, WriteTarget *target, Node *condition);

#endif
