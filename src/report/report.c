#include "report/report.h"

#include "audit/clock.h"
#include "report/advice.h"
#include "report/number.h"
#include "report/shorten.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

enum { EXAMPLES_SHOWN = 2, FAULTS_SHOWN = 3, DIGEST_DIGITS = 12 };

typedef struct {
    const ReportContents *contents;
    const Summary *summary;
    const Page *page;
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
    if (count > report->contents->top)
        report->page->paragraph(
            report->out, HARM_NONE,
            phrase(report, "%s more; --top N shows them.", number(report, count - report->contents->top)));
}

static void warn(Report *report, uint64_t count, const char *text)
{
    if (count)
        report->page->paragraph(report->out, HARM_FAILED, phrase(report, "%s: %s.", text, number(report, count)));
}

static void write_chain(Report *report)
{
    const VerifyResult *chain = &report->contents->chain;
    if (!chain->records && !report->summary->records)
        return;
    warn(report, chain->faults, "Faults in the hash chain, so records may have been edited, removed, added or moved");
    Text faults = report->contents->chain_faults;
    for (int shown = 0; shown < FAULTS_SHOWN && faults.length; shown++)
        report->page->paragraph(report->out, HARM_NONE, arena_text(&report->strings, contents_take_fault(&faults)));
    warn(report, chain->unchecked, "Signed records that were not checked, for want of --audit-key");
    if (chain->faults || chain->unchecked)
        return;
    const char *gaps = chain->gaps ? phrase(report, " Files that begin after records which were not given: %s.",
                                            number(report, chain->gaps))
                                   : "";
    report->page->paragraph(report->out, HARM_NONE,
                            phrase(report, "The hash chain holds over %s records (%s).%s",
                                   number(report, chain->records), chain->has_key ? "HMAC-SHA-256" : "SHA-256, no key",
                                   gaps));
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
    write_chain(report);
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

static const char *place_of_read(const CodePath *path)
{
    if (path_has_read(path, READ_POOLED))
        return "often on another connection of a pool";
    if (path_has_read(path, READ_NONE))
        return "not on this connection";
    return path_has_read(path, READ_EARLIER) ? "outside the write's transaction" : "";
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

/* Each side's earlier lock, and the one that it then waited for. */
static void write_deadlock_sides(Report *report, const CodePath *deadlock)
{
    const OrderCycle *cycle = graph_cycle_of(&report->graph, deadlock);
    if (!cycle)
        return;
    FOR_EACH (edge, cycle->edges, cycle->length)
        write_edge(report, *edge);
}

static void write_path(Report *report, const CodePath *path, size_t rank)
{
    PathAdvice advice = advise_path(&report->strings, path);
    const char *verdict = "";
    for (int harm = HARM_LOST; harm >= HARM_NONE; harm--)
        for (const PathOutcome *outcome = path->outcomes; outcome; outcome = outcome->next)
            if (outcome->harm == (Harm)harm)
                verdict = phrase(report, "%s%s%s %s", verdict, *verdict ? "; " : "", number(report, outcome->count),
                                 describe_outcome(outcome));
    const char *columns = *advice.columns ? phrase(report, " (%s)", advice.columns) : "";
    report->page->begin_card(
        report->out, path->harm,
        phrase(report, "%zu. %s%s%s%s", rank, advice.title, *path->table ? " on " : "", path->table, columns), verdict);
    statement_item(report, rule_kind(path->rule)->related_label, path->related, path);
    if (path->related_tags != path->tags)
        item(report, ITEM_TEXT, "at", path->related_tags);
    statement_item(report, path_is_held_check(path) ? "check" : rule_kind(path->rule)->statement_label, path->statement,
                   path);
    item(report, ITEM_TEXT, "at", path->tags);
    if (path->rule == RULE_DEADLOCK)
        write_deadlock_sides(report, path);
    item(report, ITEM_TEXT, "key", advice.key);
    item(report, ITEM_TEXT, "read was", place_of_read(path));
    const char *client = joined(report, joined(report, "", "user ", path->user), "database ", path->database);
    item(report, ITEM_TEXT, "client", joined(report, client, "application ", path->application));
    if (path_refusal(path))
        item(report, ITEM_TEXT, "shape", path->fingerprint);
    item(report, ITEM_TEXT, "seen",
         phrase(report, "%s to %s", clock_format_short(path->first_ms).text, clock_format_short(path->last_ms).text));
    if (path->longest_ms)
        item(report, ITEM_TEXT, "longest", phrase(report, "%s ms", number(report, path->longest_ms)));
    if (!path_is_write(path))
        item(report, ITEM_TEXT, "detail", path->detail);
    item(report, ITEM_TEXT, "enforcing", advice.enforcing);
    item(report, ITEM_FIX, "fix", advice.fix);
    report->page->end_card(report->out);
    arena_clear(&report->strings);
}

static void write_paths(Report *report, const char *heading, bool wants_transactions)
{
    Buffer list = {0};
    contents_rank_paths(report->summary, wants_transactions, &list);
    const CodePath **paths = BUFFER_ITEMS(&list, const CodePath *);
    size_t count = BUFFER_COUNT(&list, const CodePath *);
    report->page->heading(report->out, heading);
    if (!count)
        report->page->paragraph(report->out, HARM_NONE, "None.");
    for (size_t at = 0; at < MIN(count, report->contents->top); at++) {
        PathEvidence evidence = path_evidence(paths[at]);
        if (!wants_transactions && (at == 0 || evidence != path_evidence(paths[at - 1])))
            report->page->paragraph(report->out, HARM_NONE, describe_evidence(evidence));
        write_path(report, paths[at], at + 1);
    }
    say_rest(report, count);
    report->out->failed |= list.failed;
    buffer_free(&list);
}

static const char *in_database(Report *report, const char *text, const TableTotals *table)
{
    return report->names_databases ? phrase(report, "%s in %s", text, table->database) : text;
}

static void write_tables(Report *report)
{
    static const char *const headings[] = {"table",        "conflicts", "unchanged",     "conflict rate",
                                           "reads locked", "refused",   "lock failures", "advice"};
    Buffer list = {0};
    contents_rank_tables(report->summary, &list);
    report->out->failed |= list.failed;
    const TableTotals **tables = BUFFER_ITEMS(&list, const TableTotals *);
    size_t count = BUFFER_COUNT(&list, const TableTotals *);
    if (!count)
        return;
    size_t rows = MIN(count, report->contents->top) + 1;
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
    buffer_free(&list);
}

static void write_cycle(Report *report, const OrderCycle *cycle, size_t rank)
{
    const OrderEdge **edges = cycle->edges, *misfit = edges[cycle->length - 1];
    const char *way = misfit->to->name;
    FOR_EACH (edge, edges, cycle->length) {
        bool follows = edge == edges || edge[-1]->to == (*edge)->from;
        way = follows ? phrase(report, "%s -> %s", way, (*edge)->to->name)
                      : phrase(report, "%s -> ... -> %s -> %s", way, (*edge)->from->name, (*edge)->to->name);
    }
    if (misfit->from == misfit->to)
        way = phrase(report,
                     misfit->rows == ROWS_UPGRADED ? "a share lock on %s is upgraded" : "rows of %s in both orders",
                     misfit->to->name);
    report->page->begin_card(report->out, HARM_LOST,
                             phrase(report, "Cycle %zu: %s", rank, in_database(report, way, misfit->to)),
                             cycle_has_deadlocked(cycle) ? "deadlocks were seen here" : "can deadlock");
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
    for (size_t at = 0; at < MIN(graph->cycle_count, report->contents->top); at++)
        write_cycle(report, &graph->cycles[at], at + 1);
    say_rest(report, graph->cycle_count);
}

static void write_rule_changes(Report *report)
{
    static const char *const headings[] = {"time", "rules in force", "cause"};
    static const char *const causes[] = {
        [CHANGE_AT_START] = "start", [CHANGE_AT_RELOAD] = "reload", [CHANGE_FAILED] = "a reload failed: "};
    size_t count;
    const RuleChange *changes = contents_rule_changes(report->contents, &count);
    if (!count)
        return;
    const char **cells = ARENA_NEW(&report->strings, const char *, COUNT_OF(headings) * (count + 1));
    const char **cell = mempcpy(cells, headings, sizeof headings);
    FOR_EACH (change, changes, count) {
        *cell++ = arena_string(&report->strings, clock_format_short(change->time_ms).text);
        *cell++ = *change->digest ? phrase(report, "%.*s", DIGEST_DIGITS, change->digest) : "the defaults";
        *cell++ = phrase(report, "%s%s", causes[change->kind], change->cause);
    }
    report->page->heading(report->out, "Rule changes");
    report->page->table(report->out, cells, COUNT_OF(headings), count + 1);
    uint64_t earlier = report->contents->rule_changes->count - count;
    if (earlier)
        report->page->paragraph(report->out, HARM_NONE,
                                phrase(report, "%s earlier; `audit show --rule start --rule reload` has them all.",
                                       number(report, earlier)));
}

void report_write_cards(const ReportCards *cards, const Page *page, Buffer *out)
{
    Report report = {.page = page, .out = out};
    for (size_t at = 0; at < cards->path_count; at++)
        write_path(&report, cards->paths[at], at + 1);
    for (size_t at = 0; at < cards->cycle_count; at++)
        write_cycle(&report, cards->cycles[at], at + 1);
    arena_free(&report.strings);
}

void report_write(const ReportContents *contents, const Page *page, Buffer *out)
{
    const Summary *summary = contents->summary;
    Report report = {.contents = contents, .summary = summary, .page = page, .out = out, .graph = graph_build(summary)};
    for (const TableTotals *table = keyed_first(summary->tables); table; table = keyed_next(table))
        report.names_databases |= table->database != ((const TableTotals *)summary->tables)->database;
    write_overview(&report);
    write_paths(&report, "Code paths, worst first", false);
    write_tables(&report);
    write_lock_order(&report);
    write_paths(&report, "Long and abandoned transactions", true);
    write_rule_changes(&report);
    if (page->end)
        page->end(out);
    arena_free(&report.strings);
    graph_free(&report.graph);
}
