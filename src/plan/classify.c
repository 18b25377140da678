#include "plan/classify.h"

#include "plan/evaluate.h"
#include "state/key.h"

/* The first row that has one of a formula's bits says what it is. */
static const struct {
    unsigned yields;
    WriteKind kind;
} KINDS[] = {
    {YIELDS_GIVEN, WRITE_OVERWRITE},
    {YIELDS_TABLES, WRITE_RECOUNT},
    {YIELDS_OWN | YIELDS_ROW, WRITE_ATOMIC},
    {YIELDS_SAME, WRITE_UNCHANGED},
};

/* Row by row, a CASE costs its arms times the rows. */
enum { MOST_ARMS_TRIED = 16384 };

/* `n = COALESCE($1, n)` holds nothing if it is given NULL. And what the statement reads from the same table can be
 * the basis of a recount, but not of a value of the client's. */
static bool is_hold_void(const Evaluation *evaluation, const Assignment *assignment, WriteKind kind)
{
    if (assignment->is_circular && kind == WRITE_OVERWRITE)
        return true;
    return assignment->is_optional &&
           (!evaluation->arguments || !value_is_known(operand_sample(evaluation->arguments, &assignment->bound)));
}

/* `SET stock = 2 WHERE stock >= 2` and `SET stock = 0 WHERE stock > 0` are sales whose numbers happen to agree. */
static bool is_held_by_where(const Evaluation *evaluation, const Assignment *assignment, Value value)
{
    if (assignment->holding <= HELD_APART || assignment->holding == HELD_EQUAL || assignment->is_bound)
        return assignment->holding > HELD_APART;
    if (!evaluation->arguments)
        return false;
    if (assignment->value.kind == FORMULA_GIVEN &&
        operands_share_parameter(evaluation->arguments, &assignment->bound, &assignment->value.operand))
        return true;
    bool is_strict = assignment->holding == HELD_BELOW ||
                     (assignment->holding == HELD_ABOVE && !evaluate_is_zero(evaluation, value));
    return is_strict && evaluate_are_equal(evaluation, value, operand_value(evaluation->arguments, &assignment->bound));
}

static NewValue conclude(const Evaluation *evaluation, const Tracked *change, Term term)
{
    NewValue result = {.is_cast = term.is_cast};
    for (size_t i = COUNT_OF(KINDS); i > 0; i--)
        result.kind = term.yields & KINDS[i - 1].yields ? KINDS[i - 1].kind : result.kind;
    result.may_lower = result.kind == WRITE_ATOMIC && term.may_lower;
    if (evaluation->arguments && term.value.bytes.length <= SIGHTING_BYTES)
        result.value = value_keep(term.value, evaluation->arguments->arena);

    if (result.kind == WRITE_OVERWRITE && value_is_known(term.sample) && term.sample.bytes.length <= SIGHTING_BYTES)
        result.sample = value_keep(term.sample, evaluation->arguments->arena);
    result.step = term.step;

    const Assignment *assignment = change->assignment, *version = evaluation->target->version_change;
    bool reads_locked_rows = term.accesses && !(term.accesses & ~evaluation->target->locked_accesses);
    bool is_emptied = change->is_moved && (term.value.form == VALUE_NULL || evaluate_is_zero(evaluation, term.value));
    bool is_checked = change->is_checked && !(version && is_hold_void(evaluation, version, result.kind));
    bool is_held =
        is_held_by_where(evaluation, assignment, term.value) && !is_hold_void(evaluation, assignment, result.kind);
    if (is_checked || is_emptied || is_held || (result.kind == WRITE_RECOUNT && reads_locked_rows))
        result.kind = result.kind == WRITE_UNCHANGED ? WRITE_UNCHANGED : WRITE_ATOMIC;
    result.is_unproven = result.kind == WRITE_OVERWRITE &&
                         (term.is_unproven || term.yields != YIELDS_GIVEN || assignment->holding == HELD_APART);
    return result;
}

NewValue classify(const Target *target, const Tracked *change, const Arguments *arguments)
{
    Evaluation evaluation = {target, change->column, arguments, NULL};
    if (!change->assignment)
        return (NewValue){.kind = WRITE_ATOMIC};
    return conclude(&evaluation, change, evaluate(&evaluation, &change->assignment->value));
}

/* The rows that `id = 1` or `id IN (1, 2)` picks. They are not known for any other test. */
static Rows rows_picked_by(const Evaluation *evaluation, const Formula *test)
{
    const KeyColumns *key = &evaluation->target->lookup;
    if (test->kind != FORMULA_EQUAL || key->count != 1 || !key->is_exact)
        return (Rows){0};
    bool is_swapped = test->parts[0].kind == FORMULA_GIVEN;
    const Formula *column = &test->parts[is_swapped], *value = &test->parts[!is_swapped];
    Operand operand = value->operand;
    if (column->kind != FORMULA_COLUMN || column->operand.cast || strcmp(column->column, key->columns[0]->name) != 0 ||
        value->kind != FORMULA_GIVEN || operand.kind != OPERAND_SLOT ||
        !key_cast_keeps_value(operand.cast, key->columns[0]))
        return (Rows){0};
    Condition condition = {.width = 1, .height = 1, .operands = &operand};
    return operands_rows(evaluation->arguments, key, &(Match){key->columns, &condition}, 1);
}

/* Of a CASE, from the arm at `first` on. */
static NewValue classify_from(const Evaluation *evaluation, const Tracked *change, size_t first)
{
    const Formula *formula = &change->assignment->value;
    return conclude(evaluation, change,
                    evaluate_cast(evaluation, formula, evaluate_case_from(evaluation, formula, first)));
}

NewValue *classify_rows(const Target *target, const Tracked *change, const Arguments *arguments, const Rows *rows)
{
    const Formula *formula = change->assignment ? &change->assignment->value : NULL;
    if (!formula || formula->kind != FORMULA_CASE || !rows->count)
        return NULL;
    Evaluation evaluation = {target, change->column, arguments, NULL};
    NewValue *values = ARENA_NEW(arguments->arena, NewValue, rows->count);
    bool *is_picked = ARENA_NEW(arguments->arena, bool, rows->count);
    size_t at = 0;
    for (Rows picked; at + 1 < formula->count && (picked = rows_picked_by(&evaluation, &formula->parts[at])).is_known;
         at += 2) {
        Term term = evaluate_cast(&evaluation, formula, evaluate(&evaluation, &formula->parts[at + 1]));
        NewValue value = conclude(&evaluation, change, term);
        FOR_EACH (key, picked.items, picked.count) {
            const RowKey *row = rows_find(rows, key->id);
            if (row && !is_picked[row - rows->items]) {
                is_picked[row - rows->items] = true;
                values[row - rows->items] = value;
            }
        }
    }
    NewValue rest = classify_from(&evaluation, change, at);
    bool may_tell =
        rest.is_unproven && target->lookup.is_exact && rows->count * (formula->count - at) <= MOST_ARMS_TRIED;
    for (size_t i = 0; i < rows->count; i++) {
        evaluation.row = &rows->items[i];
        if (!is_picked[i])
            values[i] = may_tell ? classify_from(&evaluation, change, at) : rest;
    }
    return values;
}

bool assignment_is_column_itself(const Assignment *assignment)
{
    const Formula *value = &assignment->value;
    return value->kind == FORMULA_COLUMN && !value->operand.cast && strcmp(value->column, assignment->column) == 0;
}

Value assignment_constant(const Assignment *assignment, const Arguments *arguments)
{
    return assignment->value.kind == FORMULA_GIVEN ? operand_value(arguments, &assignment->value.operand) : (Value){0};
}
