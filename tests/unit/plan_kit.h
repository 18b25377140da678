/* Statements held against a made-up catalog, with no server. */
#ifndef LOCKGATE_TESTS_PLAN_KIT_H
#define LOCKGATE_TESTS_PLAN_KIT_H

#include "base/buffer.h"
#include "sql/script.h"

/* What each assignment of the first write comes to, in `t (id PRIMARY KEY, k, n, a, b, c, d)` beside `u (q)`. $1 is 5,
 * $2 NULL, $3 true and $4 false. Rows that differ are joined by a slash, by ascending key, and a minus sign follows a
 * value that may go down. */
void sql_describe_assignments(Buffer *out, const Statement *statement);

#endif
