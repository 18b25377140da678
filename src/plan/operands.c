#include "plan/operands.h"

#include "plan/target.h"
#include "state/key.h"

#include <stdlib.h>

enum { LONGEST_LITERAL = 4 << 20 };

static const Value UNKNOWN = {.form = VALUE_UNKNOWN};

void operand_scratch_free(OperandScratch *scratch)
{
    buffer_free(&scratch->decoded);
    buffer_free(&scratch->values);
    buffer_free(&scratch->tuples);
    buffer_free(&scratch->product);
}

Value value_keep(Value value, Arena *arena)
{
    if (value.bytes.data)
        value.bytes.data = arena_text(arena, value.bytes);
    return value;
}

Value value_negated(Value value, Arena *arena)
{
    Value number = key_canonical_number(value, arena);
    if (number.form != VALUE_TEXT)
        return number;
    if (number.bytes.data[0] == '-')
        return (Value){.form = VALUE_TEXT, .bytes = text_from(number.bytes, 1)};
    char *text = arena_alloc(arena, number.bytes.length + 1);
    text[0] = '-';
    memcpy(text + 1, number.bytes.data, number.bytes.length);
    return (Value){.form = VALUE_TEXT, .bytes = {text, number.bytes.length + 1}};
}

static Value constant_value(const Arguments *arguments, const Constant *constant)
{
    if (constant->kind == CONSTANT_PARAMETER) {
        uint32_t number = statement_parameter_number(arguments->statement, constant);
        return number >= 1 && number <= arguments->parameter_count ? arguments->parameters[number - 1] : UNKNOWN;
    }
    if (constant->kind == CONSTANT_NULL)
        return (Value){.form = VALUE_NULL};
    if (constant->kind == CONSTANT_TRUE || constant->kind == CONSTANT_FALSE)
        return (Value){.form = VALUE_TEXT, .bytes = text_of(constant->kind == CONSTANT_TRUE ? "true" : "false")};
    Buffer *decoded = &arguments->scratch->decoded;
    Value value = {.form = VALUE_TEXT};
    decoded->length = 0;
    if (constant->length > LONGEST_LITERAL ||
        !statement_constant_value(arguments->statement, constant, decoded, &value.bytes))
        return UNKNOWN;
    if (!value.bytes.data)
        value.bytes = text_of("");
    return decoded->length ? value_keep(value, arguments->arena) : value;
}

static Value slot_value(const Arguments *arguments, const Operand *operand, uint32_t index)
{
    const Slot *slot = &arguments->statement->slots[operand->slot];
    Value value = constant_value(arguments, &arguments->statement->constants[slot->first + index * slot->stride]);
    if (operand->matches_null && value.form == VALUE_NULL)
        return UNKNOWN;
    return operand->is_negated ? value_negated(value, arguments->arena) : value;
}

Value operand_value(const Arguments *arguments, const Operand *operand)
{
    switch (operand->kind) {
    case OPERAND_SLOT:
        return arguments->statement->slots[operand->slot].count == 1 ? slot_value(arguments, operand, 0) : UNKNOWN;
    case OPERAND_WORD:
        return (Value){.form = VALUE_TEXT, .bytes = text_of(operand->word)};
    case OPERAND_NULL:
        return (Value){.form = VALUE_NULL};
    default:
        return UNKNOWN;
    }
}

/* 0 if it is no parameter. */
static uint32_t parameter_of(const Statement *statement, const Operand *operand)
{
    const Constant *constant =
        operand->kind == OPERAND_SLOT ? &statement->constants[statement->slots[operand->slot].first] : NULL;
    return constant && constant->kind == CONSTANT_PARAMETER ? statement_parameter_number(statement, constant) : 0;
}

bool operands_share_parameter(const Arguments *arguments, const Operand *left, const Operand *right)
{
    uint32_t number = parameter_of(arguments->statement, left);
    return number && number == parameter_of(arguments->statement, right);
}

static bool is_array_safe(const Arguments *arguments, Value array)
{
    bool hides_ascii = arguments->statement->dialect.encoding >= ENCODING_SJIS;
    for (size_t i = 0; hides_ascii && array.form == VALUE_TEXT && i < array.bytes.length; i++) {
        if (array.bytes.data[i] & 0x80)
            return false;
    }
    return true;
}

/* Appends all the values that the operand stands for. */
static bool expand(const Arguments *arguments, const Operand *operand, Buffer *values)
{
    bool is_slot = operand->kind == OPERAND_SLOT || operand->kind == OPERAND_ARRAY;
    uint32_t count = is_slot ? arguments->statement->slots[operand->slot].count : 1;
    if (count > MOST_KEY_VALUES)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        Value value = is_slot ? slot_value(arguments, operand, i) : operand_value(arguments, operand);
        if (operand->kind != OPERAND_ARRAY)
            BUFFER_PUSH(values, value);
        else if (!is_array_safe(arguments, value) ||
                 !value_array_elements(value, arguments->arena, values, MOST_KEY_VALUES))
            return false;
    }
    return !values->failed && BUFFER_COUNT(values, Value) <= MOST_KEY_VALUES;
}

Value operand_sample(const Arguments *arguments, const Operand *operand)
{
    Buffer *values = &arguments->scratch->values;
    buffer_clear(values);
    if (!expand(arguments, operand, values) || !values->length)
        return UNKNOWN;
    FOR_EACH (value, BUFFER_ITEMS(values, Value), BUFFER_COUNT(values, Value))
        if (!value_has_bytes(*value))
            return UNKNOWN;
    return *BUFFER_ITEMS(values, Value);
}

/* A list of rows of `width` values each. */
typedef struct {
    Buffer *values;
    size_t width;
} Grid;

static size_t grid_height(Grid grid)
{
    return BUFFER_COUNT(grid.values, Value) / grid.width;
}

static Value *grid_row(Grid grid, size_t row)
{
    return BUFFER_ITEMS(grid.values, Value) + row * grid.width;
}

/* Adds a row that is a copy of `model`, or all unknown. */
static Value *grid_add_row(Grid grid, const Value *model)
{
    size_t size = grid.width * sizeof(Value);
    Value *row = BUFFER_COUNT(grid.values, Value) < MOST_KEY_VALUES ? buffer_extend(grid.values, size) : NULL;
    if (row)
        model ? memcpy(row, model, size) : memset(row, 0, size);
    return row;
}

/* Fills one column of the tuples from `first` on. Lists lie side by side, and a single value goes with each. */
static bool fill_column(const Arguments *arguments, Grid tuples, size_t first, size_t part, const Column *column,
                        const Operand *operand)
{
    Buffer *values = &arguments->scratch->values;
    buffer_clear(values);
    if (!expand(arguments, operand, values))
        return false;
    size_t count = BUFFER_COUNT(values, Value);
    size_t height = grid_height(tuples) - first;
    if (count == 0 || height == 0) {
        tuples.values->length = first * tuples.width * sizeof(Value);
        return true;
    }
    if (count != height && count != 1 && height != 1)
        return false;
    for (; height < count; height++) {
        if (!buffer_grow(tuples.values, tuples.width * sizeof(Value)) || !grid_add_row(tuples, grid_row(tuples, first)))
            return false;
    }
    for (size_t i = 0; i < height; i++) {
        Value value = key_canonical(BUFFER_ITEMS(values, Value)[count == 1 ? 0 : i], column, arguments->arena);
        if (value.form == VALUE_UNKNOWN)
            return false;
        grid_row(tuples, first + i)[part] = value_keep(value, arguments->arena);
    }
    return true;
}

/* Which of the match's columns supplies each part of the key that is still open; -1 for none. */
static bool choose_sources(const KeyColumns *key, const Match *match, bool *is_filled, int *sources)
{
    bool is_useful = false;
    for (size_t part = 0; part < key->count; part++) {
        sources[part] = -1;
        for (size_t i = 0; i < match->condition->width && !is_filled[part]; i++) {
            if (match->columns[i] != key->columns[part] || !match_pins(match, i))
                continue;
            sources[part] = (int)i;
            is_filled[part] = is_useful = true;
        }
    }
    return is_useful;
}

static bool read_tuples(const Arguments *arguments, const KeyColumns *key, const Match *match, const int *sources,
                        Grid tuples)
{
    const Condition *condition = match->condition;
    for (size_t row = 0; row < condition->height; row++) {
        size_t first = grid_height(tuples);
        if (!grid_add_row(tuples, NULL))
            return false;
        for (size_t part = 0; part < key->count; part++) {
            const Operand *operands = &condition->operands[row * condition->width];
            if (sources[part] >= 0 &&
                !fill_column(arguments, tuples, first, part, key->columns[part], &operands[sources[part]]))
                return false;
        }
    }
    return true;
}

/* Replaces `product` by each of its rows combined with each tuple. */
static bool multiply(Grid product, Grid tuples)
{
    size_t height = grid_height(product);
    for (size_t row = 0; row < height; row++) {
        for (size_t i = 0; i < grid_height(tuples); i++) {
            Value *combined = grid_add_row(product, grid_row(tuples, i));
            for (size_t part = 0; combined && part < product.width; part++)
                combined[part] = combined[part].form == VALUE_UNKNOWN ? grid_row(product, row)[part] : combined[part];
            if (!combined)
                return false;
        }
    }
    buffer_drop_front(product.values, height * product.width * sizeof(Value));
    return true;
}

uint64_t row_id(const KeyColumns *key, const Value *parts)
{
    uint64_t id = key->table;
    for (size_t i = 0; i < key->count; i++)
        id += key_part_id(key->table, key->ids[i], parts[i]);
    return id;
}

static int compare_ids(const void *left, const void *right)
{
    uint64_t left_id = ((const RowKey *)left)->id;
    uint64_t right_id = ((const RowKey *)right)->id;
    return (left_id > right_id) - (left_id < right_id);
}

bool row_is_named(const KeyColumns *key, const Value *parts)
{
    FOR_EACH (part, parts, key->count) {
        if (part->form == VALUE_UNKNOWN || (part->form == VALUE_NULL && !key->counts_nulls))
            return false;
    }
    return true;
}

const RowKey *rows_find(const Rows *rows, uint64_t id)
{
    return rows->count ? bsearch(&(RowKey){.id = id}, rows->items, rows->count, sizeof(RowKey), compare_ids) : NULL;
}

static Rows keep_rows(const KeyColumns *key, Grid product, Arena *arena)
{
    size_t height = grid_height(product);
    const Value *parts = arena_copy(arena, product.values->data, product.values->length);
    RowKey *items = ARENA_NEW(arena, RowKey, height);
    size_t count = 0;
    for (size_t row = 0; row < height; row++, parts += key->count) {
        if (row_is_named(key, parts))
            items[count++] = (RowKey){row_id(key, parts), parts};
    }
    if (count > 1)
        qsort(items, count, sizeof *items, compare_ids);
    Rows rows = {.items = items, .is_known = true};
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || items[i].id != items[rows.count - 1].id)
            items[rows.count++] = items[i];
    }
    return rows;
}

/* `WHERE id = $1`, which is most statements, needs no grid. Nothing is known if it is not that simple. */
static Rows read_single_row(const Arguments *arguments, const KeyColumns *key, const Match *match)
{
    const Condition *condition = match->condition;
    if (key->count != 1 || condition->width != 1 || condition->height != 1 || match->columns[0] != key->columns[0] ||
        condition->operands->kind != OPERAND_SLOT || !match_pins(match, 0))
        return (Rows){0};
    Value value = key_canonical(operand_value(arguments, condition->operands), key->columns[0], arguments->arena);
    if (value.form != VALUE_TEXT)
        return (Rows){0};
    struct {
        RowKey row;
        Value part;
    } *kept = arena_alloc(arguments->arena, sizeof *kept);
    kept->part = value_keep(value, arguments->arena);
    kept->row = (RowKey){row_id(key, &kept->part), &kept->part};
    return (Rows){&kept->row, 1, true};
}

Rows operands_rows(const Arguments *arguments, const KeyColumns *key, const Match *matches, size_t match_count)
{
    enum { MOST_PARTS = 32 };
    OperandScratch *scratch = arguments->scratch;
    if (!key->count || key->count > MOST_PARTS)
        return (Rows){0};
    Rows single = match_count ? read_single_row(arguments, key, matches) : (Rows){0};
    if (single.is_known)
        return single;
    Grid product = {&scratch->product, key->count};
    Grid tuples = {&scratch->tuples, key->count};
    bool is_filled[MOST_PARTS] = {0};
    int sources[MOST_PARTS];
    bool is_first = true;
    buffer_clear(product.values);
    FOR_EACH (match, matches, match_count) {
        if (!choose_sources(key, match, is_filled, sources))
            continue;
        buffer_clear(tuples.values);
        if (!read_tuples(arguments, key, match, sources, is_first ? product : tuples) ||
            (!is_first && !multiply(product, tuples)))
            return (Rows){0};
        is_first = false;
    }
    return keep_rows(key, product, arguments->arena);
}
