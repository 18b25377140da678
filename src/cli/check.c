/* lockgate check: the faults of a rules file, and how it fits a schema. */
#include "cli/check.h"

#include "base/printable.h"
#include "base/utf8.h"
#include "cli/commands.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

static const char HELP[] =
    "Usage: lockgate check RULES [--database URL [--sql]]\n\n"
    "Gives every fault in a rules file, with its line. With --database it also holds the rules against the schema:\n"
    "missing tables, columns and keys are errors, and each way round a rule (grants, functions, triggers, cascades,\n"
    "row-level security) is advice, with the SQL that closes it. It changes nothing.\n\n"
    "  -d, --database URL  the database to read; any role will do, and '' leaves it to the PG* variables\n"
    "      --sql           print a script for you to review: the SQL, with all else as comments\n"
    "  -h, --help          show this\n\n" DATABASE_HELP "\n"
    "Exit status: 0 fine, or advice alone; 1 the rules do not fit the schema, or it cannot be read; 2 a bad file.\n\n"
    "Examples:\n"
    "  lockgate check rules.yaml\n"
    "  lockgate check rules.yaml --database postgresql://app@localhost/shop\n"
    "  lockgate check rules.yaml --database shop --sql > close-gaps.sql\n";

typedef struct {
    NoteLevel level;
    int line;
    size_t order;
    const char *text;
    const char *sql; /* NULL if none */
} Note;

typedef struct {
    const char *path;
    const char *url;
    bool is_script;
} CheckOptions;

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
    va_list arguments;
    va_start(arguments, format);
    BUFFER_ITEMS(&check->notes, Note)
    [BUFFER_COUNT(&check->notes, Note) - 1].sql = arena_printf_list(&check->arena, format, arguments);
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

static void start_line(Buffer *out, const CheckOptions *options)
{
    buffer_append_string(out, options->is_script ? "-- " : "");
    printable_append(out, text_of(options->path), PRINT_ESCAPED);
}

static int print_notes(RulesCheck *check, const CheckOptions *options)
{
    Note *notes = BUFFER_ITEMS(&check->notes, Note);
    size_t count = BUFFER_COUNT(&check->notes, Note);
    size_t errors = 0;
    Buffer out = {0};
    if (count)
        qsort(notes, count, sizeof *notes, compare_notes);
    FOR_EACH (note, notes, count) {
        errors += note->level == NOTE_ERROR;
        start_line(&out, options);
        buffer_printf(&out, ":%d: %s: ", note->line, note->level == NOTE_ERROR ? "error" : "advice");
        printable_append(&out, text_of(note->text), PRINT_ESCAPED);
        if (note->sql) {
            buffer_append_string(&out, options->is_script ? "\n" : "\n    ");
            append_sql(&out, note->sql);
        }
        buffer_append_char(&out, '\n');
    }
    start_line(&out, options);
    if (errors)
        buffer_printf(&out, ": does not fit the schema: %zu %s", errors, errors == 1 ? "error" : "errors");
    else
        buffer_printf(&out, ": %s", options->url ? "valid, and fits the schema" : "valid");
    buffer_printf(&out, " (mode: %s, tables: %zu, advice: %zu)%s\n",
                  check->rules->defaults.mode == MODE_OBSERVE ? "observe" : "enforce", check->rules->table_count,
                  count - errors, options->url ? "" : "; add --database URL to hold it against the schema");
    bool is_whole = !out.failed && !check->notes.failed;
    (void)fputs(is_whole ? buffer_string(&out) : "lockgate: out of memory\n", is_whole ? stdout : stderr);
    buffer_free(&out);
    return errors || !is_whole ? EXIT_FAILED : EXIT_FINE;
}

static void check_idle_settings(RulesCheck *check)
{
    if (check->rules->is_blank)
        check_note(check, NOTE_ADVICE, 1, "the file is empty, so only the defaults apply and no column is guarded");
    for (size_t i = 0; i < check->rules->table_count; i++) {
        const TableRule *rule = &check->rules->tables[i];
        if (rule->version && rule->guard_count == 0)
            check_note(check, NOTE_ADVICE, rule->line,
                       "version is demanded only of writes to guarded columns, and %s has none; add guard", rule->name);
        if (rule->append_only && rule->guard_count > 0)
            check_note(check, NOTE_ADVICE, rule->line, "guard adds nothing on %s, which is append_only", rule->name);
    }
}

static int run_check(const CheckOptions *options)
{
    Buffer faults = {0};
    RulesCheck check = {.rules = rules_load(options->path, &faults)};
    (void)fputs(buffer_string(&faults), stderr);
    buffer_free(&faults);
    if (!check.rules)
        return EXIT_USAGE;
    check_idle_settings(&check);
    bool is_read = !options->url || schema_read(&check.schema, options->url);
    if (is_read && options->url) {
        check_fit(&check);
        is_read = check_clients(&check) && check_gaps(&check);
    }
    int status = is_read ? print_notes(&check, options) : EXIT_FAILED;
    schema_free(&check.schema);
    buffer_free(&check.notes);
    arena_free(&check.arena);
    rules_release(check.rules);
    return status;
}

int command_check(int argc, char **argv)
{
    static const struct option flags[] = {{"database", required_argument, NULL, 'd'},
                                          {"sql", no_argument, NULL, 's'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    CheckOptions options = {0};
    for (int flag; (flag = getopt_long(argc, argv, ":d:h", flags, NULL)) != -1;) {
        if (flag == 'h') {
            (void)fputs(HELP, stdout);
            return EXIT_FINE;
        }
        if (flag == 'd')
            options.url = optarg;
        else if (flag == 's')
            options.is_script = true;
        else
            return database_report_flag(flag, argv);
    }
    options.path = argv[optind];
    if (argc - optind != 1 || strstr(options.path, "://") || (options.is_script && !options.url)) {
        (void)fputs("lockgate check: write 'lockgate check RULES [--database URL [--sql]]', with one rules file; "
                    "'lockgate init' prints one to start from\n",
                    stderr);
        return EXIT_USAGE;
    }
    return run_check(&options);
}
