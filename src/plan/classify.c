#include "plan/classify.h"

#include "state/key.h"

#include <stdlib.h>

/* What a formula may come to: one bit for each kind of branch in it. */
enum {
    YIELDS_SAME = 1, /* the assigned column as it is */
    YIELDS_OWN = 2,  /* computed from it */
    YIELDS_ROW = 4,  /* from other columns of the row, or made by the server */
    YIELDS_TABLES = 8,
    YIELDS_GIVEN = 16,
    FROM_COLUMN = YIELDS_SAME | YIELDS_OWN,
    FROM_SERVER = FROM_COLUMN | YIELDS_ROW,
};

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

typedef struct {
    unsigned yields;
    Value value;       /* where it is one known constant; a test gives "t" or "f" */
    uint64_t accesses; /* that it reads */
    bool is_cast, may_lower;
    bool uses_key;    /* the client can pick a row by it */
    bool is_column;   /* it is just one of the row's */
    bool holds_equal; /* a test that is true only if the assigned column equals something */
    Value bound;      /* what a test orders the assigned column against */
} Term;

typedef struct {
    const Target *target;
    const Column *column;
    const Arguments *arguments; /* may be NULL */
} Evaluation;

static Term evaluate(const Evaluation *evaluation, const Formula *formula);

static bool is_only(Term term, unsigned yields)
{
    return term.yields && !(term.yields & ~yields);
}

static bool is_known(Value value)
{
    return value.form != VALUE_UNKNOWN;
}

static Term truth(bool is_true)
{
    return (Term){YIELDS_GIVEN, .value = {.form = VALUE_TEXT, .bytes = text_of(is_true ? "t" : "f")}};
}

/* False if it is not known. NULL counts as false. */
static bool read_truth(const Evaluation *evaluation, Value value, bool *is_true)
{
    static const Column BOOLEAN = {.type = OID_BOOL, .type_class = TYPE_BOOLEAN};
    value = evaluation->arguments ? key_canonical(value, &BOOLEAN, evaluation->arguments->arena) : (Value){0};
    *is_true = text_is(value.bytes, "t");
    return is_known(value);
}

/* A parameter that nothing has given a type is most likely of the column's. */
static Value as_text(const Evaluation *evaluation, Value value)
{
    if (!evaluation->arguments || !value_has_bytes(value))
        return (Value){0};
    value.type = value.type ? value.type : evaluation->column->type;
    Value number = key_canonical_number(value, evaluation->arguments->arena);
    return is_known(number) ? number : value_as_text(value, evaluation->arguments->arena);
}

static bool are_equal(const Evaluation *evaluation, Value left, Value right)
{
    left = as_text(evaluation, left);
    right = as_text(evaluation, right);
    return is_known(left) && left.form == right.form && text_equals(left.bytes, right.bytes);
}

static bool read_number(const Evaluation *evaluation, Value value, double *number)
{
    value = as_text(evaluation, value);
    if (value.form != VALUE_TEXT || !value.bytes.length)
        return false;
    char *end = NULL;
    *number = strtod(arena_text(evaluation->arguments->arena, value.bytes), &end);
    return !*end;
}

static bool is_zero(const Evaluation *evaluation, Value value)
{
    double number = 1;
    return read_number(evaluation, value, &number) && number == 0;
}

/* Either of two branches. One with no bits is none. */
static Term either(Term left, Term right)
{
    if (!left.yields || !right.yields)
        return left.yields ? left : right;
    return (Term){left.yields | right.yields, .accesses = left.accesses | right.accesses,
                  .may_lower = left.may_lower || right.may_lower, .uses_key = left.uses_key || right.uses_key};
}

/* A function of both. `n - (SELECT ...)` is atomic, but `(SELECT ...) - reserved` is no better than its subquery. */
static Term combined(Term left, Term right)
{
    Term term = either(either(left, right), (Term){.yields = YIELDS_GIVEN});
    if (is_only(left, FROM_COLUMN) || is_only(right, FROM_COLUMN))
        term.yields = YIELDS_OWN;
    else if (is_only(left, YIELDS_TABLES | FROM_SERVER) && (left.yields & YIELDS_TABLES))
        term.yields = YIELDS_TABLES;
    else if (is_only(right, YIELDS_TABLES | FROM_SERVER) && (right.yields & YIELDS_TABLES))
        term.yields = YIELDS_TABLES;
    else
        term.yields = is_only(left, FROM_SERVER) || is_only(right, FROM_SERVER) ? YIELDS_ROW : YIELDS_GIVEN;
    return term;
}

static Term evaluate_given(const Evaluation *evaluation, const Operand *operand)
{
    Term term = {YIELDS_GIVEN, .is_cast = !key_cast_keeps_value(operand->cast, evaluation->column)};
    if (evaluation->arguments)
        term.value = operand_value(evaluation->arguments, operand);
    return term;
}

/* A name that the table lacks is another table's, or a variable of a DO block. */
static Term evaluate_column(const Evaluation *evaluation, const Formula *formula)
{
    const Column *assigned = evaluation->column;
    bool is_assigned = strcmp(formula->column, assigned->name) == 0;
    const Column *column = is_assigned ? assigned : table_column(evaluation->target->table, formula->column);
    if (!column)
        return formula->count ? evaluate(evaluation, formula->parts) : (Term){.yields = YIELDS_GIVEN};
    return (Term){is_assigned ? YIELDS_SAME : YIELDS_ROW, .uses_key = column->is_unique_key, .is_column = true};
}

static Term evaluate_offered(const Evaluation *evaluation, const Formula *formula)
{
    const Match *offered = &evaluation->target->offered;
    for (size_t i = 0; offered->condition->height == 1 && i < offered->condition->width; i++) {
        if (offered->columns[i] && strcmp(offered->columns[i]->name, formula->column) == 0)
            return evaluate_given(evaluation, &offered->condition->operands[i]);
    }
    return (Term){.yields = YIELDS_GIVEN};
}

static Term evaluate_call(const Evaluation *evaluation, const Formula *formula)
{
    Term term = {.yields = YIELDS_GIVEN};
    FOR_EACH (part, formula->parts, formula->count)
        term = combined(term, evaluate(evaluation, part));
    return term;
}

/* A deposit cannot take a balance below zero. */
static Term evaluate_sum(const Evaluation *evaluation, const Formula *formula)
{
    Term left = evaluate(evaluation, &formula->parts[0]), right = evaluate(evaluation, &formula->parts[1]);
    Term sum = combined(left, right);
    bool adds = formula->kind == FORMULA_ADD;
    double amount = 0;
    bool is_constant = read_number(evaluation, adds && is_known(left.value) ? left.value : right.value, &amount);
    sum.may_lower |= !is_constant || (adds ? amount < 0 : amount > 0);
    return sum;
}

/* LEAST($1, capacity) is still the client's value, and GREATEST(on_hand - reserved, 0) the server's. */
static Term evaluate_extreme(const Evaluation *evaluation, const Formula *formula)
{
    Term term = {.yields = YIELDS_GIVEN};
    FOR_EACH (part, formula->parts, formula->count) {
        Term next = evaluate(evaluation, part);
        if (!next.is_column || next.yields == YIELDS_SAME)
            term = combined(term, next);
    }
    return term;
}

/* What follows a value from the server only stands in for its NULL: COALESCE(n, 0). */
static Term evaluate_coalesce(const Evaluation *evaluation, const Formula *formula)
{
    Term term = {0};
    FOR_EACH (part, formula->parts, formula->count) {
        Term next = evaluate(evaluation, part);
        if (next.value.form == VALUE_NULL && part + 1 != formula->parts + formula->count)
            continue;
        if (next.yields == YIELDS_SAME && part + 1 != formula->parts + formula->count)
            next.yields = YIELDS_OWN;
        term = either(term, next);
        if (is_known(next.value) || !(next.yields & YIELDS_GIVEN))
            break;
    }
    return term;
}

static Term evaluate_nullif(const Evaluation *evaluation, const Formula *formula)
{
    Term left = evaluate(evaluation, &formula->parts[0]), right = evaluate(evaluation, &formula->parts[1]);
    if (are_equal(evaluation, left.value, right.value))
        left.value = (Value){.form = VALUE_NULL};
    else if (!is_known(right.value))
        left.value = (Value){0};
    left.yields = left.yields == YIELDS_SAME ? YIELDS_OWN : left.yields;
    return left;
}

static Term evaluate_comparison(const Evaluation *evaluation, const Formula *formula)
{
    Term left = evaluate(evaluation, &formula->parts[0]), right = evaluate(evaluation, &formula->parts[1]);
    double low = 0, high = 0;
    bool is_equality = formula->kind == FORMULA_EQUAL;
    if (left.value.form == VALUE_NULL || right.value.form == VALUE_NULL)
        return (Term){YIELDS_GIVEN, .value.form = VALUE_NULL};
    if (read_number(evaluation, left.value, &low) && read_number(evaluation, right.value, &high))
        return truth(is_equality ? are_equal(evaluation, left.value, right.value) : low < high);
    if (is_equality && left.value.form == VALUE_TEXT && are_equal(evaluation, left.value, right.value))
        return truth(true);
    Term test = combined(left, right);
    if (left.yields == YIELDS_SAME || right.yields == YIELDS_SAME) {
        test.holds_equal = is_equality && (left.yields == YIELDS_GIVEN || right.yields == YIELDS_GIVEN);
        test.bound = is_equality ? (Value){0} : (left.yields == YIELDS_SAME ? right : left).value;
    }
    return test;
}

static Term evaluate_null_test(const Evaluation *evaluation, const Formula *formula)
{
    Term tested = evaluate(evaluation, formula->parts);
    Term test = is_known(tested.value) ? truth(tested.value.form == VALUE_NULL) : combined(tested, tested);
    test.holds_equal = tested.yields == YIELDS_SAME;
    return test;
}

static Term evaluate_not(const Evaluation *evaluation, const Formula *formula)
{
    Term test = evaluate(evaluation, formula->parts), negation = combined(test, test);
    bool is_true = false;
    if (test.value.form != VALUE_NULL && read_truth(evaluation, test.value, &is_true))
        return truth(!is_true);
    negation.bound = test.bound;
    return test.value.form == VALUE_NULL ? test : negation;
}

/* From the arm at `first` on. A constant is the server's choice if its test holds it against the column, or if the
 * row's data choose between it and a computed value: CASE WHEN day = $1 THEN n + 1 ELSE 1 END. */
static Term evaluate_arms(const Evaluation *evaluation, const Formula *formula, size_t first)
{
    Term term = {0}, tests = {0};
    Value bound = {0};
    bool computes = false, is_decided = false;
    for (size_t at = first; at < formula->count && !is_decided; at += 2) {
        bool is_else = at + 1 == formula->count;
        Term test = is_else ? (Term){0} : evaluate(evaluation, &formula->parts[at]);
        is_decided = is_else;
        if (!is_else && read_truth(evaluation, test.value, &is_decided) && !is_decided)
            continue;
        tests = either(tests, test);
        bound = is_known(test.bound) ? test.bound : bound;
        Term result = evaluate(evaluation, &formula->parts[at + !is_else]);
        computes |= (result.yields & (YIELDS_OWN | YIELDS_ROW)) != 0;
        if (result.yields == YIELDS_GIVEN && (test.holds_equal || are_equal(evaluation, bound, result.value)))
            result = (Term){.yields = YIELDS_OWN};
        term = either(term, result);
    }
    if (computes && (tests.yields & FROM_SERVER) && !tests.uses_key)
        term.yields &= ~(unsigned)YIELDS_GIVEN;
    /* A bulk update never reaches the ELSE NULL that it leaves out, or writes out. */
    if (!is_decided)
        term.value = (Value){0};
    return term.yields ? term : (Term){YIELDS_GIVEN, .value.form = VALUE_NULL};
}

static bool ends_in_null(const Formula *formula)
{
    const Formula *last = &formula->parts[formula->count - 1];
    return formula->count % 2 && last->kind == FORMULA_GIVEN && last->operand.kind == OPERAND_NULL;
}

static Term evaluate_case_from(const Evaluation *evaluation, const Formula *formula, size_t first)
{
    Formula arms = *formula;
    arms.count -= ends_in_null(formula);
    return evaluate_arms(evaluation, &arms, first);
}

static Term evaluate_uncast(const Evaluation *evaluation, const Formula *formula)
{
    switch (formula->kind) {
    case FORMULA_GIVEN:
        return evaluate_given(evaluation, &formula->operand);
    case FORMULA_COLUMN:
        return evaluate_column(evaluation, formula);
    case FORMULA_OFFERED:
        return evaluate_offered(evaluation, formula);
    case FORMULA_TABLES:
        return (Term){YIELDS_TABLES, .accesses = formula->accesses};
    case FORMULA_SERVER:
        return (Term){.yields = YIELDS_ROW};
    case FORMULA_ADD:
    case FORMULA_SUBTRACT:
        return evaluate_sum(evaluation, formula);
    case FORMULA_EXTREME:
        return evaluate_extreme(evaluation, formula);
    case FORMULA_COALESCE:
        return evaluate_coalesce(evaluation, formula);
    case FORMULA_NULLIF:
        return evaluate_nullif(evaluation, formula);
    case FORMULA_CASE:
        return evaluate_case_from(evaluation, formula, 0);
    case FORMULA_EQUAL:
    case FORMULA_LESS:
        return evaluate_comparison(evaluation, formula);
    case FORMULA_IS_NULL:
        return evaluate_null_test(evaluation, formula);
    case FORMULA_NOT:
        return evaluate_not(evaluation, formula);
    default:
        return evaluate_call(evaluation, formula);
    }
}

static Term cast_by(const Evaluation *evaluation, const Formula *formula, Term term)
{
    if (key_cast_keeps_value(formula->operand.cast, evaluation->column))
        return term;
    term.is_cast = true;
    term.yields = term.yields == YIELDS_SAME ? YIELDS_OWN : term.yields;
    return term;
}

static Term evaluate(const Evaluation *evaluation, const Formula *formula)
{
    return cast_by(evaluation, formula, evaluate_uncast(evaluation, formula));
}

/* `SET stock = 2 WHERE stock >= 2` and `SET stock = 0 WHERE stock > 0` are sales whose numbers happen to agree. */
static bool is_held_by_where(const Evaluation *evaluation, const Assignment *assignment, Value value)
{
    if (assignment->holding == HELD_NOT || assignment->holding == HELD_EQUAL || assignment->is_bound)
        return assignment->holding != HELD_NOT;
    if (!evaluation->arguments)
        return false;
    if (assignment->value.kind == FORMULA_GIVEN &&
        operands_share_parameter(evaluation->arguments, &assignment->bound, &assignment->value.operand))
        return true;
    bool is_strict =
        assignment->holding == HELD_BELOW || (assignment->holding == HELD_ABOVE && !is_zero(evaluation, value));
    return is_strict && are_equal(evaluation, value, operand_value(evaluation->arguments, &assignment->bound));
}

static NewValue conclude(const Evaluation *evaluation, const Tracked *change, Term term)
{
    NewValue result = {.is_cast = term.is_cast};
    for (size_t i = COUNT_OF(KINDS); i > 0; i--)
        result.kind = term.yields & KINDS[i - 1].yields ? KINDS[i - 1].kind : result.kind;
    result.may_lower = result.kind == WRITE_ATOMIC && term.may_lower;
    if (evaluation->arguments && term.value.bytes.length <= SIGHTING_BYTES)
        result.value = value_keep(term.value, evaluation->arguments->arena);

    bool reads_locked_rows = term.accesses && !(term.accesses & ~evaluation->target->locked_accesses);
    bool is_emptied = change->is_moved && (term.value.form == VALUE_NULL || is_zero(evaluation, term.value));
    if (change->is_checked || is_emptied || is_held_by_where(evaluation, change->assignment, term.value) ||
        (result.kind == WRITE_RECOUNT && reads_locked_rows))
        result.kind = result.kind == WRITE_UNCHANGED ? WRITE_UNCHANGED : WRITE_ATOMIC;
    return result;
}

NewValue classify(const Target *target, const Tracked *change, const Arguments *arguments)
{
    Evaluation evaluation = {target, change->column, arguments};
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

NewValue *classify_rows(const Target *target, const Tracked *change, const Arguments *arguments, const Rows *rows)
{
    const Formula *formula = change->assignment ? &change->assignment->value : NULL;
    if (!formula || formula->kind != FORMULA_CASE || !rows->count)
        return NULL;
    Evaluation evaluation = {target, change->column, arguments};
    NewValue *values = ARENA_NEW(arguments->arena, NewValue, rows->count);
    bool *is_picked = ARENA_NEW(arguments->arena, bool, rows->count);
    size_t at = 0;
    for (Rows picked; at + 1 < formula->count && (picked = rows_picked_by(&evaluation, &formula->parts[at])).is_known;
         at += 2) {
        Term term = cast_by(&evaluation, formula, evaluate(&evaluation, &formula->parts[at + 1]));
        NewValue value = conclude(&evaluation, change, term);
        FOR_EACH (key, picked.items, picked.count) {
            const RowKey *row = rows_find(rows, key->id);
            if (row && !is_picked[row - rows->items]) {
                is_picked[row - rows->items] = true;
                values[row - rows->items] = value;
            }
        }
    }
    NewValue rest =
        conclude(&evaluation, change, cast_by(&evaluation, formula, evaluate_case_from(&evaluation, formula, at)));
    for (size_t i = 0; i < rows->count; i++)
        values[i] = is_picked[i] ? values[i] : rest;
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
