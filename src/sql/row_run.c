#include "sql/row_run.h"

#include "sql/item.h"

/* The server takes 1,664. */
enum { MOST_COLUMNS = 2048 };

static const Constant UNKNOWN_CONSTANT = {.kind = CONSTANT_OTHER};

typedef struct {
    Item item;
    ItemForm form;
    ConstantKind keyword;
    bool is_unlike;     /* in the model: the column is mixed */
    const char *marker; /* in the model: what stands for the column if it is mixed; NULL while it has only keywords */
} RowCell;

static RowCell *cells_of(const Buffer *row)
{
    return BUFFER_ITEMS(row, RowCell);
}

static size_t width_of(const Buffer *row)
{
    return BUFFER_COUNT(row, RowCell);
}

static bool split_row(const Draft *draft, DraftPoint start, DraftPoint end, Buffer *cells)
{
    const char *text = draft->text->data;
    const uint32_t *places = draft_places(draft);
    bool in_name = false;
    long depth = 0;
    cells->length = 0;
    start.offset++;
    for (DraftPoint at = start; at.offset < end.offset; at.offset++) {
        for (; at.slot < end.slot && places[at.slot] == at.offset; at.slot++)
            at.offset += MARKER_SIZE;
        char byte = text[at.offset];
        in_name ^= byte == '"';
        if (at.offset + 1 == end.offset || (byte == ',' && !depth && !in_name)) {
            RowCell cell = {.item = item_between(draft, start, at)};
            BUFFER_PUSH(cells, cell);
            if (width_of(cells) > MOST_COLUMNS)
                return false;
            start = (DraftPoint){.offset = at.offset + 1, .slot = at.slot};
        } else if (!in_name) {
            depth += (byte == '(' || byte == '[') - (byte == ')' || byte == ']');
        }
    }
    return !cells->failed;
}

/* A parameter outranks a literal, and the first literal outranks later ones. */
static void choose_marker(const Draft *draft, RowCell *column, const Item *item)
{
    for (size_t index = 0; index < item->slot_count; index++) {
        char stand_in = draft_marker(draft, item->slot + index)[MARKER_STAND_IN];
        if (stand_in == '$')
            column->marker = MARKER_PARAMETER;
        else if (!column->marker)
            column->marker = stand_in == '1' ? MARKER_NUMBER : MARKER_STRING;
    }
}

static uint32_t constants_in(const RowCell *column)
{
    return column->form == ITEM_EXPRESSION ? column->item.slot_count : 1;
}

/* False if no row can join it. */
static bool read_model(RowRun *run, const Draft *draft)
{
    if (!split_row(draft, run->start, run->end, &run->columns))
        return false;
    run->stride = 0;
    run->is_plain = true;
    FOR_EACH (column, cells_of(&run->columns), width_of(&run->columns)) {
        column->form = item_form(draft, &column->item, &column->keyword);
        run->stride += constants_in(column);
        run->is_plain &= column->form != ITEM_KEYWORD && constants_in(column) == column->item.slot_count;
    }
    run->is_plain &= run->end.constant - run->start.constant == run->stride;
    return run->stride > 0;
}

/* False if the row cannot join the run. */
static bool read_row(RowRun *run, const Draft *draft, DraftPoint start)
{
    if (!split_row(draft, start, draft_end(draft), &run->cells) || run->cells.length != run->columns.length)
        return false;
    /* Only a slot can tell how many rows (DEFAULT), (DEFAULT) are. */
    bool needs_slot = run->start.slot == run->end.slot;
    const RowCell *column = cells_of(&run->columns);
    FOR_EACH (cell, cells_of(&run->cells), width_of(&run->cells)) {
        cell->form = column->form;
        cell->keyword = column->keyword;
        if (!item_is_like(draft, &cell->item, &column->item)) {
            cell->is_unlike = true;
            cell->form = item_form(draft, &cell->item, &cell->keyword);
            if (cell->form == ITEM_EXPRESSION || column->form == ITEM_EXPRESSION)
                return false;
        }
        cell->is_unlike |= needs_slot && column->form != ITEM_EXPRESSION;
        column++;
    }
    return true;
}

/* A list inside a cell has more constants than the row has room for. */
static Constant constant_of_slot(const Draft *draft, size_t index)
{
    Slot slot = draft_slots(draft)[index];
    return slot.count == 1 ? draft_constants(draft)[slot.first] : UNKNOWN_CONSTANT;
}

static Constant constant_of_cell(const Draft *draft, const RowCell *cell, size_t index)
{
    if (cell->form == ITEM_KEYWORD)
        return (Constant){.kind = cell->keyword};
    if (cell->form == ITEM_COMPOUND && (cell->is_unlike || !cell->item.slot_count))
        return UNKNOWN_CONSTANT;
    return constant_of_slot(draft, cell->item.slot + index);
}

static void collect_constants(const Draft *draft, const Buffer *row, Buffer *constants)
{
    FOR_EACH (cell, cells_of(row), width_of(row)) {
        for (size_t index = 0; index < constants_in(cell); index++) {
            Constant constant = constant_of_cell(draft, cell, index);
            BUFFER_PUSH(constants, constant);
        }
    }
}

/* Gives whether the model's text has to change. */
static bool merge_cells(RowRun *run, const Draft *draft)
{
    bool has_changed = false;
    RowCell *column = cells_of(&run->columns);
    FOR_EACH (cell, cells_of(&run->cells), width_of(&run->cells)) {
        const char *marker = column->marker;
        if (cell->is_unlike && !column->is_unlike)
            choose_marker(draft, column, &column->item);
        if (cell->is_unlike || column->is_unlike)
            choose_marker(draft, column, &cell->item);
        else
            item_pass_on_parameters(draft, &cell->item, &column->item);
        has_changed |= column->is_unlike ? marker != column->marker : cell->is_unlike;
        column->is_unlike |= cell->is_unlike;
        column++;
    }
    return has_changed;
}

/* Leaves the model's text, and the constants of all its rows. */
static void drop_row(RowRun *run, const Draft *draft)
{
    if (run->height++ == 1)
        run->end.constant = run->start.constant;
    draft_cut(draft, run->end);
    if (run->stride)
        buffer_append_text(draft->constants, buffer_text(&run->scratch));
    if (draft_end(draft).constant > DRAFT_MOST_CONSTANTS && run->stride) {
        draft_cut(draft, (DraftPoint){run->end.offset, run->end.slot, run->start.constant});
        BUFFER_PUSH(draft->constants, UNKNOWN_CONSTANT);
        run->stride = 0;
    }
}

/* The constant of -$1 is that value only as long as the model has the sign. */
static void forget_compound_values(const RowRun *run, const Draft *draft)
{
    Constant *first = draft_constants(draft) + run->start.constant;
    FOR_EACH (column, cells_of(&run->columns), width_of(&run->columns)) {
        if (column->is_unlike && column->form == ITEM_COMPOUND)
            for (size_t row = 0; row + 1 < run->height; row++)
                first[row * run->stride] = UNKNOWN_CONSTANT;
        first += constants_in(column);
    }
}

/* Writes the model again, with a bare marker for each mixed column. */
static void rewrite_model(RowRun *run, const Draft *draft)
{
    size_t places_size = (run->end.slot - run->start.slot) * sizeof(uint32_t);
    run->scratch.length = 0;
    if (places_size)
        buffer_append(&run->scratch, draft_places(draft) + run->start.slot, places_size);
    buffer_append_text(&run->scratch, text_from(buffer_text(draft->text), run->start.offset));
    if (run->scratch.failed || !run->scratch.data)
        return;
    const uint32_t *old_places = BUFFER_ITEMS(&run->scratch, uint32_t);
    Text old_text = text_from(buffer_text(&run->scratch), places_size);
    draft_cut(draft, (DraftPoint){run->start.offset, run->start.slot, draft_end(draft).constant});

    size_t copied = 0;
    FOR_EACH (column, cells_of(&run->columns), width_of(&run->columns)) {
        Item old = column->item;
        buffer_append_text(draft->text, text_slice(old_text, copied, old.start - run->start.offset));
        copied = old.start - run->start.offset;
        DraftPoint start = draft_end(draft);
        if (column->is_unlike) {
            draft_add_marker(draft, column->marker ? column->marker : MARKER_STRING, (Slot){0});
            column->form = ITEM_LITERAL;
        } else {
            FOR_EACH (place, old_places + (old.slot - run->start.slot), old.slot_count) {
                size_t marker = *place - run->start.offset;
                buffer_append_text(draft->text, text_slice(old_text, copied, marker));
                draft_add_marker(draft, old_text.data + marker, (Slot){0});
                copied = marker + MARKER_SIZE;
            }
            buffer_append_text(draft->text, text_slice(old_text, copied, old.end - run->start.offset));
        }
        copied = old.end - run->start.offset;
        DraftPoint end = draft_end(draft);
        column->item = (Item){start.offset, end.offset, start.slot, end.slot - start.slot};
    }
    buffer_append_text(draft->text, text_from(old_text, copied));
}

/* Later slots of a constant, as in 1::numeric(9, 2), hold nothing that is read, and share the first one's values. */
static void write_slots(const RowRun *run, const Draft *draft)
{
    uint32_t first = 0;
    FOR_EACH (column, cells_of(&run->columns), width_of(&run->columns)) {
        for (uint32_t index = 0; index < column->item.slot_count; index++) {
            uint32_t within_row = first + (column->form == ITEM_EXPRESSION ? index : 0);
            draft_slots(draft)[column->item.slot + index] =
                (Slot){run->start.constant + (run->stride ? within_row : 0), run->height, run->stride};
        }
        first += constants_in(column);
    }
}

static bool has_failed(const RowRun *run, const Draft *draft)
{
    draft->text->failed |= run->columns.failed || run->cells.failed || run->scratch.failed;
    return draft_has_failed(draft);
}

static void fold_row(RowRun *run, const Draft *draft)
{
    run->scratch.length = 0;
    if (run->height == 1)
        collect_constants(draft, &run->columns, &run->scratch);
    collect_constants(draft, &run->cells, &run->scratch);
    bool has_changed = merge_cells(run, draft);
    drop_row(run, draft);
    run->is_plain &= !has_changed && run->stride;
    if (has_changed && !has_failed(run, draft)) {
        if (run->stride)
            forget_compound_values(run, draft);
        rewrite_model(run, draft);
    }
    if (!has_failed(run, draft))
        write_slots(run, draft);
}

/* The usual row is like the model as a whole, and its constants already lie where they belong. */
static bool fold_plain_row(RowRun *run, const Draft *draft, DraftPoint start)
{
    DraftPoint end = draft_end(draft);
    Item model = {run->start.offset, run->end.offset, run->start.slot, run->end.slot - run->start.slot};
    Item row = {start.offset, end.offset, start.slot, end.slot - start.slot};
    if (!run->is_plain || end.constant - start.constant != run->stride || end.constant > DRAFT_MOST_CONSTANTS ||
        !item_is_like(draft, &row, &model))
        return false;
    item_pass_on_parameters(draft, &row, &model);
    draft_cut(draft, (DraftPoint){run->end.offset, run->end.slot, end.constant});
    run->height++;
    write_slots(run, draft);
    return true;
}

static bool join_run(RowRun *run, const Draft *draft, DraftPoint start)
{
    if (!run->height || (run->height == 1 && !read_model(run, draft)))
        return false;
    if (fold_plain_row(run, draft, start))
        return true;
    if (!read_row(run, draft, start))
        return false;
    fold_row(run, draft);
    return true;
}

void row_run_add(RowRun *run, const Draft *draft, DraftPoint start)
{
    if (!join_run(run, draft, start) && !has_failed(run, draft)) {
        run->start = start;
        run->height = 1;
    }
    run->end = draft_end(draft);
}

void row_run_free(RowRun *run)
{
    if (!run->columns.data)
        return;
    buffer_free(&run->columns);
    buffer_free(&run->cells);
    buffer_free(&run->scratch);
}
