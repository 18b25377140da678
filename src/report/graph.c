#include "report/graph.h"

#include <assert.h>
#include <sys/param.h>

/* Of a longer cycle, the start and the edge that does not fit are kept. */
enum { LONGEST_CYCLE = 32 };

typedef struct OrderLink {
    const OrderEdge *edge;
    size_t place;           /* in the log */
    size_t to;              /* the number of its second table, at hand for searches */
    struct OrderLink *next; /* from the same table */
} OrderLink;

typedef struct {
    const TableTotals *table;
    OrderLink *links;
    const OrderEdge *ascending;
    size_t waiting;       /* for sorting: edges to it that have not been passed */
    size_t search;        /* the last one that reached it, */
    const OrderEdge *way; /* and how */
} OrderNode;

typedef struct {
    OrderGraph *graph;
    OrderNode *nodes;
    size_t *queue, node_count, searches;
} GraphBuilder;

static OrderNode *node_of(const GraphBuilder *builder, const TableTotals *table)
{
    return &builder->nodes[table->number];
}

/* Sorts along the links, and gives how many tables are in the queue. Those that are not
 * are on a cycle or after one, and are left waiting. */
static size_t sort_tables(GraphBuilder *builder)
{
    FOR_EACH (node, builder->nodes, builder->node_count)
        node->waiting = 0;
    FOR_EACH (node, builder->nodes, builder->node_count)
        for (const OrderLink *link = node->links; link; link = link->next)
            builder->nodes[link->to].waiting++;
    size_t count = 0;
    for (size_t number = 0; number < builder->node_count; number++)
        if (!builder->nodes[number].waiting)
            builder->queue[count++] = number;
    for (size_t at = 0; at < count; at++) {
        const OrderNode *node = &builder->nodes[builder->queue[at]];
        for (const OrderLink *link = node->links; link; link = link->next)
            if (--builder->nodes[link->to].waiting == 0)
                builder->queue[count++] = link->to;
    }
    return count;
}

/* Breadth first. */
static bool find_way(GraphBuilder *builder, const TableTotals *from, const TableTotals *to)
{
    size_t count = 1, search = ++builder->searches;
    builder->queue[0] = from->number;
    node_of(builder, from)->search = search;
    for (size_t at = 0; at < count; at++)
        for (const OrderLink *link = builder->nodes[builder->queue[at]].links; link; link = link->next) {
            OrderNode *next = &builder->nodes[link->to];
            if (next->search == search)
                continue;
            next->search = search;
            next->way = link->edge;
            if (next->table == to)
                return true;
            builder->queue[count++] = link->to;
        }
    return false;
}

static OrderCycle *add_cycle(OrderGraph *graph, const OrderEdge *misfit, size_t length)
{
    OrderCycle *cycle = &graph->cycles[graph->cycle_count++];
    cycle->length = MIN(length, LONGEST_CYCLE);
    cycle->edges = ARENA_NEW(&graph->arena, const OrderEdge *, cycle->length);
    cycle->edges[cycle->length - 1] = misfit;
    return cycle;
}

/* After find_way() has come from the edge's end back to its start. */
static void add_table_cycle(GraphBuilder *builder, const OrderEdge *misfit)
{
    size_t steps = 0;
    for (const TableTotals *table = misfit->from; table != misfit->to; table = node_of(builder, table)->way->from)
        steps++;
    OrderCycle *cycle = add_cycle(builder->graph, misfit, steps + 1);
    for (const TableTotals *table = misfit->from; steps-- > 0; table = node_of(builder, table)->way->from)
        if (steps + 1 < cycle->length)
            cycle->edges[steps] = node_of(builder, table)->way;
}

static void add_row_cycles(GraphBuilder *builder, const Summary *summary)
{
    for (const OrderEdge *edge = keyed_first(summary->edges); edge; edge = keyed_next(edge)) {
        const OrderEdge *ascending = node_of(builder, edge->from)->ascending;
        if (edge->rows == ROWS_UPGRADED)
            add_cycle(builder->graph, edge, 1);
        else if (edge->rows == ROWS_DESCENDING && ascending)
            add_cycle(builder->graph, edge, 2)->edges[0] = ascending;
    }
}

static int compare_links(const void *left_item, const void *right_item)
{
    const OrderLink *left = left_item, *right = right_item;
    if (left->edge->sightings != right->edge->sightings)
        return left->edge->sightings > right->edge->sightings ? -1 : 1;
    return left->place < right->place ? -1 : 1;
}

/* A first sort, with every link in place, spares the search for all that can be on no cycle. */
static void link_what_fits(GraphBuilder *builder, OrderLink *links, size_t count)
{
    FOR_EACH (link, links, count)
        LL_PREPEND(node_of(builder, link->edge->from)->links, link);
    sort_tables(builder);
    FOR_EACH (node, builder->nodes, builder->node_count)
        node->links = NULL;
    FOR_EACH (link, links, count) {
        OrderNode *from = node_of(builder, link->edge->from);
        if (from->waiting && find_way(builder, link->edge->to, link->edge->from))
            add_table_cycle(builder, link->edge);
        else
            LL_PREPEND(from->links, link);
    }
}

OrderGraph graph_build(const Summary *summary)
{
    OrderGraph graph = {0};
    GraphBuilder builder = {.graph = &graph, .node_count = HASH_COUNT(summary->tables)};
    builder.nodes = ARENA_NEW(&graph.arena, OrderNode, builder.node_count);
    builder.queue = ARENA_NEW(&graph.arena, size_t, builder.node_count);
    graph.cycles = ARENA_NEW(&graph.arena, OrderCycle, HASH_COUNT(summary->edges));
    graph.order = ARENA_NEW(&graph.arena, const TableTotals *, builder.node_count);
    for (const TableTotals *table = keyed_first(summary->tables); table; table = keyed_next(table))
        node_of(&builder, table)->table = table;

    OrderLink *links = ARENA_NEW(&graph.arena, OrderLink, HASH_COUNT(summary->edges));
    size_t link_count = 0;
    for (const OrderEdge *edge = keyed_first(summary->edges); edge; edge = keyed_next(edge)) {
        if (edge->rows == ROWS_ASCENDING)
            node_of(&builder, edge->from)->ascending = edge;
        if (edge->from != edge->to) {
            links[link_count] = (OrderLink){.edge = edge, .place = link_count, .to = edge->to->number};
            link_count++;
        }
    }
    qsort(links, link_count, sizeof *links, compare_links);
    link_what_fits(&builder, links, link_count);
    add_row_cycles(&builder, summary);

    size_t sorted = sort_tables(&builder);
    assert(sorted == builder.node_count); /* no link that closes a cycle was kept */
    FOR_EACH (number, builder.queue, sorted) {
        const OrderNode *node = &builder.nodes[*number];
        if (node->table && node->table->is_ordered)
            graph.order[graph.table_count++] = node->table;
    }
    return graph;
}

void graph_free(OrderGraph *graph)
{
    arena_free(&graph->arena);
}

const OrderCycle *graph_cycle_of(const OrderGraph *graph, const CodePath *deadlock)
{
    const OrderCycle *of_table = NULL;
    FOR_EACH (cycle, graph->cycles, graph->cycle_count)
        FOR_EACH (edge, cycle->edges, cycle->length) {
            if ((*edge)->to->name != deadlock->table || (*edge)->to->database != deadlock->database)
                continue;
            for (const CodePath *example = (*edge)->examples; example; example = example->next_example)
                if (example->statement == deadlock->statement)
                    return cycle;
            of_table = of_table ? of_table : cycle;
        }
    return of_table;
}

bool cycle_has_deadlocked(const OrderCycle *cycle)
{
    FOR_EACH (edge, cycle->edges, cycle->length)
        if ((*edge)->to->has_deadlocked)
            return true;
    return false;
}
