/* Holds the shape pass against PostgreSQL's own scanner and parser, and draws facts from whatever it can read. */
#include "tests/unit/sql_kit.h"

#include <pg_query.h>
#include <pg_query/pg_query.pb-c.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fputs("failed: " #condition "\n", stderr), abort()))

/* libpg_query exports the scanner's setting, but does not declare it. */
extern _Thread_local bool standard_conforming_strings;

/* NULL if the scanner refuses the text. */
static PgQuery__ScanResult *scan(const char *text)
{
    PgQueryScanResult result = pg_query_scan(text);
    PgQuery__ScanResult *tokens =
        result.error ? NULL : pg_query__scan_result__unpack(NULL, result.pbuf.len, (uint8_t *)result.pbuf.data);
    pg_query_free_scan_result(result);
    return tokens;
}

static bool is_constant(PgQuery__Token token)
{
    return token == PG_QUERY__TOKEN__ICONST || token == PG_QUERY__TOKEN__FCONST || token == PG_QUERY__TOKEN__SCONST ||
           token == PG_QUERY__TOKEN__USCONST || token == PG_QUERY__TOKEN__BCONST || token == PG_QUERY__TOKEN__XCONST ||
           token == PG_QUERY__TOKEN__PARAM;
}

static bool is_comment(PgQuery__Token token)
{
    return token == PG_QUERY__TOKEN__C_COMMENT || token == PG_QUERY__TOKEN__SQL_COMMENT;
}

/* The server lets a string continue after a -- comment. libpg_query, which makes tokens of comments, does not. */
static bool may_continue_after_comment(const PgQuery__ScanResult *scanned)
{
    for (size_t index = 1; index < scanned->n_tokens; index++)
        if (is_constant(scanned->tokens[index - 1]->token) &&
            scanned->tokens[index]->token == PG_QUERY__TOKEN__SQL_COMMENT)
            return true;
    return false;
}

static bool has_folded(const Statement *statement)
{
    FOR_EACH (slot, statement->slots, statement->slot_count)
        if (slot->count > 1)
            return true;
    return false;
}

/* Folded rows keep one constant for a cell such as 1::numeric(9, 2) or NULL, whatever it has. */
static bool may_have_folded_rows(const Statement *statement)
{
    return has_folded(statement) && strcasestr(statement->text.data, "values");
}

/* Marks each byte of a constant: 1 for its first, 2 for the others. */
static char *mark_constants(const Script *script, Text text)
{
    char *marks = alloc_zeroed(text.length + 1);
    for (size_t index = 0; index < script->count; index++) {
        const Statement *statement = &script->statements[index];
        for (size_t number = 0; number < statement->constant_count; number++) {
            char *start = marks + (statement->text.data - text.data) + statement->constants[number].offset;
            memset(start, 2, statement->constants[number].length);
            if (statement->constants[number].length)
                *start = 1;
        }
    }
    return marks;
}

/* What a shape leaves out is constants and comments, and all of them. Our constants also take in a list item's sign,
 * the N of N'...' and a UESCAPE clause. */
static void check_constants(const Script *script, Text text, const PgQuery__ScanResult *scanned)
{
    FOR_EACH (statement, script->statements, script->count)
        if (may_have_folded_rows(statement))
            return;
    char *marks = mark_constants(script, text);
    size_t starts = 0;
    for (size_t index = 0; index < scanned->n_tokens; index++) {
        const PgQuery__ScanToken *token = scanned->tokens[index];
        char mark = marks[token->start];
        bool is_prefix = token->token == PG_QUERY__TOKEN__ASCII_45 || token->token == PG_QUERY__TOKEN__NCHAR;
        bool is_suffix = token->token == PG_QUERY__TOKEN__UESCAPE || is_comment(token->token);
        REQUIRE(is_constant(token->token) ? mark : !mark || (mark == 1 ? is_prefix : is_suffix));
        if (is_constant(token->token) && token->token != PG_QUERY__TOKEN__USCONST)
            REQUIRE(marks[token->end - 1] && marks[token->end] != 2);
        starts += mark == 1;
    }
    for (size_t at = 0; at < text.length; at++)
        starts -= marks[at] == 1;
    REQUIRE(starts == 0);
    free(marks);
}

static void check_split(const Script *script, Text text)
{
    PgQuerySplitResult split = pg_query_split_with_parser(text.data);
    if (!split.error && split.n_stmts) {
        REQUIRE(script->count == (size_t)split.n_stmts);
        for (size_t index = 0; index < script->count; index++) {
            Text ours = script->statements[index].text;
            REQUIRE(ours.data + ours.length ==
                    text.data + split.stmts[index]->stmt_location + split.stmts[index]->stmt_len);
        }
    }
    pg_query_free_split_result(split);
}

/* The tokens that are neither constants nor comments, each followed by a NUL. */
static bool list_other_tokens(Buffer *out, Text text, const Statement *statement)
{
    char *copy = alloc_substring(text.data, text.length);
    PgQuery__ScanResult *scanned = scan(copy);
    char *marks = mark_constants(&(Script){.statements = (Statement *)statement, .count = statement != NULL}, text);
    for (size_t index = 0; scanned && index < scanned->n_tokens; index++) {
        const PgQuery__ScanToken *token = scanned->tokens[index];
        if (is_constant(token->token) || is_comment(token->token) || marks[token->start])
            continue;
        if (token->end > token->start)
            buffer_append_text(out, text_slice(text, (size_t)token->start, (size_t)token->end));
        buffer_append_char(out, '\0');
    }
    bool is_scanned = scanned != NULL;
    pg_query__scan_result__free_unpacked(scanned, NULL);
    free(marks);
    free(copy);
    return is_scanned;
}

/* Where nothing folded, the shape has the text's own tokens: so two texts that share it have the same ones. */
static void check_shape(const Statement *statement)
{
    Buffer written = {0}, shaped = {0};
    if (!has_folded(statement) && statement->text.length < 1000 && statement->shape->facts->kind != STATEMENT_EMPTY &&
        statement->shape->facts->kind != STATEMENT_UNREADABLE &&
        list_other_tokens(&written, statement->text, statement) &&
        list_other_tokens(&shaped, text_of(statement->shape->text), NULL))
        REQUIRE(text_equals(buffer_text(&written), buffer_text(&shaped)));
    buffer_free(&written);
    buffer_free(&shaped);
}

static bool ignore_word(Text word, void *context)
{
    return false;
}

/* Outside folded rows each constant is in exactly one slot, and everything that the facts point at can be read. */
static void exercise(const Statement *statement)
{
    Buffer scratch = {0};
    bool has_rows = may_have_folded_rows(statement);
    char *is_taken = alloc_zeroed(statement->constant_count);
    for (size_t index = 0; index < statement->slot_count; index++) {
        Slot slot = statement->slots[index];
        for (size_t item = 0; item < slot.count; item++) {
            REQUIRE(slot.first + item * slot.stride < statement->constant_count);
            REQUIRE(!is_taken[slot.first + item * slot.stride]++ || has_rows);
        }
    }
    for (size_t index = 0; index < statement->constant_count; index++) {
        Text value;
        REQUIRE(is_taken[index] || has_rows);
        if (statement_constant_value(statement, &statement->constants[index], &scratch, &value))
            REQUIRE(value.length <= 2 * statement->constants[index].length + 1);
    }
    sql_describe(&scratch, statement);
    statement_find_word(statement, true, ignore_word, NULL);
    buffer_free(&scratch);
    free(is_taken);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static ShapeCache *cache;
    cache = cache ? cache : shape_cache_new(1 << 20);
    char *copy = alloc_substring((const char *)data, size);
    Text text = text_of(copy);
    Dialect dialect = {size % 8 == 0 ? (Encoding)(size / 8 % (ENCODING_GB18030 + 1)) : ENCODING_UTF8, size % 5 == 0};
    Script script = {0};
    REQUIRE(sql_read(&script, cache, text, dialect));
    FOR_EACH (statement, script.statements, script.count)
        exercise(statement);

    standard_conforming_strings = !dialect.has_backslash_escapes;
    /* A vertical tab is a blank only from PostgreSQL 16 on. */
    PgQuery__ScanResult *scanned = dialect.encoding == ENCODING_UTF8 && !strchr(copy, '\v') ? scan(copy) : NULL;
    if (scanned && !may_continue_after_comment(scanned)) {
        check_constants(&script, text, scanned);
        if (!dialect.has_backslash_escapes) /* newer parsers reset the setting */
            check_split(&script, text);
        FOR_EACH (statement, script.statements, script.count)
            check_shape(statement);
    }
    standard_conforming_strings = true;
    pg_query__scan_result__free_unpacked(scanned, NULL);
    script_free(&script);
    free(copy);
    return 0;
}
