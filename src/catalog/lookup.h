/* The rounds of a lookup. The first asks for names; each later one asks, by OID, for the relations that the answers so
 * far lead to. A relation is asked for again only if more of it is wanted, so the rounds come to an end. */
#ifndef LOCKGATE_CATALOG_LOOKUP_H
#define LOCKGATE_CATALOG_LOOKUP_H

#include "catalog/catalog.h"

/* A lookup of some names. It takes one round, and one more for each layer of views, parents, subpartitions or
 * dependents:
 *
 *     while (catalog_lookup_next(lookup, &parameter))
 *         run CATALOG_LOOKUP_SQL with that text parameter; give each row's one text field to catalog_lookup_row()
 *     catalog_lookup_finish(lookup, catalog, &view)
 *
 * The query raises no error for a name that is missing or forbidden, in any role, transaction mode or server from 15
 * on. Only a name that the server cannot decode fails it, with the error that the client's own statement would get.
 * Parameter and rows are ASCII. A row grows by about 100 bytes for each partition. */
CatalogLookup *catalog_lookup_new(Dialect dialect);
/* Copies the name; a repeat is ignored. */
void catalog_lookup_add(CatalogLookup *lookup, const CatalogName *name);
/* May be called ahead of each round. True if this round is to be a check of the whole catalog instead (stamp.h): run
 * CATALOG_STAMP_SQL, and hand over its field. The names whose answers it renews are not looked up. */
bool catalog_lookup_begin(CatalogLookup *lookup, Catalog *catalog, const CatalogView *view, bool may_check);
bool catalog_lookup_is_checking(const CatalogLookup *lookup);
MUST_CHECK bool catalog_lookup_take_stamp(CatalogLookup *lookup, Catalog *catalog, const CatalogView *view, Text field);
void catalog_lookup_fail_check(Catalog *catalog, const CatalogView *view);
/* The parameter is borrowed until the next call. */
bool catalog_lookup_next(CatalogLookup *lookup, Text *parameter);
/* False if the row cannot be read, or memory is short. */
MUST_CHECK bool catalog_lookup_row(CatalogLookup *lookup, Text field);
/* Whether the session turned out to have a temporary schema, so that its answers are no other session's. */
bool catalog_lookup_saw_temporary(const CatalogLookup *lookup);
/* Afterwards catalog_find() knows every name that was added, whatever the byte limit. */
void catalog_lookup_finish(CatalogLookup *lookup, Catalog *catalog, const CatalogView *view);
void catalog_lookup_free(CatalogLookup *lookup);

#endif
