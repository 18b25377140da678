/* Reads the lookup query's answer for one relation. query.c has the order of the values in each list. */
#include "catalog/relation.h"

#include "catalog/trigger.h"
#include "catalog/view.h"

#include <stdlib.h>

#define AT(list, index) json_array_get((list), (index))

Relation *relation_set_get(RelationSet *set, uint32_t oid)
{
    Relation *relation = NULL;
    HASH_FIND(hh, set->by_oid, &oid, sizeof oid, relation);
    if (!relation) {
        relation = ARENA_NEW(&set->arena, Relation, 1);
        relation->oid = oid;
        HASH_ADD(hh, set->by_oid, oid, sizeof oid, relation);
    }
    return relation;
}

void relation_set_free(RelationSet *set)
{
    HASH_CLEAR(hh, set->by_oid);
    arena_free(&set->arena);
}

static const char *read_label(const Spelling *spelling, const json_t *value)
{
    return answer_label(spelling, answer_bytes(spelling, value));
}

static TableLabel read_table_label(const Spelling *spelling, const json_t *names)
{
    return (TableLabel){.schema = read_label(spelling, AT(names, 0)), .name = read_label(spelling, AT(names, 1))};
}

/* What the client's encoding cannot spell keeps its label, which no statement of that client will hold. */
static bool read_name(const Spelling *spelling, const json_t *value, const char **name)
{
    const char *bytes = answer_bytes(spelling, value);
    const char *spelled = answer_name(spelling, bytes);
    *name = spelled ? spelled : answer_label(spelling, bytes);
    return spelled != NULL;
}

static TypeClass class_of_type(uint32_t type)
{
    static const struct {
        uint32_t type;
        TypeClass type_class;
    } classes[] = {
        {20, TYPE_INTEGER},  {21, TYPE_INTEGER},  {23, TYPE_INTEGER}, {1700, TYPE_DECIMAL}, {700, TYPE_INEXACT},
        {701, TYPE_INEXACT}, {790, TYPE_INEXACT}, {19, TYPE_TEXT},    {25, TYPE_TEXT},      {1043, TYPE_TEXT},
        {2950, TYPE_UUID},   {16, TYPE_BOOLEAN},  {1082, TYPE_DATE},
    };
    FOR_EACH (entry, classes, COUNT_OF(classes))
        if (entry->type == type)
            return entry->type_class;
    return TYPE_OPAQUE;
}

static bool sorts_bytewise(const json_t *collation)
{
    static const char *const locales[] = {"C", "POSIX", "C.UTF-8", "C.utf8"};
    char provider = answer_letter(AT(collation, 0));
    FOR_EACH (locale, locales, COUNT_OF(locales))
        if (provider == 'c' && text_is_ignoring_case(text_of(json_string_value(AT(collation, 1))), *locale))
            return true;
    return provider == 'b';
}

static Column read_column(const Spelling *spelling, const json_t *answer)
{
    const json_t *type = AT(answer, 4);
    const json_t *collation = AT(answer, 5);
    Column column = {
        .number = (int16_t)answer_integer(AT(answer, 0)),
        .label = read_label(spelling, AT(answer, 1)),
        .is_generated = answer_letter(AT(answer, 2)) != '\0',
        .type = answer_oid(AT(type, 0)),
    };
    bool is_spelled = read_name(spelling, AT(answer, 1), &column.name);
    is_spelled &= read_name(spelling, AT(type, 1), &column.type_sql);
    (void)read_name(spelling, AT(type, 3), &column.type_name);
    column.is_domain = json_is_true(AT(type, 4));
    column.equals = "=";
    if (json_is_string(AT(type, 5))) {
        is_spelled &= read_name(spelling, AT(type, 5), &column.equals);
        column.equals = arena_printf(spelling->arena, "OPERATOR(%s.=)", column.equals);
    }
    column.is_new = json_is_true(AT(answer, 6));
    column.is_readable = is_spelled && json_is_true(AT(answer, 3));
    column.base_label = column.label;
    column.id = hash_string(0, column.label);
    column.type_class = answer_letter(AT(type, 2)) == 'e' ? TYPE_ENUM : class_of_type(column.type);
    if (column.type_class == TYPE_TEXT && json_is_false(AT(collation, 2)))
        column.type_class = TYPE_OPAQUE;
    column.sorts_bytewise = column.type_class == TYPE_TEXT && sorts_bytewise(collation);
    return column;
}

static int compare_columns(const void *left, const void *right)
{
    return ((const Column *)left)->number - ((const Column *)right)->number;
}

static void read_columns(const Spelling *spelling, const json_t *answer, Table *table)
{
    table->column_count = json_array_size(answer);
    table->columns = ARENA_NEW(spelling->arena, Column, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        table->columns[i] = read_column(spelling, AT(answer, i));
    qsort(table->columns, table->column_count, sizeof(Column), compare_columns);
}

static Column *column_numbered(const Table *table, const json_t *number)
{
    Column wanted = {.number = (int16_t)answer_integer(number)};
    return bsearch(&wanted, table->columns, table->column_count, sizeof(Column), compare_columns);
}

static void read_unique_index(const Spelling *spelling, const json_t *answer, Table *table)
{
    const json_t *numbers = AT(answer, 1);
    size_t width = (size_t)answer_integer(AT(answer, 2));
    if (width == 0 || width > json_array_size(numbers))
        return;
    UniqueKey key = {.columns = ARENA_NEW(spelling->arena, const Column *, width),
                     .owner = table->label,
                     .is_primary = json_is_true(AT(answer, 3)),
                     .counts_nulls = json_is_true(AT(answer, 5))};
    (void)read_name(spelling, AT(answer, 0), &key.name);
    for (size_t i = 0; i < width; i++) {
        Column *column = column_numbered(table, AT(numbers, i));
        if (!column)
            continue;
        column->is_unique_key = true;
        key.columns[key.count++] = column;
    }
    if (key.count == width && json_is_true(AT(answer, 4)))
        table->keys[table->key_count++] = key;
}

static void read_foreign_key(RelationSet *set, const Spelling *spelling, const json_t *answer, Table *table)
{
    ForeignKey key = {.parent_family = answer_oid(AT(answer, 0)),
                      .count = json_array_size(AT(answer, 1)),
                      .is_deferrable = json_is_true(AT(answer, 4))};
    key.columns = ARENA_NEW(&set->arena, const Column *, key.count);
    key.parent_column_ids = ARENA_NEW(&set->arena, uint64_t, key.count);
    key.parent = read_table_label(spelling, AT(AT(answer, 2), 0));
    for (size_t i = 0; i < key.count; i++) {
        Column *column = column_numbered(table, AT(AT(answer, 1), i));
        if (!column)
            return;
        column->is_foreign_key = true;
        key.columns[i] = column;
        key.parent_column_ids[i] = hash_string(0, read_label(spelling, AT(AT(AT(answer, 2), i), 2)));
    }
    Relation *parent = relation_set_get(set, key.parent_family);
    parent->label = key.parent;
    parent->has_parents = json_is_true(AT(answer, 3));
    table->foreign_keys[table->foreign_key_count++] = key;
}

static void read_detail(RelationSet *set, const Spelling *spelling, const json_t *answer, Table *table)
{
    const json_t *indexes = json_object_get(answer, "indexes");
    const json_t *foreign_keys = json_object_get(answer, "foreign_keys");
    read_columns(spelling, json_object_get(answer, "columns"), table);
    table->keys = ARENA_NEW(&set->arena, UniqueKey, json_array_size(indexes));
    for (size_t i = 0; i < json_array_size(indexes); i++)
        read_unique_index(spelling, AT(indexes, i), table);
    table->foreign_keys = ARENA_NEW(&set->arena, ForeignKey, json_array_size(foreign_keys));
    for (size_t i = 0; i < json_array_size(foreign_keys); i++)
        read_foreign_key(set, spelling, AT(foreign_keys, i), table);
}

static int compare_relations(const void *left, const void *right)
{
    uint32_t left_oid = (*(Relation *const *)left)->oid;
    uint32_t right_oid = (*(Relation *const *)right)->oid;
    return (left_oid > right_oid) - (left_oid < right_oid);
}

/* From a list of OIDs, or of lists that start with one. The order is fixed, whatever plan the server chose. */
static Relations read_relations(RelationSet *set, const json_t *list)
{
    Relations relations = {.items = ARENA_NEW(&set->arena, Relation *, json_array_size(list))};
    for (size_t i = 0; i < json_array_size(list); i++) {
        uint32_t oid = answer_oid(json_is_array(AT(list, i)) ? AT(AT(list, i), 0) : AT(list, i));
        if (oid)
            relations.items[relations.count++] = relation_set_get(set, oid);
    }
    qsort((void *)relations.items, relations.count, sizeof(Relation *), compare_relations);
    return relations;
}

static void read_parents(RelationSet *set, const json_t *list, Relation *relation)
{
    Relations parents = read_relations(set, list);
    const json_t *first = AT(list, 0);
    for (size_t i = 1; i < json_array_size(list); i++)
        if (answer_integer(AT(AT(list, i), 1)) < answer_integer(AT(first, 1)))
            first = AT(list, i);
    FOR_EACH (parent, parents.items, parents.count) {
        Relation *found = *parent;
        if (found->oid == answer_oid(AT(first, 0))) {
            *parent = parents.items[0];
            parents.items[0] = found;
        }
    }
    relation->parents = parents;
}

static void read_children(RelationSet *set, const Spelling *spelling, const json_t *list, Relation *relation)
{
    relation->children = read_relations(set, list);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *answer = AT(list, i);
        Relation *child = relation_set_get(set, answer_oid(AT(answer, 0)));
        child->label = (TableLabel){
            .schema = json_is_string(AT(answer, 1)) ? read_label(spelling, AT(answer, 1)) : relation->label.schema,
            .name = read_label(spelling, AT(answer, 2)),
        };
        child->has_children = json_is_true(AT(answer, 3));
        child->events |= (unsigned)answer_integer(AT(answer, 4));
    }
}

static bool read_sql_name(const Spelling *spelling, const json_t *names, const char **sql_name)
{
    Buffer sql = {0};
    bool is_spelled = true;
    for (size_t i = 0; i < 2; i++) {
        const char *name = NULL;
        is_spelled &= read_name(spelling, AT(names, i), &name);
        buffer_append_string(&sql, i ? "." : "");
        sql_append_identifier(&sql, name);
    }
    *sql_name = arena_text(spelling->arena, buffer_text(&sql));
    buffer_free(&sql);
    return is_spelled;
}

void relation_read(RelationSet *set, Relation *relation, const Spelling *spelling, const json_t *answer)
{
    const json_t *names = json_object_get(answer, "names");
    relation->label = read_table_label(spelling, names);
    relation->kind = answer_letter(json_object_get(answer, "kind"));
    relation->events = (unsigned)answer_integer(json_object_get(answer, "triggers"));
    bool has_rows = relation->kind == 'r' || relation->kind == 'p';
    relation->own = (Table){
        .oid = relation->oid,
        .label = relation->label,
        .has_rows = has_rows,
        .has_row_security = json_is_true(json_object_get(answer, "row_security")),
        .is_view = relation->kind == 'v',
        .is_temporary = answer_letter(json_object_get(answer, "persistence")) == 't',
        .shows_system_columns = has_rows && json_is_true(json_object_get(answer, "shows_xmin")),
    };
    relation->may_lock =
        read_sql_name(spelling, names, &relation->own.sql_name) && json_is_true(json_object_get(answer, "may_lock"));
    read_parents(set, json_object_get(answer, "parents"), relation);
    read_children(set, spelling, json_object_get(answer, "children"), relation);
    relation->referrers = read_relations(set, json_object_get(answer, "referrers"));
    read_detail(set, spelling, answer, &relation->own);
    relation_read_triggers(relation, json_object_get(answer, "sources"));
    relation_read_view(set, relation, spelling, answer);
}
