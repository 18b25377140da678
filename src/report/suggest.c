#include "report/suggest.h"

#include "audit/clock.h"
#include "base/printable.h"
#include "base/utf8.h"
#include "config/rules_names.h"
#include "report/graph.h"
#include "report/number.h"

#include <ctype.h>

enum { LONGEST_QUOTE = 300, MOST_MISFITS = 100, LONGEST_IDENTIFIER = 63 * 4 };

static void put_comment_text(Buffer *out, const char *before, const char *text)
{
    Text shown = utf8_cut(text_of(text), LONGEST_QUOTE);
    buffer_append_string(out, before);
    printable_append(out, shown, PRINT_TERMINAL);
    buffer_append_string(out, shown.length < strlen(text) ? "..." : "");
}

static void put_comment_line(Buffer *out, const char *before, const char *text)
{
    if (!*text)
        return;
    put_comment_text(out, before, text);
    buffer_append_char(out, '\n');
}

/* Whether PostgreSQL could have such a name. */
static bool is_identifier(Text name)
{
    size_t characters = utf8_count_characters(name);
    return characters > 0 && characters <= RULES_LONGEST_NAME && utf8_is_valid(name);
}

/* Whether a rule can name it, and will match in another session too. */
static bool can_have_rules(const TableTotals *table)
{
    Text whole = text_of(table->name);
    const char *dot = strchr(table->name, '.');
    if (is_advisory_lock(whole) || strncmp(table->name, "pg_", 3) == 0)
        return false;
    size_t split = dot ? (size_t)(dot - table->name) : 0;
    return dot ? is_identifier(text_slice(whole, 0, split)) && is_identifier(text_from(whole, split + 1))
               : is_identifier(whole);
}

static void put_table_name(Buffer *out, const TableTotals *table)
{
    const char *dot = strchr(table->name, '.');
    char *schema = dot ? alloc_substring(table->name, (size_t)(dot - table->name)) : NULL;
    rules_append_name(out, schema, dot ? dot + 1 : table->name);
    free(schema);
}

static bool can_guard(const TableTotals *table, const OverwrittenColumn *column)
{
    for (const OverwrittenColumn *earlier = table->columns; earlier != column; earlier = earlier->next)
        if (is_identifier(text_of(earlier->name)) &&
            rules_hash_name(NULL, earlier->name) == rules_hash_name(NULL, column->name))
            return false;
    return is_identifier(text_of(column->name));
}

static bool has_guard(const TableTotals *table)
{
    for (const OverwrittenColumn *column = table->columns; column; column = column->next)
        if (can_guard(table, column))
            return true;
    return false;
}

static void put_guard(Buffer *out, const TableTotals *table)
{
    const char *before = "    guard: [";
    for (const OverwrittenColumn *column = table->columns; column; column = column->next)
        if (can_guard(table, column)) {
            buffer_append_string(out, before);
            rules_append_name(out, NULL, column->name);
            before = ", ";
        }
    double rate = table_conflict_rate(table);
    buffer_printf(out, "]\n    strategy: %s", rate > PESSIMISTIC_RATE ? "pessimistic" : "auto");
    if (rate >= 0)
        buffer_printf(out, "  # %.1f%% of %s overwrites met a change", rate * 100,
                      number_text(table->stale + table->version_conflicts + table->unchanged).text);
    buffer_append_char(out, '\n');
}

static void put_tables(Buffer *out, const Summary *summary)
{
    const char *heading =
        "\n# Columns that were read and then overwritten. Once they are guarded, an overwrite with no read\n"
        "# is refused (LG001): mark a deliberate one with /* lockgate:allow */.\ntables:\n";
    for (const TableTotals *table = keyed_first(summary->tables); table; table = keyed_next(table)) {
        if (!can_have_rules(table) || (!has_guard(table) && !table->is_append_only))
            continue;
        buffer_printf(out, "%s  ", heading);
        heading = "";
        put_table_name(out, table);
        buffer_append_string(out, ":\n");
        if (has_guard(table))
            put_guard(out, table);
        if (table->is_append_only)
            buffer_append_string(out, "    append_only: true\n");
    }
    if (*heading)
        buffer_append_string(out, "\n# No column was seen to be read and then overwritten.\n");
}

static void put_misfit(Buffer *out, const OrderEdge *edge)
{
    put_comment_text(out, "  # Does not fit: ", edge->from->name);
    if (edge->from == edge->to)
        put_comment_line(out, ", rows ", row_order_name(edge->rows));
    else
        put_comment_line(out, " before ", edge->to->name);
    for (const CodePath *path = edge->examples; path; path = path->next_example) {
        put_comment_line(out, "  #   first  ", path->related);
        put_comment_line(out, "  #   then   ", path->statement);
        put_comment_line(out, "  #   at     ", path->tags);
    }
}

static void put_lock_order(Buffer *out, const Summary *summary)
{
    OrderGraph graph = graph_build(summary);
    const char *heading =
        "\n# The order that most of the traffic keeps.\nlock_order:\n  on_violation: repair\n  tables:\n";
    FOR_EACH (table, graph.order, graph.table_count)
        if (can_have_rules(*table)) {
            buffer_printf(out, "%s    - ", heading);
            heading = "";
            put_table_name(out, *table);
            buffer_append_char(out, '\n');
        }
    size_t misfits = 0;
    FOR_EACH (cycle, graph.cycles, graph.cycle_count)
        if (cycle->edges[0]->from != cycle->edges[0]->to && misfits++ < MOST_MISFITS)
            put_misfit(out, cycle->edges[cycle->length - 1]);
    /* Listed tables are locked by ascending key, so descending rows do not fit even where they make no cycle. */
    for (const OrderEdge *edge = keyed_first(summary->edges); edge; edge = keyed_next(edge))
        if ((edge->rows == ROWS_DESCENDING || edge->rows == ROWS_UPGRADED) && misfits++ < MOST_MISFITS)
            put_misfit(out, edge);
    if (misfits > MOST_MISFITS)
        buffer_printf(out, "  # %zu more do not fit.\n", misfits - MOST_MISFITS);
    graph_free(&graph);
}

/* A `match` takes * as a wildcard, and a comma as a mistake, and trims blanks. None may widen an exception. */
static bool is_exact_pattern(const char *name, const char *special)
{
    size_t length = strlen(name);
    bool has_edge_blank = length && (isspace((unsigned char)name[0]) || isspace((unsigned char)name[length - 1]));
    return !has_edge_blank && !strpbrk(name, special) && length <= LONGEST_IDENTIFIER && utf8_is_valid(text_of(name));
}

static bool can_verify(const ClientTotals *client)
{
    return !client->without_read && *client->user && *client->database && is_exact_pattern(client->user, "*,") &&
           is_exact_pattern(client->database, "*,") && is_exact_pattern(client->application, "*");
}

static void put_match_part(Buffer *out, const char *before, const char *name)
{
    buffer_append_string(out, before);
    printable_append(out, text_of(name), PRINT_YAML);
}

static void put_clients(Buffer *out, const Summary *summary)
{
    const char *heading =
        "\n# These clients write outside a transaction, always after a read on the same connection. Such a\n"
        "# write is verified, and fails with 40001 if the value has changed. Remove a client\n"
        "# whose pool lends a connection for each statement: in a short log it can look the same.\nclients:\n";
    for (const ClientTotals *client = keyed_first(summary->clients); client; client = keyed_next(client))
        if (can_verify(client)) {
            buffer_append_string(out, heading);
            heading = "";
            put_match_part(out, "  - match: {user: ", client->user);
            put_match_part(out, ", database: ", client->database);
            put_match_part(out, ", application: ", client->application);
            buffer_printf(out, "}\n    outside_transaction: verify  # writes seen: %s\n",
                          number_text(client->with_read).text);
        }
    heading = "\n# These clients' overwrites of guarded columns will be refused (LG001) until they are in one\n"
              "# transaction with their read, or are relative (SET x = x - $1). Change them first.\n";
    for (const ClientTotals *client = keyed_first(summary->clients); client; client = keyed_next(client))
        if (!can_verify(client)) {
            buffer_append_string(out, heading);
            heading = "";
            put_comment_text(out, "#   user ", client->user);
            put_comment_text(out, ", database ", client->database);
            put_comment_text(out, *client->application ? ", application " : "", client->application);
            buffer_append_string(out, client->without_read ? ": writes often come with no read on their connection\n"
                                                           : ": no `match` can name this client alone\n");
        }
}

void suggest_write(const Summary *summary, Buffer *out)
{
    buffer_printf(out, "# Suggested by `lockgate audit suggest` from %s records", number_text(summary->records).text);
    if (summary->records)
        buffer_printf(out, ", %s to %s UTC", clock_format_short(summary->first_ms).text,
                      clock_format_short(summary->last_ms).text);
    buffer_append_string(out, ".\n# It knows only what was logged: merge it with the rules that you have, and run\n"
                              "# `lockgate check FILE --database URL`.\n");
    if (summary->left_out || summary->damaged_lines || summary->events[EVENT_DROPPED])
        buffer_append_string(out,
                             "# Some records were dropped, damaged or too many to keep, so it may be incomplete.\n");
    buffer_append_string(out, "mode: enforce\n");
    put_tables(out, summary);
    put_lock_order(out, summary);
    put_clients(out, summary);
}
