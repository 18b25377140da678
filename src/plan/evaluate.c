#include "plan/evaluate.h"

#include "sql/neutral.h"
#include "state/key.h"

#include <stdlib.h>

static const Column BOOLEAN = {.type = OID_BOOL, .type_name = "bool", .type_class = TYPE_BOOLEAN};

static bool is_only(Term term, unsigned yields)
{
    return term.yields && !(term.yields & ~yields);
}

static Term truth(bool is_true)
{
    return (Term){YIELDS_GIVEN, .value = {.form = VALUE_TEXT, .bytes = text_of(is_true ? "t" : "f")}};
}

/* False if it is not known. NULL counts as false. */
static bool read_truth(const Evaluation *evaluation, Value value, bool *is_true)
{
    value = evaluation->arguments ? key_canonical(value, &BOOLEAN, evaluation->arguments->arena) : (Value){0};
    *is_true = text_is(value.bytes, "t");
    return value_is_known(value);
}

/* A parameter that nothing has given a type is most likely of the column's. */
static Value with_type(const Evaluation *evaluation, Value value)
{
    value.type = value.type ? value.type : evaluation->column->type;
    return value;
}

/* In its one spelling. */
static Value as_number(const Evaluation *evaluation, Value value)
{
    if (!evaluation->arguments || !value_has_bytes(value))
        return (Value){0};
    return key_canonical_number(with_type(evaluation, value), evaluation->arguments->arena);
}

static Value as_text(const Evaluation *evaluation, Value value)
{
    Value number = as_number(evaluation, value);
    if (value_is_known(number) || !evaluation->arguments || !value_has_bytes(value))
        return number;
    return value_as_text(with_type(evaluation, value), evaluation->arguments->arena);
}

bool evaluate_are_equal(const Evaluation *evaluation, Value left, Value right)
{
    left = as_text(evaluation, left);
    right = as_text(evaluation, right);
    return value_is_known(left) && left.form == right.form && text_equals(left.bytes, right.bytes);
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

bool evaluate_is_zero(const Evaluation *evaluation, Value value)
{
    return text_is(as_number(evaluation, value).bytes, "0");
}

static Value sample_of(const Term *term)
{
    return value_has_bytes(term->value) ? term->value : term->sample;
}

/* Either of two branches. One with no bits is none. */
static Term either(Term left, Term right)
{
    if (!left.yields || !right.yields)
        return left.yields ? left : right;
    Value first = sample_of(&left), second = sample_of(&right);
    return (Term){left.yields | right.yields,
                  .accesses = left.accesses | right.accesses,
                  .sample = first.bytes.length < second.bytes.length ? second : first,
                  .may_lower = left.may_lower || right.may_lower,
                  .uses_key = left.uses_key || right.uses_key,
                  .is_unproven = left.is_unproven || right.is_unproven,
                  .picks_rows = left.picks_rows || right.picks_rows};
}

static bool is_recount(const Term *term)
{
    return is_only(*term, YIELDS_TABLES | FROM_SERVER) && (term->yields & YIELDS_TABLES);
}

/* A function of both. `n - (SELECT ...)` is atomic, but `(SELECT ...) - reserved` is no better than its subquery. */
static Term combined(Term left, Term right)
{
    Term term = either(either(left, right), (Term){.yields = YIELDS_GIVEN});
    term.is_unproven |= term.yields != YIELDS_GIVEN;
    if (is_only(left, FROM_COLUMN) || is_only(right, FROM_COLUMN))
        term.yields = YIELDS_OWN;
    else if (is_recount(&left) || is_recount(&right))
        term.yields = YIELDS_TABLES;
    else
        term.yields = is_only(left, FROM_SERVER) || is_only(right, FROM_SERVER) ? YIELDS_ROW : YIELDS_GIVEN;
    return term;
}

static Term evaluate_given(const Evaluation *evaluation, const Operand *operand)
{
    Term term = {YIELDS_GIVEN, .operand = operand, .is_cast = !key_cast_keeps_value(operand->cast, evaluation->column)};
    if (evaluation->arguments)
        term.value = operand_value(evaluation->arguments, operand);
    if (evaluation->arguments && !value_is_known(term.value))
        term.sample = operand_sample(evaluation->arguments, operand);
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
    Term term = {is_assigned ? YIELDS_SAME : YIELDS_ROW, .uses_key = column->is_unique_key, .column = column};
    const KeyColumns *key = &evaluation->target->lookup;
    for (size_t i = 0; evaluation->row && i < key->count; i++)
        term.value = key->columns[i] == column ? evaluation->row->parts[i] : term.value;
    return term;
}

/* What is offered as anything but a constant may be a subquery or a default. */
static Term evaluate_offered(const Evaluation *evaluation, const Formula *formula)
{
    const Match *offered = &evaluation->target->offered;
    const Condition *rows = offered->condition;
    Term term = {0};
    for (size_t i = 0; i < rows->width; i++) {
        if (!offered->columns[i] || strcmp(offered->columns[i]->name, formula->column) != 0)
            continue;
        for (size_t row = 0; row < rows->height; row++) {
            const Operand *operand = &rows->operands[row * rows->width + i];
            term = either(term, evaluate_given(evaluation, operand));
            term.is_unproven |= operand->kind == OPERAND_UNKNOWN;
        }
    }
    return term.yields ? term : (Term){YIELDS_GIVEN, .is_unproven = true};
}

/* `round($1, digits)` and `$1[id]` are still the client's value. */
static Term evaluate_call(const Evaluation *evaluation, const Formula *formula)
{
    Term term = {.yields = YIELDS_GIVEN};
    bool derives_from_given = false;
    FOR_EACH (part, formula->parts, formula->count) {
        Term next = evaluate(evaluation, part);
        derives_from_given |=
            formula->kind == FORMULA_DERIVED && part == formula->parts && (next.yields & YIELDS_GIVEN);
        term = combined(term, next);
    }
    if (derives_from_given && term.yields != YIELDS_OWN)
        term.yields = YIELDS_GIVEN;
    return term;
}

/* A deposit cannot take a balance below zero. */
static Term evaluate_sum(const Evaluation *evaluation, const Formula *formula)
{
    Term left = evaluate(evaluation, &formula->parts[0]), right = evaluate(evaluation, &formula->parts[1]);
    Term sum = combined(left, right);
    bool adds = formula->kind == FORMULA_ADD;
    Value amount = as_number(evaluation, adds && value_is_known(left.value) ? left.value : right.value);
    bool is_constant = amount.form == VALUE_TEXT;
    sum.may_lower |= !is_constant || (!text_is(amount.bytes, "0") && adds == (amount.bytes.data[0] == '-'));
    bool is_step = left.column == evaluation->column || (adds && right.column == evaluation->column);
    if (is_constant && is_step && sum.may_lower)
        sum.step = value_keep(adds ? amount : value_negated(amount, evaluation->arguments->arena),
                              evaluation->arguments->arena);
    return sum;
}

/* LEAST($1, capacity) is still the client's value, and GREATEST(on_hand - reserved, 0) the server's. */
static Term evaluate_extreme(const Evaluation *evaluation, const Formula *formula)
{
    Term term = {.yields = YIELDS_GIVEN};
    FOR_EACH (part, formula->parts, formula->count) {
        Term next = evaluate(evaluation, part);
        if (!next.column || next.column == evaluation->column)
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
        if (value_is_known(next.value) || (next.operand && value_is_known(next.sample)) ||
            !(next.yields & YIELDS_GIVEN))
            break;
    }
    return term;
}

static Term evaluate_nullif(const Evaluation *evaluation, const Formula *formula)
{
    Term left = evaluate(evaluation, &formula->parts[0]), right = evaluate(evaluation, &formula->parts[1]);
    if (evaluate_are_equal(evaluation, left.value, right.value))
        left.value = (Value){.form = VALUE_NULL};
    else if (!value_is_known(right.value))
        left.value = (Value){0};
    left.yields = left.yields == YIELDS_SAME ? YIELDS_OWN : left.yields;
    left.operand = NULL;
    return left;
}

static bool is_cast_to(const Term *term, const char *types)
{
    return term->operand && term->operand->cast && neutral_word_is_among(text_of(term->operand->cast), types);
}

/* What says how to compare this side with the other: its key column, or its type. NULL if nothing does. */
static const Column *type_of(const Term *side)
{
    static const Column TEXT = {.type = OID_TEXT, .type_name = "text", .type_class = TYPE_TEXT};
    if (side->column)
        return side->is_cast ? NULL : side->column;
    if (side->value.type == OID_BOOL || is_cast_to(side, "bool ") ||
        (side->operand && side->operand->kind == OPERAND_WORD))
        return &BOOLEAN;
    return is_cast_to(side, "text varchar ") ? &TEXT : NULL;
}

/* Of two constants; it has no value if that cannot be told. */
static Term compare_constants(const Evaluation *evaluation, bool is_equality, const Term *left, const Term *right)
{
    const Column *type = type_of(left) ? type_of(left) : type_of(right);
    double low = 0, high = 0;
    if (is_equality && type) {
        const Term *other = type_of(left) ? right : left;
        Value first = key_canonical(left->value, type, evaluation->arguments->arena);
        Value second = key_canonical(right->value, type, evaluation->arguments->arena);
        bool is_told = first.form == VALUE_TEXT && second.form == VALUE_TEXT && other->operand &&
                       key_cast_keeps_value(other->operand->cast, type);
        return is_told ? truth(text_equals(first.bytes, second.bytes)) : (Term){0};
    }
    if (left->column || right->column)
        return (Term){0};
    if (read_number(evaluation, left->value, &low) && read_number(evaluation, right->value, &high))
        return truth(is_equality ? evaluate_are_equal(evaluation, left->value, right->value) : low < high);
    bool is_same =
        is_equality && left->value.form == VALUE_TEXT && evaluate_are_equal(evaluation, left->value, right->value);
    return is_same ? truth(true) : (Term){0};
}

static Term evaluate_comparison(const Evaluation *evaluation, const Formula *formula)
{
    Term left = evaluate(evaluation, &formula->parts[0]), right = evaluate(evaluation, &formula->parts[1]);
    bool is_equality = formula->kind == FORMULA_EQUAL;
    if (left.value.form == VALUE_NULL || right.value.form == VALUE_NULL)
        return (Term){YIELDS_GIVEN, .value.form = VALUE_NULL};
    Term test = value_is_known(left.value) && value_is_known(right.value)
                    ? compare_constants(evaluation, is_equality, &left, &right)
                    : (Term){0};
    if (test.yields)
        return test;
    test = combined(left, right);
    test.picks_rows = is_equality && (left.yields | right.yields) == (YIELDS_ROW | YIELDS_GIVEN);
    if (left.column == evaluation->column || right.column == evaluation->column) {
        test.holds_equal = is_equality && (left.yields == YIELDS_GIVEN || right.yields == YIELDS_GIVEN);
        test.bound = is_equality ? NULL : (left.column == evaluation->column ? right : left).operand;
    }
    return test;
}

static Term evaluate_null_test(const Evaluation *evaluation, const Formula *formula)
{
    Term tested = evaluate(evaluation, formula->parts);
    if (tested.operand && value_is_known(tested.sample))
        return truth(false);
    Term test = value_is_known(tested.value) ? truth(tested.value.form == VALUE_NULL) : combined(tested, tested);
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
    negation.holds_equal = test.holds_if_false;
    negation.holds_if_false = test.holds_equal;
    negation.picks_rows = false;
    return test.value.form == VALUE_NULL ? test : negation;
}

/* AND holds the column if any part does, and OR if each does: `n IS NULL OR n < $1`. */
static Term evaluate_junction(const Evaluation *evaluation, const Formula *formula)
{
    bool is_or = formula->kind == FORMULA_OR, is_each_equal = true, is_any_equal = false, is_each_held = true;
    bool has_null = false;
    const Operand *bound = NULL;
    Term term = {0};
    FOR_EACH (part, formula->parts, formula->count) {
        Term next = evaluate(evaluation, part);
        bool is_true = false;
        has_null |= next.value.form == VALUE_NULL;
        if (read_truth(evaluation, next.value, &is_true)) {
            if (is_true == is_or && next.value.form != VALUE_NULL)
                return truth(is_true);
            continue;
        }
        is_each_equal &= next.holds_equal;
        is_any_equal |= next.holds_equal;
        is_each_held &= next.holds_equal || (next.bound && !bound);
        bound = next.bound ? next.bound : bound;
        term = combined(term, next);
    }
    if (!term.yields)
        return has_null ? (Term){YIELDS_GIVEN, .value.form = VALUE_NULL} : truth(!is_or);
    term.holds_equal = is_or ? is_each_equal : is_any_equal;
    term.bound = is_or && !is_each_held ? NULL : bound;
    return term;
}

static bool is_the_bound(const Evaluation *evaluation, const Operand *bound, const Term *result)
{
    if (!bound || !evaluation->arguments)
        return false;
    bool is_same_slot = result->operand && result->operand->kind == bound->kind && bound->kind != OPERAND_UNKNOWN &&
                        !value_is_known(result->value) && result->operand->slot == bound->slot;
    return is_same_slot || evaluate_are_equal(evaluation, operand_value(evaluation->arguments, bound), result->value);
}

/* What the arms of a CASE have shown so far. */
typedef struct {
    Term results, tests;
    const Operand *bound;
    bool is_held;                       /* later arms are reached only if the column equals something */
    bool computes, copies;              /* an arm works a value out from the row; or takes another column as it is */
    bool has_amount, has_picked_amount; /* given, and not zero; and in an arm that picks rows */
} Arms;

static void add_arm(const Evaluation *evaluation, Arms *arms, const Term *test, Term result)
{
    arms->tests = either(arms->tests, *test);
    arms->bound = test->bound ? test->bound : arms->bound;
    arms->computes |= (result.yields & (YIELDS_OWN | YIELDS_ROW)) && !result.column;
    arms->copies |= result.column && result.column != evaluation->column;
    if (result.yields == YIELDS_GIVEN &&
        (test->holds_equal || arms->is_held || is_the_bound(evaluation, arms->bound, &result)))
        result = (Term){.yields = YIELDS_OWN};
    bool is_amount = (result.yields & YIELDS_GIVEN) && result.value.form != VALUE_NULL &&
                     !evaluate_is_zero(evaluation, result.value);
    arms->has_amount |= is_amount;
    arms->has_picked_amount |= is_amount && test->picks_rows;
    arms->is_held |= test->holds_if_false;
    arms->results = either(arms->results, result);
}

/* From the arm at `first` on. A constant is the server's choice if its test holds it against the column, or if the
 * row's data choose between it and a computed value: CASE WHEN day = $1 THEN n + 1 ELSE 1 END. It is the client's where
 * it goes to rows that the client picks: CASE WHEN name = $1 THEN 8 ELSE n - 1 END. */
static Term evaluate_arms(const Evaluation *evaluation, const Formula *formula, size_t first)
{
    Arms arms = {0};
    bool is_decided = false;
    for (size_t at = first; at < formula->count && !is_decided; at += 2) {
        bool is_else = at + 1 == formula->count;
        Term test = is_else ? (Term){0} : evaluate(evaluation, &formula->parts[at]);
        is_decided = is_else;
        if (!is_else && read_truth(evaluation, test.value, &is_decided) && !is_decided)
            continue;
        add_arm(evaluation, &arms, &test, evaluate(evaluation, &formula->parts[at + !is_else]));
    }
    Term term = arms.results;
    bool is_servers = arms.computes ? !arms.has_picked_amount : arms.copies && !arms.has_amount;
    if (is_servers && (arms.tests.yields & FROM_SERVER) && !arms.tests.uses_key)
        term.yields &= ~(unsigned)YIELDS_GIVEN;
    /* A bulk update never reaches the ELSE NULL that it leaves out, or writes out. */
    if (!is_decided)
        term = either(term, term);
    return term.yields ? term : (Term){YIELDS_GIVEN, .value.form = VALUE_NULL};
}

static bool ends_in_null(const Formula *formula)
{
    const Formula *last = &formula->parts[formula->count - 1];
    return formula->count % 2 && last->kind == FORMULA_GIVEN && last->operand.kind == OPERAND_NULL;
}

Term evaluate_case_from(const Evaluation *evaluation, const Formula *formula, size_t first)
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
    case FORMULA_HIDDEN:
        return (Term){YIELDS_GIVEN, .is_unproven = true};
    case FORMULA_AND:
    case FORMULA_OR:
        return evaluate_junction(evaluation, formula);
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

Term evaluate_cast(const Evaluation *evaluation, const Formula *formula, Term term)
{
    if (key_cast_keeps_value(formula->operand.cast, evaluation->column))
        return term;
    term.is_cast = true;
    term.yields = term.yields == YIELDS_SAME ? YIELDS_OWN : term.yields;
    return term;
}

Term evaluate(const Evaluation *evaluation, const Formula *formula)
{
    return evaluate_cast(evaluation, formula, evaluate_uncast(evaluation, formula));
}
