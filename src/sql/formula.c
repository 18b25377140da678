#include "sql/formula.h"

#include "sql/columns.h"
#include "sql/expression.h"
#include "sql/operand.h"

typedef struct {
    Analysis *analysis;
    Level *level;
    const WriteTarget *target;
    const char *column; /* that is assigned */
    bool is_testing;    /* what it reads decides between values, and goes into none */
} FormulaReader;

/* Where a value comes from. */
typedef struct {
    const char *own; /* a column of the row being written: the assigned one, if it is among them */
    uint64_t accesses;
    bool reads_tables;
} Origin;

static bool is_of_target(const WriteTarget *target, const ColumnReference *value)
{
    return value->relation == target->relation && value->name;
}

/* A bare name that the target has is the target's, or else it would be ambiguous. */
static const char *exact_column(const WriteTarget *target, const ColumnReference *value)
{
    if (value->is_guess)
        value = value->sources.items[0];
    return is_of_target(target, value) ? value->name : NULL;
}

static void trace(const FormulaReader *reader, ColumnReference *value, size_t visit, Origin *origin)
{
    if (value->visit == visit || !analysis_spend(reader->analysis, 1))
        return;
    value->visit = visit;
    const WriteTarget *table = value->relation ? value->relation->target : NULL;
    if (is_of_target(reader->target, value)) {
        if (!origin->own || strcmp(value->name, reader->column) == 0)
            origin->own = value->name;
    } else if (table && table != reader->target) {
        origin->accesses |= table->index < MOST_SOURCES ? UINT64_C(1) << table->index : UINT64_MAX;
    }
    origin->reads_tables |= value->reads_tables;
    FOR_EACH_IN (ColumnReference, source, value->sources)
        trace(reader, source, visit, origin);
}

static Formula made_of(Analysis *analysis, FormulaKind kind, const Formula *parts, size_t count)
{
    return (Formula){kind, .parts = arena_copy(analysis->kept, parts, count * sizeof *parts), .count = count};
}

static Formula made_of_two(Analysis *analysis, FormulaKind kind, Formula left, Formula right)
{
    return made_of(analysis, kind, (Formula[]){left, right}, 2);
}

static Formula negated(Analysis *analysis, Formula test)
{
    return made_of(analysis, FORMULA_NOT, &test, 1);
}

/* The constant that a column of a one-row VALUES holds. */
static Operand listed_operand(const ColumnReference *value)
{
    if (value->is_guess)
        value = value->sources.items[value->sources.count - 1];
    if (!value->is_listed || !value->relation)
        return (Operand){0};
    FOR_EACH_IN (const Tuples, tuples, value->relation->level->tuples)
        for (size_t index = 0; tuples->origin == value->relation && tuples->height == 1 && index < tuples->width;
             index++)
            if (tuples->columns[index] == value)
                return tuples->operands[index];
    return (Operand){0};
}

static bool is_offered(const ColumnReference *value)
{
    const ScopeRelation *relation = value->relation;
    return relation && !relation->target && !relation->inner && relation->name && value->name &&
           strcmp(relation->name, "excluded") == 0;
}

Formula formula_of_value(Analysis *analysis, const WriteTarget *target, const char *column, ColumnReference *value)
{
    if (is_offered(value))
        return (Formula){FORMULA_OFFERED, .column = analysis_keep_name(analysis, value->name)};
    Origin origin = {0};
    trace(&(FormulaReader){analysis, NULL, target, column, false}, value, ++analysis->visit, &origin);
    Formula other = {FORMULA_GIVEN, .operand = listed_operand(value)};
    if (origin.accesses || origin.reads_tables)
        other = (Formula){FORMULA_TABLES, .accesses = origin.accesses};
    bool is_exact = exact_column(target, value) != NULL;
    /* A subquery that only looks its rows up by a column of this one is no function of that column. */
    if (!origin.own || (!is_exact && other.kind == FORMULA_TABLES && strcmp(origin.own, column) != 0))
        return other;
    Formula own = made_of(analysis, FORMULA_COLUMN, &other, 1);
    own.column = analysis_keep_name(analysis, origin.own);
    return is_exact ? own : made_of(analysis, FORMULA_CALL, &own, 1);
}

const char *formula_column(Analysis *analysis, Level *level, const WriteTarget *target, Node *expression)
{
    Node *plain = operand_strip_casts(expression);
    return node_has(plain, "ColumnRef") ? exact_column(target, expression_read(analysis, level, plain)) : NULL;
}

Formula formula_either(Analysis *analysis, Formula first, Formula second)
{
    return made_of(analysis, FORMULA_CASE, (Formula[]){{.kind = FORMULA_GIVEN}, first, second}, 3);
}

static Formula read_part(const FormulaReader *reader, Node *expression);

static Formula read_parts(const FormulaReader *reader, FormulaKind kind, Node *expressions)
{
    Formula *parts = ARENA_NEW(reader->analysis->kept, Formula, json_array_size(expressions));
    FOR_EACH_NODE (expression, expressions)
        parts[expression_index] = read_part(reader, expression);
    return (Formula){kind, .parts = parts, .count = json_array_size(expressions)};
}

static FormulaReader testing(const FormulaReader *reader)
{
    FormulaReader tester = *reader;
    tester.is_testing = true;
    return tester;
}

static Formula read_case(const FormulaReader *reader, const Node *choice)
{
    Analysis *analysis = reader->analysis;
    Node *subject = node_get(choice, "arg"), *arms = node_get(choice, "args");
    FormulaReader tester = testing(reader);
    Formula compared = subject ? read_part(&tester, subject) : (Formula){0};
    Formula *parts = ARENA_NEW(analysis->kept, Formula, 2 * json_array_size(arms) + 1);
    size_t count = 0;
    FOR_EACH_NODE (arm, arms) {
        Formula test = read_part(&tester, node_get(node_inside(arm), "expr"));
        parts[count++] = subject ? made_of_two(analysis, FORMULA_EQUAL, compared, test) : test;
        parts[count++] = read_part(reader, node_get(node_inside(arm), "result"));
    }
    if (node_has(choice, "defresult"))
        parts[count++] = read_part(reader, node_get(choice, "defresult"));
    return (Formula){FORMULA_CASE, .parts = parts, .count = count};
}

static Formula read_operator(const FormulaReader *reader, const Node *operation)
{
    static const struct {
        const char *sign;
        FormulaKind kind;
        bool swaps, negates;
    } OPERATORS[] = {
        {"+", .kind = FORMULA_ADD},
        {"-", .kind = FORMULA_SUBTRACT},
        {"=", .kind = FORMULA_EQUAL},
        {"<>", FORMULA_EQUAL, .negates = true},
        {"<", .kind = FORMULA_LESS},
        {">", FORMULA_LESS, .swaps = true},
        {">=", FORMULA_LESS, .negates = true},
        {"<=", FORMULA_LESS, .swaps = true, .negates = true},
    };
    Analysis *analysis = reader->analysis;
    Node *right_node = node_get(operation, "rexpr");
    bool is_one_item = node_is(operation, "kind", "AEXPR_IN") && json_array_size(node_items(right_node)) == 1;
    const char *sign = expression_operator(node_get(operation, "name"));
    FormulaReader sides = *reader;
    sides.is_testing |=
        !node_is(operation, "kind", "AEXPR_NULLIF") && neutral_word_is_among(text_of(sign), "= <> < <= > >= ");
    Formula left = read_part(&sides, node_get(operation, "lexpr"));
    Formula right = read_part(&sides, is_one_item ? json_array_get(node_items(right_node), 0) : right_node);
    if (node_is(operation, "kind", "AEXPR_OP_ANY") && strcmp(sign, "=") == 0)
        return made_of_two(analysis, FORMULA_EQUAL, left, made_of(analysis, FORMULA_CALL, &right, 1));
    if (node_is(operation, "kind", "AEXPR_NULLIF"))
        return made_of_two(analysis, FORMULA_NULLIF, left, right);
    bool is_plain = is_one_item || node_is(operation, "kind", "AEXPR_OP");
    FOR_EACH (known, OPERATORS, COUNT_OF(OPERATORS)) {
        if (!is_plain || strcmp(known->sign, sign) != 0)
            continue;
        Formula formula = made_of_two(analysis, known->kind, known->swaps ? right : left, known->swaps ? left : right);
        return known->negates ? negated(analysis, formula) : formula;
    }
    bool looks_up = neutral_word_is_among(text_of(sign), "-> ->> #> #>> ");
    return made_of_two(analysis, looks_up ? FORMULA_DERIVED : FORMULA_CALL, left, right);
}

/* Most functions work on their first argument. Those listed take their value from a later one, or from all. */
static Formula read_call(const FormulaReader *reader, const Node *call)
{
    Analysis *analysis = reader->analysis;
    size_t function_calls = analysis->function_calls;
    expression_note_call(analysis, reader->level, call);
    bool may_be_users = analysis->function_calls > function_calls;
    bool mixes =
        neutral_word_is_among(text_of(operand_builtin_name(call)),
                              "age concat concat_ws date_part date_trunc div extract format json_build_array "
                              "json_build_object jsonb_build_array jsonb_build_object log mod pow power timezone ");
    Formula formula = read_parts(reader, mixes ? FORMULA_CALL : FORMULA_DERIVED, node_get(call, "args"));
    if (expression_is_made_by_server(call))
        formula.kind = FORMULA_SERVER;
    return may_be_users ? made_of_two(analysis, FORMULA_CALL, formula, (Formula){.kind = FORMULA_HIDDEN}) : formula;
}

static Formula read_value(const FormulaReader *reader, Node *expression);

static Formula read_subscripted(const FormulaReader *reader, const Node *indirection)
{
    FormulaReader tester = testing(reader);
    Formula whole = read_part(reader, node_get(indirection, "arg"));
    return made_of_two(reader->analysis, FORMULA_DERIVED, whole,
                       read_value(&tester, node_get(indirection, "indirection")));
}

/* `x IS FALSE` is COALESCE(NOT x, false). */
static Formula read_boolean_test(const FormulaReader *reader, const Node *test)
{
    Analysis *analysis = reader->analysis;
    const char *kind = node_string(test, "booltesttype");
    Formula formula = read_part(reader, node_get(test, "arg"));
    if (strstr(kind, "FALSE"))
        formula = negated(analysis, formula);
    if (strstr(kind, "UNKNOWN"))
        formula = made_of(analysis, FORMULA_IS_NULL, &formula, 1);
    else
        formula = made_of_two(analysis, FORMULA_COALESCE, formula,
                              (Formula){FORMULA_GIVEN, .operand = {OPERAND_WORD, .word = "false"}});
    return strstr(kind, "_NOT_") ? negated(analysis, formula) : formula;
}

static Formula read_value(const FormulaReader *reader, Node *expression)
{
    ColumnReference *value = expression_read(reader->analysis, reader->level, expression);
    const char *own = exact_column(reader->target, value);
    if (!reader->is_testing && (!own || strcmp(own, reader->column) != 0))
        column_mark(reader->analysis, value, USE_MOVED);
    return formula_of_value(reader->analysis, reader->target, reader->column, value);
}

static Formula read_plain(const FormulaReader *reader, Node *plain)
{
    Node *node = node_inside(plain), *arguments = node_get(node, "args");
    if (node_has(plain, "CaseExpr"))
        return read_case(reader, node);
    if (node_has(plain, "A_Expr"))
        return read_operator(reader, node);
    if (node_has(plain, "CoalesceExpr"))
        return read_parts(reader, FORMULA_COALESCE, arguments);
    if (node_has(plain, "MinMaxExpr"))
        return read_parts(reader, FORMULA_EXTREME, arguments);
    if (node_is(node, "boolop", "NOT_EXPR"))
        return read_parts(reader, FORMULA_NOT, arguments);
    if (node_has(plain, "BoolExpr"))
        return read_parts(reader, node_is(node, "boolop", "AND_EXPR") ? FORMULA_AND : FORMULA_OR, arguments);
    if (node_has(plain, "BooleanTest"))
        return read_boolean_test(reader, node);
    if (node_has(plain, "A_Indirection") && node_has(json_array_get(node_get(node, "indirection"), 0), "A_Indices"))
        return read_subscripted(reader, node);
    if (node_has(plain, "SetToDefault"))
        return (Formula){.kind = FORMULA_HIDDEN};
    if (node_has(plain, "SQLValueFunction"))
        return (Formula){.kind = FORMULA_SERVER};
    if (node_has(plain, "FuncCall"))
        return read_call(reader, node);
    if (!node_has(plain, "NullTest"))
        return read_value(reader, plain);
    Formula tested = read_part(reader, node_get(node, "arg"));
    Formula test = made_of(reader->analysis, FORMULA_IS_NULL, &tested, 1);
    return node_is(node, "nulltesttype", "IS_NULL") ? test : negated(reader->analysis, test);
}

static const Operand *read_scale(Analysis *analysis, Node *expression)
{
    const Node *cast = node_get(expression, "TypeCast"), *type = node_get(cast, "typeName");
    const char *name = node_name_part(node_get(type, "names"), 0);
    Node *modifiers = node_get(type, "typmods");
    if (!name || strcmp(name, "numeric") != 0 || json_array_size(modifiers) != 2 ||
        operand_read(analysis, node_get(cast, "arg")).cast)
        return NULL;
    return operand_read_all(analysis, modifiers) + 1;
}

static Formula read_part(const FormulaReader *reader, Node *expression)
{
    const Operand *scale = read_scale(reader->analysis, expression);
    Formula formula = {FORMULA_GIVEN, .operand = operand_read(reader->analysis, expression), .scale = scale};
    if (!expression || formula.operand.kind != OPERAND_UNKNOWN || !analysis_spend(reader->analysis, 1))
        return formula;
    formula = read_plain(reader, operand_strip_casts(expression));
    formula.scale = formula.operand.cast ? NULL : scale;
    formula.operand.cast = operand_cast(reader->analysis, expression, formula.operand.cast);
    return formula;
}

Formula formula_read(Analysis *analysis, Level *level, const WriteTarget *target, const char *column, Node *expression)
{
    return read_part(&(FormulaReader){analysis, level, target, column, false}, expression);
}
