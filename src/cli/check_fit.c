#include "cli/check_fit.h"

#include "config/rules_clients.h"
#include "config/rules_file.h"
#include "config/rules_names.h"

/* Each search for a near name goes through every table, so only the first few missing ones get one. */
enum { MOST_SEARCHES = 50 };

/* One of the tables that a rule matches. */
typedef struct MatchedTable {
    const SchemaTable *table;
    struct MatchedTable *next;
} MatchedTable;

/* The table whose name is so near that the rule's may be a slip of the hand, or NULL. */
static const SchemaTable *find_near_table(const Schema *schema, const TableRule *rule)
{
    NearestName search = {.written = rule->name};
    const SchemaTable *nearest = NULL;
    FOR_EACH (table, schema->tables, schema->table_count) {
        if (!table->is_built_in)
            rules_offer_name(&search, table->name);
        if (search.nearest == table->name)
            nearest = table;
    }
    return rules_is_near(&search) ? nearest : NULL;
}

static void report_missing_table(RulesCheck *check, const TableRule *rule, bool searches)
{
    const SchemaTable *nearest = searches ? find_near_table(&check->schema, rule) : NULL;
    Buffer name = {0};
    Buffer advice = {0};
    rules_append_name(&name, rule->schema, rule->name);
    if (nearest) {
        buffer_append_string(&advice, "did you mean ");
        rules_append_name(&advice, rule->schema ? nearest->schema : NULL, nearest->name);
        buffer_append_char(&advice, '?');
    } else {
        buffer_append_string(&advice, "correct the name, or remove the rule");
    }
    check_note(check, NOTE_ERROR, rule->line, "the database %s has no table %s; %s", PQdb(check->schema.connection),
               buffer_string(&name), buffer_string(&advice));
    buffer_free(&name);
    buffer_free(&advice);
}

/* A name without a schema may also match tables that it was not meant for. So a column must be in one of them. */
static void check_column(RulesCheck *check, const TableRule *rule, const MatchedTable *matches, const char *name)
{
    NoteLevel level = NOTE_ERROR;
    for (const MatchedTable *match = matches; match; match = match->next)
        level = schema_column(match->table, name) ? NOTE_ADVICE : level;
    for (const MatchedTable *match = matches; match; match = match->next) {
        const SchemaTable *table = match->table;
        const SchemaColumn *column = schema_column(table, name);
        if (column && column->is_generated)
            check_note(check, NOTE_ADVICE, rule->line,
                       "%s.%s is generated, so no statement sets it; name the columns that it is computed from",
                       table->sql_name, column->sql_name);
        if (column)
            continue;
        NearestName search = {.written = name};
        for (size_t i = 0; i < table->column_count; i++)
            rules_offer_name(&search, table->columns[i].name);
        if (rules_is_near(&search))
            check_note(check, level, rule->line, "%s has no column %s; did you mean %s?", table->sql_name, name,
                       search.nearest);
        else
            check_note(check, level, rule->line, "%s has no column %s; %s", table->sql_name, name,
                       level == NOTE_ERROR ? "correct the name, or remove it"
                                           : "name a schema to leave this table out");
    }
}

static bool has_guarded_column(const TableRule *rule, const SchemaTable *table)
{
    for (size_t i = 0; i < rule->guard_count; i++)
        if (schema_column(table, rule->guard[i]))
            return true;
    return false;
}

static void check_rows(RulesCheck *check, const TableRule *rule, const SchemaTable *table)
{
    bool is_guarded = has_guarded_column(rule, table);
    if (table->kind == 'v')
        check_note(check, NOTE_ADVICE, rule->line,
                   "%s is a view, so the rule misses statements on the table underneath; name that table, and the "
                   "rule follows it through its views",
                   table->sql_name);
    else if (table->kind == 'm' || table->kind == 'f')
        check_note(check, is_guarded ? NOTE_ERROR : NOTE_ADVICE, rule->line,
                   "%s is a %s, and has no rows to lock; name the table that it takes them from", table->sql_name,
                   table->kind == 'm' ? "materialized view" : "foreign table");
    else if (is_guarded && !table->has_key)
        check_note(check, NOTE_ERROR, rule->line,
                   "%s has no usable key, so its rows cannot be locked or verified; add a primary key, or a unique "
                   "index on plain columns with no WHERE",
                   table->sql_name);
    else if ((is_guarded || rule->rank) && !table->has_primary_key)
        check_note(check, NOTE_ADVICE, rule->line, "%s has no primary key to order its rows by; add one",
                   table->sql_name);
}

static bool is_merged(const Rules *rules, const SchemaTable *table)
{
    for (const TableRule *rule = NULL; (rule = rules_next_for_table(rules, table->schema, table->name, rule));) {
        if (rule->strategy)
            return rule->strategy == STRATEGY_MERGE;
    }
    return rules->strategy == STRATEGY_MERGE;
}

/* The strategy may come from another entry than the guard. What the top level has reported is not said again. */
static void check_merge(RulesCheck *check, const Rules *rules, const TableRule *rule, const SchemaTable *table)
{
    if (!is_merged(rules, table) || (!rules_has_own_table(rules, rule) && is_merged(check->rules, table)))
        return;
    FOR_EACH (name, rule->guard, rule->guard_count) {
        const SchemaColumn *column = schema_column(table, *name);
        if (column && !column->is_exact_number)
            check_note(check, NOTE_ERROR, rule->line,
                       "%s.%s is no integer or numeric, so it cannot be merged; give the table another strategy",
                       table->sql_name, column->sql_name);
    }
}

/* Of a client's rules, only the tables that it adds. */
static void check_tables(RulesCheck *check, const Rules *rules)
{
    MatchedTable **matches = ARENA_NEW(&check->arena, MatchedTable *, rules->table_count);
    for (size_t i = check->schema.table_count; i-- > 0;) {
        const SchemaTable *table = &check->schema.tables[i];
        for (const TableRule *rule = NULL; (rule = rules_next_for_table(rules, table->schema, table->name, rule));) {
            check_merge(check, rules, rule, table);
            if (!rules_has_own_table(rules, rule))
                continue;
            MatchedTable *match = ARENA_NEW(&check->arena, MatchedTable, 1);
            match->table = table;
            LL_PREPEND(matches[rule - rules->tables], match);
        }
    }
    size_t missing = 0;
    for (size_t i = 0; i < rules->table_count; i++) {
        const TableRule *rule = &rules->tables[i];
        if (!matches[i])
            report_missing_table(check, rule, missing++ < MOST_SEARCHES);
        for (size_t column = 0; column < rule->guard_count; column++)
            check_column(check, rule, matches[i], rule->guard[column]);
        FOR_EACH (column, rule->serialize_by.columns, rule->serialize_by.count)
            check_column(check, rule, matches[i], *column);
        FOR_EACH (ignored, rule->ignore.names, rule->ignore.count)
            check_column(check, rule, matches[i], *ignored);
        if (rule->version)
            check_column(check, rule, matches[i], rule->version);
        for (const MatchedTable *match = matches[i]; match; match = match->next)
            check_rows(check, rule, match->table);
    }
}

void check_fit(RulesCheck *check)
{
    check_tables(check, check->rules);
    const Buffer *clients = &((const RulesFile *)check->rules)->clients;
    FOR_EACH (client, BUFFER_ITEMS(clients, ClientRule), BUFFER_COUNT(clients, ClientRule)) {
        if (client->rules && rules_patterns_match(&client->database, PQdb(check->schema.connection)))
            check_tables(check, client->rules);
    }
}

static void check_patterns(RulesCheck *check, int line, const Patterns *patterns, const PGresult *names)
{
    for (size_t i = 0; i < patterns->count; i++) {
        bool is_found = false;
        for (int row = 0; row < PQntuples(names) && !is_found; row++)
            is_found = rules_pattern_matches(patterns->patterns[i], PQgetvalue(names, row, 0));
        if (!is_found)
            check_note(check, NOTE_ADVICE, line, "this server has no %s that matches %s", PQfname(names, 0),
                       patterns->patterns[i]);
    }
}

bool check_clients(RulesCheck *check)
{
    const Buffer *clients = &((const RulesFile *)check->rules)->clients;
    PGconn *connection = check->schema.connection;
    PGresult *users = database_query(connection, "SELECT rolname AS user FROM pg_roles WHERE rolcanlogin", NULL);
    PGresult *databases =
        users ? database_query(connection, "SELECT datname AS database FROM pg_database", NULL) : NULL;
    if (!databases) {
        PQclear(users);
        return false;
    }
    FOR_EACH (client, BUFFER_ITEMS(clients, ClientRule), BUFFER_COUNT(clients, ClientRule)) {
        check_patterns(check, client->line, &client->user, users);
        check_patterns(check, client->line, &client->database, databases);
    }
    PQclear(users);
    PQclear(databases);
    return true;
}
