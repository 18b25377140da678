#include "sql/item.h"

enum { DEEPEST_NESTING = 16 };

static const char TYPE_NAME_ENDINGS[] =
    "precision varying with without time zone array year month day hour minute second to ";
/* Other words before a string may be operators: NOT 'true'. */
static const char TYPES_BEFORE_STRINGS[] =
    "date time timetz timestamp timestamptz interval uuid json jsonb numeric decimal text bytea inet bool boolean ";

Item item_between(const Draft *draft, DraftPoint start, DraftPoint end)
{
    Item item = {start.offset, end.offset, start.slot, end.slot - start.slot};
    while (item.start < item.end && neutral_is_blank(draft->text->data[item.start]))
        item.start++;
    if (item.start < item.end)
        item.end = draft_before_blanks(draft, item.end);
    return item;
}

static bool has_same_bytes(const char *text, size_t start, size_t end, size_t distance)
{
    return start == end || memcmp(text + start, text + start + distance, end - start) == 0;
}

bool item_is_like(const Draft *draft, const Item *item, const Item *model)
{
    if (item->end - item->start != model->end - model->start || item->slot_count != model->slot_count)
        return false;
    const uint32_t *places = draft_places(draft);
    size_t at = model->start, distance = item->start - model->start;
    for (size_t index = 0; index < model->slot_count; index++) {
        size_t place = places[model->slot + index];
        if (places[item->slot + index] != place + distance || !has_same_bytes(draft->text->data, at, place, distance))
            return false;
        at = place + MARKER_SIZE;
    }
    return has_same_bytes(draft->text->data, at, model->end, distance);
}

void item_pass_on_parameters(const Draft *draft, const Item *item, const Item *model)
{
    for (size_t index = 0; index < model->slot_count; index++)
        if (draft_marker(draft, item->slot + index)[MARKER_STAND_IN] == '$')
            memcpy(draft_marker(draft, model->slot + index), MARKER_PARAMETER, MARKER_PADDING);
}

/* Stands at one word, sign or marker of an item. */
typedef struct {
    Text text; /* up to the item's end */
    const uint32_t *places;
    size_t slot, end_slot;
    size_t at;
    Text word; /* empty at the end */
    bool is_marker;
    ItemForm form;
    ConstantKind keyword;
} ItemReader;

static void advance(ItemReader *reader)
{
    size_t place = reader->slot < reader->end_slot ? reader->places[reader->slot] : SIZE_MAX;
    while (reader->at != place && lexer_is_blank(lexer_byte_at(reader->text, reader->at)))
        reader->at++;
    reader->is_marker = reader->at == place;
    if (!reader->is_marker) {
        reader->word = neutral_next_word(reader->text, &reader->at);
        return;
    }
    reader->slot++;
    reader->at += MARKER_SIZE;
    reader->word = text_slice(reader->text, place, reader->at);
}

static bool take_if(ItemReader *reader, bool is_wanted)
{
    if (is_wanted)
        advance(reader);
    return is_wanted;
}

static inline bool take(ItemReader *reader, const char *word)
{
    return take_if(reader, text_is_ignoring_case(reader->word, word));
}

static bool take_marker(ItemReader *reader)
{
    return take_if(reader, reader->is_marker);
}

static bool take_name(ItemReader *reader)
{
    char first = lexer_byte_at(reader->word, 0);
    return take_if(reader, first == '"' || lexer_is_word_byte(first));
}

static void skip_type_name_endings(ItemReader *reader)
{
    while (lexer_is_word_byte(lexer_byte_at(reader->word, 0)) && neutral_word_is_among(reader->word, TYPE_NAME_ENDINGS))
        advance(reader);
}

static bool take_type(ItemReader *reader)
{
    if (!take_name(reader) || (take(reader, ".") && !take_name(reader)))
        return false;
    skip_type_name_endings(reader);
    while (take(reader, "(") || take(reader, "[")) {
        while (take_marker(reader) || take(reader, ","))
            continue;
        if (!take(reader, ")") && !take(reader, "]"))
            return false;
        skip_type_name_endings(reader);
    }
    return true;
}

static bool take_keyword(ItemReader *reader)
{
    static const struct {
        const char *word;
        ConstantKind kind;
    } keywords[] = {
        {"null", CONSTANT_NULL}, {"true", CONSTANT_TRUE}, {"false", CONSTANT_FALSE}, {"default", CONSTANT_DEFAULT}};
    FOR_EACH (keyword, keywords, COUNT_OF(keywords)) {
        if (take(reader, keyword->word)) {
            reader->form = reader->form == ITEM_LITERAL ? ITEM_KEYWORD : reader->form;
            reader->keyword = keyword->kind;
            return true;
        }
    }
    return false;
}

static bool take_value(ItemReader *reader, unsigned depth);

static bool take_elements(ItemReader *reader, const char *closing, unsigned depth)
{
    reader->form = ITEM_COMPOUND;
    while (!take(reader, closing))
        if (!take(reader, ",") && !take_value(reader, depth))
            return false;
    return true;
}

static bool take_bare_value(ItemReader *reader, unsigned depth)
{
    if (take_marker(reader) || take_keyword(reader))
        return true;
    if (take(reader, "("))
        return take_value(reader, depth) && (take(reader, ")") || take_elements(reader, ")", depth));
    if (take(reader, "cast"))
        return take(reader, "(") && take_value(reader, depth) && take(reader, "as") && take_type(reader) &&
               take(reader, ")");
    if (take(reader, "row"))
        return take(reader, "(") && take_elements(reader, ")", depth);
    if (take(reader, "array") || text_is(reader->word, "["))
        return take(reader, "[") && take_elements(reader, "]", depth);
    if (!take_if(reader, neutral_word_is_among(reader->word, TYPES_BEFORE_STRINGS)))
        return false;
    skip_type_name_endings(reader);
    bool has_string = take_marker(reader);
    skip_type_name_endings(reader);
    return has_string;
}

static bool take_value(ItemReader *reader, unsigned depth)
{
    for (; text_is(reader->word, "+") || text_is(reader->word, "-"); advance(reader))
        reader->form = text_is(reader->word, "-") ? ITEM_COMPOUND : reader->form;
    if (depth == DEEPEST_NESTING || !take_bare_value(reader, depth + 1))
        return false;
    while (take(reader, ":"))
        if (!take_if(reader, text_is(reader->word, ":")) || !take_type(reader))
            return false;
    return true;
}

ItemForm item_form(const Draft *draft, const Item *item, ConstantKind *keyword)
{
    if (item->slot_count == 1 && item->end - item->start == MARKER_SIZE)
        return ITEM_LITERAL;
    ItemReader reader = {
        .text = {draft->text->data, item->end},
        .places = draft_places(draft),
        .slot = item->slot,
        .end_slot = item->slot + item->slot_count,
        .at = item->start,
        .form = ITEM_LITERAL,
    };
    advance(&reader);
    if (!take_value(&reader, 0) || reader.word.length)
        return ITEM_EXPRESSION;
    *keyword = reader.keyword;
    return reader.form;
}
