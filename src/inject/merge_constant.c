#include "inject/merge_constant.h"

#include "state/key.h"

#include <stdlib.h>

enum { FIRST_USER_OID = 16384 };

static bool read_exactly(Value value, Arena *arena, ExactNumber *number)
{
    value = key_canonical_number(value, arena);
    return value.form == VALUE_TEXT && decimal_parse(value.bytes, number);
}

/* An integer column rounds a half one way from numeric, and another from a float. */
bool merge_read_number(Value value, const Column *column, Arena *arena, ExactNumber *number)
{
    if (!read_exactly(value, arena, number))
        return false;
    const char *comma = strchr(column->type_sql, ',');
    if (column->type_class == TYPE_INTEGER || !comma)
        return column->type_class != TYPE_INTEGER || !number->scale;
    long scale = strtol(comma + 1, NULL, 10);
    if (scale >= 0)
        *number = decimal_rounded(*number, (unsigned)scale);
    return scale >= 0;
}

/* The key that `id = 1` tests for; it is unknown for any other test. */
static Value tested_key(const MergedCell *cell, const Formula *test)
{
    const KeyColumns *key = &cell->use->target->lookup;
    const Arguments *arguments = &cell->subject->arguments;
    if (test->kind != FORMULA_EQUAL || test->count != 2 || key->count != 1)
        return (Value){0};
    bool is_swapped = test->parts[0].kind == FORMULA_GIVEN;
    const Formula *column = &test->parts[is_swapped], *given = &test->parts[!is_swapped];
    if (column->kind != FORMULA_COLUMN || given->kind != FORMULA_GIVEN ||
        strcmp(column->column, key->columns[0]->name) != 0)
        return (Value){0};
    return key_canonical(operand_value(arguments, &given->operand), key->columns[0], arguments->arena);
}

/* The part of COALESCE(8, n) or CASE id WHEN 1 THEN 8 ... that this row gets; NULL if that is not known. */
static const Formula *part_for_row(const MergedCell *cell, const Formula *formula)
{
    if (formula->kind == FORMULA_COALESCE)
        return formula->parts;
    for (size_t i = 0; formula->kind == FORMULA_CASE && i + 1 < formula->count; i += 2) {
        Value key = tested_key(cell, &formula->parts[i]);
        if (key.form != VALUE_TEXT)
            return NULL;
        if (text_equals(key.bytes, cell->row->parts->bytes))
            return &formula->parts[i + 1];
    }
    return NULL;
}

/* No other row may get it. */
static const Formula *find_given(const MergedCell *cell)
{
    bool is_of_one_row = cell->use->rows.count == 1;
    const Formula *formula = &cell->change->assignment->value;
    for (; formula && formula->kind != FORMULA_GIVEN; formula = part_for_row(cell, formula))
        is_of_one_row |= formula->kind == FORMULA_CASE;
    return formula && is_of_one_row && formula->operand.kind == OPERAND_SLOT ? formula : NULL;
}

/* A prepared statement's literals stay as they are, and so does a parameter that stands in another place too. */
static const Constant *replaceable_constant(const Case *subject, const Operand *operand)
{
    const Statement *statement = subject->arguments.statement;
    const Slot *slot = &statement->slots[operand->slot];
    const Constant *constant = &statement->constants[slot->first];
    bool is_parameter = constant->kind == CONSTANT_PARAMETER;
    if (slot->count != 1 || subject->request->executed || is_parameter == subject->request->is_spliced)
        return NULL;
    if (!is_parameter)
        return constant;
    FOR_EACH (other, statement->constants, statement->constant_count) {
        if (other != constant && other->kind == CONSTANT_PARAMETER &&
            statement_parameter_number(statement, other) == statement_parameter_number(statement, constant))
            return NULL;
    }
    return constant;
}

/* A driver may have chosen the type by the value that it had: smallint for 8. */
static bool fits_type(ExactNumber number, uint32_t type)
{
    static const DecimalDigits FLOAT_LIMIT = 1000000, DOUBLE_LIMIT = 1000000000000000;
    DecimalDigits size = number.digits < 0 ? -number.digits : number.digits;
    switch (type) {
    case OID_INT2:
        return !number.scale && size <= INT16_MAX;
    case OID_INT4:
        return !number.scale && size <= INT32_MAX;
    case OID_INT8:
        return !number.scale;
    case OID_FLOAT4:
        return size < FLOAT_LIMIT;
    case OID_FLOAT8:
        return size < DOUBLE_LIMIT;
    default:
        return true;
    }
}

/* 0 if it is not cast, or not to a type of number. */
static uint32_t cast_type(const Formula *formula)
{
    static const struct {
        const char *name;
        uint32_t type;
    } CASTS[] = {{"int2", OID_INT2},       {"int4", OID_INT4},     {"int8", OID_INT8},
                 {"numeric", OID_NUMERIC}, {"float4", OID_FLOAT4}, {"float8", OID_FLOAT8}};
    FOR_EACH (known, CASTS, COUNT_OF(CASTS)) {
        if (formula->operand.cast && strcmp(formula->operand.cast, known->name) == 0)
            return known->type;
    }
    return formula->scale ? OID_NUMERIC : 0;
}

static bool survives_cast(const Arguments *arguments, ExactNumber number, const Formula *formula)
{
    ExactNumber scale;
    if (formula->scale)
        return read_exactly(operand_value(arguments, formula->scale), arguments->arena, &scale) &&
               number.scale <= scale.digits;
    return !formula->operand.cast || (cast_type(formula) && fits_type(number, cast_type(formula)));
}

static uint32_t parameter_of(const Arguments *arguments, const Constant *constant)
{
    return constant->kind == CONSTANT_PARAMETER ? statement_parameter_number(arguments->statement, constant) : 0;
}

static bool reaches_column(const MergedCell *cell, const MergeConstant *place, ExactNumber number)
{
    const Arguments *arguments = &cell->subject->arguments;
    number = decimal_trimmed(number);
    for (const Formula *formula = &cell->change->assignment->value; formula; formula = part_for_row(cell, formula)) {
        if (!survives_cast(arguments, number, formula))
            return false;
    }
    uint32_t parameter = parameter_of(arguments, place->constant);
    return !parameter || fits_type(number, arguments->parameters[parameter - 1].type);
}

bool merge_find_constant(const MergedCell *cell, MergeConstant *found)
{
    const Arguments *arguments = &cell->subject->arguments;
    const Column *column = cell->change->column;
    found->formula = find_given(cell);
    found->constant = found->formula ? replaceable_constant(cell->subject, &found->formula->operand) : NULL;
    if (!found->constant)
        return false;
    Value given = operand_value(arguments, &found->formula->operand);
    given.type = given.type ? given.type : cast_type(found->formula);
    if (!given.type || (column->is_domain && given.type >= FIRST_USER_OID))
        given.type = column->type;
    ExactNumber exact;
    if (!read_exactly(given, arguments->arena, &exact) ||
        !merge_read_number(given, column, arguments->arena, &found->number))
        return false;
    bool is_rounded_once = !cell->change->assignment->value.operand.cast && !found->formula->operand.cast;
    return reaches_column(cell, found, is_rounded_once ? found->number : exact);
}

bool merge_spell(const MergedCell *cell, const MergeConstant *old, ExactNumber number, Replacement *replacement)
{
    const Arguments *arguments = &cell->subject->arguments;
    replacement->parameter = parameter_of(arguments, old->constant);
    replacement->offset = old->constant->offset;
    replacement->length = old->constant->length;
    /* An integer takes no zeroes after the point. */
    uint32_t type = replacement->parameter ? arguments->parameters[replacement->parameter - 1].type : 0;
    type = type ? type : cast_type(old->formula);
    if (type != OID_NUMERIC && (type || old->formula != &cell->change->assignment->value))
        number = decimal_trimmed(number);
    char room[LONGEST_DECIMAL];
    const char *text = arena_text(
        arguments->arena, decimal_format(old->formula->operand.is_negated ? decimal_negated(number) : number, room));
    if (!replacement->parameter)
        text = arena_printf(arguments->arena, old->constant->kind == CONSTANT_STRING ? "'%s'" : "(%s)", text);
    replacement->text = text_of(text);
    return reaches_column(cell, old, number);
}
