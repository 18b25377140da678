/* Plays the cases of tests/cases. Each is one test, and runs once in each of its modes. An argument chooses the cases
 * whose names match it, as in "keys.txt*". */
#include "tests/integration/client.h"
#include "tests/integration/interleaving.h"
#include "tests/integration/waiting.h"
#include "tests/support/support.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_CLIENTS = 8,
    POLL_MILLISECONDS = 2,
    POLLS_AT_REST = 25,
    POLLS_BLOCKED = 1000,
    SHARES = 3,
    CASES_PER_VACUUM = 16
};

typedef struct {
    const char *name;
    ClientMode mode;
} NamedMode;

typedef struct {
    const char *name;
    Client client;
} NamedClient;

static const NamedMode MODES[] = {
    {"simple", CLIENT_LITERALS}, {"extended", CLIENT_UNNAMED}, {"prepared", CLIENT_PREPARED_BINARY}};

static Postgres server;
static PGconn *owner;

/* What is being played. */
static const Interleaving *interleaving;
static const NamedMode *mode;
static Lockgate proxy;
static NamedClient clients[MOST_CLIENTS];
static size_t client_count;

static _Noreturn void fail_step(const InterleavingStep *step, const char *problem)
{
    fail_at(interleaving->path, step->line_number, "[%s] %s: %s\n  %s", mode->name, step->who, step->text, problem);
}

static Client *client_named(const char *name)
{
    FOR_EACH (named, clients, client_count)
        if (strcmp(named->name, name) == 0)
            return &named->client;
    assert_true(client_count < MOST_CLIENTS);
    clients[client_count] = (NamedClient){.name = name};
    return &clients[client_count++].client;
}

static void connect_client(const char *name, const char *keywords)
{
    Client *client = client_named(name);
    bool is_direct = strcmp(name, "db") == 0;
    client->mode = is_direct ? CLIENT_LITERALS : mode->mode;
    client->converter = owner;
    if (!client_connect(client, is_direct ? server.port : proxy.port, keywords))
        FAIL("%s cannot connect: %s", name, PQerrorMessage(client->connection));
}

static bool lists(const char *choices, const char *answer)
{
    while (choices) {
        if (strcmp(string_cut(choices, " | ", &choices), answer) == 0)
            return true;
    }
    return false;
}

static bool is_as_expected(const char *answer, const char *expected)
{
    if (expected)
        return lists(expected, answer);
    return strncmp(answer, "error ", strlen("error ")) != 0 && !lists("waits | closed | silent", answer);
}

/* True once it is seen to wait, false once it is answered. Nothing shows a wait inside the proxy, so that is inferred:
 * the proxy and the backend both have nothing to do, at many looks in a row, and yet there is no answer. */
static bool is_seen_waiting(Client *client)
{
    int backend = PQbackendPID(client->connection);
    int polls_at_rest = 0;
    for (double deadline = patience_deadline(); !client_poll(client, POLL_MILLISECONDS);) {
        Waiting waiting = waiting_of_backend(owner, backend);
        bool is_at_rest =
            waiting == WAITING_FOR_CLIENT && waiting_is_at_rest(backend) && waiting_is_at_rest(child_pid(proxy.child));
        polls_at_rest = is_at_rest ? polls_at_rest + 1 : 0;
        if (waiting == WAITING_FOR_LOCK || waiting == WAITING_IN_SLEEP || polls_at_rest == POLLS_AT_REST)
            return true;
        patience_check(__FILE__, __LINE__, deadline, "an answer, or a wait");
    }
    return false;
}

/* A statement that must not wait may still meet a lock that is about to be released. One that stays blocked fails its
 * case sooner than a timeout would. */
static bool stays_blocked(Client *client)
{
    int polls_blocked = 0;
    for (double deadline = patience_deadline(); !client_poll(client, POLL_MILLISECONDS);) {
        bool is_blocked = waiting_of_backend(owner, PQbackendPID(client->connection)) == WAITING_FOR_LOCK;
        polls_blocked = is_blocked ? polls_blocked + 1 : 0;
        if (polls_blocked == POLLS_BLOCKED)
            return true;
        patience_check(__FILE__, __LINE__, deadline, "an answer");
    }
    return false;
}

static const char *await_answer(Client *client, const char *sql, const char *expected)
{
    if (lists(expected, "waits")) {
        /* A sleep can pass between two looks. If the statement succeeded, it has slept. */
        if (is_seen_waiting(client) || (strstr(sql, "pg_sleep(") && !*client->sqlstate))
            return "waits";
    } else if (expected && (strstr(expected, "40P01") || strstr(expected, "55P03"))) {
        WAIT_UNTIL(client_poll(client, 1000));
    } else if (stays_blocked(client)) {
        return "waits";
    }
    return client_answer(client);
}

static void play_statements(const InterleavingStep *step)
{
    Client *client = client_named(step->who);
    if (!client->connection)
        connect_client(step->who, NULL);
    const char *expected = NULL;
    const char *sql = string_cut(step->text, " => ", &expected);
    if (strcmp(sql, "...") != 0) {
        if (client->is_busy)
            fail_step(step, "its previous statement has had no answer");
        buffer_clear(&client->transcript);
        for (const char *rest = sql; rest;)
            client_add(client, string_cut(rest, " ;; ", &rest));
        client_send(client);
    }
    const char *answer = await_answer(client, sql, expected);
    if (!is_as_expected(answer, expected))
        fail_step(step, formatted("gave: %s\n%.2000s", answer, buffer_string(&client->transcript)));
}

static void disconnect(Client *client)
{
    int backend = PQbackendPID(client->connection);
    bool was_busy = client->is_busy;
    client_close(client);
    /* A backend that waits for a lock does not notice that its client has left. */
    if (!was_busy)
        WAIT_UNTIL(strcmp(db_run(owner, "SELECT count(*) FROM pg_stat_get_activity(%d)", backend), "0") == 0);
}

/* The text of an "audit: lacks" or "unaudited:" step, or NULL. */
static const char *unwanted_text(const InterleavingStep *step)
{
    if (strcmp(step->who, "unaudited") == 0)
        return step->text;
    const char *rest = NULL;
    bool is_lack = strcmp(step->who, "audit") == 0 && strcmp(string_cut(step->text, " ", &rest), "lacks") == 0;
    return is_lack ? rest : NULL;
}

static void play_step(const InterleavingStep *step)
{
    const char *rest = NULL;
    const char *word = string_cut(step->text, " ", &rest);
    if (strcmp(step->who, "connect") == 0)
        connect_client(word, rest);
    else if (strcmp(step->who, "audit") == 0)
        lockgate_wait_for_record(&proxy, word, rest);
    else if (strcmp(step->who, "sleep") == 0)
        usleep((useconds_t)(atof(step->text) * 1e6));
    else if (strcmp(step->text, "disconnect") == 0)
        disconnect(client_named(step->who));
    else
        play_statements(step);
}

static int end_sessions(void **state)
{
    while (client_count)
        client_close(&clients[--client_count].client);
    db_run(owner, "SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL) "
                  "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()");
    Lockgate running = proxy;
    proxy.child = NULL;
    if (running.child)
        lockgate_stop(&running);
    return 0;
}

static void play_in_mode(void)
{
    /* A slow machine must not turn a wait into a timeout. */
    const char *timeouts = strstr(interleaving->rules, "timeouts") ? "" : "timeouts: {lock: 30s}";
    const char *rules = formatted("%s%s", interleaving->rules, timeouts);
    db_run(owner, "%s%s", interleaving->schema, interleaving->setup);
    proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = rules, .flags = "--workers 2"});
    FOR_EACH (step, interleaving->steps, interleaving->step_count)
        if (!unwanted_text(step))
            play_step(step);
    end_sessions(NULL);
    FOR_EACH (step, interleaving->steps, interleaving->step_count)
        if (unwanted_text(step) && strstr(file_contents(proxy.audit_path), unwanted_text(step)))
            fail_step(step, file_contents(proxy.audit_path));
}

static void play(void **state)
{
    static unsigned played;
    interleaving = *state;
    if (PQserverVersion(owner) < interleaving->oldest_server * 10000)
        skip();
    /* Each dropped schema leaves dead rows in the catalog, which slow every later case. */
    if (++played % CASES_PER_VACUUM == 0)
        db_run(owner, "VACUUM pg_class, pg_attribute, pg_type, pg_depend, pg_constraint, pg_index, pg_trigger");
    for (mode = MODES; mode < MODES + COUNT_OF(MODES); mode++)
        if (interleaving_has_mode(interleaving, mode->name))
            play_in_mode();
}

/* With the server's own detector this slow, a 40P01 can only be lockgate's. */
static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){.settings = "deadlock_timeout = 1h"});
    owner = db_connect(server.port);
    db_run(owner, "%s", file_contents("tests/cases/roles.sql"));
    return 0;
}

static int leave_server(void **state)
{
    PQfinish(owner);
    return 0;
}

static int play_share(const Buffer *cases, size_t share)
{
    size_t count = 0;
    struct CMUnitTest *tests = alloc_zeroed(BUFFER_COUNT(cases, Interleaving) * sizeof *tests);
    for (size_t index = share; index < BUFFER_COUNT(cases, Interleaving); index += SHARES) {
        Interleaving *one = BUFFER_ITEMS(cases, Interleaving) + index;
        tests[count++] = (struct CMUnitTest){one->name, play, NULL, end_sessions, one};
    }
    int failures = _cmocka_run_group_tests("interleavings", tests, count, start_server, leave_server);
    free(tests);
    return failures != 0;
}

/* Cases spend most of their time waiting, so several processes play them, each with a server of its own. Gives the
 * share of this process; the first one has the ids of the others. */
static size_t fork_shares(pid_t *others)
{
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t share = 1; share < SHARES; share++) {
        others[share] = fork();
        if (others[share] < 0)
            FAIL("fork failed");
        if (!others[share])
            return share;
    }
    return 0;
}

int main(int argc, char **argv)
{
    pid_t others[SHARES] = {0};
    size_t share = fork_shares(others);
    glob_t files;
    if (glob("tests/cases/{,*/}*.txt", GLOB_BRACE, NULL, &files) != 0)
        FAIL("found no cases: run this from the project's root");
    Buffer cases = {0};
    FOR_EACH (path, files.gl_pathv, files.gl_pathc)
        interleaving_read_file(kept(text_of(*path)), &cases);
    globfree(&files);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failures = play_share(&cases, share);
    for (size_t other = 1; !share && other < SHARES; other++) {
        int status = 0;
        failures += waitpid(others[other], &status, 0) < 0 || status != 0;
    }
    buffer_free(&cases);
    return failures;
}
