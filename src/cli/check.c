#include "cli/check.h"

#include "cli/check_fit.h"
#include "cli/check_gaps.h"
#include "cli/commands.h"

#include <getopt.h>
#include <stdio.h>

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
    const char *path;
    const char *url;
    bool is_script;
} CheckOptions;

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
    int status = is_read ? check_print_notes(&check, options->path, options->is_script) : EXIT_FAILED;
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
