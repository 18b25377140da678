/* Folds IN (...), ARRAY[...] and VALUES lists, so that a list's length makes no new shape. */
#ifndef LOCKGATE_SQL_FOLD_H
#define LOCKGATE_SQL_FOLD_H

#include "sql/neutral.h"

typedef enum { LIST_NONE, LIST_OF_VALUES, LIST_OF_ROWS } ListKind;

typedef struct {
    uint32_t offset; /* of its parenthesis or bracket */
    ListKind kind;
} Opening;

/* What the parenthesis or bracket that ends this neutral text opens. */
ListKind fold_list_opened_by(Text text);

/* Takes neutral text with a marker at `places` (uint32_t) for each constant, and shortens both, in place, to one marker
 * for each slot. `slots` has room for one per constant. */
void fold_lists(Buffer *text, Buffer *places, const Buffer *openings, Slot *slots);

#endif
