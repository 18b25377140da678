/* From a statement's slots to its values, and from its conditions to the rows that they name. Results are in the run's
 * arena unless said otherwise. */
#ifndef LOCKGATE_POLICY_OPERANDS_H
#define LOCKGATE_POLICY_OPERANDS_H

#include "policy/judge.h"

/* A statement that names more key values than this is treated as naming none. */
enum { MOST_KEY_VALUES = 30000 };

/* VALUE_UNKNOWN unless the operand stands for exactly one. It may borrow from the statement. */
Value operand_value(const Case *subject, const Operand *operand);
Rows operands_rows(const Case *subject, const Key *key, const Match *matches, size_t match_count);
/* The same value, borrowing nothing. */
Value value_keep(Value value, Arena *arena);
uint64_t row_id(const Key *key, const Value *parts);

#endif
