#include "sql/dynamic.h"

#include "sql/lexer.h"
#include "sql/neutral.h"

#define PIECE "lockgate_piece"

static bool is_call_of_format(Text start)
{
    size_t at = 0;
    return text_is_ignoring_case(neutral_next_word(start, &at), "format") &&
           text_is(neutral_next_word(start, &at), "(") && !neutral_next_word(start, &at).length;
}

/* Gives whether each piece is quoted, by %I or %L, and so cannot be more than one name or value. */
static bool append_pattern(Buffer *out, Text pattern)
{
    bool are_quoted = true;
    for (size_t at = 0; at < pattern.length; at++) {
        bool is_piece = pattern.data[at] == '%' && lexer_byte_at(pattern, ++at) != '%';
        if (!is_piece) {
            buffer_append_char(out, pattern.data[at]);
            continue;
        }
        while (lexer_is_digit(lexer_byte_at(pattern, at)) || lexer_byte_at(pattern, at) == '$')
            at++;
        are_quoted &= lexer_byte_at(pattern, at) == 'I' || lexer_byte_at(pattern, at) == 'L';
        buffer_append_string(out, PIECE);
    }
    return are_quoted;
}

/* In `REVOKE UPDATE ON %I` and `CREATE TRIGGER ... BEFORE UPDATE ON %I`, no name can make a write. */
static bool is_definition(Text sql)
{
    size_t at = 0;
    return neutral_word_is_among(neutral_next_word(sql, &at), "alter comment create drop grant revoke ");
}

/* A piece may stand inside a string. A quote that is left open would swallow the statements after this one. */
static bool is_terminated(Text sql, Dialect dialect)
{
    Lexer lexer = {.text = sql, .has_backslash_escapes = dialect.has_backslash_escapes};
    Token token = lexer_next(&lexer);
    while (token.kind != TOKEN_END && token.kind != TOKEN_UNTERMINATED)
        token = lexer_next(&lexer);
    return token.kind == TOKEN_END;
}

static Text up_to_first_quote(Text sql)
{
    size_t end = 0;
    while (end < sql.length && !strchr("'\"$/", sql.data[end]))
        end++;
    return text_slice(sql, 0, end);
}

static bool append_literal(Buffer *out, Text literal, Dialect dialect, Text before, Text after)
{
    Buffer decoded = {0};
    Text sql;
    bool is_whole = statement_constant_value(&(Statement){.text = literal, .dialect = dialect},
                                             &(Constant){0, (uint32_t)literal.length, CONSTANT_STRING}, &decoded, &sql);
    if (is_whole) {
        bool is_closed = is_terminated(sql, dialect);
        sql = is_closed ? sql : up_to_first_quote(sql);
        if (is_call_of_format(before)) {
            bool ends_with_call =
                lexer_byte_at(text_trimmed(after), 0) == ',' && !memmem(after.data, after.length, "||", 2);
            is_whole = append_pattern(out, sql) && ends_with_call && is_definition(sql);
        } else {
            buffer_append_text(out, sql);
            is_whole = !before.length && !after.length;
        }
        is_whole &= is_closed;
        buffer_append_string(out, "\n;");
    }
    buffer_free(&decoded);
    return is_whole;
}

bool dynamic_append(Buffer *out, const char *expression, Dialect dialect)
{
    Text text = text_trimmed(text_of(expression));
    Lexer lexer = {.text = text, .has_backslash_escapes = dialect.has_backslash_escapes};
    Token token = lexer_next(&lexer);
    while (token.kind == TOKEN_OPENING)
        token = lexer_next(&lexer);
    if (token.kind != TOKEN_CONSTANT || token.constant != CONSTANT_STRING)
        return false;
    return append_literal(out, text_slice(text, token.start, token.end), dialect, text_slice(text, 0, token.start),
                          text_from(text, token.end));
}
