#include "sql/columns.h"

enum { STEPS_PER_COLUMN = 4, NAMES_PER_STEP = 16 };

ColumnReference *column_new(Analysis *analysis, ScopeRelation *relation, const char *name)
{
    analysis_spend(analysis, STEPS_PER_COLUMN);
    ColumnReference *column = ARENA_NEW(&analysis->arena, ColumnReference, 1);
    *column = (ColumnReference){.name = name, .relation = relation, .same = column};
    return column;
}

ColumnReference *column_from(Analysis *analysis, ColumnReference *source, bool is_exact)
{
    ColumnReference *column = column_new(analysis, NULL, source->name);
    list_add(analysis, &column->sources, source);
    column->is_exact = is_exact;
    column->is_star = source->is_star;
    column->is_unordered = source->is_unordered;
    return column;
}

ColumnReference *relation_add_column(Analysis *analysis, ScopeRelation *relation, const ColumnReference *model)
{
    ColumnReference *column = column_new(analysis, relation, NULL);
    if (model) {
        *column = *model;
        column->sources.capacity = 0; /* shared until either grows */
        column->relation = relation;
        column->same = column;
    }
    list_add(analysis, &relation->columns, column);
    return column;
}

static bool is_named(const char *name, const char *wanted)
{
    return name && wanted && name[0] == wanted[0] && strcmp(name, wanted) == 0;
}

static ColumnReference *find_named(Analysis *analysis, const List *columns, const char *name)
{
    if (!analysis_spend(analysis, 1 + columns->count / NAMES_PER_STEP))
        return NULL;
    FOR_EACH_IN (ColumnReference, column, *columns)
        if (is_named(column->name, name))
            return column;
    return NULL;
}

static ColumnReference *guess_among(Analysis *analysis, List candidates)
{
    ColumnReference *guess = column_new(analysis, NULL, ((ColumnReference *)candidates.items[0])->name);
    guess->sources = candidates;
    guess->is_exact = guess->is_guess = true;
    return guess;
}

/* The column by that name among those that a star stands for. */
static ColumnReference *behind_star(Analysis *analysis, const ColumnReference *star, const char *name)
{
    ColumnReference *column = column_new(analysis, NULL, name);
    column->is_exact = star->is_exact;
    column->reads_tables = star->reads_tables;
    FOR_EACH_IN (ColumnReference, source, star->sources) {
        if (!analysis_spend(analysis, 1))
            break;
        if (source->is_star && source->relation)
            source = relation_column(analysis, source->relation, name);
        else if (source->is_star)
            source = behind_star(analysis, source, name);
        if (source)
            list_add(analysis, &column->sources, source);
    }
    return column;
}

ColumnReference *relation_column(Analysis *analysis, ScopeRelation *relation, const char *name)
{
    ColumnReference *column = find_named(analysis, &relation->columns, name);
    column = column ? column : find_named(analysis, &relation->found, name);
    if (column || !analysis->budget)
        return column;
    List candidates = {0};
    FOR_EACH_IN (ColumnReference, star, relation->columns)
        if (star->is_star)
            list_add(analysis, &candidates, behind_star(analysis, star, name));
    if (!candidates.count)
        return NULL;
    column =
        candidates.count == 1 ? candidates.items[0] : column_from(analysis, guess_among(analysis, candidates), true);
    column->relation = relation;
    list_add(analysis, &relation->found, column);
    return column;
}

static bool has_visible_relations(Analysis *analysis, const Level *level)
{
    for (; level && analysis_spend(analysis, 1); level = level->outer)
        if (level->first_visible < level->relations.count)
            return true;
    return false;
}

ColumnReference *columns_find(Analysis *analysis, Level *level, size_t first, size_t end, const char *name)
{
    List candidates = {0};
    bool has_unseen = false;
    for (size_t index = first; index < end && analysis->budget; index++) {
        ScopeRelation *relation = level->relations.items[index];
        ColumnReference *column = find_named(analysis, &relation->columns, name);
        if (column && !relation->is_merged)
            return column;
        has_unseen |= relation->is_open;
        column = relation_column(analysis, relation, name);
        if (column)
            list_add(analysis, &candidates, column);
    }
    if (candidates.count == 1 && !has_unseen && !has_visible_relations(analysis, level->outer))
        return candidates.items[0];
    return candidates.count ? guess_among(analysis, candidates) : NULL;
}

/* The relations that a qualifier names: one, or those of an aliased join. */
typedef struct {
    Level *level;
    size_t first, end;
} Range;

static Range find_range(Analysis *analysis, Level *level, const char *schema, const char *name)
{
    for (; level && analysis_spend(analysis, 1 + level->relations.count / NAMES_PER_STEP); level = level->outer) {
        Range join = {level, 0, 0};
        for (size_t index = level->first_visible; index < level->relations.count; index++) {
            const ScopeRelation *relation = level->relations.items[index];
            if (is_named(relation->join_alias, name))
                join = (Range){level, join.end ? join.first : index, index + 1};
            else if (is_named(relation->name, name) &&
                     (!schema || !relation->schema || is_named(relation->schema, schema)))
                return (Range){level, index, index + 1};
        }
        if (join.end)
            return join;
    }
    return (Range){0};
}

static void expand_range(Analysis *analysis, Range range, bool is_exact, List *outputs)
{
    for (size_t index = range.first; index < range.end && analysis_spend(analysis, 1); index++) {
        ScopeRelation *relation = range.level->relations.items[index];
        FOR_EACH_IN (ColumnReference, column, relation->columns) {
            ColumnReference *output = column_from(analysis, column, is_exact);
            output->is_unordered |= relation->is_merged && range.end - range.first > 1;
            output->may_be_many = column->may_be_many || relation->is_open;
            list_add(analysis, outputs, output);
        }
    }
}

/* Also knows RETURNING's old and new. */
static Range find_qualifier(Analysis *analysis, Level *level, const Node *fields, bool *is_current)
{
    const char *name = node_name_part(fields, 1);
    Range range = find_range(analysis, level, node_name_part(fields, 2), name);
    *is_current = range.level || !is_named(name, "old");
    if (range.level || (!is_named(name, "old") && !is_named(name, "new")))
        return range;
    while (level && !level->has_returning)
        level = level->outer;
    return (Range){level, 0, level != NULL};
}

void columns_expand(Analysis *analysis, Level *level, const Node *column_ref, List *outputs)
{
    const Node *fields = node_get(column_ref, "fields");
    bool is_current = true;
    Range range = {level, 0, level->relations.count};
    if (json_array_size(fields) > 1)
        range = find_qualifier(analysis, level, fields, &is_current);
    analysis->outer_names += range.level != level;
    expand_range(analysis, range, is_current, outputs);
    if (!range.level) {
        ColumnReference *unknown = column_new(analysis, NULL, NULL);
        unknown->is_star = true;
        list_add(analysis, outputs, unknown);
    }
}

static ColumnReference *resolve_qualified(Analysis *analysis, Level *level, const Node *fields)
{
    bool is_current = true;
    Range range = find_qualifier(analysis, level, fields, &is_current);
    const char *name = node_name_part(fields, 0);
    analysis->outer_names += range.level != level;
    if (!range.level)
        return NULL;
    ColumnReference *column = range.end - range.first == 1
                                  ? relation_column(analysis, range.level->relations.items[range.first], name)
                                  : columns_find(analysis, range.level, range.first, range.end, name);
    if (!column || is_current)
        return column;
    column_mark(analysis, column, USE_MOVED);
    return column_from(analysis, column, false);
}

static ColumnReference *resolve_bare(Analysis *analysis, Level *level, const char *name)
{
    ColumnReference *column = NULL;
    for (Level *scope = level; scope && !column && analysis_spend(analysis, 1); scope = scope->outer) {
        column = columns_find(analysis, scope, scope->first_visible, scope->relations.count, name);
        analysis->outer_names += !column || column->is_guess;
    }
    Range row = find_range(analysis, level, NULL, name);
    if (!row.level)
        return column;
    /* The name of a relation stands for its whole row, unless a column has it. */
    List candidates = {0};
    ColumnReference *whole = column_new(analysis, NULL, name);
    expand_range(analysis, row, false, &whole->sources);
    if (!column)
        return whole;
    list_add(analysis, &candidates, column);
    list_add(analysis, &candidates, whole);
    return guess_among(analysis, candidates);
}

ColumnReference *columns_resolve(Analysis *analysis, Level *level, const Node *column_ref)
{
    const Node *fields = node_get(column_ref, "fields");
    const char *name = node_name_part(fields, 0);
    ColumnReference *column = NULL;
    if (name && json_array_size(fields) > 1)
        column = resolve_qualified(analysis, level, fields);
    else if (name)
        column = resolve_bare(analysis, level, name);
    column = column ? column : column_new(analysis, NULL, name);
    if (!name)
        columns_expand(analysis, level, column_ref, &column->sources);
    return column;
}

static void mark(Analysis *analysis, ColumnReference *column, ColumnUse use, bool is_guess)
{
    is_guess |= column->is_guess;
    unsigned bit = 1U << (2 * use + is_guess);
    if (column->marks & bit)
        return;
    column->marks |= bit;
    FOR_EACH_IN (ColumnReference, source, column->sources)
        mark(analysis, source, use, is_guess);
    WriteTarget *target = column->relation ? column->relation->target : NULL;
    if (!target || column->sources.count)
        return;
    target->uses_all[use] |= column->is_star;
    target->access.owns_names &= column->is_star || !is_guess;
    analysis_add_name(analysis, &target->uses[use], column->name);
}

void column_mark(Analysis *analysis, ColumnReference *column, ColumnUse use)
{
    mark(analysis, column, use, false);
}
