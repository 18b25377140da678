#include "sql/query.h"

#include "sql/columns.h"
#include "sql/expression.h"
#include "sql/filter.h"
#include "sql/from.h"
#include "sql/narrowing.h"
#include "sql/operand.h"
#include "sql/predicate.h"
#include "sql/write.h"

/* Joining the rows of a UNION's sides copies them at each step of a chain. */
enum { MOST_UNITED_ROWS = 128 };

/* Makes the level's outputs the columns of rows that the statement writes out. */
static Tuples *list_rows(Analysis *analysis, Level *level, size_t height)
{
    Tuples *rows = tuples_new(analysis, level->outputs.count, height);
    rows->origin = relation_new(analysis, level, NULL);
    rows->is_list = true;
    for (size_t index = 0; index < rows->width; index++) {
        rows->columns[index] = relation_add_column(analysis, rows->origin, level->outputs.items[index]);
        level->outputs.items[index] = column_from(analysis, rows->columns[index], true);
    }
    list_add(analysis, &level->tuples, rows);
    level->is_constant = true;
    return rows;
}

static void read_values(Analysis *analysis, Level *level, Node *lists)
{
    size_t width = json_array_size(node_items(json_array_get(lists, 0)));
    for (size_t index = 0; index < width; index++) {
        char name[32];
        (void)snprintf(name, sizeof name, "column%zu", index + 1);
        list_add(analysis, &level->outputs, column_new(analysis, NULL, arena_string(&analysis->arena, name)));
    }
    Tuples *rows = list_rows(analysis, level, json_array_size(lists));
    analysis->row_depth++;
    analysis->uncertainty++;
    FOR_EACH_NODE (list, lists) {
        FOR_EACH_NODE (item, node_items(list)) {
            if (item_index >= width || list_index >= rows->height)
                break;
            rows->operands[list_index * width + item_index] = operand_read(analysis, item);
            expression_collect(analysis, level, item, rows->columns[item_index]);
            /* row.* shifts the columns after it. */
            const Node *fields = node_get(node_get(item, "ColumnRef"), "fields");
            level->is_constant &= !fields || node_name_part(fields, 0);
        }
    }
    level->tuples.count = level->is_constant;
    analysis->uncertainty--;
    analysis->row_depth--;
}

static bool ends_in_star(const Node *parts)
{
    return node_has(json_array_get(parts, json_array_size(parts) - 1), "A_Star");
}

static const char *implicit_name(Node *expression)
{
    const Node *node = node_inside(operand_strip_casts(expression));
    return node_name_part(node_get(node, node_has(node, "funcname") ? "funcname" : "fields"), 0);
}

static ColumnReference *read_output(Analysis *analysis, Level *level, Node *expression)
{
    Node *plain = operand_strip_casts(expression);
    ColumnReference *value = expression_read(analysis, level, plain);
    bool is_constant = value->relation && value->relation->is_constant;
    ColumnReference *output =
        column_from(analysis, value, node_has(plain, "ColumnRef") && (plain == expression || is_constant));
    output->is_text_of_source = node_has(plain, "ColumnRef") && !value->is_star &&
                                expression_is_cast_to_text(expression) &&
                                node_get(node_inside(expression), "arg") == plain;
    output->is_unordered = false;
    output->is_star = ends_in_star(node_get(node_get(expression, "A_Indirection"), "indirection"));
    return output;
}

void query_read_outputs(Analysis *analysis, Level *level, Node *targets)
{
    FOR_EACH_NODE (wrapped, targets) {
        const Node *target = node_inside(wrapped);
        Node *expression = node_get(target, "val");
        if (ends_in_star(node_get(node_get(expression, "ColumnRef"), "fields"))) {
            columns_expand(analysis, level, node_inside(expression), &level->outputs);
            continue;
        }
        ColumnReference *output = read_output(analysis, level, expression);
        if (!output->is_star)
            output->name = node_has(target, "name") ? node_string(target, "name") : implicit_name(expression);
        list_add(analysis, &level->outputs, output);
    }
}

static bool has_star(const Level *level)
{
    FOR_EACH_IN (ColumnReference, output, level->outputs)
        if (output->is_star)
            return true;
    return false;
}

/* SELECT 1, $2 or SELECT unnest($1), unnest($2), with no FROM. */
static void list_selected_row(Analysis *analysis, Level *level, Node *targets)
{
    if (json_array_size(targets) != level->outputs.count || has_star(level))
        return;
    Tuples *row = list_rows(analysis, level, 1);
    bool has_arrays = false;
    FOR_EACH_NODE (target, targets) {
        if (!row->height)
            return;
        Node *expression = node_get(node_inside(target), "val");
        const Node *call = node_get(operand_strip_casts(expression), "FuncCall");
        bool is_array = strcmp(operand_builtin_name(call), "unnest") == 0;
        if (is_array && !has_arrays)
            memset(row->operands, 0, row->width * sizeof(Operand));
        has_arrays |= is_array;
        if (is_array)
            row->operands[target_index] = operand_read_elements(analysis, json_array_get(node_get(call, "args"), 0));
        else if (!has_arrays)
            row->operands[target_index] = operand_read(analysis, expression);
    }
}

static const Tuples *listed_rows(const Level *level)
{
    return level->is_constant && !level->relations.count && level->tuples.count ? level->tuples.items[0] : NULL;
}

static void unite_rows(Analysis *analysis, Level *level, const Tuples *upper, const Tuples *lower)
{
    if (!upper || !lower || upper->width != lower->width || upper->height + lower->height > MOST_UNITED_ROWS)
        return;
    Tuples *rows = list_rows(analysis, level, upper->height + lower->height);
    if (!rows->height)
        return;
    memcpy(rows->operands, upper->operands, upper->height * upper->width * sizeof(Operand));
    memcpy(rows->operands + upper->height * upper->width, lower->operands,
           lower->height * lower->width * sizeof(Operand));
}

static Level *read_level(Analysis *analysis, Level *outer, const char *kind, const Node *statement, bool is_first);

static void read_set_operation(Analysis *analysis, Level *level, const Node *select)
{
    analysis->uncertainty++;
    Level *left = read_level(analysis, level, "SelectStmt", node_get(select, "larg"), false);
    Level *right = read_level(analysis, level, "SelectStmt", node_get(select, "rarg"), false);
    analysis->uncertainty--;
    left->used_as = right->used_as = relation_new(analysis, level, NULL);
    level->is_grouped = true;
    level->has_residual = !node_is(select, "op", "SETOP_UNION");
    ColumnReference *whole_right = column_new(analysis, NULL, NULL);
    whole_right->sources = right->outputs;
    bool is_aligned = left->outputs.count == right->outputs.count;
    FOR_EACH_IN (ColumnReference, first, left->outputs) {
        if (!analysis->budget)
            return;
        ColumnReference *output = column_from(analysis, first, false);
        list_add(analysis, &output->sources, is_aligned ? right->outputs.items[first_index] : whole_right);
        list_add(analysis, &level->outputs, output);
    }
    if (!level->has_residual)
        unite_rows(analysis, level, listed_rows(left), listed_rows(right));
}

static RowLock strength_of(const Node *clause)
{
    static const char *const names[] = {"LCS_NONE", "LCS_FORKEYSHARE", "LCS_FORSHARE", "LCS_FORNOKEYUPDATE"};
    RowLock lock = ROW_LOCK_NONE;
    while (lock < ROW_LOCK_UPDATE && !node_is(clause, "strength", names[lock]))
        lock++;
    return lock;
}

static void read_locking_clause(Analysis *analysis, Level *level, const Node *clause)
{
    Node *names = node_get(clause, "lockedRels");
    RowLock lock = strength_of(clause);
    level->is_fenced = true;
    /* A second run of FOR UPDATE SKIP LOCKED LIMIT 1 could lock another row. */
    analysis->unrepeatables += level->is_limited || !node_is(clause, "waitPolicy", "LockWaitBlock");
    FOR_EACH_IN (ScopeRelation, relation, level->relations) {
        if (!analysis_spend(analysis, 1 + json_array_size(names)))
            return;
        bool is_reached = !names;
        FOR_EACH_NODE (name, names)
            is_reached |= relation->name && node_is(node_inside(name), "relname", relation->name);
        if (!is_reached)
            continue;
        relation->lock = lock > relation->lock ? lock : relation->lock;
        relation->never_waits |= !node_is(clause, "waitPolicy", "LockWaitBlock");
    }
}

static void read_plain_select(Analysis *analysis, Level *level, const Node *select)
{
    Node *from = node_get(select, "fromClause"), *where = node_get(select, "whereClause");
    Node *having = node_get(select, "havingClause"), *distinct = node_get(select, "distinctClause");
    analysis->uncertainty++;
    FilterMark mark = filter_mark(analysis);
    FOR_EACH_NODE (item, from)
        from_read_item(analysis, level, item);
    predicate_read(analysis, level, where);
    level->has_where = where != NULL;
    filter_keep_select(analysis, level, select, mark);
    if (having)
        expression_test(analysis, level, having);

    bool runs_once = !from && !where && !having && !level->is_limited;
    size_t calls = analysis->calls;
    analysis->uncertainty -= runs_once;
    query_read_outputs(analysis, level, node_get(select, "targetList"));
    analysis->uncertainty -= !runs_once;

    level->is_grouped = having || node_has(select, "groupClause");
    level->has_plain_groups = true;
    FOR_EACH_NODE (group, node_get(select, "groupClause"))
        level->has_plain_groups &= !node_has(group, "GroupingSet");
    level->is_fenced |= distinct != NULL;
    level->has_residual |= having || json_object_size(json_array_get(distinct, 0));
    ScopeRelation *only = level->relations.count == 1 ? level->relations.items[0] : NULL;
    if (!from)
        list_selected_row(analysis, level, node_get(select, "targetList"));
    level->is_constant =
        (level->is_constant || (only && only->is_constant)) && !where && !level->is_grouped && !distinct;
    /* A call could be an aggregate, or return a set. */
    if (only && only->target && !level->outer && !level->is_grouped && !distinct && calls == analysis->calls)
        only->target->access.is_main = true;
}

static bool states_limit(const Node *expression)
{
    return expression && !node_has(node_get(expression, "A_Const"), "isnull");
}

static void read_order(Analysis *analysis, Level *level, const Node *sort_by, bool locks)
{
    Node *key = node_get(sort_by, "node");
    const ColumnReference *column = NULL;
    if (locks && node_has(key, "ColumnRef"))
        column = narrowing_own_column(analysis, level, expression_read(analysis, level, key));
    FOR_EACH_IN (ScopeRelation, relation, level->relations) {
        if (!relation->target)
            continue;
        Access *access = &relation->target->access;
        if (locks)
            access->order = column && column->relation == relation ? analysis_keep_name(analysis, column->name) : "";
        access->is_descending = node_is(sort_by, "sortby_dir", "SORTBY_DESC");
    }
}

static void read_select(Analysis *analysis, Level *level, const Node *select)
{
    static const char *const other_clauses[] = {"distinctClause", "groupClause", "windowClause",
                                                "sortClause",     "limitCount",  "limitOffset"};
    level->is_limited = states_limit(node_get(select, "limitCount")) || states_limit(node_get(select, "limitOffset"));
    if (node_has(select, "valuesLists"))
        read_values(analysis, level, node_get(select, "valuesLists"));
    else if (node_has(select, "larg"))
        read_set_operation(analysis, level, select);
    else
        read_plain_select(analysis, level, select);
    level->is_constant &= !level->is_limited;

    analysis->uncertainty++;
    FOR_EACH (clause, other_clauses, COUNT_OF(other_clauses))
        if (node_has(select, *clause))
            expression_read(analysis, level, node_get(select, *clause));
    analysis->uncertainty--;
    if (node_has(select, "sortClause"))
        read_order(analysis, level, node_inside(json_array_get(node_get(select, "sortClause"), 0)),
                   node_has(select, "lockingClause"));
    FOR_EACH_NODE (clause, node_get(select, "lockingClause"))
        read_locking_clause(analysis, level, node_inside(clause));
    narrowing_solve(analysis, level);
}

static Level *read_level(Analysis *analysis, Level *outer, const char *kind, const Node *statement, bool is_first)
{
    static const struct {
        const char *kind;
        void (*read)(Analysis *analysis, Level *level, const Node *statement);
    } readers[] = {
        {"SelectStmt", read_select},       {"InsertStmt", write_read_insert}, {"UpdateStmt", write_read_update},
        {"DeleteStmt", write_read_delete}, {"MergeStmt", write_read_merge},
    };
    Level *level = level_new(analysis, outer);
    level->is_first = is_first;
    level->is_write = strcmp(kind, "SelectStmt") != 0;
    bool is_uncertain = outer || level->is_write;
    analysis->uncertainty += is_uncertain;
    from_read_ctes(analysis, level, node_get(statement, "withClause"));
    size_t table_reads = analysis->table_reads;
    FOR_EACH (reader, readers, COUNT_OF(readers))
        if (strcmp(reader->kind, kind) == 0)
            reader->read(analysis, level, statement);
    analysis->uncertainty -= is_uncertain;
    analysis->unrepeatables += level->is_write;

    level->reads_tables = analysis->table_reads > table_reads;
    return level;
}

Level *query_read(Analysis *analysis, Level *outer, Node *statement, bool is_first)
{
    return read_level(analysis, outer, node_kind(statement), node_inside(statement), is_first);
}
