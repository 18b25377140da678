/* What a Formula comes to with the parameters filled in: whose value it is and, as far as can be told, which.
 * classify.c asks. Results borrow from the facts and the arguments. */
#ifndef LOCKGATE_PLAN_EVALUATE_H
#define LOCKGATE_PLAN_EVALUATE_H

#include "plan/operands.h"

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

typedef struct {
    unsigned yields;
    Value value;            /* where it is one known constant; a test gives "t" or "f" */
    Value sample, step;     /* as in NewValue */
    uint64_t accesses;      /* that it reads */
    const Operand *operand; /* that it is just */
    const Column *column;   /* of the row that it is just, but perhaps for a NULL */
    bool is_cast, may_lower;
    bool is_unproven;     /* what seems to be given may not be */
    bool uses_key;        /* the client can pick a row by it */
    bool picks_rows;      /* a test of another column for a value of the client's: name = $1 */
    bool holds_equal;     /* a test that is true only if the assigned column equals something */
    bool holds_if_false;  /* the same, negated */
    const Operand *bound; /* what a test orders the assigned column against */
} Term;

typedef struct {
    const Target *target;
    const Column *column;
    const Arguments *arguments; /* may be NULL */
    const RowKey *row;          /* that is being written; NULL: any */
} Evaluation;

static inline bool value_is_known(Value value)
{
    return value.form != VALUE_UNKNOWN;
}

Term evaluate(const Evaluation *evaluation, const Formula *formula);
/* A CASE from the arm at `first` on, without its cast. */
Term evaluate_case_from(const Evaluation *evaluation, const Formula *formula, size_t first);
/* The term under the formula's cast. */
Term evaluate_cast(const Evaluation *evaluation, const Formula *formula, Term term);
/* False where it cannot be told. */
bool evaluate_are_equal(const Evaluation *evaluation, Value left, Value right);
bool evaluate_is_zero(const Evaluation *evaluation, Value value);

#endif
