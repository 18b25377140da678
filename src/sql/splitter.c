#include "sql/splitter.h"

#include "sql/encoding.h"
#include "sql/fold.h"
#include "sql/shape.h"

/* The largest shape that is parsed, and a row that may yet fold into it. Of a longer one only the start is kept. */
enum { LONGEST_DRAFT = 2 * SHAPE_COST_LIMIT };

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
    Folder *folder;
    Buffer *out;
    size_t copied; /* of the client's text */
    bool is_full;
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

static inline void append_up_to(Pass *pass, size_t end)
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

/* Stops after each sign that may end a list item. Quoted names lie wholly between two tokens. */
static void append_in_lists(Pass *pass, size_t end)
{
    const char *masked = pass->splitter->lexer.text.data;
    bool in_name = false;
    for (size_t at = pass->copied; at < end && pass->folder->list_count; at++) {
        char byte = masked[at];
        in_name ^= byte == '"';
        if (!in_name && (byte == ')' || byte == ']' || (byte == ',' && fold_awaits_comma(pass->folder)))) {
            append_up_to(pass, at + 1);
            fold_take_separator(pass->folder);
        }
    }
}

/* Where to stop copying a stretch that is longer than a draft. Blanks that pad it do not count. */
static size_t shorten_stretch(Pass *pass, size_t end)
{
    const char *text = pass->splitter->text.data;
    while (end - pass->copied > 1 && lexer_is_blank(text[end - 1]) && lexer_is_blank(text[end - 2]))
        end--;
    pass->is_full |= end - pass->copied > LONGEST_DRAFT;
    return pass->is_full ? pass->copied + LONGEST_DRAFT : end;
}

static inline void copy_up_to(Pass *pass, size_t end)
{
    size_t kept_end = end - pass->copied > LONGEST_DRAFT ? shorten_stretch(pass, end) : end;
    if (pass->folder->list_count)
        append_in_lists(pass, kept_end);
    append_up_to(pass, kept_end);
    pass->copied = end;
}

static void skip_blanks(Pass *pass)
{
    while (lexer_is_blank(lexer_byte_at(pass->splitter->text, pass->copied)))
        pass->copied++;
}

/* A minus sign that starts a list item belongs to its number, so that lists of mixed signs fold. */
static bool ends_with_item_sign(const Draft *draft)
{
    const Buffer *out = draft->text;
    if (!out->length || out->data[out->length - 1] != '-')
        return false;
    size_t length = draft_before_blanks(draft, out->length - 1);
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
    const Draft *draft = &pass->folder->draft;
    copy_up_to(pass, token.start);
    if (token.constant == CONSTANT_NUMBER && !pass->is_full && ends_with_item_sign(draft)) {
        pass->out->length--;
        token.start--;
    }
    Constant constant = {(uint32_t)(token.start - pass->splitter->start), (uint32_t)(token.end - token.start),
                         token.constant};
    pass->copied = token.end;
    if (pass->folder->list_count && lexer_byte_at(pass->splitter->lexer.text, token.end) == ',' &&
        fold_take_bare_value(pass->folder, constant)) {
        pass->copied++;
        return;
    }
    draft_add_marker(draft, markers[token.constant], (Slot){draft_end(draft).constant, 1, 1});
    BUFFER_PUSH(draft->constants, constant);
}

static void take_opening(Pass *pass, Token token)
{
    copy_up_to(pass, token.start);
    buffer_append_char(pass->out, pass->splitter->text.data[pass->copied++]);
    fold_take_opening(pass->folder);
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
static bool has_mark(Text comment, const char *mark)
{
    const char *found = text_find_word(comment, text_of(mark));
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
    if (at == 0 || (separator == ':' && text_is(text_slice(comment, 0, at), "lockgate")))
        return false;
    return separator == '=' ? next == '\'' : separator == ':' && next && !lexer_is_blank(next);
}

static void read_comment(Pass *pass, Token token)
{
    Text text = pass->splitter->text;
    bool is_block = text.data[token.start] == '/';
    Text inside = trim(text_slice(text, token.start + 2, is_block ? token.end - 2 : token.end));
    bool allows = has_mark(inside, "lockgate:allow") || has_mark(inside, "lockgate='allow'");
    pass->statement->is_allowed |= allows;
    if (allows)
        pass->statement->allowance = inside;
    /* A comment of its own for lockgate='allow' does not displace the framework's. */
    if (is_block && holds_tags(inside) && !(allows && pass->statement->tags.length))
        pass->statement->tags = inside;
}

static void take_comment(Pass *pass, Token token)
{
    read_comment(pass, token);
    copy_up_to(pass, token.start);
    pass->out->length = draft_before_blanks(&pass->folder->draft, pass->out->length);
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

/* Looks only for comments and the end. A routine or rule, whose end would take its words to find, gets all the text. */
static Token skip_tokens(Pass *pass)
{
    bool takes_rest = pass->splitter->takes_rest || starts_nesting(&pass->nesting, buffer_text(pass->out));
    for (;;) {
        Token token = lexer_next(&pass->splitter->lexer);
        if (token.kind == TOKEN_COMMENT)
            read_comment(pass, token);
        else if (token.kind == TOKEN_END || (token.kind == TOKEN_SEMICOLON && !takes_rest))
            return token;
    }
}

/* Gives the token that ends the statement. */
static Token take_tokens(Pass *pass)
{
    while (!pass->is_full) {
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
            if (pass->folder->list_count)
                fold_leave_lists(pass->folder);
            if (token.kind == TOKEN_END ||
                !(pass->splitter->takes_rest || is_nested(&pass->nesting, buffer_text(pass->out))))
                return token;
        }
        pass->is_full |= pass->out->length > LONGEST_DRAFT;
    }
    fold_leave_lists(pass->folder);
    return skip_tokens(pass);
}

bool splitter_next(Splitter *splitter, Statement *statement, Neutral *neutral)
{
    Script *script = splitter->script;
    Buffer *out = &script->scratch;
    if (script->mask.failed || splitter->text.length > UINT32_MAX)
        return false;
    out->length = script->places.length = 0;
    *statement = (Statement){.dialect = splitter->dialect};
    *neutral = (Neutral){0};

    Folder folder;
    fold_start(&folder,
               (Draft){out, &script->places, &script->slot_storage, &script->constant_storage,
                       BUFFER_COUNT(&script->slot_storage, Slot), BUFFER_COUNT(&script->constant_storage, Constant)});
    Pass pass = {splitter, statement, neutral, &folder, out, .copied = splitter->start};
    skip_blanks(&pass);
    Token last = take_tokens(&pass);
    out->length = draft_before_blanks(&folder.draft, out->length);
    statement->text = text_slice(splitter->text, splitter->start, last.start);
    splitter->start = last.end;
    splitter->is_done = last.kind == TOKEN_END;
    if (draft_has_failed(&folder.draft))
        return false;

    statement->constant_count = draft_end(&folder.draft).constant;
    statement->slot_count = draft_end(&folder.draft).slot;
    neutral->is_partial = pass.is_full || splitter->takes_rest;
    neutral->text = buffer_text(out);
    neutral->places = BUFFER_ITEMS(&script->places, uint32_t);
    neutral->slot_count = statement->slot_count;
    return true;
}
