/* Whether an assignment builds on the column's current value. */
#include "sql/analysis.h"

/* What an expression may come to: one bit for each kind of branch in it. */
enum {
    YIELDS_SAME = 1,
    YIELDS_COMPUTED = 2, /* from the column itself */
    YIELDS_READ = 4,     /* from tables, without the column itself */
    YIELDS_GIVEN = 8,
    YIELDS_NULL = 16,
    YIELDS_OWN = YIELDS_SAME | YIELDS_COMPUTED,
};

typedef struct {
    Analysis *analysis;
    Level *level;
    Relation *relation;
    const char *column;
} Judge;

static bool is_own(const Judge *judge, const Column *value)
{
    return value->relation == judge->relation && value->name && strcmp(value->name, judge->column) == 0;
}

static unsigned trace(const Judge *judge, Column *value, size_t visit)
{
    if (value->visit == visit || !analysis_spend(judge->analysis, 1))
        return 0;
    value->visit = visit;
    if (is_own(judge, value))
        return YIELDS_COMPUTED;
    bool is_of_other_table = value->relation && value->relation->target && value->relation != judge->relation;
    unsigned found = value->reads_tables || is_of_other_table ? YIELDS_READ : 0;
    FOR_EACH_IN (Column, source, value->sources)
        found |= trace(judge, source, visit);
    return found;
}

static unsigned judge_value(const Judge *judge, Column *value)
{
    if (is_own(judge, value))
        return YIELDS_SAME;
    /* A bare name that the target has is the target's: else it would be ambiguous. */
    if (value->is_guess && is_own(judge, value->sources.items[0]))
        return YIELDS_SAME;
    unsigned found = trace(judge, value, ++judge->analysis->visit);
    if (found & YIELDS_COMPUTED)
        return YIELDS_COMPUTED;
    return found ? found : YIELDS_GIVEN;
}

static bool is_always_own(unsigned yields)
{
    return yields && !(yields & ~(unsigned)YIELDS_OWN);
}

/* For the operands of one operator or call; 0 is none yet. */
static unsigned combine(unsigned left, unsigned right)
{
    if (is_always_own(left) || is_always_own(right))
        return YIELDS_COMPUTED;
    if (left == YIELDS_READ || right == YIELDS_READ)
        return YIELDS_READ;
    return YIELDS_GIVEN;
}

static unsigned judge_expression(const Judge *judge, Node *expression);

static bool tests_own(const Judge *judge, Node *condition)
{
    return judge_value(judge, expression_test(judge->analysis, judge->level, condition)) & YIELDS_OWN;
}

static unsigned judge_case(const Judge *judge, const Node *choice)
{
    bool is_tested = tests_own(judge, node_get(choice, "arg"));
    unsigned yields = 0;
    FOR_EACH_NODE (when, node_get(choice, "args")) {
        is_tested |= tests_own(judge, node_get(node_inside(when), "expr"));
        yields |= judge_expression(judge, node_get(node_inside(when), "result"));
    }
    yields |= node_has(choice, "defresult") ? judge_expression(judge, node_get(choice, "defresult")) : YIELDS_NULL;
    /* A clamp; or the ELSE NULL that a bulk update never reaches. */
    if ((is_tested && yields & YIELDS_COMPUTED) || yields == (YIELDS_COMPUTED | YIELDS_NULL))
        return YIELDS_COMPUTED;
    return yields;
}

/* COALESCE gives its first argument, unless that is null. */
static unsigned judge_first(const Judge *judge, Node *arguments)
{
    unsigned yields = YIELDS_NULL;
    FOR_EACH_NODE (argument, arguments) {
        unsigned next = judge_expression(judge, argument);
        yields = yields & YIELDS_NULL ? (yields & ~(unsigned)YIELDS_NULL) | next : yields;
    }
    return is_always_own(yields) ? YIELDS_COMPUTED : yields;
}

static unsigned judge_operands(const Judge *judge, Node *operands)
{
    unsigned yields = YIELDS_GIVEN;
    FOR_EACH_NODE (operand, operands)
        yields = combine(yields, judge_expression(judge, operand));
    return yields;
}

static unsigned judge_operator(const Judge *judge, const Node *operation)
{
    unsigned left = judge_expression(judge, node_get(operation, "lexpr"));
    unsigned right = judge_expression(judge, node_get(operation, "rexpr"));
    return combine(left, node_is(operation, "kind", "AEXPR_NULLIF") ? 0 : right);
}

static unsigned judge_expression(const Judge *judge, Node *expression)
{
    Node *plain = operand_strip_casts(expression);
    const Node *node = node_inside(plain);
    unsigned yields = YIELDS_GIVEN;
    if (node_has(plain, "CaseExpr")) {
        yields = judge_case(judge, node);
    } else if (node_has(plain, "CoalesceExpr")) {
        yields = judge_first(judge, node_get(node, "args"));
    } else if (node_has(plain, "A_Expr")) {
        yields = judge_operator(judge, node);
    } else if (node_has(plain, "FuncCall") || node_has(plain, "MinMaxExpr")) {
        yields = judge_operands(judge, node_get(node, "args"));
        if (node_has(plain, "FuncCall"))
            expression_note_call(judge->analysis, judge->level, node);
    } else if (node_has(plain, "A_Const")) {
        yields = node_has(node, "isnull") ? YIELDS_NULL : YIELDS_GIVEN;
    } else if (plain) {
        yields = judge_value(judge, expression_read(judge->analysis, judge->level, plain));
    }
    return plain != expression && is_always_own(yields) ? YIELDS_COMPUTED : yields;
}

static AssignmentKind kind_of(unsigned yields)
{
    if (yields & YIELDS_GIVEN || (yields & YIELDS_NULL && !(yields & YIELDS_READ)))
        return ASSIGN_OVERWRITE;
    if (yields & YIELDS_READ)
        return ASSIGN_SUBQUERY;
    return yields == YIELDS_SAME ? ASSIGN_UNCHANGED : ASSIGN_RELATIVE;
}

static void add_assignment(Analysis *analysis, Target *target, Assignment assignment)
{
    if (!analysis_spend(analysis, target->assignments.count / 32))
        return;
    FOR_EACH_IN (Assignment, earlier, target->assignments) {
        if (earlier->column == assignment.column) {
            earlier->kind = assignment.kind > earlier->kind ? assignment.kind : earlier->kind;
            earlier->value = (Operand){0};
            return;
        }
    }
    list_add(analysis, &target->assignments, arena_copy(&analysis->arena, &assignment, sizeof assignment));
}

/* SET (a, b) = (SELECT ...). Each column's node repeats the subquery, which is read for the first. */
static unsigned judge_selected(const Judge *judge, const Node *multiple, Level **subquery)
{
    size_t number = (size_t)node_number(multiple, "colno");
    Column *all = column_new(judge->analysis, NULL, NULL);
    if (number == 1 || !*subquery)
        *subquery =
            expression_read_subquery(judge->analysis, judge->level, node_inside(node_get(multiple, "source")), all);
    const List *outputs = &(*subquery)->outputs;
    bool is_aligned = outputs->count == (size_t)node_number(multiple, "ncolumns");
    unsigned yields = is_aligned ? judge_value(judge, outputs->items[number - 1]) : YIELDS_GIVEN;
    return yields == YIELDS_GIVEN && (*subquery)->reads_tables ? YIELDS_READ : yields;
}

void assignments_read(Analysis *analysis, Level *level, Target *target, Node *set_list)
{
    Level *subquery = NULL;
    FOR_EACH_NODE (wrapped, set_list) {
        const Node *item = node_inside(wrapped);
        Judge judge = {analysis, level, target->relation, node_string(item, "name")};
        Node *expression = node_get(item, "val");
        const Node *multiple = node_get(expression, "MultiAssignRef"), *source = node_get(multiple, "source");
        if (multiple) {
            const Node *fields = node_get(node_get(source, "RowExpr"), "args");
            bool is_aligned = json_array_size(fields) == (size_t)node_number(multiple, "ncolumns");
            expression = is_aligned ? json_array_get(fields, (size_t)node_number(multiple, "colno") - 1) : NULL;
        }
        unsigned yields = node_has(source, "SubLink") ? judge_selected(&judge, multiple, &subquery)
                                                      : judge_expression(&judge, expression);
        Assignment assignment = {analysis_keep_name(analysis, judge.column), kind_of(yields),
                                 operand_read(analysis, expression)};
        if (node_has(item, "indirection")) {
            expression_read(analysis, level, node_get(item, "indirection"));
            assignment = (Assignment){.column = assignment.column, .kind = ASSIGN_RELATIVE};
        }
        add_assignment(analysis, target, assignment);
    }
}
