#include "cli/top.h"

#include "cli/commands.h"
#include "proxy/admin_client.h"
#include "top/view.h"

#include <errno.h>
#include <getopt.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DEFAULT_PATH "/run/lockgate/admin.sock"

static const char HELP[] =
    "Usage: lockgate top [--admin-socket FILE] [--once] [--json]\n\n"
    "Shows, every second, who waits for whom and for how long. Run it as the user that runs 'lockgate serve'.\n\n"
    "      --admin-socket FILE  as given to serve (LOCKGATE_ADMIN_SOCKET, or " DEFAULT_PATH ")\n"
    "      --once               print one view and exit\n"
    "      --json               print each view as one line of JSON\n"
    "  -h, --help               show this\n\n"
    "Examples:\n"
    "  lockgate top --admin-socket /tmp/lockgate.sock\n"
    "  lockgate top --once --json | jq '.waits[].holder.backend_pid'\n";

typedef struct {
    const char *path;
    bool is_once, is_json;
} TopOptions;

static void report_failure(const char *path, int failure)
{
    const char *advice = "";
    if (failure == ENOENT || failure == ECONNREFUSED)
        advice = "; give serve and top the same --admin-socket";
    else if (failure == EACCES)
        advice = "; run top as the user that runs serve";
    (void)fprintf(stderr, "lockgate top: cannot read %s: %s%s\n", path, strerror(failure), advice);
}

static void print_view(const TopOptions *options, const json_t *view)
{
    Buffer out = {0};
    struct winsize window = {0};
    if (options->is_json) {
        json_append_compact(&out, view, 0);
        buffer_append_char(&out, '\n');
    } else if (!options->is_once && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row > 1) {
        buffer_append_string(&out, "\033[H\033[2J");
        top_view_append(&out, view, window.ws_col, window.ws_row - 1U);
    } else {
        top_view_append(&out, view, SIZE_MAX, SIZE_MAX);
        buffer_append_string(&out, options->is_once ? "" : "\n");
    }
    (void)fputs(buffer_string(&out), stdout);
    buffer_free(&out);
}

static bool show(const TopOptions *options)
{
    Buffer answer = {0};
    int failure = admin_client_read(options->path, &answer);
    json_t *view = failure ? NULL : top_view_make(buffer_text(&answer));
    buffer_free(&answer);
    if (!view) {
        report_failure(options->path, failure ? failure : EPROTO);
        return false;
    }
    print_view(options, view);
    json_decref(view);
    return fflush(stdout) == 0;
}

static int refuse_usage(void)
{
    (void)fputs("lockgate top: write 'lockgate top [--admin-socket FILE] [--once] [--json]'\n", stderr);
    return EXIT_USAGE;
}

int command_top(int argc, char **argv)
{
    static const struct option flags[] = {{"admin-socket", required_argument, NULL, 's'},
                                          {"once", no_argument, NULL, 'o'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    const char *variable = getenv("LOCKGATE_ADMIN_SOCKET");
    TopOptions options = {.path = variable && *variable ? variable : DEFAULT_PATH};
    for (int flag; (flag = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        if (flag == 'h') {
            (void)fputs(HELP, stdout);
            return EXIT_FINE;
        }
        if (flag == ':' || flag == '?')
            return refuse_usage();
        options.path = flag == 's' ? optarg : options.path;
        options.is_once |= flag == 'o';
        options.is_json |= flag == 'j';
    }
    if (optind < argc)
        return refuse_usage();
    while (show(&options)) {
        if (options.is_once)
            return EXIT_FINE;
        sleep(1);
    }
    return EXIT_FAILED;
}
