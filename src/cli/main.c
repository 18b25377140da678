/* Finds the command and runs it. */
#include "base/buffer.h"
#include "cli/audit.h"
#include "cli/check.h"
#include "cli/commands.h"
#include "cli/demo.h"
#include "cli/init.h"
#include "cli/run.h"
#include "cli/serve.h"
#include "cli/top.h"
#include "sql/script.h"

#include <stdio.h>

typedef struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} Command;

static int command_help(int argc, char **argv);

static const Command commands[] = {
    {"serve", command_serve, "run the proxy"},
    {"demo", command_demo, "race ten buyers for a stock of ten, directly and through lockgate"},
    {"top", command_top, "show, live, who waits for whom"},
    {"audit", command_audit, "read the audit log: show, report, suggest, verify"},
    {"run", command_run, "run a test suite through the proxy, and fail on a new unsafe pattern"},
    {"init", command_init, "print starter rules from a schema"},
    {"check", command_check, "check a rules file, and hold it against a schema"},
    {"explain", command_explain, "say what each statement of a script would get, and why"},
    {"help", command_help, "show a command's flags and examples"},
};

static void print_usage(FILE *out)
{
    fputs("lockgate is a PostgreSQL proxy that stops lost updates and enforces lock order.\n\n"
          "Usage: lockgate COMMAND [FLAGS]\n"
          "       lockgate --version\n\n"
          "Commands:\n",
          out);
    FOR_EACH (command, commands, COUNT_OF(commands))
        fprintf(out, "  %-9s %s\n", command->name, command->summary);
    fputs("\nRun 'lockgate help COMMAND' for more.\n"
          "Exit status: 0 fine, 1 a failure, 2 wrong usage or a bad rules file.\n",
          out);
}

static int run_command(int argc, char **argv)
{
    FOR_EACH (command, commands, COUNT_OF(commands)) {
        if (strcmp(command->name, argv[0]) == 0)
            return command->run(argc, argv);
    }
    fprintf(stderr, "lockgate: there is no command '%s'; 'lockgate --help' lists them\n", argv[0]);
    return EXIT_USAGE;
}

static bool is_help_flag(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

/* `help audit report` runs `audit report --help`. */
static int command_help(int argc, char **argv)
{
    if (argc == 1 || is_help_flag(argv[1])) {
        print_usage(stdout);
        return EXIT_FINE;
    }
    char flag[] = "--help";
    char *words[] = {argv[1], argc > 2 ? argv[2] : flag, argc > 2 ? flag : NULL, NULL};
    return run_command(argc > 2 ? 3 : 2, words);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (is_help_flag(argv[1]))
        return command_help(argc - 1, argv + 1);
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
        printf("lockgate %s (PostgreSQL %s grammar)\n", LOCKGATE_VERSION, sql_grammar_version());
        return EXIT_FINE;
    }
    return run_command(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_FINE) {
        fputs("lockgate: could not write to standard output\n", stderr);
        return EXIT_FAILED;
    }
    return status;
}
