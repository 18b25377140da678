/* A WHERE clause as text that can be run again. */
#include "sql/analysis.h"

typedef struct {
    size_t start, end;
} Span;

static bool ends_clause(Text word, Text text, size_t at)
{
    if (text_is_ignoring_case(word, "with"))
        return !text_is_ignoring_case(neutral_next_word(text, &at), "time");
    return neutral_word_is_among(
        word, "returning group having window order limit offset fetch for union intersect except on ");
}

/* The tree locates only some tokens, so the clause is found in the text, from its table on. */
static Span find_where(Analysis *analysis, size_t at)
{
    Text text = analysis->neutral->text;
    Span span = {0, 0};
    bool is_field = false;
    for (long depth = 0; at < text.length && analysis_spend(analysis, 1); span.end = at) {
        Text word = neutral_next_word(text, &at);
        depth += neutral_nesting_of(word);
        bool is_keyword = depth == 0 && !is_field;
        if (span.start && (depth < 0 || (is_keyword && ends_clause(word, text, at))))
            break;
        depth = depth < 0 ? 0 : depth; /* ONLY (table) */
        if (!span.start && is_keyword && text_is_ignoring_case(word, "where"))
            span.start = at;
        is_field = text_is(word, ".");
    }
    while (span.start < span.end && neutral_is_blank(text.data[span.start]))
        span.start++;
    /* Give a last marker its padding back. */
    size_t slot = neutral_slot_from(analysis->neutral, span.end);
    if (slot < analysis->neutral->slot_count && analysis->neutral->places[slot] < span.end)
        span.end = analysis->neutral->places[slot] + MARKER_SIZE;
    return span;
}

/* A parameter takes its type from its first use. The server reads WITH first, then the WHERE of an UPDATE or DELETE,
 * but a SELECT's list before its WHERE. */
static bool may_be_typed_elsewhere(const Analysis *analysis, const Level *level, size_t table, Span span)
{
    return analysis->first_parameter < (level->is_write ? table : span.start) ||
           (!level->is_first && analysis->last_parameter >= span.end);
}

static Text keep_text(Analysis *analysis, size_t start, size_t end)
{
    return analysis_keep_text(analysis, text_slice(analysis->neutral->text, start, end));
}

static void write_fragments(Analysis *analysis, const Level *level, Access *access, size_t table)
{
    const Neutral *neutral = analysis->neutral;
    Span span = find_where(analysis, table);
    size_t first = neutral_slot_from(neutral, span.start), end = neutral_slot_from(neutral, span.end);
    if (!span.start || !analysis->budget)
        return;
    for (size_t slot = first; slot < end; slot++)
        if (neutral->text.data[neutral->places[slot] + MARKER_FLAG] == MARKER_REPEATS_TEXT ||
            (neutral_is_parameter(neutral, slot) && may_be_typed_elsewhere(analysis, level, table, span)))
            return;

    access->has_filter = true;
    access->filter = ARENA_NEW(analysis->kept, Fragment, end - first + 1);
    size_t at = span.start;
    for (size_t slot = first; slot < end; slot++) {
        access->filter[access->filter_count++] =
            (Fragment){keep_text(analysis, at, neutral->places[slot]), true, (uint32_t)slot};
        at = neutral->places[slot] + MARKER_SIZE;
    }
    if (at < span.end)
        access->filter[access->filter_count++] = (Fragment){.text = keep_text(analysis, at, span.end)};
}

void filter_read_where(Analysis *analysis, Level *level, Node *where, const Node *range_var)
{
    size_t unrepeatables = analysis->unrepeatables;
    predicate_read(analysis, level, where);
    level->has_where = where != NULL;
    const Relation *only = range_var && level->relations.count == 1 ? level->relations.items[0] : NULL;
    if (!only || !only->target || only->is_disguised || analysis->unrepeatables > unrepeatables || analysis->row_depth)
        return;
    if (where)
        write_fragments(analysis, level, &only->target->access, (size_t)node_number(range_var, "location"));
    else
        only->target->access.has_filter = true;
}
