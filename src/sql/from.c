#include "sql/from.h"

#include "sql/columns.h"
#include "sql/expression.h"
#include "sql/filter.h"
#include "sql/narrowing.h"
#include "sql/operand.h"
#include "sql/predicate.h"
#include "sql/query.h"

enum { CTES_PER_STEP = 8 };

typedef struct {
    const char *name;
    Node *column_names;
    Level *level; /* NULL while a recursive one is being read */
    bool is_repeatable;
} Cte;

static Cte *add_cte(Analysis *analysis, Level *level, const Node *definition)
{
    Cte *cte = ARENA_NEW(&analysis->arena, Cte, 1);
    *cte = (Cte){node_string(definition, "ctename"), node_get(definition, "aliascolnames"), NULL, false};
    list_add(analysis, &level->ctes, cte);
    return cte;
}

void from_read_ctes(Analysis *analysis, Level *level, const Node *with)
{
    bool is_recursive = node_has(with, "recursive");
    FilterMark mark = filter_mark(analysis);
    if (is_recursive) {
        FOR_EACH_NODE (definition, node_get(with, "ctes"))
            add_cte(analysis, level, node_inside(definition));
    }
    FOR_EACH_NODE (wrapped, node_get(with, "ctes")) {
        const Node *definition = node_inside(wrapped);
        /* Counting starts before the first table is struck off. */
        const size_t *mentions = analysis_mentions(analysis, node_string(definition, "ctename"));
        Level *inner = query_read(analysis, level, node_get(definition, "ctequery"), !level->outer && !is_recursive);
        inner->is_shared = *mentions > 1;
        Cte *cte = is_recursive ? level->ctes.items[wrapped_index] : add_cte(analysis, level, definition);
        cte->level = inner;
        /* A filter repeats the statement's own WITH; any other lies inside the clause that uses it. */
        cte->is_repeatable = level->outer || (!is_recursive && analysis->unrepeatables == mark.unrepeatables);
        if (cte->is_repeatable && !level->outer)
            filter_extend_with(analysis, definition);
    }
}

static const Cte *find_cte(Analysis *analysis, const Level *level, const char *name)
{
    for (; level && analysis_spend(analysis, 1 + level->ctes.count / CTES_PER_STEP); level = level->outer)
        FOR_EACH_IN (const Cte, cte, level->ctes)
            if (strcmp(cte->name, name) == 0)
                return cte;
    return NULL;
}

/* Names that fall on or after a star cannot be placed: each may be any of the columns from there on. */
static void rename_columns(Analysis *analysis, ScopeRelation *relation, Node *names)
{
    ColumnReference *rest = NULL;
    FOR_EACH_NODE (name, names) {
        ColumnReference *column = name_index < relation->columns.count ? relation->columns.items[name_index] : NULL;
        if (!rest && column && (column->is_star || column->is_unordered)) {
            rest = column_new(analysis, NULL, NULL);
            for (size_t index = name_index; index < relation->columns.count; index++)
                list_add(analysis, &rest->sources, relation->columns.items[index]);
            relation->is_disguised = true;
        }
        if (rest) {
            column = column_new(analysis, relation, NULL);
            list_add(analysis, &column->sources, rest);
            list_add(analysis, &relation->found, column);
        }
        if (column)
            column->name = node_word(name);
    }
}

ScopeRelation *from_derive(Analysis *analysis, Level *level, Level *inner, Node *column_names)
{
    ScopeRelation *relation = relation_new(analysis, level, NULL);
    relation->inner = inner;
    relation->is_constant = inner->is_constant;
    FOR_EACH_IN (const ColumnReference, output, inner->outputs) {
        if (!analysis->budget)
            break;
        relation_add_column(analysis, relation, output);
    }
    rename_columns(analysis, relation, column_names);
    return relation;
}

static void add_relation(Analysis *analysis, ScopeRelation *relation, const Node *item)
{
    const Node *alias = node_get(item, "alias");
    if (alias)
        relation->name = node_string(alias, "aliasname");
    rename_columns(analysis, relation, node_get(alias, "colnames"));
    if (relation->inner && !relation->inner->used_as)
        relation->inner->used_as = relation;
    list_add(analysis, &relation->level->relations, relation);
}

/* Any name may be one of its columns, computed from whatever `arguments` names. */
static ScopeRelation *opaque_relation(Analysis *analysis, Level *level, Node *arguments)
{
    ScopeRelation *relation = relation_new(analysis, level, NULL);
    ColumnReference *star = relation_add_column(analysis, relation, NULL);
    star->is_star = true;
    expression_collect(analysis, level, arguments, star);
    return relation;
}

static ScopeRelation *read_named(Analysis *analysis, Level *level, const Node *range_var)
{
    const char *name = node_string(range_var, "relname");
    bool may_be_cte = analysis->has_counted_mentions && !node_has(range_var, "schemaname");
    const Cte *cte = may_be_cte ? find_cte(analysis, level, name) : NULL;
    ScopeRelation *relation = NULL;
    if (cte) {
        relation = cte->level ? from_derive(analysis, level, cte->level, cte->column_names)
                              : opaque_relation(analysis, level, NULL);
        relation->name = name;
        relation->is_cte = true;
        analysis->cte_reads++;
        analysis->unrepeatables += !cte->is_repeatable;
        analysis->table_reads += cte->level && cte->level->reads_tables;
    } else {
        relation = target_new(analysis, level, range_var)->relation;
        if (may_be_cte)
            --*analysis_mentions(analysis, name);
    }
    add_relation(analysis, relation, range_var);
    return relation;
}

static void read_subquery(Analysis *analysis, Level *level, const Node *item)
{
    size_t first_visible = level->first_visible;
    if (!node_has(item, "lateral"))
        level->first_visible = level->relations.count;
    Level *inner = query_read(analysis, level, node_get(item, "subquery"), false);
    level->first_visible = first_visible;
    add_relation(analysis, from_derive(analysis, level, inner, NULL), item);
}

/* The arrays of unnest(a, b) or ROWS FROM (unnest(a), unnest(b)); none if anything else is called. */
static List unnested_arrays(Analysis *analysis, const Node *item)
{
    List arrays = {0};
    FOR_EACH_NODE (function, node_get(item, "functions")) {
        const Node *call = node_get(json_array_get(node_items(function), 0), "FuncCall");
        if (strcmp(operand_builtin_name(call), "unnest") != 0)
            return (List){0};
        FOR_EACH_NODE (argument, node_get(call, "args"))
            list_add(analysis, &arrays, argument);
    }
    return arrays;
}

/* An array of a composite type gives several columns, so more names than arrays cannot be placed. */
static ScopeRelation *read_unnest(Analysis *analysis, Level *level, const Node *item)
{
    List arrays = unnested_arrays(analysis, item);
    const Node *alias = node_get(item, "alias");
    size_t names = json_array_size(node_get(alias, "colnames"));
    bool has_ordinality = node_has(item, "ordinality");
    if (!arrays.count || names > arrays.count + has_ordinality)
        return NULL;
    Tuples *rows = tuples_new(analysis, arrays.count, 1);
    rows->origin = relation_new(analysis, level, "unnest");
    rows->origin->is_constant = rows->is_list = true;
    FOR_EACH_IN (Node, array, arrays) {
        ColumnReference *column = relation_add_column(analysis, rows->origin, NULL);
        column->name = alias && arrays.count == 1 ? node_string(alias, "aliasname") : "unnest";
        expression_collect(analysis, level, array, column);
        column->is_listed = true;
        rows->columns[array_index] = column;
        if (rows->height)
            rows->operands[array_index] = operand_read_elements(analysis, array);
    }
    if (has_ordinality)
        relation_add_column(analysis, rows->origin, NULL)->name = "ordinality";
    rows->origin->is_open = true;
    list_add(analysis, &level->tuples, rows);
    return rows->origin;
}

static void read_function(Analysis *analysis, Level *level, Node *item)
{
    ScopeRelation *relation = read_unnest(analysis, level, item);
    if (!relation) {
        const Node *call = node_inside(json_array_get(node_items(json_array_get(node_get(item, "functions"), 0)), 0));
        relation = opaque_relation(analysis, level, item);
        relation->name = node_name_part(node_get(call, "funcname"), 0);
    }
    add_relation(analysis, relation, item);
}

/* The left side's relations start at `first`, and the right side's at `middle`. */
static void read_join_condition(Analysis *analysis, Level *level, const Node *join, size_t first, size_t middle)
{
    bool is_inner = node_is(join, "jointype", "JOIN_INNER");
    size_t first_visible = level->first_visible;
    level->first_visible = first;
    if (is_inner)
        predicate_read(analysis, level, node_get(join, "quals"));
    else
        expression_test(analysis, level, node_get(join, "quals"));
    level->first_visible = first_visible;

    FOR_EACH_NODE (name, node_get(join, "usingClause")) {
        ColumnReference *left = columns_find(analysis, level, first, middle, node_word(name));
        ColumnReference *right = columns_find(analysis, level, middle, level->relations.count, node_word(name));
        if (!left || !right)
            continue;
        column_mark(analysis, left, USE_TESTED);
        column_mark(analysis, right, USE_TESTED);
        if (is_inner)
            narrowing_equate(analysis, level, left, right, false);
    }
    level->has_residual |= !is_inner || node_has(join, "isNatural");
}

static void read_join(Analysis *analysis, Level *level, const Node *join)
{
    size_t first = level->relations.count;
    from_read_item(analysis, level, node_get(join, "larg"));
    size_t middle = level->relations.count;
    from_read_item(analysis, level, node_get(join, "rarg"));
    read_join_condition(analysis, level, join, first, middle);

    bool is_full = node_is(join, "jointype", "JOIN_FULL");
    bool nulls_left = is_full || node_is(join, "jointype", "JOIN_RIGHT");
    bool nulls_right = is_full || node_is(join, "jointype", "JOIN_LEFT");
    bool merges = node_has(join, "usingClause") || node_has(join, "isNatural");
    const Node *alias = node_get(join, node_has(join, "alias") ? "alias" : "join_using_alias");
    bool renames = node_has(alias, "colnames");
    for (size_t index = first; index < level->relations.count && analysis->budget; index++) {
        ScopeRelation *relation = level->relations.items[index];
        relation->is_nullable |= index < middle ? nulls_left : nulls_right;
        relation->is_merged |= merges;
        if (alias)
            relation->join_alias = node_string(alias, "aliasname");
        if (renames && index == first)
            rename_columns(analysis, relation, node_get(alias, "colnames"));
    }
}

void from_read_item(Analysis *analysis, Level *level, Node *item)
{
    Node *node = node_inside(item);
    if (node_has(item, "RangeVar")) {
        read_named(analysis, level, node);
    } else if (node_has(item, "JoinExpr")) {
        read_join(analysis, level, node);
    } else if (node_has(item, "RangeSubselect")) {
        read_subquery(analysis, level, node);
    } else if (node_has(item, "RangeTableSample")) {
        expression_read(analysis, level, node_get(node, "args"));
        read_named(analysis, level, node_inside(node_get(node, "relation")))->is_disguised = true;
        level->has_residual = true;
        analysis->unrepeatables++;
    } else {
        read_function(analysis, level, node);
    }
}
