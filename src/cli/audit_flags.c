#include "cli/audit_flags.h"

#include "audit/clock.h"
#include "cli/commands.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_TOP = 20, SHORTEST_HEAD = 12 };

static const char overview[] = "Usage: lockgate audit COMMAND [FLAGS] FILE...\n\n"
                               "Reads audit logs.\n\n"
                               "  show     print records, with filters\n"
                               "  report   the worst code paths, conflict rates and lock-order cycles\n"
                               "  suggest  print the rules file that the traffic calls for\n"
                               "  verify   check that no record was edited, removed, added or moved\n\n"
                               "Run 'lockgate audit COMMAND --help' for its flags.\n";

static const char filter_help[] =
    "  --since TIME, --until TIME  2027-01-02, 2027-01-02T08:30Z (UTC unless it says), or an age: 15min, 2h, 7d\n"
    "                              a date alone includes that whole day\n"
    "  --rule NAME, --action NAME, --table NAME, --user NAME, --database NAME, --application NAME, --session N\n"
    "                              only such records; repeat a flag for alternatives\n";

static const char time_advice[] = "write a time as 2027-01-02, 2027-01-02T08:30Z, or an age such as 15min, 2h or 7d";

static const char file_help[] =
    "\nName the files in any order. They may be compressed with gzip; - is standard input.\n";

static const struct {
    const char *name, *about, *flags, *examples;
} commands[AUDIT_COMMANDS] = {
    [AUDIT_SHOW] = {"show", "Prints records, one a line.",
                    "  --format text|json|csv      (or --json, --csv)\n"
                    "  -f, --follow                wait for more, through rotations\n",
                    "  lockgate audit show --action refused --since 1h audit.jsonl\n"
                    "  lockgate audit show --table accounts --csv audit.jsonl* > accounts.csv\n"},
    [AUDIT_REPORT] =
        {"report",
         "Lists the worst code paths with their fixes, conflict rates, lock-order cycles, long or\n"
         "abandoned transactions, and rule changes. It checks the hash chain as it reads.",
         "  --html FILE                 write one self-contained page instead; - for standard output\n"
         "  --json                      print one JSON object instead, for programs\n"
         "  --top N                     entries in each list (20; with --json, all)\n"
         "  --audit-key FILE, --head HASH, --partial\n"
         "                              as for verify; with a key or a head, a broken chain is a failure\n",
         "  lockgate audit report audit.jsonl*\n"
         "  lockgate audit report --since 7d --html week.html audit.jsonl*\n"},
    [AUDIT_SUGGEST] =
        {"suggest",
         "Prints a rules file: what to guard or serialize, a lock order, and the exceptions that the traffic needs.\n"
         "What would still be refused comes first.",
         "  --rules FILE                start from these rules, and add to them\n"
         "  --observe                   write mode: observe, to try the result first\n",
         "  lockgate audit suggest --rules rules.yaml audit.jsonl* > suggested.yaml\n"
         "  lockgate audit suggest --database shop audit.jsonl > shop.yaml\n"},
    [AUDIT_VERIFY] =
        {"verify", "Checks the hash chain of one instance's log, and names each line where it breaks.",
         "  --audit-key FILE  the key that `serve` signed with; repeat it if the key has changed\n"
         "  --head HASH       a hash that lockgate published earlier, which must be there: finds a cut end\n"
         "  --partial         the first record need not be the first of a file\n",
         "  lockgate audit verify audit.jsonl*\n"
         "  lockgate audit verify --audit-key audit.key --head 9b7f1fb352e681bc audit.jsonl*\n"},
};

/* A filter's code is its field. */
enum {
    FLAG_SINCE = 256,
    FLAG_UNTIL,
    FLAG_FORMAT,
    FLAG_JSON,
    FLAG_CSV,
    FLAG_HTML,
    FLAG_TOP,
    FLAG_KEY,
    FLAG_HEAD,
    FLAG_PARTIAL,
    FLAG_RULES,
    FLAG_OBSERVE
};

enum { SHOW = 1 << AUDIT_SHOW, REPORT = 1 << AUDIT_REPORT, SUGGEST = 1 << AUDIT_SUGGEST, VERIFY = 1 << AUDIT_VERIFY };
enum { FILTERED = SHOW | REPORT | SUGGEST };

static const struct {
    const char *name;
    int has_value, code, commands;
} known_flags[] = {
    {"help", no_argument, 'h', FILTERED | VERIFY},
    {"since", required_argument, FLAG_SINCE, FILTERED},
    {"until", required_argument, FLAG_UNTIL, FILTERED},
    {"rule", required_argument, FIELD_RULE, FILTERED},
    {"action", required_argument, FIELD_ACTION, FILTERED},
    {"table", required_argument, FIELD_TABLE, FILTERED},
    {"user", required_argument, FIELD_USER, FILTERED},
    {"database", required_argument, FIELD_DATABASE, FILTERED},
    {"application", required_argument, FIELD_APPLICATION, FILTERED},
    {"session", required_argument, FIELD_SESSION, FILTERED},
    {"format", required_argument, FLAG_FORMAT, SHOW},
    {"json", no_argument, FLAG_JSON, SHOW | REPORT},
    {"csv", no_argument, FLAG_CSV, SHOW},
    {"follow", no_argument, 'f', SHOW},
    {"html", required_argument, FLAG_HTML, REPORT},
    {"top", required_argument, FLAG_TOP, REPORT},
    {"rules", required_argument, FLAG_RULES, SUGGEST},
    {"observe", no_argument, FLAG_OBSERVE, SUGGEST},
    {"audit-key", required_argument, FLAG_KEY, REPORT | VERIFY},
    {"head", required_argument, FLAG_HEAD, REPORT | VERIFY},
    {"partial", no_argument, FLAG_PARTIAL, REPORT | VERIFY},
};

static void print_help(AuditCommand command)
{
    (void)printf("Usage: lockgate audit %s [FLAGS] FILE...\n\n%s\n\n%s%s%s\nExamples:\n%s", commands[command].name,
                 commands[command].about, commands[command].flags, command == AUDIT_VERIFY ? "" : filter_help,
                 file_help, commands[command].examples);
}

static const char *set_format(AuditFlags *flags, const char *name)
{
    static const char *const names[] = {[SHOW_TEXT] = "text", [SHOW_JSON] = "json", [SHOW_CSV] = "csv"};
    for (flags->format = 0; flags->format < COUNT_OF(names); flags->format++)
        if (strcmp(name, names[flags->format]) == 0)
            return NULL;
    return "the formats are text, json and csv";
}

static bool consists_of(const char *value, const char *characters)
{
    return *value && !value[strspn(value, characters)];
}

/* Gives what is wrong with the value, or NULL. */
static const char *set_flag(AuditFlags *flags, int code, char *value)
{
    switch (code) {
    case FLAG_SINCE:
        return filter_set_since(&flags->filter, value, clock_wall_ms()) ? NULL : time_advice;
    case FLAG_UNTIL:
        return filter_set_until(&flags->filter, value, clock_wall_ms()) ? NULL : time_advice;
    case FLAG_FORMAT:
        return set_format(flags, value);
    case FLAG_JSON:
    case FLAG_CSV:
        flags->format = code == FLAG_JSON ? SHOW_JSON : SHOW_CSV;
        return NULL;
    case 'f':
        flags->follows = true;
        return NULL;
    case FLAG_RULES:
        flags->rules_path = value;
        return NULL;
    case FLAG_OBSERVE:
        flags->observes = true;
        return NULL;
    case FLAG_HTML:
        flags->html_path = value;
        return NULL;
    case FLAG_TOP:
        flags->top = consists_of(value, "0123456789") ? strtoul(value, NULL, 10) : 0;
        return flags->top ? NULL : "give a number from 1 up";
    case FLAG_KEY:
        if (flags->verify.key_count == AUDIT_MOST_KEYS)
            return "at most 32 keys can be given";
        flags->key_paths[flags->verify.key_count++] = value;
        return NULL;
    case FLAG_HEAD:
        flags->verify.head = value;
        if (consists_of(value, "0123456789abcdefABCDEF") && strlen(value) >= SHORTEST_HEAD &&
            strlen(value) <= AUDIT_HASH_LENGTH)
            return NULL;
        return "give a record's hash, or at least its first 12 digits";
    case FLAG_PARTIAL:
        flags->verify.may_start_late = true;
        return NULL;
    default:
        if (code == FIELD_DATABASE && strstr(value, "://"))
            return "here it takes a database's name, not a URL";
        return filter_add(&flags->filter, (RecordField)code, text_of(value));
    }
}

static void print_choices(int code)
{
    if (code == FIELD_RULE) {
        for (Rule rule = 0; rule < RULE_COUNT; rule++)
            (void)fprintf(stderr, "  %s\n", rule_name(rule));
        for (EventKind kind = 0; kind < EVENT_COUNT; kind++)
            (void)fprintf(stderr, "  %s\n", event_name(kind));
    } else if (code == FIELD_ACTION) {
        for (Action action = 0; action < ACTION_COUNT; action++)
            (void)fprintf(stderr, "  %s\n", action_name(action));
    }
}

/* argv[0] is the command's name. */
static bool parse_command(int argc, char **argv, AuditFlags *flags, int *status)
{
    struct option options[COUNT_OF(known_flags) + 1] = {0};
    size_t count = 0;
    FOR_EACH (flag, known_flags, COUNT_OF(known_flags))
        if (flag->commands & 1 << flags->command)
            options[count++] = (struct option){flag->name, flag->has_value, NULL, flag->code};
    const char *name = commands[flags->command].name, *letters = flags->command == AUDIT_SHOW ? ":hf" : ":h";
    optind = 0;
    for (int code, found = 0; (code = getopt_long(argc, argv, letters, options, &found)) != -1;) {
        if (code == 'h') {
            print_help(flags->command);
            *status = EXIT_FINE;
            return false;
        }
        if (code == '?' || code == ':') {
            (void)fprintf(stderr, "lockgate audit %s: %s %s; see 'lockgate audit %s --help'\n", name,
                          code == ':' ? "a value is missing after" : "it has no flag", argv[optind - 1], name);
            return false;
        }
        const char *fault = set_flag(flags, code, optarg);
        if (fault) {
            (void)fprintf(stderr, "lockgate audit %s: --%s: %s\n", name, options[found].name, fault);
            print_choices(code);
            return false;
        }
    }
    if (flags->html_path && flags->format == SHOW_JSON) {
        (void)fprintf(stderr, "lockgate audit %s: give --html or --json, not both\n", name);
        return false;
    }
    if (!flags->top)
        flags->top = flags->format == SHOW_JSON ? SIZE_MAX : DEFAULT_TOP;
    flags->verify.is_lenient = flags->command == AUDIT_REPORT;
    flags->files = argv + optind;
    flags->file_count = (size_t)(argc - optind);
    if (!flags->file_count)
        (void)fprintf(stderr, "lockgate audit %s: name the log's files, or - for standard input\n", name);
    return flags->file_count > 0;
}

bool audit_flags_parse(int argc, char **argv, AuditFlags *flags, int *status)
{
    *flags = (AuditFlags){.verify.key_paths = flags->key_paths};
    *status = EXIT_USAGE;
    if (argc < 2) {
        (void)fputs(overview, stderr);
        return false;
    }
    for (; flags->command < AUDIT_COMMANDS; flags->command++)
        if (strcmp(argv[1], commands[flags->command].name) == 0)
            return parse_command(argc - 1, argv + 1, flags, status);
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        *status = EXIT_FINE;
    else
        (void)fprintf(stderr, "lockgate audit: there is no command '%s'\n\n", argv[1]);
    (void)fputs(overview, *status == EXIT_FINE ? stdout : stderr);
    return false;
}
