#include "sql/analysis.h"

#include "base/hash.h"
#include "sql/columns.h"

enum { NAMES_PER_STEP = 32 };

typedef struct Name {
    const char *kept;
    size_t mentions;
    UT_hash_handle hh;
} Name;

void analysis_start(Analysis *analysis, Facts *facts, Arena *kept, const Neutral *neutral, size_t budget)
{
    *analysis = (Analysis){.facts = facts, .kept = kept, .neutral = neutral, .budget = budget};
}

void analysis_free(Analysis *analysis)
{
    HASH_CLEAR(hh, analysis->names);
    arena_free(&analysis->arena);
}

bool analysis_spend(Analysis *analysis, size_t steps)
{
    analysis->budget -= steps < analysis->budget ? steps : analysis->budget;
    return analysis->budget > 0;
}

void list_add(Analysis *analysis, List *list, void *item)
{
    if (list->count >= list->capacity) {
        list->capacity = 2 * list->count + 2;
        void **items = ARENA_NEW(&analysis->arena, void *, list->capacity);
        if (list->count)
            memcpy(items, list->items, list->count * sizeof(void *));
        list->items = items;
    }
    list->items[list->count++] = item;
}

static Name *find_name(Analysis *analysis, const char *text)
{
    Name *name = NULL;
    HASH_FIND_STR(analysis->names, text, name);
    if (!name) {
        name = ARENA_NEW(&analysis->arena, Name, 1);
        const char *key = arena_string(&analysis->arena, text);
        HASH_ADD_KEYPTR(hh, analysis->names, key, (unsigned)strlen(key), name);
    }
    return name;
}

Text analysis_keep_text(Analysis *analysis, Text text)
{
    Buffer plain = {0};
    if (analysis->neutral->is_disguised) {
        encoding_append_undisguised(&plain, text);
        text = buffer_text(&plain);
    }
    text.data = arena_text(analysis->kept, text);
    analysis->lacks_memory |= plain.failed;
    buffer_free(&plain);
    return text;
}

const char *analysis_keep_name(Analysis *analysis, const char *name)
{
    if (!name)
        return NULL;
    Name *entry = find_name(analysis, name);
    if (!entry->kept)
        entry->kept = analysis_keep_text(analysis, text_of(name)).data;
    return entry->kept;
}

void analysis_add_name(Analysis *analysis, List *names, const char *name)
{
    const char *kept = analysis_keep_name(analysis, name);
    if (!kept || !analysis_spend(analysis, names->count / NAMES_PER_STEP))
        return;
    FOR_EACH_IN (const char, known, *names)
        if (known == kept)
            return;
    list_add(analysis, names, (void *)kept);
}

static void count_mentions(Analysis *analysis, Node *node)
{
    const Node *range_var = node_get(node, "RangeVar");
    if (node_has(range_var, "relname") && !node_has(range_var, "schemaname"))
        find_name(analysis, node_string(range_var, "relname"))->mentions++;
    FOR_EACH_NODE (item, node)
        count_mentions(analysis, item);
    for (void *field = json_object_iter(node); field; field = json_object_iter_next(node, field))
        if (strcmp(json_object_iter_key(field), "lockedRels") != 0)
            count_mentions(analysis, json_object_iter_value(field));
}

size_t *analysis_mentions(Analysis *analysis, const char *name)
{
    if (!analysis->has_counted_mentions)
        count_mentions(analysis, analysis->statement);
    analysis->has_counted_mentions = true;
    return &find_name(analysis, name)->mentions;
}

Level *level_new(Analysis *analysis, Level *outer)
{
    Level *level = ARENA_NEW(&analysis->arena, Level, 1);
    level->outer = outer;
    list_add(analysis, &analysis->levels, level);
    return level;
}

ScopeRelation *relation_new(Analysis *analysis, Level *level, const char *name)
{
    ScopeRelation *relation = ARENA_NEW(&analysis->arena, ScopeRelation, 1);
    relation->level = level;
    relation->name = name;
    return relation;
}

WriteTarget *target_new(Analysis *analysis, Level *level, const Node *range_var)
{
    const char *schema = node_string(range_var, "schemaname"), *name = node_string(range_var, "relname");
    const char *alias = node_string(node_get(range_var, "alias"), "aliasname");
    WriteTarget *target = ARENA_NEW(&analysis->arena, WriteTarget, 1);
    target->access = (Access){
        .table = {analysis_keep_name(analysis, schema), analysis_keep_name(analysis, name)},
        .alias = analysis_keep_name(analysis, alias),
        .is_only = !node_has(range_var, "inh"),
        .owns_names = true,
    };
    target->index = analysis->targets.count;
    target->relation = relation_new(analysis, level, alias ? alias : name);
    target->relation->schema = schema;
    target->relation->target = target;
    relation_add_column(analysis, target->relation, NULL)->is_star = true;
    list_add(analysis, &analysis->targets, target);
    analysis->table_reads++;
    return target;
}
