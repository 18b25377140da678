/* Which tables a schema change takes data from: DROP TABLE, DROP SCHEMA ... CASCADE, and an ALTER TABLE that drops or
 * rewrites a column, or takes a partition or child away. */
#ifndef LOCKGATE_SQL_DESTRUCTION_H
#define LOCKGATE_SQL_DESTRUCTION_H

#include "sql/analysis.h"

/* Sets `destroyed`, `renamed` and `renamed_to` in the facts. */
void destruction_read(Analysis *analysis);

#endif
