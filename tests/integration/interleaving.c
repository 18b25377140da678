#include "tests/integration/interleaving.h"

#include <stdlib.h>
#include <time.h>

enum { MOST_STEPS = 16384 };

static InterleavingStep all_steps[MOST_STEPS];
static size_t all_step_count;

/* With `now` for each use of the word, plus the signed whole number that follows it. */
static const char *with_clock(const char *text, const char *word, long now)
{
    const char *rest = NULL;
    const char *before = string_cut(text, word, &rest);
    if (!rest)
        return text;
    if (*rest != '+' && *rest != '-')
        return formatted("%s%s%s", before, word, with_clock(rest, word, now));
    char *end = NULL;
    long offset = strtol(rest, &end, 10);
    return formatted("%s%ld%s", before, now + offset, with_clock(end, word, now));
}

static bool is_mode(const char *text)
{
    return strcmp(text, "simple") == 0 || strcmp(text, "extended") == 0 || strcmp(text, "prepared") == 0;
}

/* False if the line is a step, and no setting. */
static bool take_setting(Interleaving *interleaving, InterleavingStep line)
{
    if (strcmp(line.who, "rules") == 0) {
        interleaving->rules = formatted("%s%s\n", interleaving->rules, line.text);
    } else if (strcmp(line.who, "setup") == 0) {
        interleaving->setup = formatted("%s%s;", interleaving->setup, line.text);
    } else if (strcmp(line.who, "modes") == 0) {
        if (!is_mode(line.text))
            fail_at(interleaving->path, line.line_number, "there is no mode \"%s\"", line.text);
        interleaving->modes = formatted("%s %s", interleaving->modes, line.text);
    } else if (strcmp(line.who, "server") == 0) {
        interleaving->oldest_server = atoi(line.text);
        if (strcmp(line.text, formatted("%d+", interleaving->oldest_server)) != 0)
            fail_at(interleaving->path, line.line_number, "expected a line like \"server: 18+\"");
    } else {
        return false;
    }
    return true;
}

static void take_line(Interleaving *interleaving, const char *text, int line_number)
{
    InterleavingStep line = {.line_number = line_number};
    line.who = string_cut(text, ": ", &line.text);
    if (!line.text)
        fail_at(interleaving->path, line_number, "expected a line like \"A: SELECT 1\"");
    if (take_setting(interleaving, line))
        return;
    if (!interleaving->name)
        fail_at(interleaving->path, line_number, "this step is in no case");
    assert_true(all_step_count < MOST_STEPS);
    all_steps[all_step_count++] = line;
    interleaving->step_count++;
}

void interleaving_read_file(const char *path, Buffer *cases)
{
    const char *schema_path = formatted("%.*s/schema.sql", (int)(strrchr(path, '/') - path), path);
    Interleaving common = {.path = path, .schema = file_contents(schema_path), .setup = "", .rules = "", .modes = ""};
    if (!*common.schema)
        FAIL("%s needs %s", path, schema_path);
    const char *short_path = strchr(path + strlen("tests/"), '/') + 1;
    Interleaving *current = &common;
    long now = time(NULL);
    const char *rest = with_clock(with_clock(file_contents(path), "@seconds", now), "@millis", now * 1000);
    for (int line_number = 1; rest; line_number++) {
        const char *text = string_cut(rest, "\n", &rest);
        if (strncmp(text, "== ", 3) == 0) {
            current = buffer_extend(cases, sizeof *current);
            assert_non_null(current);
            *current = common;
            current->name = formatted("%s: %s", short_path, text + 3);
            current->steps = &all_steps[all_step_count];
        } else if (*text && *text != '#') {
            take_line(current, text, line_number);
        }
    }
}

bool interleaving_has_mode(const Interleaving *interleaving, const char *mode)
{
    return !*interleaving->modes || strstr(interleaving->modes, mode);
}
