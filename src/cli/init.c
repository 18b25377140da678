#include "cli/init.h"

#include "cli/commands.h"
#include "cli/database.h"
#include "cli/init_guess.h"
#include "config/rules_names.h"

#include <getopt.h>
#include <stdio.h>

static const char HELP[] =
    "Usage: lockgate init [--database URL]\n\n"
    "Reads the schema and prints commented starter rules, in observe mode: likely balances, stocks and quotas,\n"
    "version columns, ledger tables, and a lock order that follows the foreign keys. It changes nothing.\n\n"
    "  -d, --database URL  the database to read; any role will do\n"
    "  -h, --help          show this\n\n" DATABASE_HELP "\n"
    "Examples:\n"
    "  lockgate init --database postgresql://app@localhost/shop > rules.yaml\n"
    "  PGDATABASE=shop lockgate init > rules.yaml\n";

static const char OPENING[] =
    "# Starter rules from `lockgate init`. They are guesses from names and foreign keys, so read each one.\n"
    "# Hold your edits against the schema with: lockgate check THIS_FILE --database URL\n\n"
    "# observe changes nothing, and only writes the audit log. Switch to enforce when `lockgate audit report`\n"
    "# shows nothing that you want to let through.\n"
    "mode: observe\n\n"
    "# Django, Rails and PHP keep one connection for a request, so their writes outside a transaction can be\n"
    "# verified instead of refused. Leave this off if any client's pool lends a connection for each statement.\n"
    "# outside_transaction: verify\n\n"
    "# guard: an overwrite of these columns must rest on a locked read. Other number columns are watched anyway.\n"
    "# version: a write to a guarded column must also change this column.\n"
    "# append_only: no UPDATE, DELETE or TRUNCATE.\n"
    "tables:\n";

static const char ORDER_OPENING[] =
    "\n# A transaction locks these tables from the top down. Each stands above the tables that refer to it.\n"
    "lock_order:\n"
    "  tables:\n";

static const char CLOSING[] = "\n# Exempt the roles that run migrations and restores before you enforce.\n"
                              "# clients:\n"
                              "#   - match: {user: [migrator]}\n"
                              "#     mode: observe\n";

typedef enum { UNPLACED, PLACING, PLACED } Placement;

typedef struct {
    bool is_ordered;
    Placement placement;
} VisitState;

/* How many relations a name would match. */
typedef struct {
    uint64_t key;
    size_t count;
    UT_hash_handle hh;
} NameCount;

typedef struct {
    Schema schema;
    VisitState *progress; /* of each table */
    NameCount *names;
    Buffer out;
} Starter;

static NameCount *name_count(Starter *starter, const char *schema, const char *name)
{
    uint64_t key = rules_hash_name(schema, name);
    NameCount *entry = NULL;
    HASH_FIND(hh, starter->names, &key, sizeof key, entry);
    if (!entry) {
        entry = ARENA_NEW(&starter->schema.arena, NameCount, 1);
        entry->key = key;
        HASH_ADD(hh, starter->names, key, sizeof key, entry);
    }
    return entry;
}

static VisitState *progress_of(Starter *starter, const SchemaTable *table)
{
    return &starter->progress[table - starter->schema.tables];
}

/* Partitions and children follow their parent's rules. */
static bool is_candidate(const SchemaTable *table)
{
    return (table->kind == 'r' || table->kind == 'p') && !table->parent && !table->is_built_in;
}

/* Rules cannot tell apart two names that differ only in letter case. */
static bool has_twin(Starter *starter, const SchemaTable *table)
{
    return name_count(starter, table->schema, table->name)->count > 1;
}

static void write_name(Starter *starter, const SchemaTable *table)
{
    bool is_shared = name_count(starter, NULL, table->name)->count > 1;
    rules_append_name(&starter->out, is_shared ? table->schema : NULL, table->name);
}

static void write_remark(Starter *starter, const SchemaTable *table, const char *remark)
{
    buffer_append_string(&starter->out, "  # ");
    write_name(starter, table);
    buffer_printf(&starter->out, " %s\n", remark);
}

/* Gives what the first one looks like, or NULL if there are none. */
static const char *list_counters(const SchemaTable *table, Buffer *list)
{
    const char *first = NULL;
    for (size_t i = 0; i < table->column_count; i++) {
        const SchemaColumn *column = &table->columns[i];
        const char *guess = guess_counter(table, column);
        if (!guess || schema_column(table, column->name) != column)
            continue;
        buffer_append_string(list, first ? ", " : "");
        rules_append_name(list, NULL, column->name);
        first = first ? first : guess;
    }
    return first;
}

static void write_table(Starter *starter, const SchemaTable *table)
{
    Buffer *out = &starter->out;
    Buffer counters = {0};
    const char *guess = list_counters(table, &counters);
    const SchemaColumn *version = guess_version(table);
    bool is_ledger = guess_is_ledger(table);
    if (!guess && !is_ledger) {
        if (version)
            write_remark(starter, table, "has a version column: name the columns to guard, and set `version`.");
        else if (guess_is_history(table))
            write_remark(starter, table, "looks like a log: set `append_only` if nothing ever deletes from it.");
    } else if (has_twin(starter, table)) {
        write_remark(starter, table, "is left out: another table's name differs from it only in letter case.");
    } else if (!is_ledger && !table->has_key) {
        write_remark(starter, table, "has a column to guard, but no primary or unique key to know its rows by.");
    } else {
        buffer_append_string(out, "  ");
        write_name(starter, table);
        if (is_ledger)
            buffer_append_string(out, ":\n    append_only: true  # looks like a ledger\n");
        else
            buffer_printf(out, ":\n    guard: [%s]  # looks like %s\n", buffer_string(&counters), guess);
        if (version && !is_ledger) {
            buffer_append_string(out, "    version: ");
            rules_append_name(out, NULL, version->name);
            buffer_append_string(out, "  # remove this unless every write raises it\n");
        }
        progress_of(starter, table)->is_ordered |= !is_ledger;
    }
    buffer_free(&counters);
}

/* Writes the tables that this one refers to, and then this one. */
static void place(Starter *starter, const SchemaTable *table)
{
    VisitState *progress = progress_of(starter, table);
    if (progress->placement != UNPLACED)
        return;
    progress->placement = PLACING;
    bool closes_cycle = false;
    FOR_EACH (referenced, BUFFER_ITEMS(&table->referenced, SchemaTable *),
              BUFFER_COUNT(&table->referenced, SchemaTable *)) {
        closes_cycle |= progress_of(starter, *referenced)->placement == PLACING;
        place(starter, *referenced);
    }
    progress->placement = PLACED;
    if (!is_candidate(table) || has_twin(starter, table))
        return;
    buffer_append_string(&starter->out, "    - ");
    write_name(starter, table);
    buffer_append_string(&starter->out,
                         closes_cycle ? "  # its foreign keys form a cycle: place it as your code locks it\n" : "\n");
}

static void write_rules(Starter *starter)
{
    Schema *schema = &starter->schema;
    starter->progress = ARENA_NEW(&schema->arena, VisitState, schema->table_count);
    FOR_EACH (table, schema->tables, schema->table_count) {
        name_count(starter, NULL, table->name)->count++;
        name_count(starter, table->schema, table->name)->count++;
    }
    buffer_append_string(&starter->out, OPENING);
    size_t length_before = starter->out.length;
    FOR_EACH (table, schema->tables, schema->table_count)
        if (is_candidate(table))
            write_table(starter, table);
    if (starter->out.length == length_before)
        buffer_append_string(&starter->out, "  # No name here suggests a rule. One looks like this:\n"
                                            "  # accounts: {guard: [balance]}\n");
    buffer_append_string(&starter->out, ORDER_OPENING);
    FOR_EACH (table, schema->tables, schema->table_count)
        if (is_candidate(table) && (progress_of(starter, table)->is_ordered || table->referenced.length))
            place(starter, table);
    buffer_append_string(&starter->out, CLOSING);
}

static int print_starter_rules(const char *url)
{
    Starter starter = {0};
    bool is_read = schema_read(&starter.schema, url);
    if (is_read)
        write_rules(&starter);
    bool is_written = is_read && !starter.out.failed;
    if (is_read)
        (void)fputs(is_written ? buffer_string(&starter.out) : "lockgate: out of memory\n",
                    is_written ? stdout : stderr);
    HASH_CLEAR(hh, starter.names);
    buffer_free(&starter.out);
    schema_free(&starter.schema);
    return is_written ? EXIT_FINE : EXIT_FAILED;
}

int command_init(int argc, char **argv)
{
    const char *url = NULL;
    int status = EXIT_FINE;
    if (!database_read_flags(argc, argv, HELP, &url, &status))
        return status;
    if (optind < argc) {
        (void)fputs("lockgate init: it takes no arguments; write 'lockgate init --database URL > rules.yaml'\n",
                    stderr);
        return EXIT_USAGE;
    }
    return print_starter_rules(url);
}
