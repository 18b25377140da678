/* Plays the files of tests/cases, whose README.md gives their format. Each case is one test, and runs once in each
 * protocol. An argument chooses the cases whose names match it, as in "keys.txt*". */
#include "tests/integration/actor.h"
#include "tests/support/support.h"

#include <glob.h>
#include <stdlib.h>

enum { MOST_ACTORS = 8, MOST_CASES = 1024, MOST_LINES = 16384 };

typedef struct {
    const char *path;
    int number;
    const char *who, *text;
} Line;

typedef struct {
    const char *rules, *setup;
    const Line *lines;
    size_t line_count;
} Interleaving;

static Postgres server;
static PGconn *owner;
static const char *schema;
static Lockgate proxy;
static Actor actors[MOST_ACTORS];
static size_t actor_count;

static Actor *add_actor(const char *name, Protocol protocol, const char *keywords)
{
    assert_true(actor_count < MOST_ACTORS);
    bool is_direct = strcmp(name, "db") == 0;
    actors[actor_count] = (Actor){.name = name,
                                  .protocol = is_direct ? PROTOCOL_SIMPLE : protocol,
                                  .connection = db_connect_with(is_direct ? server.port : proxy.port, keywords),
                                  .server = owner};
    return &actors[actor_count++];
}

static Actor *actor_named(const char *name, Protocol protocol)
{
    for (size_t i = 0; i < actor_count; i++) {
        if (strcmp(actors[i].name, name) == 0)
            return &actors[i];
    }
    return add_actor(name, protocol, NULL);
}

/* The parts before and after the separator; the second is NULL if there is none. */
static const char *cut(const char *text, const char *separator, const char **rest)
{
    const char *found = strstr(text, separator);
    *rest = found ? found + strlen(separator) : NULL;
    return found ? kept((Text){text, (size_t)(found - text)}) : text;
}

static bool is_as_expected(const char *answer, const char *expected)
{
    if (!expected)
        return !strstr(answer, "error ") && strcmp(answer, "waits") != 0 && strcmp(answer, "closed") != 0;
    while (expected) {
        if (strcmp(cut(expected, " | ", &expected), answer) == 0)
            return true;
    }
    return false;
}

static void play_statement(const Line *line, Protocol protocol)
{
    static const char *const PROTOCOLS[] = {"simple", "extended", "prepared"};
    Actor *actor = actor_named(line->who, protocol);
    const char *expected = NULL;
    const char *sql = cut(line->text, " => ", &expected);
    bool resumes = strcmp(sql, "...") == 0;
    if (!resumes)
        actor_send(actor, sql);
    /* A wait that is meant to end in an error can be too short to see, so it is not looked for. */
    bool may_wait = resumes || (expected && (strstr(expected, "40P01") || strstr(expected, "55P03")));
    const char *answer = actor_answer(actor, !may_wait);
    if (!is_as_expected(answer, expected))
        fail_at(line->path, line->number, "[%s] %s: %s\n  gave: %s\n%s", PROTOCOLS[protocol], line->who, line->text,
                answer, PQerrorMessage(actor->connection));
}

static void play_line(const Line *line, Protocol protocol)
{
    const char *rest = NULL;
    const char *word = cut(line->text, " ", &rest);
    if (strcmp(line->who, "connect") == 0)
        add_actor(word, protocol, rest);
    else if (strcmp(line->who, "audit") == 0)
        lockgate_wait_for_record(&proxy, word, rest);
    else if (strcmp(line->who, "unaudited") != 0)
        play_statement(line, protocol);
}

static int clear_stage(void **state)
{
    while (actor_count)
        PQfinish(actors[--actor_count].connection);
    db_run(owner, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                  "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()");
    Lockgate running = proxy;
    proxy.child = NULL;
    if (running.child)
        lockgate_stop(&running);
    return 0;
}

static void play(void **state)
{
    const Interleaving *story = *state;
    const Line *end = story->lines + story->line_count;
    /* A slow machine must not turn a wait into a timeout. */
    const char *rules =
        formatted("%s%s", story->rules, strstr(story->rules, "timeouts") ? "" : "timeouts: {lock: 30s}");
    for (Protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        db_run(owner, "%s%s", schema, story->setup);
        proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = rules, .flags = "--workers 2"});
        for (const Line *line = story->lines; line < end; line++)
            play_line(line, protocol);
        clear_stage(state);
        for (const Line *line = story->lines; line < end; line++) {
            if (strcmp(line->who, "unaudited") == 0)
                assert_lacks(file_contents(proxy.audit_path), line->text);
        }
    }
}

static Line lines[MOST_LINES];
static Interleaving stories[MOST_CASES];
static struct CMUnitTest tests[MOST_CASES];
static size_t line_count, case_count;

static void add_line(Interleaving *story, Line line)
{
    assert_non_null(line.text);
    if (strcmp(line.who, "rules") == 0) {
        story->rules = formatted("%s%s\n", story->rules, line.text);
    } else if (strcmp(line.who, "setup") == 0) {
        story->setup = formatted("%s%s;", story->setup, line.text);
    } else {
        assert_true(line_count < MOST_LINES);
        lines[line_count++] = line;
        story->line_count++;
    }
}

static void read_cases(const char *path)
{
    Interleaving common = {.rules = "", .setup = ""};
    Interleaving *story = &common;
    const char *rest = file_contents(path);
    for (int number = 1; rest; number++) {
        const char *text = cut(rest, "\n", &rest);
        if (strncmp(text, "== ", 3) == 0) {
            assert_true(case_count < MOST_CASES);
            story = &stories[case_count];
            *story = (Interleaving){common.rules, common.setup, &lines[line_count], 0};
            const char *name = formatted("%s: %s", strrchr(path, '/') + 1, text + 3);
            tests[case_count++] = (struct CMUnitTest){name, play, NULL, clear_stage, story};
        } else if (*text && *text != '#') {
            Line line = {.path = path, .number = number};
            line.who = cut(text, ": ", &line.text);
            add_line(story, line);
        }
    }
}

/* With the server's own detector this slow, a 40P01 can only be lockgate's. */
static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){.settings = "deadlock_timeout = 1h\nautovacuum = off\n"});
    owner = db_connect(server.port);
    db_run(owner, "CREATE ROLE clerk LOGIN; CREATE ROLE migrator LOGIN SUPERUSER");
    schema = file_contents("tests/cases/schema.sql");
    return 0;
}

static int leave_server(void **state)
{
    PQfinish(owner);
    return 0;
}

int main(int argc, char **argv)
{
    glob_t files;
    if (glob("tests/cases/*.txt", 0, NULL, &files) != 0)
        FAIL("found no cases: run this from the project's root");
    for (size_t i = 0; i < files.gl_pathc; i++)
        read_cases(kept(text_of(files.gl_pathv[i])));
    globfree(&files);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return _cmocka_run_group_tests("interleavings", tests, case_count, start_server, leave_server);
}
