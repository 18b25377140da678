#include "sql/statement.h"

#include "sql/block_summary.h"
#include "sql/encoding.h"
#include "sql/neutral.h"

#include <stdlib.h>

static void *append_part(char **end, const void *part, size_t size)
{
    void *copy = size ? memcpy(*end, part, size) : *end;
    *end += size;
    return copy;
}

Statement *statement_keep(const Statement *statement)
{
    size_t constants_size = statement->constant_count * sizeof(Constant);
    size_t slots_size = statement->slot_count * sizeof(Slot);
    Statement *kept = alloc_resize(NULL, sizeof *kept + constants_size + slots_size + statement->text.length +
                                             statement->tags.length + statement->allowance.length);
    if (!kept)
        return NULL;
    *kept = *statement;
    kept->references = 1;
    char *end = (char *)(kept + 1);
    kept->constants = append_part(&end, statement->constants, constants_size);
    kept->slots = append_part(&end, statement->slots, slots_size);
    kept->text.data = append_part(&end, statement->text.data, statement->text.length);
    kept->tags.data = append_part(&end, statement->tags.data, statement->tags.length);
    kept->allowance.data = append_part(&end, statement->allowance.data, statement->allowance.length);
    shape_retain(kept->shape);
    block_summary_retain(kept->block);
    return kept;
}

Statement *statement_retain(Statement *kept)
{
    kept->references++;
    return kept;
}

void statement_release(Statement *kept)
{
    if (!kept || --kept->references)
        return;
    shape_release(kept->shape);
    block_summary_release(kept->block);
    free(kept);
}

typedef struct {
    const Statement *statement;
    bool (*visit)(Text word, void *context);
    void *context;
    Buffer value, mask;
} WordScan;

static bool visit_word(const WordScan *search, Text word, const char *masked)
{
    char name[LONGEST_NAME];
    size_t length = 0;
    for (size_t at = masked[0] == '"'; at < word.length && length < sizeof name; at++) {
        if (masked[at] == '"' && ++at == word.length)
            break;
        name[length++] = (char)(masked[at] >= 'A' && masked[at] <= 'Z' ? masked[at] | 0x20 : word.data[at]);
    }
    return length && search->visit((Text){name, length}, search->context);
}

static bool search_code(const WordScan *search, Text text, Text masked, size_t at, size_t end)
{
    masked.length = end;
    while (at < end) {
        Text word = neutral_next_word(masked, &at);
        char first = lexer_byte_at(word, 0);
        if ((first == '"' || lexer_is_word_byte(first)) &&
            visit_word(search, (Text){text.data + at - word.length, word.length}, word.data))
            return true;
    }
    return false;
}

/* In a string, double quotes and dollar signs may be anything, so the words between them count too. */
static bool search_string(WordScan *search, Text text)
{
    Text masked = encoding_mask(search->statement->dialect.encoding, text, &search->mask);
    if (search_code(search, text, masked, 0, masked.length))
        return true;
    for (size_t start = 0, end = 0; end <= masked.length; end++) {
        char byte = lexer_byte_at(masked, end);
        if (byte != '"' && byte != '$' && end < masked.length)
            continue;
        bool is_all = start == 0 && end == masked.length;
        if (!is_all && search_code(search, text, masked, start, end))
            return true;
        start = end + 1;
    }
    return false;
}

static bool search_constant(WordScan *search, Token token)
{
    Constant constant = {(uint32_t)token.start, (uint32_t)(token.end - token.start), token.constant};
    Text value;
    if (!statement_constant_value(search->statement, &constant, &search->value, &value))
        value = text_slice(search->statement->text, token.start, token.end);
    return search_string(search, value);
}

bool statement_find_word(const Statement *statement, bool looks_in_strings, bool (*visit)(Text word, void *context),
                         void *context)
{
    WordScan search = {.statement = statement, .visit = visit, .context = context};
    Buffer mask = {0};
    Text text = statement->text, masked = encoding_mask(statement->dialect.encoding, text, &mask);
    Lexer lexer = {.text = masked, .has_backslash_escapes = statement->dialect.has_backslash_escapes};
    bool is_found = false;
    for (size_t at = 0; at < masked.length && !is_found;) {
        Token token = lexer_next(&lexer);
        is_found = search_code(&search, text, masked, at, token.start);
        if (!is_found && looks_in_strings && token.kind == TOKEN_CONSTANT && token.constant == CONSTANT_STRING)
            is_found = search_constant(&search, token);
        at = token.end;
    }
    buffer_free(&mask);
    buffer_free(&search.mask);
    buffer_free(&search.value);
    return is_found;
}
