#include "cli/database_schema.h"

#include "catalog/answer.h"
#include "config/rules.h"

#include <stdlib.h>

#define USABLE_INDEX \
    "SELECT indrelid FROM pg_index WHERE indisunique AND indisvalid AND indpred IS NULL AND 0 <> ALL (indkey)"

static const char TABLES_SQL[] =
    "SELECT c.oid, nspname, relname, format('%I.%I', nspname, relname), relkind,"
    " nspname IN ('pg_catalog', 'information_schema') OR EXISTS (SELECT FROM pg_depend"
    "   WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'),"
    " EXISTS (" USABLE_INDEX " AND indrelid = c.oid), EXISTS (" USABLE_INDEX " AND indrelid = c.oid AND indisprimary),"
    " (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno LIMIT 1)"
    " FROM pg_class c JOIN pg_namespace s ON s.oid = relnamespace"
    " WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't' ORDER BY nspname, relname";

/* A domain has its base type's output function, however deep that lies. */
static const char COLUMNS_SQL[] =
    "SELECT attrelid, attname, quote_ident(attname),"
    " typoutput::text IN ('int2out', 'int4out', 'int8out', 'numeric_out', 'float4out', 'float8out', 'cash_out'),"
    " typoutput::text IN ('int2out', 'int4out', 'int8out'), typoutput::text = 'cash_out',"
    " EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisunique"
    "   AND attnum = ANY (indkey[0:indnkeyatts - 1]))"
    " OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'f' AND attnum = ANY (conkey)),"
    " attgenerated <> '',"
    " EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'c' AND attnum = ANY (conkey))"
    " OR atttypid IN (SELECT contypid FROM pg_constraint WHERE contype = 'c' AND contypid <> 0),"
    " typoutput::text IN ('int2out', 'int4out', 'int8out', 'numeric_out')"
    " FROM pg_attribute JOIN pg_type y ON y.oid = atttypid WHERE attnum > 0 AND NOT attisdropped"
    " ORDER BY attrelid, attnum";

static const char FOREIGN_KEYS_SQL[] =
    "SELECT conrelid, confrelid FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY conrelid, conname";

SchemaTable *schema_table(const Schema *schema, const char *oid)
{
    uint32_t number = (uint32_t)strtoul(oid, NULL, 10);
    SchemaTable *table = NULL;
    HASH_FIND(hh, schema->by_oid, &number, sizeof number, table);
    return table;
}

const SchemaColumn *schema_column(const SchemaTable *table, const char *name)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (rules_name_matches(name, table->columns[i].name))
            return &table->columns[i];
    return NULL;
}

/* A field of a result, as UTF-8. */
static const char *schema_label(Schema *schema, const PGresult *result, int row, int field)
{
    Spelling spelling = {.arena = &schema->arena, .server = PQparameterStatus(schema->connection, "client_encoding")};
    return answer_label(&spelling, arena_string(&schema->arena, PQgetvalue(result, row, field)));
}

static bool is_true(const PGresult *result, int row, int field)
{
    return PQgetvalue(result, row, field)[0] == 't';
}

static void read_tables(Schema *schema, const PGresult *result)
{
    schema->table_count = (size_t)PQntuples(result);
    schema->tables = ARENA_NEW(&schema->arena, SchemaTable, schema->table_count);
    for (int row = 0; row < PQntuples(result); row++) {
        SchemaTable *table = &schema->tables[row];
        *table = (SchemaTable){
            .oid = (uint32_t)strtoul(PQgetvalue(result, row, 0), NULL, 10),
            .schema = schema_label(schema, result, row, 1),
            .name = schema_label(schema, result, row, 2),
            .sql_name = arena_string(&schema->arena, PQgetvalue(result, row, 3)),
            .kind = PQgetvalue(result, row, 4)[0],
            .is_built_in = is_true(result, row, 5),
            .has_key = is_true(result, row, 6),
            .has_primary_key = is_true(result, row, 7),
        };
        HASH_ADD(hh, schema->by_oid, oid, sizeof table->oid, table);
    }
    for (int row = 0; row < PQntuples(result); row++)
        schema->tables[row].parent = schema_table(schema, PQgetvalue(result, row, 8));
    for (SchemaTable *table = schema->by_oid; table; table = table->hh.next) {
        for (const SchemaTable *parent = table->parent; parent && !table->has_key; parent = parent->parent) {
            table->has_key = parent->has_key;
            table->has_primary_key = parent->has_primary_key;
        }
    }
}

static void read_columns(Schema *schema, const PGresult *result)
{
    SchemaColumn *columns = ARENA_NEW(&schema->arena, SchemaColumn, (size_t)PQntuples(result));
    for (int row = 0; row < PQntuples(result); row++) {
        SchemaTable *table = schema_table(schema, PQgetvalue(result, row, 0));
        if (!table)
            continue;
        if (table->column_count++ == 0)
            table->columns = columns;
        *columns++ = (SchemaColumn){
            .name = schema_label(schema, result, row, 1),
            .sql_name = arena_string(&schema->arena, PQgetvalue(result, row, 2)),
            .is_number = is_true(result, row, 3),
            .is_integer = is_true(result, row, 4),
            .is_money = is_true(result, row, 5),
            .is_key = is_true(result, row, 6),
            .is_exact_number = is_true(result, row, 9),
            .is_generated = is_true(result, row, 7),
            .has_check = is_true(result, row, 8),
        };
    }
}

static SchemaTable *topmost(SchemaTable *table)
{
    while (table && table->parent)
        table = table->parent;
    return table;
}

static void read_foreign_keys(Schema *schema, const PGresult *result)
{
    for (int row = 0; row < PQntuples(result); row++) {
        SchemaTable *table = topmost(schema_table(schema, PQgetvalue(result, row, 0)));
        SchemaTable *referenced = topmost(schema_table(schema, PQgetvalue(result, row, 1)));
        if (table && referenced && table != referenced)
            buffer_append(&table->referenced, &referenced, sizeof(SchemaTable *));
    }
}

bool schema_read(Schema *schema, const char *url)
{
    static const struct {
        const char *sql;
        void (*read)(Schema *schema, const PGresult *result);
    } steps[] = {
        {"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", NULL},
        {"SET LOCAL search_path = pg_catalog", NULL},
        {"SET LOCAL standard_conforming_strings = on", NULL},
        {"SET LOCAL jit = off", NULL},
        {TABLES_SQL, read_tables},
        {COLUMNS_SQL, read_columns},
        {FOREIGN_KEYS_SQL, read_foreign_keys},
    };
    *schema = (Schema){.connection = database_connect(url)};
    FOR_EACH (step, steps, COUNT_OF(steps)) {
        PGresult *result = schema->connection ? database_query(schema->connection, step->sql, NULL) : NULL;
        if (!result)
            return false;
        if (step->read)
            step->read(schema, result);
        PQclear(result);
    }
    return true;
}

void schema_free(Schema *schema)
{
    for (size_t i = 0; i < schema->table_count; i++)
        buffer_free(&schema->tables[i].referenced);
    HASH_CLEAR(hh, schema->by_oid);
    arena_free(&schema->arena);
    PQfinish(schema->connection);
}
