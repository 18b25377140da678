/* Rewrite rules, and what a view's definition says of the relations under it. The definition is read in the server's
 * encoding, and its names are matched with the view's dependencies: the role may be unable to name those itself. */
#ifndef LOCKGATE_CATALOG_VIEW_H
#define LOCKGATE_CATALOG_VIEW_H

#include "catalog/relation.h"

/* The part of that for a view. */
void relation_read_view(RelationSet *set, Relation *relation, const Spelling *spelling, const json_t *answer);

#endif
