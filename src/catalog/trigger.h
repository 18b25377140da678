/* What a trigger may change, from the words of its function. Most only stamp the row that fired them. */
#ifndef LOCKGATE_CATALOG_TRIGGER_H
#define LOCKGATE_CATALOG_TRIGGER_H

#include "catalog/relation.h"

/* And the part for its triggers, once its columns are read. */
void relation_read_triggers(Relation *relation, const json_t *sources);

#endif
