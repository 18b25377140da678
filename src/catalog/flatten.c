#include "catalog/flatten.h"

#include <stdlib.h>

/* Views can be defined in a circle, and rounds can see a hierarchy in the middle of a change. */
enum { DEEPEST = 200 };

/* Relations in the order found, each once. */
typedef struct {
    Buffer found; /* Relation * */
    uint64_t mark;
} Walk;

static void visit(Walk *walk, Relation *relation)
{
    if (relation->mark == walk->mark || !relation->label.name)
        return;
    relation->mark = walk->mark;
    buffer_append(&walk->found, (const void *)&relation, sizeof(Relation *));
}

static void visit_all(Walk *walk, Relations relations)
{
    FOR_EACH (relation, relations.items, relations.count)
        visit(walk, *relation);
}

static size_t walk_length(const Walk *walk)
{
    return BUFFER_COUNT(&walk->found, Relation *);
}

static Relation *walk_item(const Walk *walk, size_t index)
{
    return BUFFER_ITEMS(&walk->found, Relation *)[index];
}

static Walk start_walk(RelationSet *set, Relation *relation)
{
    Walk walk = {.mark = ++set->last_mark};
    visit(&walk, relation);
    return walk;
}

static void visit_parents(Walk *walk)
{
    for (size_t i = 0; i < walk_length(walk); i++)
        visit_all(walk, walk_item(walk, i)->parents);
}

static TableLabel *end_walk(RelationSet *set, Walk *walk, size_t first, size_t *count)
{
    *count = walk_length(walk) > first ? walk_length(walk) - first : 0;
    TableLabel *labels = ARENA_NEW(&set->arena, TableLabel, *count);
    for (size_t i = 0; i < *count; i++)
        labels[i] = walk_item(walk, first + i)->label;
    buffer_free(&walk->found);
    return labels;
}

static void visit_children_of_sources(Walk *walk, const View *view)
{
    FOR_EACH (source, view->sources, view->source_count)
        if (source->is_shown && !source->is_only)
            visit_all(walk, source->relation->children);
}

static void find_relatives(RelationSet *set, Relation *relation, Table *table)
{
    Walk walk = start_walk(set, relation);
    for (size_t i = 0; i < walk_length(&walk); i++) {
        const View *view = &walk_item(&walk, i)->view;
        FOR_EACH (source, view->sources, view->source_count)
            if (source->is_shown)
                visit(&walk, source->relation);
    }
    size_t first_parent = walk_length(&walk);
    visit_parents(&walk);
    size_t first_child = walk_length(&walk);
    visit_all(&walk, relation->children);
    for (size_t i = 0; i < first_parent; i++)
        visit_children_of_sources(&walk, &walk_item(&walk, i)->view);
    for (size_t i = first_child; i < walk_length(&walk); i++)
        visit_all(&walk, walk_item(&walk, i)->children);

    unsigned events = 0;
    for (size_t i = 0; i < walk_length(&walk); i++)
        events |= i < first_parent || i >= first_child ? walk_item(&walk, i)->events : 0;
    table->insert_has_effects = events & EVENT_INSERT;
    table->update_has_effects = events & EVENT_UPDATE;
    table->delete_has_effects = events & EVENT_DELETE;
    table->relatives = end_walk(set, &walk, 0, &table->relative_count);
    /* ONLY before the name of a view leaves nothing out. */
    table->child_count = table->is_view ? 0 : table->relative_count - first_child;
}

static void find_storage(RelationSet *set, Relation *relation, Table *table)
{
    for (int depth = 0; depth < DEEPEST && relation->view.base; depth++)
        relation = relation->view.base->relation;
    Walk walk = start_walk(set, relation);
    for (size_t i = 0; i < walk_length(&walk); i++)
        visit_all(&walk, walk_item(&walk, i)->children);
    table->storage = ARENA_NEW(&set->arena, uint32_t, walk_length(&walk));
    for (; table->storage_count < walk_length(&walk); table->storage_count++)
        table->storage[table->storage_count] = walk_item(&walk, table->storage_count)->oid;
    buffer_free(&walk.found);
}

static void find_dependents(RelationSet *set, Relation *relation, Table *table)
{
    Walk walk = start_walk(set, relation);
    for (size_t i = 0; i < walk_length(&walk); i++)
        visit_all(&walk, walk_item(&walk, i)->children);
    size_t first = walk_length(&walk);
    for (size_t i = 0; i < walk_length(&walk); i++) {
        const Relation *emptied = walk_item(&walk, i);
        visit_all(&walk, emptied->referrers);
        if (emptied->kind == 'p')
            visit_all(&walk, emptied->children);
    }
    for (size_t i = first; i < walk_length(&walk); i++)
        visit_all(&walk, walk_item(&walk, i)->parents);
    table->dependents = end_walk(set, &walk, first, &table->dependent_count);
}

static Relation *first_parent(const Relation *relation)
{
    return relation->parents.count && relation->parents.items[0]->kind ? relation->parents.items[0] : NULL;
}

static const Relation *topmost(const Relation *relation)
{
    for (int depth = 0; depth < DEEPEST && first_parent(relation); depth++)
        relation = first_parent(relation);
    return relation;
}

static Column *column_with_id(const Table *table, uint64_t id)
{
    FOR_EACH (column, table->columns, table->column_count)
        if (column->id == id)
            return column;
    return NULL;
}

/* The same columns in `table`; NULL unless it shows them all. */
static const Column **map_columns(Arena *arena, const Table *table, const Column **columns, size_t count)
{
    const Column **mapped = ARENA_NEW(arena, const Column *, count);
    for (size_t i = 0; i < count; i++) {
        mapped[i] = column_with_id(table, columns[i]->id);
        if (!mapped[i])
            return NULL;
    }
    return mapped;
}

static void take_keys(Arena *arena, Table *table, const Table *from)
{
    table->keys = ARENA_NEW(arena, UniqueKey, from->key_count);
    FOR_EACH (original, from->keys, from->key_count) {
        UniqueKey key = *original;
        key.columns = map_columns(arena, table, key.columns, key.count);
        if (key.columns)
            table->keys[table->key_count++] = key;
    }
}

static void take_foreign_keys(Arena *arena, Table *table, const Table *from)
{
    ForeignKey *keys = ARENA_NEW(arena, ForeignKey, table->foreign_key_count + from->foreign_key_count);
    memcpy(keys, table->foreign_keys, table->foreign_key_count * sizeof *keys);
    table->foreign_keys = keys;
    FOR_EACH (original, from->foreign_keys, from->foreign_key_count) {
        ForeignKey key = *original;
        key.columns = map_columns(arena, table, key.columns, key.count);
        if (key.columns)
            keys[table->foreign_key_count++] = key;
    }
}

static bool has_same_columns(const UniqueKey *left, const UniqueKey *right)
{
    for (size_t i = 0; i < left->count && left->count == right->count; i++)
        if (left->columns[i]->id != right->columns[i]->id)
            return false;
    return left->count == right->count;
}

/* A partition has a copy of each of its parent's indexes, and is bound by its foreign keys. A table that merely
 * inherits gets neither. */
static void join_partitions(Arena *arena, Table *partition, const Table *parent)
{
    FOR_EACH (key, partition->keys, partition->key_count)
        FOR_EACH (original, parent->keys, parent->key_count)
            key->owner = has_same_columns(key, original) ? original->owner : key->owner;
    take_foreign_keys(arena, partition, parent);
    FOR_EACH (original, parent->columns, parent->column_count) {
        Column *column = original->is_foreign_key ? column_with_id(partition, original->id) : NULL;
        if (column)
            column->is_foreign_key = true;
    }
}

static const Table *flatten(RelationSet *set, Relation *relation, int depth);

static const Column *column_shown(RelationSet *set, ViewColumn shown, int depth)
{
    const Table *table = shown.relation ? flatten(set, shown.relation, depth + 1) : NULL;
    if (!table)
        return NULL;
    FOR_EACH (column, table->columns, table->column_count)
        if (shown.label ? strcmp(column->label, shown.label) == 0 : column->number == shown.number)
            return column;
    return NULL;
}

/* Where the definition could not be read, a column is taken for one of the same name underneath. */
static const Column *column_under(RelationSet *set, const Relation *relation, size_t index, int depth)
{
    const View *view = &relation->view;
    if (view->columns)
        return column_shown(set, view->columns[index], depth);
    FOR_EACH (source, view->sources, view->source_count) {
        ViewColumn namesake = {.relation = source->relation, .label = relation->own.columns[index].label};
        const Column *column = column_shown(set, namesake, depth);
        if (column)
            return column;
    }
    return NULL;
}

/* Each layer of views uses the next with its owner's rights, or with the client's if it is security_invoker. */
static bool locks_underneath(const Relation *relation)
{
    for (; relation->view.base; relation = relation->view.base->relation) {
        const ViewSource *base = relation->view.base;
        bool may_lock = relation->view.is_security_invoker ? base->relation->may_lock : base->owner_may_lock;
        if (!may_lock || relation->events & EVENT_INSTEAD)
            return false;
    }
    return true;
}

static void flatten_view(RelationSet *set, const Relation *relation, Table *table, int depth)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *under = column_under(set, relation, i, depth);
        Column *column = &table->columns[i];
        column->base_label = under ? under->base_label : NULL;
        column->id = under ? under->id : 0;
        column->is_unique_key = under && under->is_unique_key;
        column->is_foreign_key = under && under->is_foreign_key;
        column->is_generated = under && under->is_generated;
        column->is_set_by_trigger = under && under->is_set_by_trigger;
        column->is_new = under && under->is_new;
    }
    const Table *base = relation->view.base ? flatten(set, relation->view.base->relation, depth + 1) : NULL;
    if (!base || !base->has_rows)
        return;
    table->has_rows = true;
    table->is_lockable = relation->may_lock && locks_underneath(relation);
    table->has_row_security = base->has_row_security;
    table->is_volatile |= base->is_volatile;
    table->is_rewritten |= base->is_rewritten;
    table->label = base->label;
    table->key_count = 0;
    if (!base->has_heirs || relation->view.base->is_only)
        take_keys(&set->arena, table, base);
    take_foreign_keys(&set->arena, table, base);
}

/* Completes the relation's `own` in place: all but its relatives. NULL if it was not fetched. */
static const Table *flatten(RelationSet *set, Relation *relation, int depth)
{
    if (relation->flattened || !relation->kind || depth > DEEPEST)
        return relation->flattened;
    Table *table = &relation->own;
    relation->flattened = table;
    table->has_heirs = relation->kind == 'r' && relation->children.count;
    table->label = topmost(relation)->label;
    table->is_lockable = table->has_rows && relation->may_lock;
    table->is_rewritten = relation->events & EVENT_INSTEAD;
    FOR_EACH (key, table->foreign_keys, table->foreign_key_count) {
        const Relation *parent = topmost(relation_set_get(set, key->parent_family));
        key->parent_family = parent->oid;
        key->parent = parent->label;
    }
    Relation *parent = first_parent(relation);
    const Table *partitioned = parent && parent->kind == 'p' ? flatten(set, parent, depth + 1) : NULL;
    if (partitioned && table->has_rows)
        join_partitions(&set->arena, table, partitioned);
    if (table->is_view)
        flatten_view(set, relation, table, depth);
    return table;
}

static int compare_column_lists(const Column **left, size_t left_count, const Column **right, size_t right_count)
{
    if (left_count != right_count)
        return left_count < right_count ? -1 : 1;
    for (size_t i = 0; i < left_count; i++) {
        int order = strcmp(left[i]->base_label, right[i]->base_label);
        if (order)
            return order;
    }
    return 0;
}

/* By the columns underneath, so that the order is the same through every view and partition. */
static int compare_keys(const void *left_item, const void *right_item)
{
    const UniqueKey *left = left_item;
    const UniqueKey *right = right_item;
    if (left->is_primary != right->is_primary)
        return left->is_primary ? -1 : 1;
    int order = compare_column_lists(left->columns, left->count, right->columns, right->count);
    return order ? order : strcmp(left->name, right->name);
}

static int compare_foreign_keys(const void *left_item, const void *right_item)
{
    const ForeignKey *left = left_item;
    const ForeignKey *right = right_item;
    if (left->parent_family != right->parent_family)
        return left->parent_family < right->parent_family ? -1 : 1;
    return compare_column_lists(left->columns, left->count, right->columns, right->count);
}

const Table *relation_make_table(RelationSet *set, Relation *relation, bool has_dependents)
{
    Table draft = *flatten(set, relation, 0);
    qsort(draft.keys, draft.key_count, sizeof(UniqueKey), compare_keys);
    qsort(draft.foreign_keys, draft.foreign_key_count, sizeof(ForeignKey), compare_foreign_keys);
    find_relatives(set, relation, &draft);
    find_storage(set, relation, &draft);
    if (has_dependents)
        find_dependents(set, relation, &draft);
    return table_keep(&draft);
}
