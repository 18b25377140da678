/* A Table's storage. Every field is hashed as it is copied, so that `definition` leaves nothing out. */
#include "catalog/table.h"

#include "base/arena.h"
#include "base/buffer.h"
#include "base/hash.h"

#include <stdlib.h>

typedef struct {
    Table table; /* first, so that each converts to the other */
    size_t references;
    Arena arena;
} KeptTable;

static void note(KeptTable *kept, uint64_t number)
{
    kept->table.definition = hash_number(kept->table.definition, number);
}

static void note_flags(KeptTable *kept, const bool *flags, size_t count)
{
    kept->table.definition = hash_text(kept->table.definition, (Text){(const char *)flags, count});
}

static void keep_string(KeptTable *kept, const char **string)
{
    kept->table.definition = hash_string(kept->table.definition, *string ? *string : "");
    *string = arena_string(&kept->arena, *string);
}

static void *keep_array(KeptTable *kept, const void *items, size_t count, size_t size)
{
    note(kept, count);
    return arena_copy(&kept->arena, items, count * size);
}

static void keep_label(KeptTable *kept, TableLabel *label)
{
    keep_string(kept, &label->schema);
    keep_string(kept, &label->name);
}

static TableLabel *keep_labels(KeptTable *kept, const TableLabel *originals, size_t count)
{
    TableLabel *labels = keep_array(kept, originals, count, sizeof *labels);
    FOR_EACH (label, labels, count)
        keep_label(kept, label);
    return labels;
}

static void keep_column(KeptTable *kept, Column *column)
{
    const bool flags[] = {column->sorts_bytewise,    column->is_unique_key, column->is_foreign_key,
                          column->is_generated,      column->is_readable,   column->is_domain,
                          column->is_set_by_trigger, column->is_new};
    note_flags(kept, flags, COUNT_OF(flags));
    note(kept, (uint16_t)column->number);
    note(kept, column->type);
    note(kept, column->type_class);
    keep_string(kept, &column->name);
    keep_string(kept, &column->label);
    keep_string(kept, &column->base_label);
    keep_string(kept, &column->type_sql);
    keep_string(kept, &column->type_name);
    keep_string(kept, &column->equals);
}

static const Column **keep_column_list(KeptTable *kept, const Table *draft, const Column **originals, size_t count)
{
    const Column **columns = (const Column **)keep_array(kept, (const void *)originals, count, sizeof(Column *));
    FOR_EACH (column, columns, count) {
        *column = kept->table.columns + (*column - draft->columns);
        note(kept, (*column)->id);
    }
    return columns;
}

static void keep_keys(KeptTable *kept, const Table *draft)
{
    Table *table = &kept->table;
    table->keys = keep_array(kept, draft->keys, draft->key_count, sizeof(UniqueKey));
    FOR_EACH (key, table->keys, table->key_count) {
        note_flags(kept, (bool[]){key->is_primary, key->counts_nulls}, 2);
        keep_label(kept, &key->owner);
        keep_string(kept, &key->name);
        key->columns = keep_column_list(kept, draft, key->columns, key->count);
    }
    table->foreign_keys = keep_array(kept, draft->foreign_keys, draft->foreign_key_count, sizeof(ForeignKey));
    FOR_EACH (key, table->foreign_keys, table->foreign_key_count) {
        note(kept, key->parent_family);
        note(kept, key->is_deferrable);
        keep_label(kept, &key->parent);
        key->columns = keep_column_list(kept, draft, key->columns, key->count);
        key->parent_column_ids = keep_array(kept, key->parent_column_ids, key->count, sizeof(uint64_t));
        FOR_EACH (id, key->parent_column_ids, key->count)
            note(kept, *id);
    }
}

const Table *table_keep(const Table *draft)
{
    KeptTable *kept = ALLOC(KeptTable);
    *kept = (KeptTable){.table = *draft, .references = 1};
    Table *table = &kept->table;
    const bool flags[] = {table->has_rows,           table->is_view,
                          table->is_temporary,       table->is_lockable,
                          table->insert_has_effects, table->update_has_effects,
                          table->delete_has_effects, table->shows_system_columns,
                          table->has_heirs,          table->has_row_security,
                          table->is_volatile,        table->is_rewritten};
    note_flags(kept, flags, COUNT_OF(flags));
    note(kept, table->oid);

    note(kept, table->child_count);
    keep_string(kept, &table->sql_name);
    keep_label(kept, &table->label);
    table->relatives = keep_labels(kept, draft->relatives, draft->relative_count);
    table->dependents = keep_labels(kept, draft->dependents, draft->dependent_count);
    table->storage = keep_array(kept, draft->storage, draft->storage_count, sizeof(uint32_t));
    FOR_EACH (oid, table->storage, table->storage_count)
        note(kept, *oid);
    table->columns = keep_array(kept, draft->columns, draft->column_count, sizeof(Column));
    FOR_EACH (column, table->columns, table->column_count)
        keep_column(kept, column);
    keep_keys(kept, draft);
    return table;
}

size_t table_size(const Table *table)
{
    return table ? sizeof(KeptTable) + ((const KeptTable *)table)->arena.size : 0;
}

const Table *table_retain(const Table *table)
{
    if (table)
        ((KeptTable *)table)->references++;
    return table;
}

void table_release(const Table *table)
{
    KeptTable *kept = (KeptTable *)table;
    if (!kept || --kept->references > 0)
        return;
    arena_free(&kept->arena);
    free(kept);
}

const Column *table_column(const Table *table, const char *name)
{
    FOR_EACH (column, table->columns, table->column_count)
        if (column->name[0] == name[0] && strcmp(column->name, name) == 0)
            return column;
    return NULL;
}
