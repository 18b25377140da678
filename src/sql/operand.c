#include "sql/operand.h"

Node *operand_strip_casts(Node *expression)
{
    while (node_has(expression, "TypeCast") || node_has(expression, "CollateClause"))
        expression = node_get(node_inside(expression), "arg");
    return expression;
}

const char *operand_cast(Analysis *analysis, Node *expression, const char *inner)
{
    if (node_has(expression, "CollateClause"))
        return "";
    if (!node_has(expression, "TypeCast"))
        return inner;
    const Node *cast = node_inside(expression), *type = node_get(cast, "typeName");
    const char *name = node_name_part(node_get(type, "names"), 0);
    inner = operand_cast(analysis, node_get(cast, "arg"), inner);
    if (!name || node_has(type, "typmods"))
        return "";
    /* CAST($1::text AS "Size") is read as if it were only cast to "Size". */
    bool is_plain = !inner || strcmp(inner, name) == 0 || neutral_word_is_among(text_of(inner), "text varchar ");
    return is_plain ? analysis_keep_name(analysis, name) : "";
}

/* The parser folds signs into a number, and locates it at the first of them. */
static Operand slot_at(const Neutral *neutral, long location)
{
    size_t slot = location < 0 ? neutral->slot_count : neutral_slot_from(neutral, (size_t)location);
    if (slot == neutral->slot_count)
        return (Operand){0};
    Operand operand = {.kind = OPERAND_SLOT, .slot = (uint32_t)slot};
    for (size_t at = (size_t)location; at < neutral->places[slot]; at++) {
        char byte = neutral->text.data[at];
        if (byte != '-' && byte != '+' && byte != '(' && !lexer_is_blank(byte))
            return (Operand){0};
        operand.is_negated ^= byte == '-';
    }
    return operand;
}

static Operand read_constant(Analysis *analysis, const Node *constant)
{
    if (node_has(constant, "isnull"))
        return (Operand){.kind = OPERAND_NULL};
    if (node_has(constant, "boolval"))
        return (Operand){.kind = OPERAND_WORD,
                         .word = node_has(node_get(constant, "boolval"), "boolval") ? "true" : "false"};
    const char *word = node_string(node_get(constant, "sval"), "sval");
    if (word && word[0])
        return (Operand){.kind = OPERAND_WORD, .word = analysis_keep_name(analysis, word)};
    return slot_at(analysis->neutral, node_number(constant, "location"));
}

static Operand read_signed(Analysis *analysis, Node *expression)
{
    const Node *node = node_inside(expression);
    if (node_has(expression, "A_Const") || node_has(expression, "ParamRef"))
        return read_constant(analysis, node);
    const char *sign = node_name_part(node_get(node_get(expression, "A_Expr"), "name"), 0);
    if (!sign || node_has(node, "lexpr") || (strcmp(sign, "-") != 0 && strcmp(sign, "+") != 0))
        return (Operand){0};
    Operand operand = operand_read(analysis, node_get(node, "rexpr"));
    operand.is_negated ^= sign[0] == '-';
    return operand.kind == OPERAND_SLOT ? operand : (Operand){0};
}

Operand operand_read(Analysis *analysis, Node *expression)
{
    Operand operand = read_signed(analysis, operand_strip_casts(expression));
    operand.cast = operand_cast(analysis, expression, operand.cast);
    return operand;
}

Operand operand_read_elements(Analysis *analysis, Node *array)
{
    const Node *elements = node_get(node_get(operand_strip_casts(array), "A_ArrayExpr"), "elements");
    if (json_array_size(elements) == 1) {
        Operand element = operand_read(analysis, json_array_get(elements, 0));
        element.cast = operand_cast(analysis, array, element.cast);
        return element;
    }
    Operand operand = operand_read(analysis, array);
    if (operand.kind != OPERAND_SLOT || operand.is_negated)
        return (Operand){0};
    operand.kind = OPERAND_ARRAY;
    return operand;
}

Operand *operand_read_all(Analysis *analysis, Node *expressions)
{
    if (!json_array_size(expressions))
        return NULL;
    Operand *operands = ARENA_NEW(analysis->kept, Operand, json_array_size(expressions));
    FOR_EACH_NODE (expression, expressions)
        operands[expression_index] = operand_read(analysis, expression);
    return operands;
}

const char *operand_builtin_name(const Node *call)
{
    const char *name = node_name_part(node_get(call, "funcname"), 0);
    const char *schema = node_name_part(node_get(call, "funcname"), 1);
    return name && (!schema || strcmp(schema, "pg_catalog") == 0) ? name : "";
}
