#include "sql/holds.h"

#include "sql/expression.h"
#include "sql/formula.h"
#include "sql/operand.h"

typedef struct {
    Analysis *analysis;
    Level *level;
    const WriteTarget *target;
    List *holds;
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

/* `n = n` holds nothing. A bare name beside a join may be another table's, so `n = old_n` has to count. */
static void add_hold(const HoldReader *reader, Node *side, Holding holding, Node *bound)
{
    const Node *fields = node_get(node_get(side, "RowExpr"), "args");
    if (holding == HELD_EQUAL) {
        FOR_EACH_NODE (field, (Node *)fields)
            add_hold(reader, field, holding, json_array_get(node_get(node_get(bound, "RowExpr"), "args"), field_index));
    }
    Hold hold = {column_in(reader, side), holding, bound};
    const char *other = column_in(reader, bound);
    bool is_joined = reader->level->relations.count > 1;
    if (hold.column && holding != HELD_NOT && (!other || (is_joined && other != hold.column)))
        list_add(reader->analysis, reader->holds, arena_copy(&reader->analysis->arena, &hold, sizeof hold));
}

static void read_comparison(const HoldReader *reader, const Node *comparison)
{
    static const struct {
        const char *sign;
        Holding left, right;
    } SIGNS[] = {
        {"=", HELD_EQUAL, HELD_EQUAL}, {"<", HELD_BELOW, HELD_ABOVE},        {"<=", HELD_BELOW, HELD_AT_OR_ABOVE},
        {">", HELD_ABOVE, HELD_BELOW}, {">=", HELD_AT_OR_ABOVE, HELD_BELOW},
    };
    if (node_is(comparison, "kind", "AEXPR_DISTINCT") || node_is(comparison, "kind", "AEXPR_NULLIF"))
        return;
    Node *left = node_get(comparison, "lexpr"), *right = node_get(comparison, "rexpr");
    FOR_EACH (known, SIGNS, COUNT_OF(SIGNS)) {
        if (strcmp(known->sign, expression_operator(node_get(comparison, "name"))) != 0)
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

/* A column is held if every alternative holds it, and as weakly as any does: `pos IS NULL OR pos < $1`. */
static void read_alternatives(const HoldReader *reader, Node *alternatives)
{
    List shared = {0};
    FOR_EACH_NODE (alternative, alternatives) {
        List holds = {0}, kept = {0};
        read_test(&(HoldReader){reader->analysis, reader->level, reader->target, &holds}, alternative);
        FOR_EACH_IN (Hold, hold, holds) {
            const Hold *earlier = alternative_index ? find_hold(reader->analysis, &shared, hold->column) : hold;
            if (earlier && earlier->holding < hold->holding)
                *hold = *earlier;
            if (earlier)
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
    if (node_is(node, "boolop", "AND_EXPR")) {
        FOR_EACH_NODE (part, node_get(node, "args"))
            read_test(reader, part);
    } else if (node_is(node, "boolop", "OR_EXPR")) {
        read_alternatives(reader, node_get(node, "args"));
    } else if (node_has(test, "A_Expr")) {
        read_comparison(reader, node);
    } else if (node_is(node, "nulltesttype", "IS_NULL")) {
        add_hold(reader, node_get(node, "arg"), HELD_EQUAL, NULL);
    } else if (node_is(node, "subLinkType", "ANY_SUBLINK") && (!sign || strcmp(expression_operator(sign), "=") == 0)) {
        add_hold(reader, node_get(node, "testexpr"), HELD_EQUAL, NULL);
    }
}

void holds_read(Analysis *analysis, Level *level, WriteTarget *target, Node *condition)
{
    read_test(&(HoldReader){analysis, level, target, &target->holds}, condition);
}
