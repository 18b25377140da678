/* Folds a run of VALUES rows into its first, the model.
 *
 *     (1, 'a', NULL, now()), (-2::int, NULL, NULL, now()), (3, DEFAULT, NULL, now())
 *     model      ($1, $2, NULL, now())
 *     constants  1 'a' NULL   -2 NULL NULL   3 DEFAULT NULL
 *
 * A row joins the run if each of its cells is like the model's, or if both are made of constants alone. In that second
 * case the column is mixed, and the model shows a bare marker for it. Each row keeps one constant for such a cell, and
 * one for each slot of an expression. */
#ifndef LOCKGATE_SQL_ROW_RUN_H
#define LOCKGATE_SQL_ROW_RUN_H

#include "sql/draft.h"

/* All zeroes has no row yet. */
typedef struct {
    DraftPoint start, end; /* of the model, with its parentheses; `end` takes in the constants of all rows */
    uint32_t height;
    uint32_t stride; /* constants for each row; 0 once only the height is kept */
    bool is_plain;   /* no column is mixed, and the model has one constant for each slot and no others */
    Buffer columns, cells, scratch;
} RowRun;

/* The draft ends with a row that opens at `start`, after the model and a comma. Either that row is folded away, or it
 * becomes the model. A lack of memory fails the draft. */
void row_run_add(RowRun *run, const Draft *draft, DraftPoint start);
void row_run_free(RowRun *run);

#endif
