#include "cli/serve.h"

#include "cli/commands.h"
#include "cli/serve_flags.h"
#include "proxy/net/notice.h"

#include <signal.h>
#include <sys/resource.h>

enum { AUDIT_CLOSE_TIMEOUT_MS = 3000, DRAIN_POLL_NS = 5 * 1000 * 1000 };

/* Blocks the signals that this thread will wait for, and gives them. */
static sigset_t set_up_process(void)
{
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

static void reload(Server *server, const char *rules_path)
{
    Buffer faults = {0};
    if (server_reload(server, rules_path, &faults))
        notice("reloaded");
    else
        notice("the reload failed, so the old rules or certificates stay in force:\n%.*s", (int)faults.length - 1,
               buffer_string(&faults));
    buffer_free(&faults);
}

/* A second signal ends the wait for open transactions. */
static void drain(Server *server, const ServeFlags *flags, const sigset_t *signals)
{
    server_drain(server, flags->drain_timeout_ms);
    notice("stopping; open transactions have %g s to finish", flags->drain_timeout_ms / 1000.0);
    while (!server_is_drained(server)) {
        int number = sigtimedwait(signals, NULL, &(struct timespec){.tv_nsec = DRAIN_POLL_NS});
        if (number == SIGTERM || number == SIGINT)
            return;
    }
}

static void run_until_stopped(Server *server, const ServeFlags *flags, const sigset_t *signals)
{
    notice("%s", server_description(server));
    if (flags->server.upstream->names_login)
        notice("the user and database in --upstream are not used: each client names its own");
    int number = 0;
    while (sigwait(signals, &number) == 0 && number == SIGHUP)
        reload(server, flags->rules);
    if (number == SIGTERM)
        drain(server, flags, signals);
    server_stop(server);
}

static void say(const char *message)
{
    notice("%s", message);
}

static int serve_with_rules(const ServeFlags *flags, const Rules *rules, const sigset_t *signals, Buffer *error)
{
    AuditOptions for_audit = {
        .path = flags->audit_log, .key_path = flags->audit_key, .takes_over = flags->server.takes_over, .say = say};
    AuditLog *audit = audit_log_open(&for_audit, error);
    Server *server = audit ? server_start(&flags->server, rules, audit, error) : NULL;
    if (server)
        run_until_stopped(server, flags, signals);
    else
        notice("%s", buffer_string(error));
    bool is_written = audit_log_close(audit, AUDIT_CLOSE_TIMEOUT_MS);
    return server && is_written ? EXIT_FINE : EXIT_FAILED;
}

static int serve(ServeFlags flags, Buffer *error)
{
    sigset_t signals = set_up_process();
    Upstream upstream;
    if (!upstream_parse(&upstream, flags.upstream, error)) {
        notice("--upstream: %s", buffer_string(error));
        return EXIT_USAGE;
    }
    flags.server.upstream = &upstream;
    const Rules *rules = flags.rules ? rules_load(flags.rules, error) : rules_default();
    int status = EXIT_USAGE;
    if (rules) {
        status = serve_with_rules(&flags, rules, &signals, error);
        rules_release(rules);
    } else {
        fputs(buffer_string(error), stderr);
    }
    upstream_free(&upstream);
    return status;
}

int command_serve(int argc, char **argv)
{
    ServeFlags flags;
    Buffer error = {0};
    int status = EXIT_FINE;
    if (!serve_flags_parse(&flags, argc, argv, &error)) {
        notice("%s (see 'lockgate serve --help')", buffer_string(&error));
        status = EXIT_USAGE;
    } else if (flags.wants_help) {
        serve_flags_print_help(stdout);
    } else {
        status = serve(flags, &error);
    }
    buffer_free(&error);
    return status;
}
