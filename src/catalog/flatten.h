/* Puts a Table together from a relation, the views and tables under it, its parents and its children. */
#ifndef LOCKGATE_CATALOG_FLATTEN_H
#define LOCKGATE_CATALOG_FLATTEN_H

#include "catalog/relation.h"

/* A Table of its own for a fetched relation. The caller releases it. */
const Table *relation_make_table(RelationSet *set, Relation *relation, bool has_dependents);

#endif
