#include "sql/holds.h"

#include "sql/expression.h"
#include "sql/formula.h"
#include "sql/operand.h"

typedef struct {
    Analysis *analysis;
    Level *level;
    const WriteTarget *target;
    List *holds;
    bool is_negated; /* under NOT */
} HoldReader;

/* COALESCE(pos, 0) < $1 holds the column too. */
static const char *column_in(const HoldReader *reader, Node *expression)
{
    const Node *coalesce = node_get(operand_strip_casts(expression), "CoalesceExpr");
    if (coalesce)
        expression = json_array_get(node_get(coalesce, "args"), 0);
    return analysis_keep_name(reader->analysis,
                              formula_column(reader->analysis, reader->level, reader->target, expression));
}

static bool names_table(Node *node, const char *table)
{
    bool is_named = node_is(node_get(node, "RangeVar"), "relname", table);
    FOR_EACH_NODE (item, node)
        is_named |= names_table(item, table);
    for (void *field = json_object_iter(node); field; field = json_object_iter_next(node, field))
        is_named |= names_table(json_object_iter_value(field), table);
    return is_named;
}

static bool is_read_from_same_table(const HoldReader *reader, const char *column, Node *name)
{
    Analysis *analysis = reader->analysis;
    Formula value = formula_of_value(analysis, reader->target, column, expression_read(analysis, reader->level, name));
    FOR_EACH_IN (const WriteTarget, other, analysis->targets) {
        if (other->index < MOST_SOURCES && (value.accesses >> other->index & 1U) &&
            other->access.table.name == reader->target->access.table.name)
            return true;
    }
    return false;
}

/* A bound proves what the client knew only if it comes from the client. `n = n + 0` holds nothing, and
 * `n = (SELECT n FROM the_same_table ...)` only what the statement itself has read. */
static void weigh_bound(const HoldReader *reader, Node *node, Hold *hold)
{
    if (!analysis_spend(reader->analysis, 1))
        return;
    if (node_has(node, "SelectStmt")) {
        hold->is_circular |= names_table(node, reader->target->access.table.name);
    } else if (node_has(node, "ColumnRef")) {
        hold->holding = column_in(reader, node) == hold->column ? HELD_NOT : hold->holding;
        hold->is_circular |= is_read_from_same_table(reader, hold->column, node);
    } else {
        FOR_EACH_NODE (item, node)
            weigh_bound(reader, item, hold);
        for (void *field = json_object_iter(node); field; field = json_object_iter_next(node, field))
            weigh_bound(reader, json_object_iter_value(field), hold);
    }
}

/* `n = k` holds nothing. A bare name beside a join may be another table's, so `n = old_n` has to count. */
static void add_hold(const HoldReader *reader, Node *side, Holding holding, Node *bound)
{
    const Node *fields = node_get(node_get(side, "RowExpr"), "args");
    const Node *bounds = node_get(node_get(bound, "RowExpr"), "args");
    if (holding == HELD_EQUAL) {
        FOR_EACH_NODE (field, (Node *)fields)
            add_hold(reader, field, holding, bounds ? json_array_get(bounds, field_index) : bound);
    }
    Hold hold = {column_in(reader, side), holding, .bound = bound};
    if (!hold.column || (column_in(reader, bound) && reader->level->relations.count == 1))
        return;
    const Node *choices = node_get(node_get(operand_strip_casts(bound), "CoalesceExpr"), "args");
    hold.is_optional = json_array_size(choices) == 2 && column_in(reader, json_array_get(choices, 1)) == hold.column;
    if (hold.is_optional)
        hold.bound = json_array_get(choices, 0);
    weigh_bound(reader, hold.bound, &hold);
    if (hold.holding != HELD_NOT)
        list_add(reader->analysis, reader->holds, arena_copy(&reader->analysis->arena, &hold, sizeof hold));
}

static void read_comparison(const HoldReader *reader, const Node *comparison)
{
    static const struct {
        const char *sign, *opposite;
        Holding left, right;
    } SIGNS[] = {
        {"=", "<>", HELD_EQUAL, HELD_EQUAL},       {"<", ">=", HELD_BELOW, HELD_ABOVE},
        {"<=", ">", HELD_BELOW, HELD_AT_OR_ABOVE}, {">", "<=", HELD_ABOVE, HELD_BELOW},
        {">=", "<", HELD_AT_OR_ABOVE, HELD_BELOW},
    };
    if (node_is(comparison, "kind", "AEXPR_NULLIF"))
        return;
    Node *left = node_get(comparison, "lexpr"), *right = node_get(comparison, "rexpr");
    const char *sign = expression_operator(node_get(comparison, "name"));
    bool is_negated = reader->is_negated != node_is(comparison, "kind", "AEXPR_DISTINCT");
    bool is_list = !node_is(comparison, "kind", "AEXPR_OP") && !node_is(comparison, "kind", "AEXPR_DISTINCT") &&
                   !node_is(comparison, "kind", "AEXPR_NOT_DISTINCT");
    if (is_list && strcmp(sign, is_negated ? "=" : "<>") == 0)
        add_hold(reader, left, HELD_APART, NULL);
    FOR_EACH (known, SIGNS, COUNT_OF(SIGNS)) {
        if (strcmp(is_negated ? known->opposite : known->sign, sign) != 0)
            continue;
        add_hold(reader, left, known->left, right);
        add_hold(reader, right, known->right, left);
    }
}

static void read_test(const HoldReader *reader, Node *test);

static const Hold *find_hold(Analysis *analysis, const List *holds, const char *column)
{
    if (!analysis_spend(analysis, holds->count))
        return NULL;
    FOR_EACH_IN (const Hold, hold, *holds)
        if (hold->column == column)
            return hold;
    return NULL;
}

/* `n < $1 OR n > $1` only says that they differ. */
static bool are_opposed(Holding left, Holding right)
{
    return left != HELD_EQUAL && right != HELD_EQUAL && (left == HELD_BELOW) != (right == HELD_BELOW);
}

static Hold weaker_of(const Hold *left, const Hold *right)
{
    Hold weaker = left->holding < right->holding ? *left : *right;
    weaker.is_circular = left->is_circular || right->is_circular;
    weaker.is_optional = left->is_optional || right->is_optional;
    if (left->is_optional != right->is_optional && weaker.holding == HELD_EQUAL)
        weaker.bound = (left->is_optional ? left : right)->bound;
    return weaker;
}

/* A column is held if every alternative holds it, and as weakly as any does: `pos IS NULL OR pos < $1`. */
static void read_alternatives(const HoldReader *reader, Node *alternatives)
{
    List shared = {0};
    FOR_EACH_NODE (alternative, alternatives) {
        List holds = {0}, kept = {0};
        read_test(&(HoldReader){reader->analysis, reader->level, reader->target, &holds, reader->is_negated},
                  alternative);
        FOR_EACH_IN (Hold, hold, holds) {
            const Hold *earlier = alternative_index ? find_hold(reader->analysis, &shared, hold->column) : hold;
            if (!earlier || are_opposed(earlier->holding, hold->holding))
                continue;
            *hold = weaker_of(earlier, hold);
            list_add(reader->analysis, &kept, hold);
        }
        shared = kept;
    }
    FOR_EACH_IN (Hold, hold, shared)
        list_add(reader->analysis, reader->holds, hold);
}

static void read_test(const HoldReader *reader, Node *test)
{
    const Node *node = node_inside(test), *sign = node_get(node, "operName");
    bool is_negated = reader->is_negated;
    if (node_is(node, "boolop", "NOT_EXPR")) {
        HoldReader negated = *reader;
        negated.is_negated = !is_negated;
        read_test(&negated, json_array_get(node_get(node, "args"), 0));
    } else if (node_is(node, "boolop", is_negated ? "OR_EXPR" : "AND_EXPR")) {
        FOR_EACH_NODE (part, node_get(node, "args"))
            read_test(reader, part);
    } else if (node_has(test, "BoolExpr")) {
        read_alternatives(reader, node_get(node, "args"));
    } else if (node_has(test, "A_Expr")) {
        read_comparison(reader, node);
    } else if (node_is(node, "nulltesttype", is_negated ? "IS_NOT_NULL" : "IS_NULL")) {
        add_hold(reader, node_get(node, "arg"), HELD_EQUAL, NULL);
    } else if (node_is(node, "subLinkType", "ANY_SUBLINK") && !is_negated &&
               (!sign || strcmp(expression_operator(sign), "=") == 0)) {
        add_hold(reader, node_get(node, "testexpr"), HELD_EQUAL, node_get(node, "subselect"));
    }
}

void holds_read(Analysis *analysis, Level *level, WriteTarget *target, Node *condition)
{
    read_test(&(HoldReader){analysis, level, target, &target->holds, false}, condition);
}
