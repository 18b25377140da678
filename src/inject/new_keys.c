#include "inject/new_keys.h"

#include <inttypes.h>

static void put_part(PreludeWriter *writer, const Column *column, Value part)
{
    bool is_typed =
        part.form == VALUE_BINARY ||
        (part.form == VALUE_TEXT && (column->type_class == TYPE_INTEGER || column->type_class == TYPE_DECIMAL));
    prelude_put(writer, is_typed ? ", " : ", CAST(");
    if (part.form == VALUE_NULL)
        prelude_put(writer, "NULL");
    else
        prelude_put_value_of(writer, column, part);
    if (!is_typed)
        buffer_printf(writer->sql, " AS %s)", column->type_sql);
}

/* Each row has the number of its lock, and then its key. */
static void put_list(PreludeWriter *writer, const RowSearch *search)
{
    FOR_EACH (row, search->rows, search->count) {
        prelude_put(writer, row == search->rows ? "(VALUES (" : "), (");
        Text id = text_of(arena_printf(&writer->subject->execution->arena, "%" PRIu64, row->id >> 1));
        prelude_put_value(writer, (Value){.form = VALUE_TEXT, .bytes = id}, OID_INT8);
        for (size_t i = 0; i < search->key->count; i++)
            put_part(writer, search->key->columns[i], row->parts[i]);
    }
    prelude_put(writer, ")) AS lockgate_keys");
}

static void put_match(PreludeWriter *writer, const KeyColumns *key, size_t part)
{
    prelude_put(writer, part ? " AND (" : " WHERE (");
    prelude_put_left_of_equality(writer, key->columns[part], true);
    buffer_printf(writer->sql, "lockgate_keys.column%zu", part + 2);
    if (key->counts_nulls) {
        prelude_put(writer, " OR ");
        prelude_put_column(writer, key->columns[part], true);
        buffer_printf(writer->sql, " IS NULL AND lockgate_keys.column%zu IS NULL", part + 2);
    }
    prelude_put(writer, ")");
}

/* One subquery over a list of keys: the server would plan a subquery for each key far longer than the upsert runs. */
void new_keys_add(Case *subject, TableUse *use, const RowSearch *search, bool is_in_order)
{
    PreludeWriter writer = prelude_begin(subject, use->target);
    prelude_put(&writer, "SELECT pg_catalog.count(CASE WHEN NOT EXISTS (SELECT");
    prelude_put_source(&writer, &(RowSearch){0});
    for (size_t i = 0; i < search->key->count; i++)
        put_match(&writer, search->key, i);
    buffer_printf(writer.sql, ") THEN pg_catalog.pg_advisory_xact_lock%s(lockgate_keys.column1) END) FROM ",
                  is_in_order ? "_shared" : "");
    put_list(&writer, search);
    (void)prelude_finish(&writer, PRELUDE_NEW_KEYS, use);
}
