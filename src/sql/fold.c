#include "sql/fold.h"

/* Lists can nest, and each one's first item is measured: a bound keeps that linear. */
enum { LONGEST_LIST_ITEM = 200 };

/* Reads ahead of where it writes. */
typedef struct {
    char *data;
    Text text;
    uint32_t *places;
    Slot *slots;
    const Opening *opening, *last_opening;
    size_t constant_count;
    size_t read, constant;
    size_t written, slot;
} Folder;

/* A list item or row, and the constants in it. */
typedef struct {
    size_t start, end;
    size_t first, width;
} Item;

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

ListKind fold_list_opened_by(Text text)
{
    bool is_bracket = text.data[--text.length] == '[';
    while (text.length && neutral_is_blank(text.data[text.length - 1]))
        text.length--;
    if (is_bracket ? ends_with_keyword(text, "array", strlen("array")) : ends_with_keyword(text, "in", strlen("in")))
        return LIST_OF_VALUES;
    return !is_bracket && ends_with_keyword(text, "values", strlen("values")) ? LIST_OF_ROWS : LIST_NONE;
}

static size_t skip_blanks(const Folder *folder, size_t at)
{
    while (neutral_is_blank(lexer_byte_at(folder->text, at)))
        at++;
    return at;
}

/* Where the next item starts, or 0 if no comma follows. */
static size_t after_comma(const Folder *folder, size_t at)
{
    at = skip_blanks(folder, at);
    return lexer_byte_at(folder->text, at) == ',' ? skip_blanks(folder, at + 1) : 0;
}

static bool ends_item(char byte)
{
    return byte == ',' || byte == ')' || byte == ']';
}

/* Keeps everything up to `end`, with a slot of its own for each constant. */
static void keep(Folder *folder, size_t end)
{
    size_t shift = folder->read - folder->written;
    for (; folder->constant < folder->constant_count && folder->places[folder->constant] < end; folder->constant++) {
        folder->slots[folder->slot] = (Slot){(uint32_t)folder->constant, 1, 1};
        folder->places[folder->slot++] = folder->places[folder->constant] - (uint32_t)shift;
    }
    if (shift)
        memmove(folder->data + folder->written, folder->data + folder->read, end - folder->read);
    folder->written += end - folder->read;
    folder->read = end;
}

/* The item at the reading position. A row ends with its parenthesis. It is empty if it does not end before `limit`. */
static Item measure(const Folder *folder, ListKind kind, size_t limit)
{
    Item item = {folder->read, folder->read, folder->constant, 0};
    bool in_name = false;
    for (size_t at = item.start, depth = 0;; at++) {
        if (at >= limit || at >= folder->text.length)
            return item;
        char byte = folder->data[at];
        in_name ^= byte == '"';
        if (in_name)
            continue;
        bool is_done = depth == 0 && ends_item(byte);
        depth += byte == '(' || byte == '[';
        depth -= byte == ')' || byte == ']';
        if (is_done || (kind == LIST_OF_ROWS && depth == 0)) {
            item.end = at + !is_done;
            break;
        }
    }
    while (item.end > item.start && neutral_is_blank(folder->data[item.end - 1]))
        item.end--;
    while (item.first + item.width < folder->constant_count && folder->places[item.first + item.width] < item.end)
        item.width++;
    return item;
}

static bool has_same_bytes(const Folder *folder, size_t start, size_t end, size_t distance)
{
    return start == end || memcmp(folder->data + start, folder->data + start + distance, end - start) == 0;
}

/* Whether the text `distance` after the item differs from it in nothing but the kinds of its constants. */
static bool is_repeated(const Folder *folder, const Item *item, size_t distance, size_t first)
{
    if (item->end + distance > folder->text.length || first + item->width > folder->constant_count)
        return false;
    size_t at = item->start;
    for (size_t column = 0; column < item->width; column++) {
        size_t place = folder->places[item->first + column];
        if (folder->places[first + column] != place + distance || !has_same_bytes(folder, at, place, distance))
            return false;
        at = place + MARKER_SIZE;
    }
    return has_same_bytes(folder, at, item->end, distance);
}

/* A slot counts as a parameter if any of its constants is one. */
static void merge_kinds(Folder *folder, const Item *item, size_t distance)
{
    for (size_t column = 0; column < item->width; column++) {
        char *marker = folder->data + folder->places[item->first + column];
        if (marker[distance + MARKER_STAND_IN] == '$')
            memcpy(marker, marker + distance, MARKER_SIZE);
    }
}

/* Keeps the item and drops the like ones that follow it. False, with nothing kept, if there are none. */
static bool fold_run(Folder *folder, const Item *item, ListKind kind)
{
    size_t count = 1, end = item->end, length = item->end - item->start;
    for (size_t next = after_comma(folder, end); next && item->width; next = after_comma(folder, end)) {
        if (!is_repeated(folder, item, next - item->start, item->first + count * item->width))
            break;
        if (kind == LIST_OF_VALUES && !ends_item(lexer_byte_at(folder->text, skip_blanks(folder, next + length))))
            break;
        merge_kinds(folder, item, next - item->start);
        end = next + length;
        count++;
    }
    if (count == 1)
        return false;
    if (kind == LIST_OF_VALUES && length > MARKER_SIZE)
        folder->data[folder->places[item->first] + MARKER_FLAG] = MARKER_REPEATS_TEXT;
    keep(folder, item->end);
    for (size_t slot = folder->slot - item->width; slot < folder->slot; slot++)
        folder->slots[slot] = (Slot){folder->slots[slot].first, (uint32_t)count, (uint32_t)item->width};
    folder->read = end;
    folder->constant = item->first + count * item->width;
    return true;
}

/* The next list that opens between the reading position and `end`. */
static const Opening *next_opening(Folder *folder, size_t end)
{
    while (folder->opening != folder->last_opening && folder->opening->offset < end) {
        const Opening *opening = folder->opening++;
        if (opening->offset >= folder->read)
            return opening;
    }
    return NULL;
}

static void fold_values(Folder *folder, const Opening *opening)
{
    keep(folder, skip_blanks(folder, opening->offset + 1));
    Item item = measure(folder, LIST_OF_VALUES, folder->read + LONGEST_LIST_ITEM);
    if (item.width == 1)
        (void)fold_run(folder, &item, LIST_OF_VALUES);
}

static void fold_rows(Folder *folder, const Opening *opening)
{
    for (size_t start = opening->offset; start && lexer_byte_at(folder->text, start) == '(';) {
        keep(folder, start);
        Item row = measure(folder, LIST_OF_ROWS, folder->text.length);
        size_t end = row.end > row.start ? row.end : folder->text.length;
        if (!fold_run(folder, &row, LIST_OF_ROWS)) {
            for (const Opening *inner = next_opening(folder, end); inner; inner = next_opening(folder, end))
                if (inner->kind == LIST_OF_VALUES)
                    fold_values(folder, inner);
            keep(folder, end > folder->read ? end : folder->read);
        }
        start = after_comma(folder, folder->read);
    }
}

void fold_lists(Buffer *text, Buffer *places, const Buffer *openings, Slot *slots)
{
    Folder folder = {
        .data = text->data,
        .text = buffer_text(text),
        .places = BUFFER_ITEMS(places, uint32_t),
        .slots = slots,
        .constant_count = BUFFER_COUNT(places, uint32_t),
    };
    if (folder.constant_count > 1 && openings->length) {
        folder.opening = BUFFER_ITEMS(openings, Opening);
        folder.last_opening = folder.opening + BUFFER_COUNT(openings, Opening);
    }
    for (const Opening *next = next_opening(&folder, text->length); next; next = next_opening(&folder, text->length))
        (next->kind == LIST_OF_ROWS ? fold_rows : fold_values)(&folder, next);
    keep(&folder, text->length);
    text->length = folder.written;
    places->length = folder.slot * sizeof(uint32_t);
}
