#include "sql/splitter.h"

#include "sql/encoding.h"
#include "sql/fold.h"

/* Only CREATE RULE's parentheses and a routine's BEGIN ATOMIC ... END can hold a semicolon. */
typedef struct {
    size_t at; /* in the neutral text */
    long depth;
    bool is_routine, in_body, after_begin, at_body_statement;
} Nesting;

typedef struct {
    Splitter *splitter;
    Statement *statement;
    Neutral *neutral;
    Buffer *out;
    size_t copied; /* of the client's text */
    Nesting nesting;
} Pass;

void splitter_start(Splitter *splitter, Script *script, Text text, Dialect dialect)
{
    *splitter = (Splitter){
        .script = script,
        .text = text,
        .dialect = dialect,
        .lexer = {.text = encoding_mask(dialect.encoding, text, &script->mask),
                  .has_backslash_escapes = dialect.has_backslash_escapes},
        .disguises = encoding_needs_disguise(dialect.encoding, text),
    };
}

static inline void copy_up_to(Pass *pass, size_t end)
{
    if (end == pass->copied)
        return;
    Text part = {pass->splitter->text.data + pass->copied, end - pass->copied};
    pass->copied = end;
    if (!pass->splitter->disguises) {
        buffer_append_text(pass->out, part);
        return;
    }
    size_t length = pass->out->length;
    encoding_append_disguised(pass->out, pass->splitter->dialect.encoding, part);
    pass->neutral->is_disguised |= pass->out->length - length != part.length;
}

static void skip_blanks(Pass *pass)
{
    while (lexer_is_blank(lexer_byte_at(pass->splitter->text, pass->copied)))
        pass->copied++;
}

static size_t trimmed_length(const Buffer *out, size_t length)
{
    while (length && neutral_is_blank(out->data[length - 1]))
        length--;
    return length;
}

/* A minus sign that starts a list item belongs to its number, so that lists of mixed signs fold. */
static bool ends_with_item_sign(const Buffer *out)
{
    if (!out->length || out->data[out->length - 1] != '-')
        return false;
    size_t length = trimmed_length(out, out->length - 1);
    return length && (out->data[length - 1] == ',' || out->data[length - 1] == '(' || out->data[length - 1] == '[');
}

static void take_constant(Pass *pass, Token token)
{
    static const char markers[][MARKER_SIZE + 1] = {
        [CONSTANT_NUMBER] = MARKER_NUMBER,
        [CONSTANT_STRING] = MARKER_STRING,
        [CONSTANT_PARAMETER] = MARKER_PARAMETER,
        [CONSTANT_OTHER] = MARKER_STRING,
    };
    Script *script = pass->splitter->script;
    copy_up_to(pass, token.start);
    if (token.constant == CONSTANT_NUMBER && ends_with_item_sign(pass->out)) {
        pass->out->length--;
        token.start--;
    }
    Constant constant = {(uint32_t)(token.start - pass->splitter->start), (uint32_t)(token.end - token.start),
                         token.constant};
    uint32_t place = (uint32_t)pass->out->length;
    BUFFER_PUSH(&script->constant_storage, constant);
    BUFFER_PUSH(&script->places, place);
    buffer_append(pass->out, markers[token.constant], MARKER_SIZE);
    pass->copied = token.end;
}

static void take_opening(Pass *pass, Token token)
{
    copy_up_to(pass, token.end);
    if (pass->out->failed)
        return;
    Opening opening = {(uint32_t)pass->out->length - 1, fold_list_opened_by(buffer_text(pass->out))};
    if (opening.kind != LIST_NONE)
        BUFFER_PUSH(&pass->splitter->script->openings, opening);
}

static Text trim(Text text)
{
    while (text.length && lexer_is_blank(text.data[0]))
        text = text_from(text, 1);
    while (text.length && lexer_is_blank(text.data[text.length - 1]))
        text.length--;
    return text;
}

/* It starts the comment, or is one of its tags: a sentence that mentions it does not count. */
static bool says_allow(Text comment)
{
    static const char mark[] = "lockgate:allow";
    const char *found = memmem(comment.data, comment.length, mark, strlen(mark));
    if (!found)
        return false;
    size_t start = (size_t)(found - comment.data);
    return (start == 0 || found[-1] == ',') && !lexer_is_word_byte(lexer_byte_at(comment, start + strlen(mark)));
}

static bool holds_tags(Text comment)
{
    size_t at = 0;
    while (at < comment.length && (lexer_is_word_byte(comment.data[at]) || strchr("-.%", comment.data[at])))
        at++;
    char separator = lexer_byte_at(comment, at), next = lexer_byte_at(comment, at + 1);
    if (at == 0 || text_is(text_slice(comment, 0, at), "lockgate"))
        return false;
    return separator == '=' ? next == '\'' : separator == ':' && next && !lexer_is_blank(next);
}

static void take_comment(Pass *pass, Token token)
{
    Text text = pass->splitter->text;
    bool is_block = text.data[token.start] == '/';
    Text inside = trim(text_slice(text, token.start + 2, is_block ? token.end - 2 : token.end));
    pass->statement->is_allowed |= says_allow(inside);
    if (is_block && holds_tags(inside))
        pass->statement->tags = inside;

    copy_up_to(pass, token.start);
    pass->out->length = trimmed_length(pass->out, pass->out->length);
    if (pass->out->length)
        buffer_append_char(pass->out, ' ');
    pass->copied = token.end;
    skip_blanks(pass);
}

static bool starts_nesting(Nesting *nesting, Text text)
{
    if (!text.length || (text.data[0] | 0x20) != 'c')
        return false;
    size_t at = 0;
    if (!text_is_ignoring_case(neutral_next_word(text, &at), "create"))
        return false;
    Text word = neutral_next_word(text, &at);
    while (neutral_word_is_among(word, "or replace "))
        word = neutral_next_word(text, &at);
    *nesting = (Nesting){.at = at, .is_routine = neutral_word_is_among(word, "function procedure ")};
    return nesting->is_routine || text_is_ignoring_case(word, "rule");
}

/* Whether a semicolon after this text is inside the statement. A body's END stands where a statement could start, which
 * tells it from the END of a CASE. */
static bool is_nested(Nesting *nesting, Text text)
{
    if (!nesting->at && !starts_nesting(nesting, text))
        return false;
    for (Text word = neutral_next_word(text, &nesting->at); word.length; word = neutral_next_word(text, &nesting->at)) {
        bool opens_body = nesting->after_begin && !nesting->in_body && text_is_ignoring_case(word, "atomic");
        if (opens_body || (nesting->at_body_statement && text_is_ignoring_case(word, "end")))
            nesting->in_body = opens_body;
        nesting->depth += neutral_nesting_of(word);
        nesting->at_body_statement = opens_body || text_is(word, ";");
        nesting->after_begin = nesting->is_routine && nesting->depth == 0 && text_is_ignoring_case(word, "begin");
    }
    return nesting->in_body || nesting->depth > 0;
}

/* Gives the token that ends the statement. */
static Token take_tokens(Pass *pass)
{
    for (;;) {
        Token token = lexer_next(&pass->splitter->lexer);
        if (token.kind == TOKEN_CONSTANT || token.kind == TOKEN_UNTERMINATED) {
            pass->neutral->is_unterminated = token.kind == TOKEN_UNTERMINATED;
            take_constant(pass, token);
        } else if (token.kind == TOKEN_OPENING) {
            take_opening(pass, token);
        } else if (token.kind == TOKEN_COMMENT) {
            take_comment(pass, token);
        } else {
            copy_up_to(pass, token.start);
            if (token.kind == TOKEN_END || !is_nested(&pass->nesting, buffer_text(pass->out)))
                return token;
        }
    }
}

static bool has_failed(const Script *script)
{
    return script->scratch.failed || script->places.failed || script->openings.failed || script->mask.failed ||
           script->constant_storage.failed || script->scratch.length > UINT32_MAX;
}

bool splitter_next(Splitter *splitter, Statement *statement, Neutral *neutral)
{
    Script *script = splitter->script;
    Buffer *out = &script->scratch;
    if (script->mask.failed || splitter->text.length > UINT32_MAX)
        return false;
    out->length = script->places.length = script->openings.length = 0;
    *statement = (Statement){.dialect = splitter->dialect};
    *neutral = (Neutral){0};

    Pass pass = {splitter, statement, neutral, out, .copied = splitter->start};
    skip_blanks(&pass);
    Token last = take_tokens(&pass);
    out->length = trimmed_length(out, out->length);
    statement->text = text_slice(splitter->text, splitter->start, last.start);
    splitter->start = last.end;
    splitter->is_done = last.kind == TOKEN_END;
    if (has_failed(script))
        return false;

    statement->constant_count = (uint32_t)BUFFER_COUNT(&script->places, uint32_t);
    if (statement->constant_count) {
        Slot *slots = buffer_extend(&script->slot_storage, statement->constant_count * sizeof(Slot));
        if (!slots)
            return false;
        fold_lists(out, &script->places, &script->openings, slots);
        statement->slot_count = (uint32_t)BUFFER_COUNT(&script->places, uint32_t);
        script->slot_storage.length -= (statement->constant_count - statement->slot_count) * sizeof(Slot);
    }
    neutral->text = buffer_text(out);
    neutral->places = BUFFER_ITEMS(&script->places, uint32_t);
    neutral->slot_count = statement->slot_count;
    return true;
}
