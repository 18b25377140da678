#include "sql/fold.h"

/* A list that starts with a longer item, such as IN (SELECT ...), is followed no further. */
enum { LONGEST_LIST_ITEM = 200 };

static bool ends_with_keyword(Text text, const char *keyword, size_t length)
{
    if (text.length < length)
        return false;
    size_t start = text.length - length;
    for (size_t at = 0; at < length; at++)
        if ((text.data[start + at] | 0x20) != keyword[at])
            return false;
    if (start && lexer_is_word_byte(text.data[start - 1]))
        return false;
    while (start && lexer_is_blank(text.data[start - 1]))
        start--;
    return !start || text.data[start - 1] != '.';
}

/* What the parenthesis or bracket that ends this text opens. */
static ListKind list_opened_by(Text text)
{
    bool is_bracket = text.data[--text.length] == '[';
    while (text.length && neutral_is_blank(text.data[text.length - 1]))
        text.length--;
    if (is_bracket ? ends_with_keyword(text, "array", strlen("array")) : ends_with_keyword(text, "in", strlen("in")))
        return LIST_OF_VALUES;
    return !is_bracket && ends_with_keyword(text, "values", strlen("values")) ? LIST_OF_ROWS : LIST_NONE;
}

static OpenList *innermost(Folder *folder)
{
    return folder->list_count ? &folder->lists[folder->list_count - 1] : NULL;
}

static void leave_list(Folder *folder)
{
    if (folder->lists[--folder->list_count].kind != LIST_OF_ROWS)
        return;
    row_run_free(&folder->rows);
    folder->has_rows = false;
}

void fold_leave_lists(Folder *folder)
{
    while (folder->list_count)
        leave_list(folder);
}

/* Just before the sign that the draft ends with. */
static DraftPoint before_sign(const Draft *draft)
{
    DraftPoint point = draft_end(draft);
    point.offset--;
    return point;
}

/* Whether the sign at `offset`, outside any row, is the comma after one or the parenthesis after that comma. */
static bool continues_rows(const Folder *folder, size_t offset)
{
    const char *text = folder->draft.text->data;
    size_t previous_end = draft_before_blanks(&folder->draft, offset);
    if (text[offset] == '(' && text[previous_end - 1] == ',')
        return draft_before_blanks(&folder->draft, previous_end - 1) == folder->rows.end.offset;
    return text[offset] == ',' && previous_end == folder->rows.end.offset;
}

/* Leaves the lists that the draft's last sign shows to be over, and gives the one that it is in. */
static OpenList *list_of_sign(Folder *folder)
{
    size_t offset = folder->draft.text->length - 1;
    for (OpenList *list = innermost(folder); list; list = innermost(folder)) {
        bool goes_on = list->kind == LIST_OF_ROWS
                           ? folder->depth >= list->depth || continues_rows(folder, offset)
                           : list->model.slot_count || offset < (size_t)list->item.offset + LONGEST_LIST_ITEM;
        if (goes_on)
            return list;
        leave_list(folder);
    }
    return NULL;
}

void fold_take_opening(Folder *folder)
{
    const Draft *draft = &folder->draft;
    if (draft_has_failed(draft))
        return;
    OpenList *list = list_of_sign(folder);
    folder->depth++;
    if (list && list->kind == LIST_OF_ROWS && list->depth == folder->depth) {
        list->item = before_sign(draft);
        return;
    }
    ListKind kind = list_opened_by(buffer_text(draft->text));
    if (kind == LIST_NONE || folder->list_count == FOLD_DEEPEST_LIST || (kind == LIST_OF_ROWS && folder->has_rows))
        return;
    DraftPoint item = kind == LIST_OF_ROWS ? before_sign(draft) : draft_end(draft);
    folder->lists[folder->list_count++] = (OpenList){.kind = kind, .depth = folder->depth, .item = item};
    if (kind == LIST_OF_ROWS) {
        folder->rows = (RowRun){0};
        folder->has_rows = true;
    }
}

/* Drops the item's text and slot, and leaves its constant to the model. */
static void fold_value(const Draft *draft, const Item *item, const Item *model)
{
    item_pass_on_parameters(draft, item, model);

    DraftPoint end = draft_end(draft);
    Slot *slot = &draft_slots(draft)[model->slot];
    slot->count++;
    if (end.constant > DRAFT_MOST_CONSTANTS || !slot->stride) {
        draft_constants(draft)[slot->first] = (Constant){.kind = CONSTANT_OTHER};
        slot->stride = 0;
        end.constant = slot->first + 1;
    }
    uint32_t rest = end.offset - item->end;
    memmove(draft->text->data + model->end, draft->text->data + item->end, rest);
    draft_cut(draft, (DraftPoint){model->end + rest, item->slot, end.constant});
}

bool fold_take_bare_value(Folder *folder, Constant constant)
{
    const Draft *draft = &folder->draft;
    const OpenList *list = innermost(folder);
    const Item *model = &list->model;
    if (model->end - model->start != MARKER_SIZE || list->item.offset != model->end + 1 || draft_has_failed(draft) ||
        draft_before_blanks(draft, draft->text->length) != list->item.offset)
        return false;
    Slot *slot = &draft_slots(draft)[model->slot];
    if (slot->stride && draft_end(draft).constant >= DRAFT_MOST_CONSTANTS)
        return false;
    if (constant.kind == CONSTANT_PARAMETER)
        memcpy(draft_marker(draft, model->slot), MARKER_PARAMETER, MARKER_PADDING);
    if (slot->stride)
        BUFFER_PUSH(draft->constants, constant);
    slot->count++;
    draft->text->length = list->item.offset;
    return true;
}

/* Gives whether the list can fold further: only the like values that it starts with do. */
static bool end_value(const Draft *draft, OpenList *list)
{
    DraftPoint end = before_sign(draft);
    Item item = item_between(draft, list->item, end);
    if (item.slot_count != 1 || draft_slots(draft)[item.slot].count != 1)
        return false;
    if (!list->model.slot_count)
        list->model = item;
    else if (item_is_like(draft, &item, &list->model))
        fold_value(draft, &item, &list->model);
    else
        return false;
    list->item = draft_end(draft);
    return true;
}

void fold_take_separator(Folder *folder)
{
    const Draft *draft = &folder->draft;
    if (draft_has_failed(draft))
        return;
    OpenList *list = list_of_sign(folder);
    bool closes = draft->text->data[draft->text->length - 1] != ',';
    bool is_of_list = list && list->depth == folder->depth;
    folder->depth -= closes;
    if (!is_of_list)
        return;
    if (list->kind == LIST_OF_ROWS && closes)
        row_run_add(&folder->rows, draft, list->item);
    else if (list->kind == LIST_OF_VALUES && (!end_value(draft, list) || closes))
        leave_list(folder);
}
