#include "report/drawing.h"

#include "audit/clock.h"
#include "base/printable.h"
#include "base/utf8.h"
#include "report/number.h"

#include <math.h>
#include <sys/param.h>

enum { CHART_WIDTH = 1000, CHART_LEFT = 76, CHART_TOP = 10, CHART_HEIGHT = 110, FEWEST_BARS = 8, TIME_LABELS = 4 };

static const struct {
    const char *tone, *label;
} series_looks[SERIES_COUNT] = {
    [SERIES_LOST] = {"lost", "stale writes let through"},
    [SERIES_FAILED] = {"failed", "refused or failed"},
    [SERIES_AT_RISK] = {"risk", "other findings"},
};

/* The least of 2, 4, 6, 10, 20, ... that no bar exceeds. */
static uint64_t chart_top(const Timeline *timeline)
{
    double tallest = 0;
    for (int64_t bar = timeline->first; bar <= timeline->last; bar++) {
        double total = 0;
        for (Series series = 0; series < SERIES_COUNT; series++)
            total += (double)timeline_count(timeline, bar, series);
        tallest = MAX(tallest, total);
    }
    static const uint64_t steps[] = {2, 4, 6, 10};
    for (uint64_t scale = 1; scale < UINT64_MAX / 10; scale *= 10)
        FOR_EACH (step, steps, COUNT_OF(steps))
            if ((double)(*step * scale) >= tallest)
                return *step * scale;
    return UINT64_MAX;
}

static void draw_bar(Buffer *out, const Timeline *timeline, int64_t bar, double width, uint64_t top)
{
    double y = CHART_TOP + CHART_HEIGHT;
    for (Series series = 0; series < SERIES_COUNT; series++) {
        uint64_t count = timeline_count(timeline, bar, series);
        if (!count)
            continue;
        double height = MAX(2, CHART_HEIGHT * (double)count / (double)top);
        y -= height;
        buffer_printf(out,
                      "<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\">"
                      "<title>%s: %s %s</title></rect>\n",
                      series_looks[series].tone, CHART_LEFT + width * (double)(bar - timeline->first), y, width * 0.85,
                      height, clock_format_short(bar * timeline->bar_seconds * 1000).text, number_text(count).text,
                      series_looks[series].label);
    }
}

static void put_bar_width(Buffer *out, int64_t seconds)
{
    static const struct {
        int64_t seconds;
        const char *name;
    } units[] = {{86400, "d"}, {3600, "h"}, {60, "min"}, {1, "s"}};
    size_t unit = 0;
    while (seconds % units[unit].seconds)
        unit++;
    buffer_printf(out, "<span>each bar: %lld %s; times in UTC</span>", (long long)(seconds / units[unit].seconds),
                  units[unit].name);
}

void draw_timeline(Buffer *out, const Timeline *timeline)
{
    if (!timeline->bar_seconds)
        return;
    uint64_t top = chart_top(timeline);
    int64_t bars = MAX(timeline->last - timeline->first + 1, FEWEST_BARS);
    double width = (double)(CHART_WIDTH - CHART_LEFT) / (double)bars;
    buffer_printf(
        out, "<figure><svg id=\"timeline\" role=\"img\" aria-label=\"Findings over time\" viewBox=\"0 0 %d %d\">\n",
        CHART_WIDTH, CHART_TOP + CHART_HEIGHT + 26);
    for (int half = 0; half <= 2; half++) {
        int y = CHART_TOP + CHART_HEIGHT - half * CHART_HEIGHT / 2;
        buffer_printf(
            out,
            "<line x1=\"%d\" x2=\"%d\" y1=\"%d\" y2=\"%d\"/><text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>\n",
            CHART_LEFT, CHART_WIDTH, y, y, CHART_LEFT - 8, y + 4, number_text(top / 2 * (uint64_t)half).text);
    }
    for (int64_t bar = timeline->first; bar <= timeline->last; bar++)
        draw_bar(out, timeline, bar, width, top);
    for (int64_t label = 0; label < TIME_LABELS; label++) {
        int64_t bar = label * bars / TIME_LABELS;
        buffer_printf(out, "<text x=\"%.1f\" y=\"%d\">%s</text>\n", CHART_LEFT + width * (double)bar,
                      CHART_TOP + CHART_HEIGHT + 18,
                      clock_format_short((timeline->first + bar) * timeline->bar_seconds * 1000).text);
    }
    buffer_append_string(out, "</svg><figcaption>");
    FOR_EACH (look, series_looks, SERIES_COUNT)
        buffer_printf(out, "<span class=\"%s\"><i></i>%s</span>", look->tone, look->label);
    put_bar_width(out, timeline->bar_seconds);
    buffer_append_string(out, "</figcaption></figure>\n");
}

/* The graph is drawn as a column of tables in lock order. Edges that fit run down its right side, and those that do
 * not run up its left, so no edge ever crosses a table. */
enum { MOST_BOXES = 40, BOX_HEIGHT = 28, ROW_HEIGHT = 42, LONGEST_LABEL = 48, CHARACTER_WIDTH = 8 };

typedef struct {
    const TableTotals *tables[MOST_BOXES];
    bool is_on_cycle[MOST_BOXES];
    int count, left, width;
} Boxes;

static int find_box(const Boxes *boxes, const TableTotals *table)
{
    for (int row = 0; row < boxes->count; row++)
        if (boxes->tables[row] == table)
            return row;
    return -1;
}

/* Tables on cycles get a place first. */
static Boxes choose_boxes(const OrderGraph *graph)
{
    Boxes cyclic = {0}, boxes = {0};
    for (OrderCycle *cycle = graph->cycles; cycle < graph->cycles + graph->cycle_count; cycle++)
        FOR_EACH (edge, cycle->edges, cycle->length)
            if (cyclic.count < MOST_BOXES && find_box(&cyclic, (*edge)->from) < 0)
                cyclic.tables[cyclic.count++] = (*edge)->from;
    int spare = MOST_BOXES - cyclic.count;
    FOR_EACH (table, graph->order, graph->table_count) {
        bool is_on_cycle = find_box(&cyclic, *table) >= 0;
        if (!is_on_cycle && spare-- <= 0)
            continue;
        boxes.is_on_cycle[boxes.count] = is_on_cycle;
        boxes.tables[boxes.count++] = *table;
        int width = (int)MIN(strlen((*table)->name), LONGEST_LABEL) * CHARACTER_WIDTH + 32;
        boxes.width = MAX(boxes.width, width);
    }
    boxes.left = (CHART_WIDTH - boxes.width) / 2;
    return boxes;
}

static void draw_box(Buffer *out, const Boxes *boxes, int row)
{
    const TableTotals *table = boxes->tables[row];
    int top = row * ROW_HEIGHT + (ROW_HEIGHT - BOX_HEIGHT) / 2;
    buffer_printf(out, "<g class=\"node %s\"><title>", boxes->is_on_cycle[row] ? "lost" : "none");
    printable_append(out, text_of(table->name), PRINT_HTML);
    buffer_append_string(out, " in ");
    printable_append(out, text_of(table->database), PRINT_HTML);
    buffer_printf(out,
                  "</title><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"6\"/>"
                  "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">",
                  boxes->left, top, boxes->width, BOX_HEIGHT, CHART_WIDTH / 2, top + 19);
    printable_append(out, utf8_cut(text_of(table->name), LONGEST_LABEL), PRINT_HTML);
    buffer_append_string(out, "</text></g>\n");
}

typedef enum { EDGE_FITS, EDGE_ON_CYCLE, EDGE_MISFIT } EdgeRole;

static EdgeRole role_of(const OrderGraph *graph, const OrderEdge *edge)
{
    EdgeRole role = EDGE_FITS;
    for (OrderCycle *cycle = graph->cycles; cycle < graph->cycles + graph->cycle_count; cycle++)
        for (size_t at = 0; at < cycle->length; at++)
            if (cycle->edges[at] == edge)
                role = at + 1 == cycle->length ? EDGE_MISFIT : EDGE_ON_CYCLE;
    return role;
}

static void draw_edge(Buffer *out, const Boxes *boxes, const OrderGraph *graph, const OrderEdge *edge)
{
    int from = find_box(boxes, edge->from), to = find_box(boxes, edge->to);
    EdgeRole role = from < 0 || to < 0 ? EDGE_FITS : role_of(graph, edge);
    if (from < 0 || to < 0 || (from == to && role != EDGE_MISFIT))
        return;
    int side = role == EDGE_MISFIT ? -1 : 1, x = CHART_WIDTH / 2 + side * (boxes->width / 2 + 1);
    int start = from * ROW_HEIGHT + ROW_HEIGHT / 2 + side * 7, end = to * ROW_HEIGHT + ROW_HEIGHT / 2 - side * 7;
    int bend = x + side * (int)(38 + 52 * sqrt(abs(to - from)));
    const char *tone = role == EDGE_FITS ? "none" : "lost";
    buffer_printf(out, "<path class=\"edge %s%s\" marker-end=\"url(#to-%s)\" d=\"M%d %dC%d %d %d %d %d %d\"><title>",
                  tone, role == EDGE_MISFIT ? " misfit" : "", tone, x, start, bend, start, bend, end, x, end);
    if (edge->examples) {
        printable_append(out, utf8_cut(text_of(edge->examples->related), 200), PRINT_HTML);
        buffer_append_string(out, "\nthen ");
        printable_append(out, utf8_cut(text_of(edge->examples->statement), 200), PRINT_HTML);
    }
    buffer_append_string(out, "</title></path>\n");
}

void draw_graph(Buffer *out, const Summary *summary, const OrderGraph *graph)
{
    Boxes boxes = choose_boxes(graph);
    if (!boxes.count)
        return;
    buffer_printf(out, "<figure><svg id=\"graph\" role=\"img\" aria-label=\"Lock order\" viewBox=\"0 0 %d %d\">\n",
                  CHART_WIDTH, boxes.count * ROW_HEIGHT + 6);
    for (int is_lost = 0; is_lost <= 1; is_lost++)
        buffer_printf(
            out,
            "<marker id=\"to-%s\" class=\"%s\" markerUnits=\"userSpaceOnUse\" markerWidth=\"10\" "
            "markerHeight=\"8\" refX=\"9\" refY=\"4\" orient=\"auto\"><path d=\"M0 0L10 4L0 8z\"/></marker>\n",
            is_lost ? "lost" : "none", is_lost ? "lost" : "none");
    for (const OrderEdge *edge = keyed_first(summary->edges); edge; edge = keyed_next(edge))
        draw_edge(out, &boxes, graph, edge);
    for (int row = 0; row < boxes.count; row++)
        draw_box(out, &boxes, row);
    buffer_append_string(out,
                         "</svg><figcaption><span class=\"none\"><i></i>locked first &rarr; locked later</span>"
                         "<span class=\"lost\"><i></i>on a cycle; dashed: against the order of most traffic</span>");
    if ((size_t)boxes.count < graph->table_count)
        buffer_printf(out, "<span>%d of %zu tables are drawn</span>", boxes.count, graph->table_count);
    buffer_append_string(out, "</figcaption></figure>\n");
}
