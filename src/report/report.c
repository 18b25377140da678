#include "report/report.h"

#include "audit/clock.h"
#include "report/advice.h"
#include "report/number.h"
#include "report/shorten.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

enum { EXAMPLES_SHOWN = 2 };

typedef struct {
    const Summary *summary;
    const Page *page;
    size_t top;
    Buffer *out;
    OrderGraph graph;
    bool names_databases; /* there are several */
    Arena strings;
} Report;

/* Lasts until the next part of the report. */
PRINTF_LIKE(2, 3) static const char *phrase(Report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_printf_list(&report->strings, format, arguments);
    va_end(arguments);
    return text;
}

static const char *number(Report *report, uint64_t value)
{
    return arena_string(&report->strings, number_text(value).text);
}

/* `list` with one more part, if that is not empty. */
static const char *joined(Report *report, const char *list, const char *label, const char *part)
{
    return *part ? phrase(report, "%s%s%s%s", list, *list ? ", " : "", label, part) : list;
}

static void item(Report *report, ItemKind kind, const char *label, const char *text)
{
    if (*text)
        report->page->item(report->out, kind, label, text);
}

static void statement_item(Report *report, const char *label, const char *statement, const CodePath *path)
{
    Buffer shortened = {0};
    shorten_lists(&shortened, statement, path->column_names, path->column_count);
    item(report, ITEM_SQL, label, buffer_string(&shortened));
    report->out->failed |= shortened.failed;
    buffer_free(&shortened);
}

static void say_rest(Report *report, size_t count)
{
    if (count > report->top)
        report->page->paragraph(report->out, HARM_NONE,
                                phrase(report, "%s more; --top N shows them.", number(report, count - report->top)));
}

static void warn(Report *report, uint64_t count, const char *text)
{
    if (count)
        report->page->paragraph(report->out, HARM_FAILED, phrase(report, "%s: %s.", text, number(report, count)));
}

static void write_overview(Report *report)
{
    const Summary *summary = report->summary;
    uint64_t findings = 0, refused = 0;
    for (Rule rule = 0; rule < RULE_COUNT; rule++) {
        findings += summary_count(summary, rule);
        refused += summary->findings[rule][ACTION_REFUSED];
    }
    report->page->begin(report->out, "lockgate audit report",
                        !summary->records ? "No records."
                                          : phrase(report, "%s to %s UTC: %s findings in %s records",
                                                   clock_format_short(summary->first_ms).text,
                                                   clock_format_short(summary->last_ms).text, number(report, findings),
                                                   number(report, summary->records)));
    const Figure figures[] = {
        {"stale writes let through", summary->findings[RULE_STALE_WRITE][ACTION_OBSERVED], HARM_LOST},
        {"statements refused", refused, HARM_FAILED},
        {"lock-order cycles", report->graph.cycle_count, HARM_LOST},
        {"deadlocks, lock timeouts", summary_count(summary, RULE_DEADLOCK) + summary_count(summary, RULE_LOCK_TIMEOUT),
         HARM_FAILED},
        {"long or abandoned",
         summary_count(summary, RULE_LONG_TRANSACTION) + summary_count(summary, RULE_ABANDONED_TRANSACTION),
         HARM_FAILED},
    };
    report->page->figures(report->out, figures, COUNT_OF(figures));
    warn(report, summary->events[EVENT_DROPPED], "Records that lockgate dropped because it could not write the log");
    warn(report, summary->events[EVENT_TORN], "Lines torn by a crash");
    warn(report, summary->damaged_lines, "Damaged lines, which are not counted here");
    warn(report, summary->failed_reloads, "Reloads that failed, and left the old rules in force");
    warn(
        report, summary->left_out,
        "Too many distinct statements; narrow the report with --since or --table. Records that are only in the totals");
    if (report->page->timeline)
        report->page->timeline(report->out, &summary->timeline);
}

static int compare_counts(uint64_t left, uint64_t right)
{
    return left > right ? -1 : left < right;
}

static int compare_paths(const void *left_item, const void *right_item)
{
    const CodePath *left = *(const CodePath *const *)left_item, *right = *(const CodePath *const *)right_item;
    int order = compare_counts(left->harm, right->harm);
    order = order ? order : compare_counts(left->harm_count, right->harm_count);
    order = order ? order : compare_counts(left->count, right->count);
    return order ? order : compare_counts(left->keyed.key, right->keyed.key);
}

static const char *place_of_read(const CodePath *path)
{
    if (path->reads & 1U << READ_POOLED)
        return "often on another connection of a pool";
    if (path->reads & 1U << READ_NONE)
        return "not on this connection";
    return path->reads & 1U << READ_EARLIER ? "outside the write's transaction" : "";
}

static void write_path(Report *report, const CodePath *path, size_t rank)
{
    FindingKind advice = advise_path(path);
    const char *verdict = "";
    for (int harm = HARM_LOST; harm >= HARM_NONE; harm--)
        for (const PathOutcome *outcome = path->outcomes; outcome; outcome = outcome->next)
            if (outcome->harm == (Harm)harm)
                verdict = phrase(report, "%s%s%s %s", verdict, *verdict ? "; " : "", number(report, outcome->count),
                                 describe_outcome(outcome));
    const char *columns = *path->columns ? phrase(report, " (%s)", path->columns) : "";
    report->page->begin_card(
        report->out, path->harm,
        phrase(report, "%zu. %s%s%s%s", rank, advice.title, *path->table ? " on " : "", path->table, columns), verdict);
    statement_item(report, advice.related_label, path->related, path);
    if (path->related_tags != path->tags)
        item(report, ITEM_TEXT, "at", path->related_tags);
    statement_item(report, advice.statement_label, path->statement, path);
    item(report, ITEM_TEXT, "at", path->tags);
    item(report, ITEM_TEXT, "read was", place_of_read(path));
    const char *client = joined(report, joined(report, "", "user ", path->user), "database ", path->database);
    item(report, ITEM_TEXT, "client", joined(report, client, "application ", path->application));
    item(report, ITEM_TEXT, "seen",
         phrase(report, "%s to %s", clock_format_short(path->first_ms).text, clock_format_short(path->last_ms).text));
    if (path->longest_ms)
        item(report, ITEM_TEXT, "longest", phrase(report, "%s ms", number(report, path->longest_ms)));
    if (path->rule != RULE_UNLOCKED_WRITE)
        item(report, ITEM_TEXT, "detail", path->detail);
    item(report, ITEM_FIX, "fix", advice.fix);
    report->page->end_card(report->out);
    arena_clear(&report->strings);
}

static void write_paths(Report *report, const char *heading, bool wants_transactions)
{
    Buffer list = {0};
    for (const CodePath *path = keyed_first(report->summary->paths); path; path = keyed_next(path)) {
        bool is_transaction = rule_kind(path->rule)->topic == TOPIC_TRANSACTION;
        if (path->rule != RULE_ORDER_SEEN && is_transaction == wants_transactions)
            buffer_append(&list, &path, sizeof(const CodePath *));
    }
    const CodePath **paths = BUFFER_ITEMS(&list, const CodePath *);
    size_t count = BUFFER_COUNT(&list, const CodePath *);
    report->page->heading(report->out, heading);
    if (count)
        qsort(paths, count, sizeof(const CodePath *), compare_paths);
    else
        report->page->paragraph(report->out, HARM_NONE, "None.");
    for (size_t at = 0; at < MIN(count, report->top); at++)
        write_path(report, paths[at], at + 1);
    say_rest(report, count);
    report->out->failed |= list.failed;
    buffer_free(&list);
}

static int compare_tables(const void *left_item, const void *right_item)
{
    const TableTotals *left = *(const TableTotals *const *)left_item, *right = *(const TableTotals *const *)right_item;
    int order = compare_counts(left->stale + left->version_conflicts, right->stale + right->version_conflicts);
    order = order ? order : compare_counts(left->refused + left->lock_failures, right->refused + right->lock_failures);
    return order ? order : compare_counts(right->number, left->number);
}

static const char *in_database(Report *report, const char *text, const TableTotals *table)
{
    return report->names_databases ? phrase(report, "%s in %s", text, table->database) : text;
}

static void write_tables(Report *report)
{
    static const char *const headings[] = {"table",        "conflicts", "unchanged",     "conflict rate",
                                           "reads locked", "refused",   "lock failures", "advice"};
    const TableTotals **tables = ARENA_NEW(&report->strings, const TableTotals *, HASH_COUNT(report->summary->tables));
    size_t count = 0;
    for (const TableTotals *table = keyed_first(report->summary->tables); table; table = keyed_next(table))
        if (table_conflict_rate(table) >= 0 || table->version_conflicts || table->locked_reads || table->refused ||
            table->lock_failures)
            tables[count++] = table;
    if (!count)
        return;
    qsort(tables, count, sizeof(const TableTotals *), compare_tables);
    size_t rows = MIN(count, report->top) + 1;
    const char **cells = ARENA_NEW(&report->strings, const char *, rows *COUNT_OF(headings));
    memcpy(cells, headings, sizeof headings);
    for (size_t row = 1; row < rows; row++) {
        const TableTotals *table = tables[row - 1];
        double rate = table_conflict_rate(table);
        const char *values[COUNT_OF(headings)] = {
            in_database(report, table->name, table), number(report, table->stale + table->version_conflicts),
            number(report, table->unchanged),        rate < 0 ? "-" : phrase(report, "%.1f%%", rate * 100),
            number(report, table->locked_reads),     number(report, table->refused),
            number(report, table->lock_failures),    advise_table(table),
        };
        memcpy(cells + row * COUNT_OF(headings), values, sizeof values);
    }
    report->page->heading(report->out, "Conflicts by table");
    report->page->table(report->out, cells, COUNT_OF(headings), rows);
    say_rest(report, count);
}

static void write_edge(Report *report, const OrderEdge *edge)
{
    item(report, ITEM_TEXT, "order",
         edge->from == edge->to ? phrase(report, "rows %s", row_order_name(edge->rows))
                                : phrase(report, "%s, then %s", edge->from->name, edge->to->name));
    size_t shown = 0;
    for (const CodePath *path = edge->examples; path && shown++ < EXAMPLES_SHOWN; path = path->next_example) {
        statement_item(report, "first", path->related, path);
        statement_item(report, "then", path->statement, path);
        item(report, ITEM_TEXT, "at", *path->tags ? path->tags : joined(report, "", "application ", path->application));
    }
}

static void write_cycle(Report *report, const OrderCycle *cycle, size_t rank)
{
    const OrderEdge **edges = cycle->edges, *misfit = edges[cycle->length - 1];
    const char *way = misfit->to->name;
    bool has_failed = false;
    FOR_EACH (edge, edges, cycle->length) {
        bool follows = edge == edges || edge[-1]->to == (*edge)->from;
        way = follows ? phrase(report, "%s -> %s", way, (*edge)->to->name)
                      : phrase(report, "%s -> ... -> %s -> %s", way, (*edge)->from->name, (*edge)->to->name);
        has_failed |= (*edge)->to->has_deadlocked;
    }
    if (misfit->from == misfit->to)
        way = phrase(report,
                     misfit->rows == ROWS_UPGRADED ? "a share lock on %s is upgraded" : "rows of %s in both orders",
                     misfit->to->name);
    report->page->begin_card(report->out, HARM_LOST,
                             phrase(report, "Cycle %zu: %s", rank, in_database(report, way, misfit->to)),
                             has_failed ? "deadlocks were seen here" : "can deadlock");
    FOR_EACH (edge, edges, cycle->length)
        write_edge(report, *edge);
    item(report, ITEM_FIX, "fix", advise_cycle(cycle));
    report->page->end_card(report->out);
    arena_clear(&report->strings);
}

static void write_lock_order(Report *report)
{
    const OrderGraph *graph = &report->graph;
    report->page->heading(report->out, "Lock order");
    if (!graph->cycle_count)
        report->page->paragraph(report->out, HARM_NONE,
                                graph->table_count ? "The orders seen all agree." : "No order of locks was seen.");
    if (report->page->graph)
        report->page->graph(report->out, report->summary, graph);
    for (size_t at = 0; at < MIN(graph->cycle_count, report->top); at++)
        write_cycle(report, &graph->cycles[at], at + 1);
    say_rest(report, graph->cycle_count);
}

void report_write(const Summary *summary, const Page *page, size_t top, Buffer *out)
{
    Report report = {.summary = summary, .page = page, .top = top, .out = out, .graph = graph_build(summary)};
    for (const TableTotals *table = keyed_first(summary->tables); table; table = keyed_next(table))
        report.names_databases |= table->database != ((const TableTotals *)summary->tables)->database;
    write_overview(&report);
    write_paths(&report, "Code paths, worst first", false);
    write_tables(&report);
    write_lock_order(&report);
    write_paths(&report, "Long and abandoned transactions", true);
    if (page->end)
        page->end(out);
    arena_free(&report.strings);
    graph_free(&report.graph);
}
