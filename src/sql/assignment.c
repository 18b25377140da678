#include "sql/assignment.h"

#include "sql/columns.h"
#include "sql/expression.h"
#include "sql/filter.h"
#include "sql/formula.h"
#include "sql/operand.h"

enum { ITEMS_PER_STEP = 32 };

/* Only for names, such as EXCLUDED.version: two constants are alike in a shape whatever their values. */
static bool is_same_name(Node *left, Node *right)
{
    const Node *fields = node_get(node_get(operand_strip_casts(left), "ColumnRef"), "fields");
    return fields && json_equal(fields, node_get(node_get(operand_strip_casts(right), "ColumnRef"), "fields"));
}

static void find_holding(Analysis *analysis, const WriteTarget *target, Node *expression, Assignment *assignment)
{
    if (!analysis_spend(analysis, target->holds.count / ITEMS_PER_STEP))
        return;
    FOR_EACH_IN (const Hold, hold, target->holds) {
        if (hold->column != assignment->column || hold->holding < assignment->holding)
            continue;
        if (hold->holding == assignment->holding && (hold->is_optional || hold->is_circular))
            continue;
        assignment->holding = hold->holding;
        assignment->is_optional = hold->is_optional;
        assignment->is_circular = hold->is_circular;
        assignment->bound = operand_read(analysis, hold->bound);
        assignment->is_bound = is_same_name(hold->bound, expression);
    }
}

static bool adds_or_subtracts(const Formula *formula)
{
    FOR_EACH (part, formula->parts, formula->count)
        if (adds_or_subtracts(part))
            return true;
    return formula->kind == FORMULA_ADD || formula->kind == FORMULA_SUBTRACT;
}

static void add_assignment(Analysis *analysis, WriteTarget *target, Assignment assignment)
{
    if (!analysis_spend(analysis, target->assignments.count / ITEMS_PER_STEP))
        return;
    FOR_EACH_IN (Assignment, earlier, target->assignments) {
        if (earlier->column == assignment.column) {
            earlier->value = formula_either(analysis, earlier->value, assignment.value);
            earlier->text = (Clause){0};
            return;
        }
    }
    list_add(analysis, &target->assignments, arena_copy(&analysis->arena, &assignment, sizeof assignment));
}

/* SET (a, b) = (SELECT ...). Each column's node repeats the subquery, which is read for the first. */
static Formula read_selected(Analysis *analysis, const WriteTarget *target, const char *column, const Node *multiple,
                             Level **subquery)
{
    size_t number = (size_t)node_number(multiple, "colno");
    if (number == 1 || !*subquery)
        *subquery =
            expression_read_subquery(analysis, target->relation->level, node_inside(node_get(multiple, "source")),
                                     column_new(analysis, NULL, NULL));
    const List *outputs = &(*subquery)->outputs;
    ColumnReference *value = column_new(analysis, NULL, NULL);
    if (outputs->count == (size_t)node_number(multiple, "ncolumns"))
        list_add(analysis, &value->sources, outputs->items[number - 1]);
    value->reads_tables = (*subquery)->reads_tables;
    return formula_of_value(analysis, target, column, value);
}

/* Of SET (a, b) = (1, 2), the column's own; NULL if a `*` hides which that is. */
static Node *expression_of(const Node *item)
{
    const Node *multiple = node_get(node_get(item, "val"), "MultiAssignRef");
    if (!multiple)
        return node_get(item, "val");
    const Node *fields = node_get(node_get(node_get(multiple, "source"), "RowExpr"), "args");
    bool is_aligned = json_array_size(fields) == (size_t)node_number(multiple, "ncolumns");
    return is_aligned ? json_array_get(fields, (size_t)node_number(multiple, "colno") - 1) : NULL;
}

/* SET n[1] = 5 keeps the rest of the value. */
static Formula changed_in_part(Analysis *analysis, const char *column)
{
    Formula own = {FORMULA_COLUMN, .column = column};
    return (Formula){FORMULA_CALL, .parts = arena_copy(analysis->kept, &own, sizeof own), .count = 1};
}

void assignments_read(Analysis *analysis, Level *level, WriteTarget *target, Node *set_list)
{
    Level *subquery = NULL;
    FOR_EACH_NODE (wrapped, set_list) {
        const Node *item = node_inside(wrapped), *multiple = node_get(node_get(item, "val"), "MultiAssignRef");
        const char *name = node_string(item, "name");
        Node *expression = expression_of(item);
        FilterMark mark = filter_mark(analysis);
        Assignment assignment = {.column = analysis_keep_name(analysis, name)};
        if (node_has(node_get(multiple, "source"), "SubLink"))
            assignment.value = read_selected(analysis, target, name, multiple, &subquery);
        else
            assignment.value = formula_read(analysis, level, target, name, expression);
        if (node_has(item, "indirection")) {
            expression_read(analysis, level, node_get(item, "indirection"));
            assignment.value = changed_in_part(analysis, assignment.column);
        }
        find_holding(analysis, target, expression, &assignment);
        bool is_repeatable = analysis->unrepeatables == mark.unrepeatables &&
                             analysis->function_calls == mark.function_calls && analysis->cte_reads == mark.cte_reads;
        bool has_its_names = level->relations.count == 1 || target->access.filter;
        if (is_repeatable && has_its_names && !multiple && !target->access.inserts &&
            adds_or_subtracts(&assignment.value))
            assignment.text = filter_keep_assigned(analysis, item);
        add_assignment(analysis, target, assignment);
    }
}
