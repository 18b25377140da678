#include "cli/run.h"

#include "audit/clock.h"
#include "cli/commands.h"
#include "cli/database.h"
#include "gate/suite_environment.h"
#include "gate/suite_process.h"
#include "gate/verdict.h"
#include "proxy/server.h"
#include "suggest/draft.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { AUDIT_CLOSE_TIMEOUT_MS = 10 * 1000 };

static const char HELP[] =
    "Usage: lockgate run --upstream URL [FLAGS] -- PROGRAM [ARGUMENT...]\n\n"
    "Runs a test suite through a proxy in observe mode, and prints each unsafe pattern with its place. The tests need\n"
    "not race. The suite finds the proxy in PGHOST, PGPORT and DATABASE_URL.\n\n"
    "  --upstream URL    the server; a user, password and database in it are passed on to the suite\n"
    "  --rules FILE      also fail on what these rules would refuse; their modes are ignored\n"
    "  --baseline FILE   patterns that are accepted\n"
    "  --write-baseline  accept the patterns of this run, and write them to that file\n"
    "  --audit-log FILE  keep the audit log\n"
    "  -h, --help        show this\n\n"
    "Exit status: 1 if a pattern is not in the baseline, and else the suite's own.\n\n"
    "Examples:\n"
    "  lockgate run --upstream \"$DATABASE_URL\" -- npm test\n"
    "  lockgate run --upstream postgresql://127.0.0.1:5432 --baseline lockgate.json --write-baseline -- pytest\n";

/* Points into argv. */
typedef struct {
    const char *upstream, *rules, *baseline;
    char *audit_log;
    bool writes_baseline;
    char **command;
} RunFlags;

/* It owns all but the flags. */
typedef struct {
    RunFlags flags;
    Upstream upstream;
    const Rules *rules;
    Baseline baseline;
    Arena arena;
    Buffer error;
} GateRun;

static const char *find_conflict(const RunFlags *flags)
{
    if (!flags->upstream)
        return "say where the server is: --upstream postgresql://HOST:PORT";
    if (flags->writes_baseline && !flags->baseline)
        return "--write-baseline needs --baseline FILE";
    if (flags->audit_log && strcmp(flags->audit_log, "-") == 0)
        return "--audit-log needs a file, because the log is read back";
    return *flags->command ? NULL : "name the test suite: lockgate run --upstream URL -- npm test";
}

/* False if there is nothing more to do than to exit with `status`. */
static bool read_flags(int argc, char **argv, RunFlags *flags, int *status)
{
    static const struct option options[] = {{"upstream", required_argument, NULL, 'u'},
                                            {"rules", required_argument, NULL, 'r'},
                                            {"baseline", required_argument, NULL, 'b'},
                                            {"write-baseline", no_argument, NULL, 'w'},
                                            {"audit-log", required_argument, NULL, 'a'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    for (int code; (code = getopt_long(argc, argv, "+:h", options, NULL)) != -1;) {
        if (code == 'h')
            fputs(HELP, stdout);
        if (code == 'h' || code == '?' || code == ':') {
            *status = code == 'h' ? EXIT_FINE : database_report_flag(code, argv);
            return false;
        }
        flags->upstream = code == 'u' ? optarg : flags->upstream;
        flags->rules = code == 'r' ? optarg : flags->rules;
        flags->baseline = code == 'b' ? optarg : flags->baseline;
        flags->audit_log = code == 'a' ? optarg : flags->audit_log;
        flags->writes_baseline |= code == 'w';
    }
    flags->command = argv + optind;
    const char *conflict = find_conflict(flags);
    if (conflict)
        fprintf(stderr, "lockgate run: %s\n", conflict);
    *status = EXIT_USAGE;
    return !conflict;
}

/* NULL, with the faults in `error`, if the file is bad. */
static const Rules *load_for_observing(const char *path, Buffer *error)
{
    RulesDraft draft = {0};
    Buffer yaml = {0};
    const Rules *rules = NULL;
    if (draft_open(&draft, path, error)) {
        draft_observe_everything(&draft);
        draft_write(&draft, &yaml);
        rules = rules_parse(buffer_text(&yaml), path ? path : "the defaults", error);
    }
    buffer_free(&yaml);
    draft_free(&draft);
    return rules;
}

static bool prepare(GateRun *run)
{
    const char *way = suite_upstream(&run->arena, run->flags.upstream);
    if (!way)
        buffer_append_string(&run->error, "write --upstream as postgresql://HOST:PORT");
    if (!way || !upstream_parse(&run->upstream, way, &run->error))
        return false;
    bool is_first = run->flags.writes_baseline && access(run->flags.baseline, F_OK) != 0;
    if (run->flags.baseline && !is_first && !baseline_load(&run->baseline, run->flags.baseline, &run->error))
        return false;
    run->rules = load_for_observing(run->flags.rules, &run->error);
    return run->rules != NULL;
}

/* The chain's head, which the log says at its close, means nothing here. Records that it loses fail the run. */
static void say_nothing(const char *message)
{
    (void)message;
}

/* False if the proxy did not start, or its log is not whole. */
static bool serve_suite(GateRun *run, const char *log_path, SuiteResult *result)
{
    sigset_t signals = suite_block_signals();
    ServerOptions options = server_default_options();
    options.upstream = &run->upstream;
    options.listen = "127.0.0.1:0";
    AuditLog *audit = audit_log_open(&(AuditOptions){.path = log_path, .say = say_nothing}, &run->error);
    Server *server = audit ? server_start(&options, run->rules, audit, &run->error) : NULL;
    if (server) {
        char **environment = suite_environment(&run->arena, run->flags.upstream, server_port(server));
        *result = suite_run(run->flags.command, environment, &signals, &run->error);
        server_stop(server);
    }
    bool is_written = audit_log_close(audit, AUDIT_CLOSE_TIMEOUT_MS);
    if (server && !is_written)
        buffer_printf(&run->error, "could not write all of %s", log_path);
    return server && is_written;
}

static int run_with_log(GateRun *run, char *log_path)
{
    GateJudging judging = {.log_path = log_path, .since_ms = clock_wall_ms(), .baseline = &run->baseline};
    SuiteResult result = {0};
    if (!serve_suite(run, log_path, &result))
        return EXIT_FAILED;
    if (!result.is_finished)
        return result.status ? result.status : EXIT_FAILED;
    /* A suite that failed may have stopped early, and the baseline would lose what it did not reach. */
    if (run->flags.writes_baseline && result.status != 0) {
        buffer_printf(&run->error, "the suite failed, so %s was not written", run->flags.baseline);
        return result.status;
    }
    judging.new_baseline_path = run->flags.writes_baseline ? run->flags.baseline : NULL;
    Buffer out = {0};
    bool passes = gate_judge(&judging, &out);
    fputs(buffer_string(&out), stderr);
    buffer_free(&out);
    return passes ? result.status : EXIT_FAILED;
}

static int run_with_scratch_log(GateRun *run)
{
    const char *folder = getenv("TMPDIR");
    char *path = arena_printf(&run->arena, "%s/lockgate-run-XXXXXX", folder && *folder ? folder : P_tmpdir);
    int fd = mkstemp(path);
    if (fd < 0) {
        buffer_printf(&run->error, "cannot make %s: %s", path, strerror(errno));
        return EXIT_FAILED;
    }
    close(fd);
    int status = run_with_log(run, path);
    unlink(path);
    return status;
}

int command_run(int argc, char **argv)
{
    GateRun run = {0};
    int status = EXIT_USAGE;
    if (read_flags(argc, argv, &run.flags, &status) && prepare(&run))
        status = run.flags.audit_log ? run_with_log(&run, run.flags.audit_log) : run_with_scratch_log(&run);
    Text error = text_trimmed(buffer_text(&run.error));
    if (error.length)
        fprintf(stderr, "lockgate run: %.*s\n", (int)error.length, error.data);
    rules_release(run.rules);
    upstream_free(&run.upstream);
    baseline_free(&run.baseline);
    buffer_free(&run.error);
    arena_free(&run.arena);
    return status;
}
