#include "cli/check_notes.h"

#include "base/printable.h"
#include "base/utf8.h"
#include "cli/commands.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

typedef struct {
    NoteLevel level;
    int line;
    size_t order;
    const char *text;
    const char *sql; /* NULL if none */
} Note;

void check_note(RulesCheck *check, NoteLevel level, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Note note = {.level = level, .line = line, .order = check->notes.length};
    note.text = arena_printf_list(&check->arena, format, arguments);
    va_end(arguments);
    BUFFER_PUSH(&check->notes, note);
}

void check_mend(RulesCheck *check, const char *format, ...)
{
    if (check->notes.failed)
        return;
    assert(check->notes.length);
    Note *latest = BUFFER_ITEMS(&check->notes, Note) + BUFFER_COUNT(&check->notes, Note) - 1;
    va_list arguments;
    va_start(arguments, format);
    latest->sql = arena_printf_list(&check->arena, format, arguments);
    va_end(arguments);
}

/* A name with control characters is written as U&"...", which is safe on a terminal and still runs. */
static void append_quoted_name(Buffer *out, Text quoted)
{
    Buffer escaped = {0};
    bool needs_escapes = false;
    for (Text rest = quoted; rest.length;) {
        uint32_t code = 0;
        size_t length = utf8_decode(rest, &code);
        bool is_invisible = length && printable_is_invisible(code);
        needs_escapes |= is_invisible;
        length = MAX(length, 1);
        if (is_invisible)
            buffer_printf(&escaped, "\\%04X", code);
        else if (rest.data[0] == '\\')
            buffer_append_string(&escaped, "\\\\");
        else
            buffer_append(&escaped, rest.data, length);
        rest = text_from(rest, length);
    }
    if (needs_escapes)
        buffer_printf(out, "U&%s", buffer_string(&escaped));
    else
        buffer_append_text(out, quoted);
    buffer_free(&escaped);
}

static void append_sql(Buffer *out, const char *sql)
{
    while (*sql) {
        size_t length = strcspn(sql, "\"");
        buffer_append(out, sql, length);
        const char *name = sql += length;
        while (*sql == '"') {
            sql += 1 + strcspn(sql + 1, "\"");
            sql += *sql == '"';
        }
        append_quoted_name(out, (Text){name, (size_t)(sql - name)});
    }
}

static int compare_notes(const void *left_item, const void *right_item)
{
    const Note *left = left_item;
    const Note *right = right_item;
    if (left->level != right->level)
        return left->level == NOTE_ERROR ? 1 : -1; /* errors last, where a terminal leaves them in sight */
    if (left->line != right->line)
        return left->line < right->line ? -1 : 1;
    return left->order < right->order ? -1 : 1;
}

static void start_line(Buffer *out, const char *path, bool is_script)
{
    buffer_append_string(out, is_script ? "-- " : "");
    printable_append(out, text_of(path), PRINT_ESCAPED);
}

int check_print_notes(RulesCheck *check, const char *path, bool is_script)
{
    bool has_schema = check->schema.connection != NULL;
    Note *notes = BUFFER_ITEMS(&check->notes, Note);
    size_t count = BUFFER_COUNT(&check->notes, Note);
    size_t errors = 0;
    Buffer out = {0};
    if (count)
        qsort(notes, count, sizeof *notes, compare_notes);
    FOR_EACH (note, notes, count) {
        errors += note->level == NOTE_ERROR;
        start_line(&out, path, is_script);
        buffer_printf(&out, ":%d: %s: ", note->line, note->level == NOTE_ERROR ? "error" : "advice");
        printable_append(&out, text_of(note->text), PRINT_ESCAPED);
        if (note->sql) {
            buffer_append_string(&out, is_script ? "\n" : "\n    ");
            append_sql(&out, note->sql);
        }
        buffer_append_char(&out, '\n');
    }
    start_line(&out, path, is_script);
    if (errors)
        buffer_printf(&out, ": does not fit the schema: %zu %s", errors, errors == 1 ? "error" : "errors");
    else
        buffer_printf(&out, ": %s", has_schema ? "valid, and fits the schema" : "valid");
    buffer_printf(&out, " (mode: %s, tables: %zu, advice: %zu)%s\n",
                  check->rules->defaults.mode == MODE_OBSERVE ? "observe" : "enforce", check->rules->table_count,
                  count - errors, has_schema ? "" : "; add --database URL to hold it against the schema");
    bool is_whole = !out.failed && !check->notes.failed;
    (void)fputs(is_whole ? buffer_string(&out) : "lockgate: out of memory\n", is_whole ? stdout : stderr);
    buffer_free(&out);
    return errors || !is_whole ? EXIT_FAILED : EXIT_FINE;
}
