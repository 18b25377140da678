/* From a statement's slots to its values, and from its conditions to the rows that they name. */
#ifndef LOCKGATE_PLAN_OPERANDS_H
#define LOCKGATE_PLAN_OPERANDS_H

#include "plan/plan.h"

/* A statement that names more key values than this is treated as naming none. */
enum { MOST_KEY_VALUES = 30000 };

/* Storage that is reused from call to call. All zeroes is empty. */
typedef struct {
    Buffer decoded, values, tuples, product;
} OperandScratch;

void operand_scratch_free(OperandScratch *scratch);

/* A statement with its parameters. All is borrowed, and results are made in `arena`. */
typedef struct {
    const Statement *statement;
    const Value *parameters;
    size_t parameter_count;
    Arena *arena;
    OperandScratch *scratch;
} Arguments;

/* A row as the statement names it. */
typedef struct {
    uint64_t id;
    const Value *parts; /* canonical, one for each column of the key */
} RowKey;

typedef struct {
    RowKey *items; /* by ascending id, without repeats */
    size_t count;
    bool is_known; /* false: it could be any rows */
} Rows;

/* VALUE_UNKNOWN unless the operand stands for exactly one. It may borrow from the statement. */
Value operand_value(const Arguments *arguments, const Operand *operand);
/* The first of the values that it stands for, if each of them is known and none is NULL; otherwise VALUE_UNKNOWN. */
Value operand_sample(const Arguments *arguments, const Operand *operand);
/* Whether both are the very same $n. */
bool operands_share_parameter(const Arguments *arguments, const Operand *left, const Operand *right);
Rows operands_rows(const Arguments *arguments, const KeyColumns *key, const Match *matches, size_t match_count);
/* NULL if it is not among them. */
const RowKey *rows_find(const Rows *rows, uint64_t id);
/* The same value, borrowing nothing. */
Value value_keep(Value value, Arena *arena);
/* VALUE_UNKNOWN if it is no number. It may borrow from `value`. */
Value value_negated(Value value, Arena *arena);
uint64_t row_id(const KeyColumns *key, const Value *parts);
/* Whether these values, once canonical, name a row by this key. */
bool row_is_named(const KeyColumns *key, const Value *parts);

#endif
