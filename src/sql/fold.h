/* Folds IN (...), ARRAY[...] and VALUES lists, so that a list's length makes no new shape. Each item is folded away as
 * soon as it ends, so a draft never holds more than two of a run. */
#ifndef LOCKGATE_SQL_FOLD_H
#define LOCKGATE_SQL_FOLD_H

#include "sql/item.h"
#include "sql/row_run.h"

/* Lists that lie deeper in other lists are left as they are. */
enum { FOLD_DEEPEST_LIST = 16 };

typedef enum { LIST_NONE, LIST_OF_VALUES, LIST_OF_ROWS } ListKind;

typedef struct {
    ListKind kind;
    long depth;      /* inside it, or inside each of its rows */
    DraftPoint item; /* where the item or row being read starts */
    Item model;      /* its first value, once that has ended */
} OpenList;

typedef struct {
    Draft draft;
    long depth; /* of parentheses and brackets, counted only inside lists */
    size_t list_count;
    bool has_rows;
    RowRun rows; /* only with `has_rows` */
    OpenList lists[FOLD_DEEPEST_LIST];
} Folder;

static inline void fold_start(Folder *folder, Draft draft)
{
    folder->draft = draft;
    folder->depth = 0;
    folder->list_count = 0;
    folder->has_rows = false;
}

/* In a list, whether a comma could end an item now. Those inside a row do not. */
static inline bool fold_awaits_comma(const Folder *folder)
{
    const OpenList *list = &folder->lists[folder->list_count - 1];
    return list->kind == LIST_OF_VALUES || folder->depth < list->depth;
}

/* Call when the draft has just been given a parenthesis or bracket that opens. */
void fold_take_opening(Folder *folder);
/* Call when it has just been given one that closes, or a comma that matters, while `list_count` is not 0. */
void fold_take_separator(Folder *folder);
/* A short cut, in a list, for a constant with a comma right after it. True if it is one more of a list of bare
 * constants, and has been taken together with its comma; otherwise nothing has changed. */
bool fold_take_bare_value(Folder *folder, Constant constant);
/* Nothing that is in the draft by now will be folded further. Call at the end, too. */
void fold_leave_lists(Folder *folder);

#endif
