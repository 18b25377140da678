/* lockgate explain: its flags, its script, and the order of its output. */
#include "cli/explain.h"

#include "base/printable.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/database.h"
#include "cli/explain_play.h"
#include "cli/explain_words.h"
#include "engine/engine.h"

#include <getopt.h>
#include <stdio.h>

static const char HELP[] =
    "Usage: lockgate explain RULES [SCRIPT.sql] --database URL\n\n"
    "Says what each statement of a script would get from 'lockgate serve', why, and with which prelude. The script is\n"
    "one connection's, as the user of URL; without a file it comes from standard input.\n\n"
    "It changes and locks nothing: only the catalog and plain SELECTs are read, in a read-only transaction. Every\n"
    "write is taken to find its rows, every parameter ($1) to be 1, and a refused statement to be left out.\n\n"
    "  -d, --database URL  the database to read; '' leaves it to the PG* variables\n"
    "  -h, --help          show this\n\n" DATABASE_HELP "\n"
    "Exit status: 0 whatever the verdicts; 1 the script or the database cannot be read; 2 a bad rules file.\n\n"
    "Examples:\n"
    "  lockgate explain rules.yaml checkout.sql --database postgresql://app@localhost/shop\n"
    "  echo 'UPDATE products SET stock = 8 WHERE id = 1' | lockgate explain rules.yaml --database shop\n";

static bool read_script(const char *path, Buffer *text)
{
    int error = buffer_append_file(text, path && strcmp(path, "-") != 0 ? path : NULL, SIZE_MAX);
    if (error) {
        (void)fprintf(stderr, "lockgate: cannot read the script %s: %s\n", path ? path : "-", strerror(error));
        return false;
    }
    if (text->length && memchr(text->data, '\0', text->length)) {
        (void)fputs("lockgate: the script holds NUL bytes, as UTF-16 does; save it as UTF-8\n", stderr);
        return false;
    }
    if (text->length >= 3 && !memcmp(text->data, "\xEF\xBB\xBF", 3))
        buffer_drop_front(text, 3);
    return true;
}

static bool is_repeat(FindingSink *sink, uint64_t key)
{
    (void)sink;
    (void)key;
    return false;
}

static void take_finding(FindingSink *sink, uint64_t key, const Finding *finding)
{
    (void)key;
    explain_put_finding(&((Explanation *)sink)->findings, finding);
}

static bool explain_script(Explanation *explanation, const Script *script, const char *text)
{
    enum { LONGEST_SHOWN = 2000 };
    Buffer out = {0};
    size_t line = 1;
    bool is_fine = true;
    for (size_t i = 0; is_fine && i < script->count; i++) {
        Text statement = text_trimmed(script->statements[i].text);
        for (; text < statement.data; text++)
            line += *text == '\n';
        buffer_clear(&out);
        buffer_printf(&out, "line %zu: ", line);
        printable_append(&out, utf8_cut(statement, LONGEST_SHOWN), PRINT_TERMINAL);
        buffer_append_string(&out, statement.length > LONGEST_SHOWN ? "...\n" : "\n");
        is_fine = explain_statement(explanation, &script->statements[i], &out);
        (void)puts(buffer_string(&out));
    }
    if (is_fine)
        (void)printf("%zu explained, %zu refused\n", script->count, explanation->refusals);
    buffer_free(&out);
    return is_fine;
}

static int explain(const Rules *rules, Text text, const char *url)
{
    Explanation explanation = {.sink = {.repeat = is_repeat, .record = take_finding},
                               .connection = database_connect(url)};
    if (!explanation.connection)
        return EXIT_FAILED;
    EngineShared *shared = engine_shared_new(false);
    EngineHost *host = engine_host_new(shared, rules, &explanation.sink);
    Script script = {0};
    bool is_fine = explain_log_in(&explanation, host) &&
                   script_read_slowly(&script, text, engine_dialect(explanation.engine)) == SCRIPT_READ;
    if (is_fine) {
        script_share_shapes(&script, engine_host_shapes(host));
        is_fine = explain_script(&explanation, &script, text.data);
    }
    names_free(&explanation.names, explanation.engine);
    engine_free(explanation.engine);
    script_free(&script);
    engine_host_free(host);
    engine_shared_free(shared);
    buffer_free(&explanation.findings);
    PQclear(explanation.settings);
    PQfinish(explanation.connection);
    return is_fine ? EXIT_FINE : EXIT_FAILED;
}

int command_explain(int argc, char **argv)
{
    const char *url = NULL;
    int status = EXIT_FINE;
    if (!database_read_flags(argc, argv, HELP, &url, &status))
        return status;
    int count = argc - optind;
    if (!url || count < 1 || count > 2 || strstr(argv[argc - 1], "://") || strstr(argv[optind], "://")) {
        (void)fputs("lockgate explain: write 'lockgate explain RULES [SCRIPT.sql] --database URL'\n", stderr);
        return EXIT_USAGE;
    }
    Buffer text = {0};
    const Rules *rules = rules_load(argv[optind], &text);
    (void)fputs(buffer_string(&text), stderr);
    buffer_clear(&text);
    status = rules ? EXIT_FAILED : EXIT_USAGE;
    if (rules && read_script(argv[optind + 1], &text))
        status = explain(rules, text_of(buffer_string(&text)), url);
    if (rules)
        rules_release(rules);
    buffer_free(&text);
    return status;
}
