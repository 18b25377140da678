#include "sql/predicate.h"

#include "sql/columns.h"
#include "sql/expression.h"
#include "sql/from.h"
#include "sql/narrowing.h"
#include "sql/operand.h"

typedef struct {
    Analysis *analysis;
    Level *level;
    List *tuples;
    bool is_top;       /* not inside an OR */
    bool has_residual; /* some test is not among the tuples */
} Reader;

/* One side of a comparison. */
typedef struct {
    Operand operand;
    ColumnReference *value; /* NULL for a constant */
    ColumnReference *own;   /* the level's column that it is, if any */
    bool has_cast;
    Level *subquery;
} Side;

static Side read_side(Reader *reader, Node *expression)
{
    Analysis *analysis = reader->analysis;
    Side side = {.operand = operand_read(analysis, expression)};
    if (side.operand.kind != OPERAND_UNKNOWN)
        return side;
    Node *plain = operand_strip_casts(expression);
    side.has_cast = plain != expression;
    if (node_is(node_get(plain, "SubLink"), "subLinkType", "EXPR_SUBLINK")) {
        side.value = column_new(analysis, NULL, NULL);
        side.subquery = expression_read_subquery(analysis, reader->level, node_inside(plain), side.value);
    } else {
        side.value = expression_read(analysis, reader->level, plain);
    }
    column_mark(analysis, side.value, USE_TESTED);
    while (expression_is_cast_to_text(expression))
        expression = node_get(node_inside(expression), "arg");
    ColumnReference *own = narrowing_own_column(analysis, reader->level, side.value);
    if (own && (expression == plain || own->relation->is_constant))
        side.own = own;
    /* `id::text = '01'` pins the id at 1 if it matches anything, but it does not. */
    reader->has_residual |= side.has_cast && !(own && own->relation->is_constant);
    return side;
}

/* The fields of a row, or else the expression alone. */
static size_t count_fields(const Node *expression)
{
    return node_has(expression, "RowExpr") ? json_array_size(node_get(node_get(expression, "RowExpr"), "args")) : 1;
}

static Node *field_of(Node *expression, size_t index)
{
    return node_has(expression, "RowExpr") ? json_array_get(node_get(node_inside(expression), "args"), index)
                                           : expression;
}

static void add_tuples(Reader *reader, Tuples *tuples)
{
    bool is_useful = false;
    for (size_t index = 0; index < tuples->width * tuples->height; index++) {
        bool is_known = tuples->columns[index % tuples->width] && tuples->operands[index].kind != OPERAND_UNKNOWN;
        is_useful |= is_known;
        reader->has_residual |= !is_known;
    }
    if (is_useful)
        list_add(reader->analysis, reader->tuples, tuples);
    reader->has_residual |= !is_useful;
}

static void add_one(Reader *reader, ColumnReference *column, Operand operand, bool is_list)
{
    Tuples *tuples = tuples_new(reader->analysis, 1, 1);
    tuples->columns[0] = column;
    tuples->is_list = is_list;
    if (tuples->height)
        tuples->operands[0] = operand;
    add_tuples(reader, tuples);
}

/* id IN (SELECT id FROM the_same_table WHERE ...) picks rows that pass the subquery's tests, if id is unique. */
static void inherit_conditions(Analysis *analysis, const ColumnReference *column, const Level *inner)
{
    WriteTarget *target = column->relation->target;
    const ColumnReference *shown = narrowing_own_column(analysis, inner, inner->outputs.items[0]);
    const WriteTarget *source = shown ? shown->relation->target : NULL;
    if (!target || !source || inner->is_grouped || strcmp(shown->name, column->name) != 0 ||
        source->access.table.name != target->access.table.name ||
        source->access.table.schema != target->access.table.schema)
        return;
    const char *key = analysis_keep_name(analysis, column->name);
    FOR_EACH_IN (const Condition, condition, source->conditions) {
        if (!analysis_spend(analysis, 1) || (condition->width == 1 && condition->columns[0] == key))
            continue;
        if (condition->if_unique && condition->if_unique != key)
            continue;
        Condition *copy = arena_copy(&analysis->arena, condition, sizeof *condition);
        copy->if_unique = key;
        list_add(analysis, &target->conditions, copy);
        target->access.owns_names &= source->access.owns_names;
    }
}

static void match_subquery(Reader *reader, const Side *sides, size_t count, Level *inner)
{
    Analysis *analysis = reader->analysis;
    if (!reader->is_top || count != inner->outputs.count) {
        reader->has_residual = true;
        return;
    }
    ScopeRelation *relation = from_derive(analysis, reader->level, inner, NULL);
    relation->is_constant = true; /* it is no table of this level, and takes no conditions */
    reader->has_residual |= !inner->is_constant;
    FOR_EACH_IN (ColumnReference, column, relation->columns) {
        if (sides[column_index].own && !column->is_star)
            narrowing_equate(analysis, reader->level, sides[column_index].own, column, true);
        else
            reader->has_residual = true;
    }
    narrowing_import(analysis, relation);
    if (count == 1 && sides[0].own && !reader->level->is_solved)
        inherit_conditions(analysis, sides[0].own, inner);
}

static bool is_number(const Node *expression)
{
    return node_has(node_get(expression, "A_Const"), "ival");
}

static void read_equality(Reader *reader, Node *left_node, Node *right_node, bool matches_nulls)
{
    if (is_number(left_node) && is_number(right_node))
        return;
    Side left = read_side(reader, left_node), right = read_side(reader, right_node);

    Side *column = left.own ? &left : &right, *other = left.own ? &right : &left;
    other->operand.matches_null = matches_nulls;
    /* transform_null_equals makes `= NULL` find rows. */
    matches_nulls |= other->operand.kind == OPERAND_NULL;
    if (!column->own || (matches_nulls && other->operand.kind != OPERAND_WORD && other->operand.kind != OPERAND_SLOT))
        reader->has_residual = true;
    else if (other->subquery)
        match_subquery(reader, column, 1, other->subquery);
    else if (other->own && reader->is_top)
        narrowing_equate(reader->analysis, reader->level, left.value, right.value, left.has_cast || right.has_cast);
    else
        add_one(reader, column->own, other->operand, false);
}

static Side *read_sides(Reader *reader, Node *row)
{
    Side *sides = ARENA_NEW(&reader->analysis->arena, Side, count_fields(row));
    for (size_t index = 0; index < count_fields(row); index++)
        sides[index] = read_side(reader, field_of(row, index));
    return sides;
}

/* `array` is the expression around the items, whose casts are theirs too, or NULL. */
static void read_list(Reader *reader, Node *left, Node *items, Node *array)
{
    const Side *sides = read_sides(reader, left);
    Tuples *tuples = tuples_new(reader->analysis, count_fields(left), json_array_size(items));
    tuples->is_list = true;
    for (size_t index = 0; index < tuples->width; index++)
        tuples->columns[index] = sides[index].own;
    FOR_EACH_NODE (item, items)
        for (size_t index = 0; index < tuples->width && tuples->height && count_fields(item) == tuples->width; index++)
            tuples->operands[item_index * tuples->width + index] =
                operand_read(reader->analysis, field_of(item, index));
    FOR_EACH (operand, tuples->operands, tuples->width * tuples->height)
        operand->cast = operand_cast(reader->analysis, array, operand->cast);
    expression_test(reader->analysis, reader->level, items);
    add_tuples(reader, tuples);
}

static void read_any(Reader *reader, Node *left, Node *array)
{
    Node *elements = node_get(node_get(operand_strip_casts(array), "A_ArrayExpr"), "elements");
    if (elements) {
        read_list(reader, left, elements, array);
        return;
    }
    Side side = read_side(reader, left);
    expression_test(reader->analysis, reader->level, array);
    add_one(reader, side.own, operand_read_elements(reader->analysis, array), true);
}

static bool is_equals_sign(const Node *names)
{
    return strcmp(expression_operator(names), "=") == 0;
}

static bool read_comparison(Reader *reader, const Node *comparison)
{
    Node *left = node_get(comparison, "lexpr"), *right = node_get(comparison, "rexpr");
    bool matches_nulls = node_is(comparison, "kind", "AEXPR_NOT_DISTINCT");
    if (!left || !is_equals_sign(node_get(comparison, "name")))
        return false;
    if (node_is(comparison, "kind", "AEXPR_IN"))
        read_list(reader, left, node_items(right), NULL);
    else if (node_is(comparison, "kind", "AEXPR_OP_ANY"))
        read_any(reader, left, right);
    else if ((matches_nulls || node_is(comparison, "kind", "AEXPR_OP")) && count_fields(left) == count_fields(right))
        for (size_t index = 0; index < count_fields(left); index++)
            read_equality(reader, field_of(left, index), field_of(right, index), matches_nulls);
    else
        return false;
    return true;
}

static bool read_in_subquery(Reader *reader, const Node *sub_link)
{
    const Node *sign = node_get(sub_link, "operName");
    if (!node_is(sub_link, "subLinkType", "ANY_SUBLINK") || (sign && !is_equals_sign(sign)))
        return false;
    Node *left = node_get(sub_link, "testexpr");
    const Side *sides = read_sides(reader, left);
    ColumnReference *value = column_new(reader->analysis, NULL, NULL);
    Level *inner = expression_read_subquery(reader->analysis, reader->level, sub_link, value);
    column_mark(reader->analysis, value, USE_TESTED);
    match_subquery(reader, sides, count_fields(left), inner);
    return true;
}

/* The test on this one column in an arm of an OR. Lists cannot be paired with other columns. */
static const Tuples *find_test(Analysis *analysis, const List *arm, const ColumnReference *column, bool takes_lists)
{
    if (!analysis_spend(analysis, arm->count))
        return NULL;
    FOR_EACH_IN (const Tuples, tuples, *arm)
        if (tuples->width == 1 && tuples->columns[0] == column && (takes_lists || !tuples->is_list))
            return tuples;
    return NULL;
}

static List shared_columns(Analysis *analysis, const List *arms, size_t count, bool takes_lists)
{
    List columns = {0};
    FOR_EACH_IN (const Tuples, first, arms[0]) {
        bool is_shared = find_test(analysis, &arms[0], first->columns[0], takes_lists) == first;
        for (size_t arm = 1; arm < count && is_shared; arm++)
            is_shared = find_test(analysis, &arms[arm], first->columns[0], takes_lists) != NULL;
        if (is_shared)
            list_add(analysis, &columns, first->columns[0]);
    }
    return columns;
}

static void unite_arms(Reader *reader, const List *arms, size_t count)
{
    Analysis *analysis = reader->analysis;
    List columns = shared_columns(analysis, arms, count, false);
    bool takes_lists = columns.count < 2;
    if (takes_lists) {
        columns = shared_columns(analysis, arms, count, true);
        columns.count = columns.count > 0;
    }
    Buffer operands = {0};
    FOR_EACH (arm, arms, count) {
        reader->has_residual |= arm->count != columns.count;
        FOR_EACH_IN (const ColumnReference, column, columns) {
            const Tuples *test = find_test(analysis, arm, column, takes_lists);
            if (test)
                buffer_append(&operands, test->operands, test->height * sizeof(Operand));
        }
    }
    size_t height = columns.count && !operands.failed ? BUFFER_COUNT(&operands, Operand) / columns.count : 0;
    Tuples *tuples = tuples_new(analysis, columns.count, height);
    FOR_EACH_IN (ColumnReference, column, columns)
        tuples->columns[column_index] = column;
    tuples->is_list = true;
    if (tuples->height && operands.data)
        memcpy(tuples->operands, operands.data, tuples->height * tuples->width * sizeof(Operand));
    analysis->lacks_memory |= operands.failed;
    buffer_free(&operands);
    add_tuples(reader, tuples);
}

static void read_test(Reader *reader, Node *test);

static void read_alternatives(Reader *reader, Node *alternatives)
{
    List *arms = ARENA_NEW(&reader->analysis->arena, List, json_array_size(alternatives));
    FOR_EACH_NODE (alternative, alternatives) {
        Reader arm = {reader->analysis, reader->level, &arms[alternative_index], false, false};
        read_test(&arm, alternative);
        reader->has_residual |= arm.has_residual;
    }
    unite_arms(reader, arms, json_array_size(alternatives));
}

static void read_test(Reader *reader, Node *test)
{
    const Node *logic = node_get(test, "BoolExpr");
    if (node_is(logic, "boolop", "AND_EXPR")) {
        FOR_EACH_NODE (part, node_get(logic, "args"))
            read_test(reader, part);
    } else if (node_is(logic, "boolop", "OR_EXPR")) {
        read_alternatives(reader, node_get(logic, "args"));
    } else if (!read_comparison(reader, node_get(test, "A_Expr")) &&
               !read_in_subquery(reader, node_get(test, "SubLink"))) {
        expression_test(reader->analysis, reader->level, test);
        reader->has_residual |= !node_has(node_get(node_get(test, "A_Const"), "boolval"), "boolval");
    }
}

void predicate_read(Analysis *analysis, Level *level, Node *condition)
{
    Reader reader = {analysis, level, &level->tuples, true, false};
    if (condition)
        read_test(&reader, condition);
    level->has_residual |= reader.has_residual;
}
