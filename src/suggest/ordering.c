#include "suggest/ordering.h"

#include "report/graph.h"

enum { MOST_MISFITS = 20 };

static void note_misfit(Proposal *proposal, const OrderEdge *edge)
{
    bool is_one_table = edge->from == edge->to;
    proposal_comment(&proposal->misfits, "# Does not fit: ",
                     arena_printf(&proposal->draft->arena, is_one_table ? "%s, rows %s" : "%s before %s",
                                  edge->from->name, is_one_table ? row_order_name(edge->rows) : edge->to->name));
    for (const CodePath *path = edge->examples; path; path = path->next_example) {
        proposal_comment(&proposal->misfits, "#   first  ", path->related);
        proposal_comment(&proposal->misfits, "#   then   ", path->statement);
        proposal_comment(&proposal->misfits, "#   at     ", path->tags);
    }
}

static void note_misfits(Proposal *proposal, const OrderGraph *graph)
{
    size_t misfits = 0;
    FOR_EACH (cycle, graph->cycles, graph->cycle_count)
        if (cycle->edges[0]->from != cycle->edges[0]->to && misfits++ < MOST_MISFITS)
            note_misfit(proposal, cycle->edges[cycle->length - 1]);
    /* Listed tables are locked by ascending key, so descending rows do not fit even where they make no cycle. */
    for (const OrderEdge *edge = keyed_first(proposal->summary->edges); edge; edge = keyed_next(edge))
        if ((edge->rows == ROWS_DESCENDING || edge->rows == ROWS_UPGRADED) && misfits++ < MOST_MISFITS)
            note_misfit(proposal, edge);
    if (misfits > MOST_MISFITS)
        buffer_printf(&proposal->misfits, "# %zu more do not fit.\n", misfits - MOST_MISFITS);
}

static bool is_on_cycle(const OrderGraph *graph, const TableTotals *table)
{
    FOR_EACH (cycle, graph->cycles, graph->cycle_count)
        FOR_EACH (edge, cycle->edges, cycle->length)
            if ((*edge)->to == table)
                return true;
    return false;
}

/* An order that the rules have stays as it is, and gains only tables that can deadlock. Under `reject` it gains none:
 * a table at the end of the list could make a violation of code that runs today. */
void propose_order(Proposal *proposal)
{
    RulesDraft *draft = proposal->draft;
    OrderGraph graph = graph_build(proposal->summary);
    const DraftNode *present = draft_find(draft_find(draft->root, "lock_order"), "tables");
    bool has_order = present && (present->items || present->kind == YAML_TEXT);
    RuledName name;
    FOR_EACH (table, graph.order, graph.table_count) {
        if (draft->rules->on_violation == ON_VIOLATION_REJECT ||
            !proposal_name_table(proposal, (*table)->name, &name) ||
            (has_order && (!is_on_cycle(&graph, *table) || draft_has_name(present, name.schema, name.name))))
            continue;
        DraftNode *list =
            draft_need(draft, draft_need(draft, draft->root, "lock_order", YAML_MAP), "tables", YAML_LIST);
        list->is_one_line = false;
        list->remark = has_order ? NULL : "the order that most of the traffic keeps";
        draft_add_name(draft, list, name.schema, name.name)->remark = has_order ? "it can deadlock" : NULL;
    }
    note_misfits(proposal, &graph);
    graph_free(&graph);
}
