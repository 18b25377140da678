#include "gate/patterns.h"

#include "report/advice.h"
#include "report/contents.h"

/* Timeouts, lost optimistic checks and deadlocks depend on timing; a deadlock's cause shows as a cycle. */
static bool is_unsafe(const CodePath *path)
{
    if (path->harm == HARM_NONE || strncmp(path->table, "pg_temp", strlen("pg_temp")) == 0)
        return false;
    if (path_is_write(path))
        return path_refusal(path) || path_evidence(path) > EVIDENCE_GUESS;
    return path_refusal(path) || path->rule == RULE_LOCK_ORDER || path->rule == RULE_LOCK_OUTSIDE_TRANSACTION ||
           path->rule == RULE_COMMIT_AFTER_ERROR;
}

/* `line=12, file=cart.rb:12` becomes `line=, file=cart.rb:`, so that an edit further up makes no new pattern. */
static const char *without_line_numbers(Arena *arena, const char *tags)
{
    char *place = arena_string(arena, tags), *end = place;
    for (const char *at = tags; *at; at++) {
        *end++ = *at;
        bool is_line_tag = at - tags >= 4 && strncmp(at - 4, "line=", 5) == 0;
        if (*at == ':' || is_line_tag)
            at += strspn(at + 1, "0123456789");
    }
    *end = '\0';
    return place;
}

/* Which of the two rules finds a write first may depend on timing, so they have one name. */
static UnsafePattern pattern_of_path(Arena *arena, const CodePath *path)
{
    return (UnsafePattern){.rule = rule_name(path_is_write(path) ? RULE_UNLOCKED_WRITE : path->rule),
                           .table = path->table,
                           .statement = path->statement,
                           .place = without_line_numbers(arena, path->tags),
                           .path = path};
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* By its tables in the order of the alphabet: where a cycle is taken to begin depends on which test ran first. */
static UnsafePattern pattern_of_cycle(Arena *arena, const OrderCycle *cycle)
{
    const char **names = ARENA_NEW(arena, const char *, cycle->length);
    for (size_t at = 0; at < cycle->length; at++)
        names[at] = cycle->edges[at]->to->name;
    qsort(names, cycle->length, sizeof *names, compare_names);
    const char *tables = names[0];
    for (size_t at = 1; at < cycle->length; at++)
        tables = arena_printf(arena, "%s, %s", tables, names[at]);
    return (UnsafePattern){
        .rule = rule_name(RULE_DEADLOCK), .table = tables, .statement = "", .place = "", .cycle = cycle};
}

bool patterns_are_alike(const UnsafePattern *left, const UnsafePattern *right)
{
    return strcmp(left->table, right->table) == 0 && strcmp(left->place, right->place) == 0 &&
           strcmp(left->statement, right->statement) == 0 && strcmp(left->rule, right->rule) == 0;
}

static void add(UnsafePatterns *patterns, UnsafePattern pattern)
{
    FOR_EACH (known, patterns->items, patterns->count)
        if (patterns_are_alike(known, &pattern))
            return;
    patterns->items[patterns->count++] = pattern;
}

bool patterns_find(UnsafePatterns *patterns, const Summary *summary)
{
    *patterns = (UnsafePatterns){.graph = graph_build(summary)};
    Buffer ranked = {0};
    contents_rank_paths(summary, false, &ranked);
    size_t path_count = BUFFER_COUNT(&ranked, const CodePath *);
    patterns->items = ARENA_NEW(&patterns->arena, UnsafePattern, path_count + patterns->graph.cycle_count);
    FOR_EACH (path, BUFFER_ITEMS(&ranked, const CodePath *), path_count)
        if (is_unsafe(*path))
            add(patterns, pattern_of_path(&patterns->arena, *path));
    FOR_EACH (cycle, patterns->graph.cycles, patterns->graph.cycle_count)
        add(patterns, pattern_of_cycle(&patterns->arena, cycle));
    bool is_whole = !ranked.failed;
    buffer_free(&ranked);
    return is_whole;
}

void patterns_free(UnsafePatterns *patterns)
{
    graph_free(&patterns->graph);
    arena_free(&patterns->arena);
}
