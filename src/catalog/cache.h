/* How a finished lookup fills the cache. Inside the catalog only. */
#ifndef LOCKGATE_CATALOG_CACHE_H
#define LOCKGATE_CATALOG_CACHE_H

#include "catalog/stamp.h"

uint64_t catalog_hash_name(uint64_t seed, const CatalogName *name);
/* Takes over the reference to `table`, which may be NULL. A doubtful answer expires at once. */
void catalog_store(Catalog *catalog, const CatalogView *view, const CatalogName *name, const Table *table,
                   Volatility volatility, bool is_doubtful);
/* Of the view's database; NULL if it has none. Borrowed until the next call. */
Stamp *catalog_stamp(Catalog *catalog, const CatalogView *view);
/* The answer that was just stored holds for as long as its database's stamp stays in this epoch. */
void catalog_tie_to_stamp(Catalog *catalog, const CatalogView *view, const CatalogName *name, uint64_t epoch);
/* Drops the least recently used answers until the rest fit, but never the latest `spared`. */
void catalog_trim(Catalog *catalog, size_t spared);

#endif
