/* The cache of what names mean, and the query that fills it. It does no I/O: the caller runs the query on the client's
 * own connection and hands back the rows. A cache belongs to one thread. */
#ifndef LOCKGATE_CATALOG_CATALOG_H
#define LOCKGATE_CATALOG_CATALOG_H

#include "base/buffer.h"
#include "catalog/table.h"
#include "sql/script.h"

typedef struct Catalog Catalog;

typedef struct {
    uint64_t context;    /* a hash of all that gives a name its meaning: database, role, search_path, encoding */
    uint64_t generation; /* grows when the schema is known to have changed; older answers are not used */
    uint64_t now;        /* microseconds */
    /* A hash of the database, for stamp.h. It is 0 where the session may see another catalog than the committed one of
     * this moment, or may resolve names otherwise than `context` says. */
    uint64_t database;
} CatalogView;

enum { CATALOG_LONGEST_LIFE = 8000000 }; /* microseconds */

typedef enum { NAME_TABLE, NAME_TABLE_WITH_DEPENDENTS, NAME_FUNCTION } NameKind;

typedef struct {
    NameKind kind;
    TableName name;
} CatalogName;

/* Of the worst function that has a name. */
typedef enum {
    VOLATILITY_NONE,
    VOLATILITY_VARIES,    /* volatile, and built in or written in C */
    VOLATILITY_MAY_WRITE, /* volatile, and written in SQL or a procedural language */
} Volatility;

typedef struct {
    const Table *table;    /* borrowed until the catalog next changes; NULL if there is no such relation */
    Volatility volatility; /* NAME_FUNCTION */
    uint64_t fetched_at;
    /* Changes made past lockgate show only when it looks again, at the name or at the whole catalog: after a second,
     * and up to every eight while nothing changes. */
    uint64_t expires_at;
} CatalogAnswer;

Catalog *catalog_new(size_t byte_limit);
void catalog_free(Catalog *catalog);
/* False if the name must be looked up. An answer that has expired is still given. */
MUST_CHECK bool catalog_find(Catalog *catalog, const CatalogView *view, const CatalogName *name, CatalogAnswer *answer);
void catalog_forget(Catalog *catalog, const CatalogView *view, const CatalogName *name);

/* See lookup.h. */
typedef struct CatalogLookup CatalogLookup;

/* SQL that is true if this transaction wrote the row with that xmin: no other's row is seen while its writer runs. Its
 * subtransactions have later ids than itself. */
// clang-format off
#define CATALOG_OWN_XID "pg_catalog.pg_current_xact_id_if_assigned()::pg_catalog.text::pg_catalog.int8"
#define CATALOG_XIDS_AHEAD(xmin) \
    "pg_catalog.int8and(pg_catalog.int8mi(" xmin "::pg_catalog.text::pg_catalog.int8, " CATALOG_OWN_XID "), 4294967295)"
#define CATALOG_IS_OWN_WRITE(xmin) \
    "CASE WHEN pg_catalog.int84lt(" CATALOG_XIDS_AHEAD(xmin) ", 100000000) THEN COALESCE(pg_catalog.texteq(" \
        "pg_catalog.pg_xact_status(pg_catalog.int8pl(" CATALOG_OWN_XID ", " CATALOG_XIDS_AHEAD(xmin) ")" \
        "::pg_catalog.text::pg_catalog.xid8), 'in progress'), false) ELSE false END"
// clang-format on

#endif
