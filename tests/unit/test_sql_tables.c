/* Checks the tables of tests/sql, whose README.md gives their format. Each file is one test. With REWRITE=1 in the
 * environment, it stores the present answers in the files instead. */
#include "tests/support/basics.h"
#include "tests/unit/plan_kit.h"
#include "tests/unit/sql_kit.h"

#include <ctype.h>
#include <glob.h>
#include <stdlib.h>

typedef void Describe(Buffer *out, const Statement *statement);

/* What the lines above a statement have set, since the last heading. */
typedef struct {
    Describe *describe;
    Dialect dialect;
    bool is_beyond_grammar;
} TableSettings;

typedef struct {
    const char *path;
    int line_number;
    TableSettings settings;
    ShapeCache *cache;
    Buffer rewritten;
    size_t statement_count, wrong_count;
} TableReader;

static const TableSettings DEFAULT_SETTINGS = {.describe = sql_describe};

static Describe *view_named(const TableReader *reader, const char *name)
{
    static const struct {
        const char *name;
        Describe *describe;
    } views[] = {
        {"facts", sql_describe},       {"assignments", sql_describe_assignments}, {"shape", sql_describe_shape},
        {"text", sql_describe_text},   {"values", sql_describe_values},           {"comments", sql_describe_comments},
        {"words", sql_describe_words},
    };
    FOR_EACH (view, views, COUNT_OF(views))
        if (strcmp(view->name, name) == 0)
            return view->describe;
    fail_at(reader->path, reader->line_number, "there is no view \"%s\"", name);
}

static void append_unescaped(Buffer *out, const char *text)
{
    while (*text) {
        if (strncmp(text, "%x", 2) == 0 && isxdigit((unsigned char)text[2]) && isxdigit((unsigned char)text[3])) {
            buffer_append_char(out, (char)strtol(kept((Text){text + 2, 2}), NULL, 16));
            text += 4;
        } else {
            buffer_append_char(out, *text++);
        }
    }
}

static const char *escaped(const char *text, Encoding encoding)
{
    Buffer out = {0};
    for (const char *at = text; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        bool is_foreign = byte > 0x7F && encoding != ENCODING_UTF8;
        bool is_ambiguous = (byte == ' ' && !at[1]) || (byte == '%' && at[1] == 'x');
        buffer_printf(&out, byte < ' ' || is_foreign || is_ambiguous ? "%%x%02X" : "%c", byte);
    }
    const char *copy = kept(buffer_text(&out));
    buffer_free(&out);
    return copy;
}

static const char *answer_to(const TableReader *reader, const char *escaped_sql)
{
    Script script = {0};
    Buffer sql = {0};
    Buffer found = {0};
    append_unescaped(&sql, escaped_sql);
    assert_true(sql_read(&script, reader->cache, text_of(buffer_string(&sql)), reader->settings.dialect));
    FOR_EACH (statement, script.statements, script.count) {
        buffer_append_string(&found, statement == script.statements ? "" : " ; ");
        reader->settings.describe(&found, statement);
    }
    const char *answer = escaped(buffer_string(&found), reader->settings.dialect.encoding);
    buffer_free(&found);
    script_free(&script);
    buffer_free(&sql);
    return answer;
}

/* `stored` is NULL for a statement that has no answer yet. */
static void check_statement(TableReader *reader, const char *sql, const char *stored)
{
    const char *found = answer_to(reader, sql);
    bool is_beyond_grammar = reader->settings.is_beyond_grammar;
    const char *expected = is_beyond_grammar ? "unreadable" : stored;
    reader->statement_count++;
    if (!expected || strncmp(found, expected, strlen(expected) + !is_beyond_grammar) != 0) {
        print_error("%s:%d: %s\n  expected: %s\n  found:    %s\n", reader->path, reader->line_number, sql,
                    expected ? expected : "(no answer is stored)", found);
        reader->wrong_count++;
    }
    const char *to_store = is_beyond_grammar ? stored : found;
    if (to_store)
        buffer_printf(&reader->rewritten, "  =>%s%s\n", *to_store ? " " : "", to_store);
}

/* What follows the label and one blank, or NULL if the line has another label. */
static const char *after(const char *line, const char *label)
{
    size_t length = strlen(label);
    if (strncmp(line, label, length) != 0)
        return NULL;
    return line + length + (line[length] == ' ');
}

static void take_setting(TableReader *reader, const char *line)
{
    TableSettings *settings = &reader->settings;
    if (after(line, "=="))
        *settings = DEFAULT_SETTINGS;
    else if (after(line, "show:"))
        settings->describe = view_named(reader, after(line, "show:"));
    else if (after(line, "encoding:"))
        settings->dialect.encoding = encoding_named(text_of(after(line, "encoding:")));
    else if (after(line, "standard_conforming_strings:"))
        settings->dialect.has_backslash_escapes = strcmp(after(line, "standard_conforming_strings:"), "off") == 0;
    else if (after(line, "grammar:"))
        settings->is_beyond_grammar = strverscmp(sql_grammar_version(), after(line, "grammar:")) < 0;
    else if (*line && *line != '#')
        fail_at(reader->path, reader->line_number, "cannot read this line: %s", line);
}

static const char *take_line(const char **rest)
{
    const char *end = strchrnul(*rest, '\n');
    const char *line = kept((Text){*rest, (size_t)(end - *rest)});
    *rest = *end ? end + 1 : end;
    return line;
}

static void check_file(void **state)
{
    TableReader reader = {.path = *state, .settings = DEFAULT_SETTINGS, .cache = shape_cache_new(1 << 20)};
    for (const char *rest = file_contents(reader.path); *rest;) {
        const char *line = take_line(&rest);
        reader.line_number++;
        buffer_printf(&reader.rewritten, "%s\n", line);
        if (!after(line, "sql:")) {
            take_setting(&reader, line);
            continue;
        }
        const char *stored = after(rest, "  =>") ? after(take_line(&rest), "  =>") : NULL;
        check_statement(&reader, after(line, "sql:"), stored);
        reader.line_number += stored != NULL;
    }
    bool rewrites = text_is(text_of(getenv("REWRITE")), "1");
    if (rewrites)
        file_put(reader.path, buffer_string(&reader.rewritten));
    buffer_free(&reader.rewritten);
    shape_cache_free(reader.cache);
    assert_true(reader.statement_count > 0);
    if (!rewrites)
        assert_int_equal(reader.wrong_count, 0);
}

int main(void)
{
    glob_t files;
    if (glob("tests/sql/*.txt", 0, NULL, &files) != 0)
        FAIL("found no tables: run this from the project's root");
    struct CMUnitTest *tests = alloc_zeroed(files.gl_pathc * sizeof *tests);
    for (size_t index = 0; index < files.gl_pathc; index++)
        tests[index] = (struct CMUnitTest){files.gl_pathv[index], check_file, NULL, NULL, files.gl_pathv[index]};
    int failures = _cmocka_run_group_tests("sql tables", tests, files.gl_pathc, NULL, NULL);
    free(tests);
    globfree(&files);
    return failures;
}
