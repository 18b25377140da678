/* One query that tells whether a database's catalog has changed at all. While it has not, every answer that was fetched
 * since the first such check holds, so a thousand tenants' tables cost one query and not a thousand. */
#ifndef LOCKGATE_CATALOG_STAMP_H
#define LOCKGATE_CATALOG_STAMP_H

#include "catalog/catalog.h"

/* It has no parameter, and gives one row of one text field. Temporary relations do not count. */
extern const char CATALOG_STAMP_SQL[];

/* What is known of one database. All zeroes: nothing. */
typedef struct {
    uint64_t database;
    uint64_t value;           /* a hash of what the latest check gave; 0: there is none */
    uint64_t epoch;           /* grows with each change of `value` */
    uint32_t newest_relation; /* the highest OID */
    uint64_t generation, checked_at, next_check_at;
    size_t size;    /* of pg_attribute, which is most of what a check reads */
    size_t answers; /* fetched in this epoch */
} Stamp;

/* Whether a check should go ahead of a lookup. If so, it counts as under way. */
bool stamp_begin_check(Stamp *stamp, const CatalogView *view);
/* `view` is that of the time when the check began. False if the field cannot be read. */
MUST_CHECK bool stamp_take(Stamp *stamp, const CatalogView *view, Text field);
/* The server refused the check. */
void stamp_fail(Stamp *stamp, const CatalogView *view);
/* Until when the answers of its epoch hold; 0 if the schema may have changed since the check. */
uint64_t stamp_expiry(const Stamp *stamp, const CatalogView *view);

#endif
