/* One item of a list, or one cell of a VALUES row, in a draft. */
#ifndef LOCKGATE_SQL_ITEM_H
#define LOCKGATE_SQL_ITEM_H

#include "sql/draft.h"

typedef struct {
    uint32_t start, end; /* without the blanks around it */
    uint32_t slot, slot_count;
} Item;

/* All but the first are made of constants alone, so that no fact is lost when a bare marker stands for them. */
typedef enum {
    ITEM_EXPRESSION, /* f(1), a + 1, (SELECT 1) */
    ITEM_LITERAL,    /* its first slot holds its value: 1, +1, (1), 'a'::varchar(9), CAST($1 AS t), DATE '2000-01-01' */
    ITEM_KEYWORD,    /* NULL, TRUE, FALSE or DEFAULT, with any casts */
    ITEM_COMPOUND,   /* no one slot holds its value: -$1, ARRAY[1, 2], ROW(1, NULL) */
} ItemForm;

/* What lies between two points. */
Item item_between(const Draft *draft, DraftPoint start, DraftPoint end);
/* Whether they differ in nothing but the kinds of their markers. */
bool item_is_like(const Draft *draft, const Item *item, const Item *model);
/* For like items. A slot of the model counts as a parameter if any of its constants is one. */
void item_pass_on_parameters(const Draft *draft, const Item *item, const Item *model);
/* Sets `keyword` for ITEM_KEYWORD. */
ItemForm item_form(const Draft *draft, const Item *item, ConstantKind *keyword);

#endif
