/* A whole database's tables, columns and foreign keys, for `init` and `check`. Any role can read them. The schema owns
 * all of it. Names are UTF-8, as rules match them; each `sql_name` is quoted for SQL. */
#ifndef LOCKGATE_CLI_DATABASE_SCHEMA_H
#define LOCKGATE_CLI_DATABASE_SCHEMA_H

#include "base/arena.h"
#include "base/hash.h"
#include "cli/database.h"

typedef struct {
    const char *name, *sql_name;
    bool is_number, is_exact_number, is_integer, is_money;
    bool is_key; /* in a unique index or a foreign key */
    bool is_generated;
    bool has_check;
} SchemaColumn;

typedef struct SchemaTable {
    uint32_t oid;
    const char *schema, *name, *sql_name;
    char kind;        /* relkind */
    bool is_built_in; /* PostgreSQL's, or an extension's */
    bool has_key, has_primary_key;
    struct SchemaTable *parent; /* the first */
    SchemaColumn *columns;
    size_t column_count;
    Buffer referenced; /* SchemaTable *: the other topmost tables that the foreign keys of its family refer to */
    UT_hash_handle hh;
} SchemaTable;

typedef struct {
    PGconn *connection; /* in a read-only transaction, with only pg_catalog on the search path */
    Arena arena;
    SchemaTable *tables; /* by schema, then name */
    size_t table_count;
    SchemaTable *by_oid;
} Schema;

/* `url` as for database_connect(). False if it failed, and has said why. Free it either way. */
MUST_CHECK bool schema_read(Schema *schema, const char *url);
void schema_free(Schema *schema);

/* By the text of its OID; NULL if there is none. */
SchemaTable *schema_table(const Schema *schema, const char *oid);
/* As a rule names it; NULL if there is none. */
const SchemaColumn *schema_column(const SchemaTable *table, const char *name);

#endif
