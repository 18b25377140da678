#include "sql/write.h"

#include "sql/assignment.h"
#include "sql/columns.h"
#include "sql/expression.h"
#include "sql/filter.h"
#include "sql/from.h"
#include "sql/holds.h"
#include "sql/narrowing.h"
#include "sql/predicate.h"
#include "sql/query.h"

static WriteTarget *new_target(Analysis *analysis, Level *level, const Node *statement)
{
    WriteTarget *target = target_new(analysis, level, node_get(statement, "relation"));
    target->access.is_main = !level->outer;
    return target;
}

static WriteTarget *add_target(Analysis *analysis, Level *level, const Node *statement)
{
    WriteTarget *target = new_target(analysis, level, statement);
    list_add(analysis, &level->relations, target->relation);
    return target;
}

static void read_returning(Analysis *analysis, Level *level, const Node *statement)
{
    Node *clause = node_get(statement, "returningClause"); /* from grammar 18 on */
    level->has_returning = true;
    query_read_outputs(analysis, level, clause ? node_get(clause, "exprs") : node_get(statement, "returningList"));
}

static void read_search(Analysis *analysis, WriteTarget *target, const Node *statement, const char *field,
                        const char *keyword)
{
    Level *level = target->relation->level;
    Node *joined = node_get(statement, field), *where = node_get(statement, "whereClause");
    FilterMark mark = filter_mark(analysis);
    FOR_EACH_NODE (item, joined)
        from_read_item(analysis, level, item);
    predicate_read(analysis, level, where);
    level->has_where = where != NULL;
    target->access.is_at_cursor = node_has(where, "CurrentOfExpr");
    filter_keep_write(analysis, target, statement, joined, keyword, mark);
    narrowing_solve(analysis, level);
}

void write_read_update(Analysis *analysis, Level *level, const Node *update)
{
    WriteTarget *target = add_target(analysis, level, update);
    target->access.updates = true;
    read_search(analysis, target, update, "fromClause", "from ");
    holds_read(analysis, level, target, node_get(update, "whereClause"));
    assignments_read(analysis, level, target, node_get(update, "targetList"));
    read_returning(analysis, level, update);
}

void write_read_delete(Analysis *analysis, Level *level, const Node *delete)
{
    WriteTarget *target = add_target(analysis, level, delete);
    target->access.deletes = true;
    read_search(analysis, target, delete, "usingClause", "using ");
    read_returning(analysis, level, delete);
}

/* The rows that an INSERT's source gives, as a relation whose columns have the names of those that they go into. NULL
 * if a `*` hides which goes where. */
static ScopeRelation *read_source(Analysis *analysis, Level *level, const Node *insert)
{
    if (!node_has(insert, "selectStmt"))
        return NULL;
    Level *inner = query_read(analysis, level, node_get(insert, "selectStmt"), false);
    ScopeRelation *source = from_derive(analysis, level, inner, NULL);
    FOR_EACH_IN (ColumnReference, column, source->columns)
        column_mark(analysis, column, USE_MOVED);
    const Node *names = node_get(insert, "cols");
    if (node_is(insert, "override", "OVERRIDING_USER_VALUE") ||
        (names && json_array_size(names) != source->columns.count))
        return NULL;
    FOR_EACH_IN (ColumnReference, column, source->columns) {
        const Node *name = node_inside(json_array_get(names, column_index));
        if (column->is_star || column->is_unordered)
            return NULL;
        column->name = node_string(name, "name");
        column->is_exact &= !node_has(name, "indirection");
    }
    narrowing_import(analysis, source);
    return source;
}

static void write_offered(Analysis *analysis, Access *access, const ScopeRelation *source, Node *names)
{
    Condition *offered = &access->offered;
    offered->width = json_array_size(names);
    offered->columns = names ? ARENA_NEW(&analysis->arena, const char *, offered->width) : NULL;
    FOR_EACH_NODE (name, names)
        offered->columns[name_index] = analysis_keep_name(analysis, node_string(node_inside(name), "name"));
    if (!source || !source->is_constant || !source->level->tuples.count)
        return;
    const Tuples *rows = source->level->tuples.items[0];
    const Tuples *placed = tuples_new(analysis, source->columns.count, rows->height);
    size_t position = 0; /* its columns are in the source's order */
    FOR_EACH_IN (const ColumnReference, column, source->columns) {
        if (position == rows->width || rows->columns[position] != column)
            continue;
        for (size_t row = 0; row < placed->height; row++)
            placed->operands[row * placed->width + column_index] = rows->operands[row * rows->width + position];
        position++;
    }
    *offered = (Condition){placed->width, placed->height, offered->columns, placed->operands, NULL};
}

static void read_conflict_target(Analysis *analysis, WriteTarget *target, ScopeRelation *source, const Node *infer)
{
    Level *level = target->relation->level;
    target->access.conflict_constraint = analysis_keep_name(analysis, node_string(infer, "conname"));
    level->has_residual |= !infer || node_has(infer, "whereClause");
    FOR_EACH_NODE (element, node_get(infer, "indexElems")) {
        const char *name = node_string(node_inside(element), "name");
        analysis_add_name(analysis, &target->conflict_columns, name);
        ColumnReference *offered = source && name ? relation_column(analysis, source, name) : NULL;
        ColumnReference *held = offered ? relation_column(analysis, target->relation, name) : NULL;
        if (held)
            narrowing_equate(analysis, level, held, offered, true);
        level->has_residual |= !name || !source || (!held && target->access.offered.columns);
    }
    level->narrowed = target->relation;
    narrowing_solve(analysis, level);
}

static void read_conflict_action(Analysis *analysis, Level *level, WriteTarget *target, const Node *conflict)
{
    ScopeRelation *excluded = relation_new(analysis, level, "excluded");
    relation_add_column(analysis, excluded, NULL)->is_star = true;
    list_add(analysis, &level->relations, excluded);
    target->access.updates = true;
    Node *where = node_get(conflict, "whereClause");
    level->has_residual |= where != NULL;
    FilterMark mark = filter_mark(analysis);
    expression_test(analysis, level, where);
    if (where && !excluded->found.count)
        filter_keep_upsert(analysis, target, conflict, mark);
    holds_read(analysis, level, target, where);
    assignments_read(analysis, level, target, node_get(conflict, "targetList"));
    level->relations.count--;
}

void write_read_insert(Analysis *analysis, Level *level, const Node *insert)
{
    WriteTarget *target = new_target(analysis, level, insert);
    target->access.inserts = true;
    ScopeRelation *source = read_source(analysis, level, insert);
    list_add(analysis, &level->relations, target->relation);
    write_offered(analysis, &target->access, source, node_get(insert, "cols"));

    const Node *conflict = node_get(insert, "onConflictClause");
    target->access.may_skip_inserts = conflict != NULL;
    if (conflict)
        read_conflict_target(analysis, target, source, node_get(conflict, "infer"));
    if (node_is(conflict, "action", "ONCONFLICT_UPDATE"))
        read_conflict_action(analysis, level, target, conflict);
    read_returning(analysis, level, insert);
}

static size_t count_clauses(const Node *merge, const char *field, const char *value)
{
    size_t count = 0;
    FOR_EACH_NODE (clause, node_get(merge, "mergeWhenClauses"))
        count += node_is(node_inside(clause), field, value);
    return count;
}

static void read_merge_clause(Analysis *analysis, Level *level, WriteTarget *target, const Node *clause,
                              bool is_sole_update)
{
    bool updates = node_is(clause, "commandType", "CMD_UPDATE");
    target->access.deletes |= node_is(clause, "commandType", "CMD_DELETE");
    target->access.updates |= updates;
    /* A condition holds a column only if no other branch updates without it. */
    if (updates && is_sole_update)
        holds_read(analysis, level, target, node_get(clause, "condition"));
    if (updates)
        assignments_read(analysis, level, target, node_get(clause, "targetList"));
    expression_read(analysis, level, node_get(clause, "values"));
}

void write_read_merge(Analysis *analysis, Level *level, const Node *merge)
{
    WriteTarget *target = add_target(analysis, level, merge);
    target->access.inserts = target->access.may_skip_inserts = count_clauses(merge, "commandType", "CMD_INSERT") > 0;
    FilterMark mark = filter_mark(analysis);
    level->first_visible = 1;
    from_read_item(analysis, level, node_get(merge, "sourceRelation"));
    level->first_visible = 0;
    level->narrowed = target->relation;
    if (count_clauses(merge, "matchKind", "MERGE_WHEN_NOT_MATCHED_BY_SOURCE")) {
        expression_test(analysis, level, node_get(merge, "joinCondition"));
        level->has_residual = true;
        analysis->unrepeatables++;
    } else {
        predicate_read(analysis, level, node_get(merge, "joinCondition"));
        holds_read(analysis, level, target, node_get(merge, "joinCondition"));
        narrowing_solve(analysis, level);
    }
    FOR_EACH_NODE (clause, node_get(merge, "mergeWhenClauses")) {
        level->has_residual |= node_has(node_inside(clause), "condition");
        expression_test(analysis, level, node_get(node_inside(clause), "condition"));
    }
    filter_keep_merge(analysis, target, merge, mark);
    bool has_one_update = count_clauses(merge, "commandType", "CMD_UPDATE") == 1;
    FOR_EACH_NODE (clause, node_get(merge, "mergeWhenClauses"))
        read_merge_clause(analysis, level, target, node_inside(clause), has_one_update);
    /* RETURNING * starts with the source's columns. */
    FOR_EACH_IN (ScopeRelation, relation, level->relations)
        relation->is_merged = true;
    read_returning(analysis, level, merge);
}
