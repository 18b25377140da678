#include "sql/filter.h"

#define AFTER_FROM "where returning group having window order limit offset fetch for union intersect except with "
#define AFTER_WHERE AFTER_FROM "on "

typedef struct {
    size_t start, end;
    size_t next; /* past the word that ended it */
    bool is_cut; /* by a closing parenthesis, and not by a keyword */
} Span;

/* `IS DISTINCT FROM`, `WITH TIME ZONE` and a label after `AS` start no clause. */
static bool is_keyword(Text previous, Text word, Text text, size_t at)
{
    if (text_is_ignoring_case(word, "with"))
        return !neutral_word_is_among(neutral_next_word(text, &at), "time ordinality ");
    return !neutral_word_is_among(previous, ". as distinct ");
}

/* From `at` up to the first of these keywords that stands outside parentheses and CASE. */
static Span scan(Analysis *analysis, size_t at, const char *stops)
{
    Text text = analysis->neutral->text, previous = {0};
    Span span = {at, at, text.length, false};
    for (long depth = 0; at < text.length && analysis_spend(analysis, 1); span.end = at) {
        Text word = neutral_next_word(text, &at);
        bool may_be_keyword = is_keyword(previous, word, text, at);
        bool stops_here = depth == 0 && may_be_keyword && neutral_word_is_among(word, stops);
        depth += neutral_nesting_of(word);
        if (may_be_keyword)
            depth += text_is_ignoring_case(word, "case") - text_is_ignoring_case(word, "end");
        if (stops_here || depth < 0)
            return (Span){span.start, span.end, at, depth < 0};
        previous = word;
    }
    return span;
}

/* Where the text goes on after this keyword, also past the parenthesis of `ONLY (table)`. */
static size_t after(Analysis *analysis, size_t at, const char *keyword)
{
    Span span = scan(analysis, at, keyword);
    return span.is_cut ? scan(analysis, span.next, keyword).next : span.next;
}

static Text keep_text(Analysis *analysis, size_t start, size_t end)
{
    return analysis_keep_text(analysis, text_slice(analysis->neutral->text, start, end));
}

/* False if it cannot be written out again. */
static bool keep_span(Analysis *analysis, Span span, Clause *clause)
{
    const Neutral *neutral = analysis->neutral;
    while (span.start < span.end && neutral_is_blank(neutral->text.data[span.start]))
        span.start++;
    /* Give a last marker its padding back. */
    size_t last = neutral_slot_from(neutral, span.end);
    if (last < neutral->slot_count && neutral->places[last] < span.end)
        span.end = neutral->places[last] + MARKER_SIZE;
    size_t first = neutral_slot_from(neutral, span.start), end = neutral_slot_from(neutral, span.end);
    if (span.start >= span.end || !analysis->budget)
        return false;
    *clause = (Clause){.first_slot = (uint32_t)first, .slot_count = (uint32_t)(end - first), .is_there = true};
    clause->before = keep_text(analysis, span.start, first == end ? span.end : neutral->places[first]);
    if (first < end)
        clause->after = keep_text(analysis, neutral->places[end - 1] + MARKER_SIZE, span.end);
    return true;
}

static bool keep_clause(Analysis *analysis, size_t at, const char *keyword, const char *stops, Clause *clause)
{
    return keep_span(analysis, scan(analysis, after(analysis, at, keyword), stops), clause);
}

static size_t location_of(const Node *node)
{
    return (size_t)node_number(node, "location");
}

FilterMark filter_mark(const Analysis *analysis)
{
    return (FilterMark){analysis->unrepeatables, analysis->outer_names, analysis->cte_reads, analysis->function_calls};
}

void filter_extend_with(Analysis *analysis, const Node *definition)
{
    size_t at = after(analysis, location_of(definition), "as ");
    while (at < analysis->neutral->text.length && !text_is(neutral_next_word(analysis->neutral->text, &at), "("))
        continue;
    if (!analysis->with_end)
        analysis->with_start = location_of(definition);
    analysis->with_end = scan(analysis, at, "").next;
}

/* NULL unless all that was read since the mark can be run again. Inside VALUES a slot stands for many rows. */
static RowFilter *start_filter(Analysis *analysis, const Level *level, FilterMark mark)
{
    bool may_name_outer_rows = !level->is_first && analysis->outer_names > mark.outer_names;
    if (analysis->unrepeatables > mark.unrepeatables || may_name_outer_rows || analysis->row_depth)
        return NULL;
    RowFilter *filter = ARENA_NEW(analysis->kept, RowFilter, 1);
    bool reads_ctes = analysis->cte_reads > mark.cte_reads;
    filter->calls_functions = analysis->function_calls > (reads_ctes ? 0 : mark.function_calls);
    filter->is_typed_first = level->is_write && !level->outer && !level->ctes.count;
    if (!reads_ctes)
        return filter;
    Span with = {.start = analysis->with_start, .end = analysis->with_end};
    bool has_inner_with = level->outer && level->ctes.count;
    return !has_inner_with && keep_span(analysis, with, &filter->with) ? filter : NULL;
}

void filter_keep_select(Analysis *analysis, Level *level, const Node *select, FilterMark mark)
{
    const Node *table = node_get(json_array_get(node_get(select, "fromClause"), 0), "RangeVar");
    const ScopeRelation *first = level->relations.count ? level->relations.items[0] : NULL;
    bool is_alone = table && level->relations.count == 1 && first->target && !first->is_disguised;
    RowFilter *filter = first && (is_alone || !level->outer) ? start_filter(analysis, level, mark) : NULL;
    if (!filter)
        return;
    size_t at = is_alone ? location_of(table) : analysis->with_end;
    filter->from_has_table = !is_alone;
    if (!is_alone && !keep_clause(analysis, at, "from ", AFTER_FROM, &filter->from))
        return;
    if (level->has_where && !keep_clause(analysis, at, "where ", AFTER_WHERE, &filter->where))
        return;
    FOR_EACH_IN (const ScopeRelation, relation, level->relations)
        if (relation->target && !relation->is_disguised && !relation->join_alias)
            relation->target->access.filter = filter;
}

void filter_keep_write(Analysis *analysis, WriteTarget *target, const Node *statement, const Node *joined,
                       const char *keyword, FilterMark mark)
{
    const Level *level = target->relation->level;
    RowFilter *filter = start_filter(analysis, level, mark);
    size_t at = location_of(node_get(statement, "relation"));
    if (filter && (!joined || keep_clause(analysis, at, keyword, AFTER_FROM, &filter->from)) &&
        (!level->has_where || keep_clause(analysis, at, "where ", AFTER_WHERE, &filter->where)))
        target->access.filter = filter;
}

void filter_keep_upsert(Analysis *analysis, WriteTarget *target, const Node *conflict, FilterMark mark)
{
    RowFilter *filter = start_filter(analysis, target->relation->level, mark);
    size_t at = location_of(node_inside(json_array_get(node_get(conflict, "targetList"), 0)));
    if (!filter || !keep_clause(analysis, at, "where ", AFTER_WHERE, &filter->where))
        return;
    filter->needs_keys = true;
    filter->is_typed_first = false;
    target->access.filter = filter;
}

static bool is_for_matched_rows(const Node *clause)
{
    return node_has(clause, "matched") || node_is(clause, "matchKind", "MERGE_WHEN_MATCHED");
}

void filter_keep_merge(Analysis *analysis, WriteTarget *target, const Node *merge, FilterMark mark)
{
    RowFilter *filter = start_filter(analysis, target->relation->level, mark);
    if (!filter)
        return;
    /* The ON of a source that is a join cannot be told from the statement's own. */
    Span source = scan(analysis, after(analysis, location_of(node_get(merge, "relation")), "using "), "on ");
    Span on = scan(analysis, source.next, "when ");
    if (node_has(node_get(merge, "sourceRelation"), "JoinExpr") || !keep_span(analysis, source, &filter->from) ||
        !keep_span(analysis, on, &filter->where))
        return;
    size_t at = on.next, branches = 0;
    FOR_EACH_NODE (wrapped, node_get(merge, "mergeWhenClauses")) {
        const Node *clause = node_inside(wrapped);
        if (is_for_matched_rows(clause) && branches++ == 0 && node_has(clause, "condition") &&
            !keep_clause(analysis, at, "and ", "then ", &filter->condition))
            return;
        at = after(analysis, at, "when ");
    }
    filter->is_wider = branches != 1;
    if (filter->is_wider)
        filter->condition = (Clause){0};
    target->access.filter = filter;
}

Clause filter_keep_assigned(Analysis *analysis, const Node *item)
{
    Clause clause = {0};
    return keep_clause(analysis, location_of(item), "= ", ", from where returning when ", &clause) ? clause
                                                                                                   : (Clause){0};
}
