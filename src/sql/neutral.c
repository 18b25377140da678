#include "sql/neutral.h"

#include "base/utf8.h"
#include "sql/encoding.h"

size_t neutral_slot_from(const Neutral *neutral, size_t offset)
{
    size_t low = 0, high = neutral->slot_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (neutral->places[middle] + MARKER_SIZE > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

Text neutral_next_word(Text text, size_t *at)
{
    size_t start = *at;
    while (lexer_is_blank(lexer_byte_at(text, start)))
        start++;
    size_t end = start;
    while (lexer_is_word_byte(lexer_byte_at(text, end)))
        end++;
    if (end == start) {
        while (lexer_byte_at(text, end) == '"') {
            const char *closing = memchr(text.data + end + 1, '"', text.length - end - 1);
            end = closing ? (size_t)(closing - text.data) + 1 : text.length;
        }
        end += end == start && start < text.length;
    }
    *at = end;
    return text_slice(text, start, end);
}

bool neutral_word_is_among(Text word, const char *list)
{
    for (const char *end = strchr(list, ' '); end; list = end + 1, end = strchr(list, ' '))
        if ((size_t)(end - list) == word.length && strncasecmp(list, word.data, word.length) == 0)
            return true;
    return false;
}

int neutral_nesting_of(Text word)
{
    char first = lexer_byte_at(word, 0);
    return (first == '(' || first == '[') - (first == ')' || first == ']');
}

static void append_plain(Buffer *out, const Neutral *neutral, size_t start, size_t end)
{
    Text part = {neutral->text.data + start, end - start};
    if (neutral->is_disguised)
        encoding_append_undisguised(out, part);
    else
        buffer_append_text(out, part);
}

void neutral_append_numbered(Buffer *out, const Neutral *neutral, size_t limit)
{
    Text text = neutral->text;
    size_t end = utf8_cut(text, limit).length;
    size_t at = 0;
    for (size_t slot = 0; slot < neutral->slot_count && neutral->places[slot] < end; slot++) {
        size_t place = neutral->places[slot];
        append_plain(out, neutral, at, place);
        buffer_printf(out, place && lexer_is_word_byte(text.data[place - 1]) ? " $%zu" : "$%zu", slot + 1);
        at = place + MARKER_SIZE;
        if (lexer_is_word_byte(lexer_byte_at(text, at)))
            buffer_append_char(out, ' ');
    }
    if (at < end)
        append_plain(out, neutral, at, end);
    if (end < text.length)
        buffer_append_string(out, "...");
}

typedef struct {
    size_t weight, item_weight; /* of a byte in these parentheses, and in their current item */
    size_t items;
    bool may_be_targets;
} Group;

/* In SET (a, b, c) = source, the parser writes out the source once for each column, and these can nest. */
static size_t weigh_row_assignments(Text text, size_t at, size_t limit)
{
    Buffer outer = {0};
    Group group = {1, 1, 1, false};
    size_t cost = at, targets = 1;
    Text previous = text_of("set");
    for (size_t start = at; at < text.length && cost <= limit; start = at) {
        Text word = neutral_next_word(text, &at);
        if (text_is(word, "="))
            group.item_weight *= targets;
        targets = 1;
        cost += (at - start) * group.item_weight;
        if (neutral_nesting_of(word) > 0) {
            BUFFER_PUSH(&outer, group);
            group = (Group){group.item_weight, group.item_weight, 1, neutral_word_is_among(previous, "set , ")};
        } else if (neutral_nesting_of(word) < 0 && outer.length) {
            targets = group.may_be_targets ? group.items : 1;
            outer.length -= sizeof group;
            memcpy(&group, outer.data + outer.length, sizeof group);
        } else if (text_is(word, ",")) {
            group.items++;
            group.item_weight = group.weight;
        }
        previous = word;
    }
    cost = outer.failed ? SIZE_MAX : cost;
    buffer_free(&outer);
    return cost;
}

size_t neutral_parse_cost(const Neutral *neutral, size_t limit)
{
    Text text = neutral->text;
    size_t by_words = 0, after_set = 0;
    for (size_t at = 0; at < text.length && text.length <= limit; by_words += COST_OF_A_WORD)
        if (text_is_ignoring_case(neutral_next_word(text, &at), "set") && !after_set)
            after_set = at;
    size_t by_bytes = after_set ? weigh_row_assignments(text, after_set, limit) : text.length;
    return by_bytes > by_words ? by_bytes : by_words;
}
