#include "gate/baseline.h"

#include "base/json.h"

#include <errno.h>
#include <stdio.h>

enum { BASELINE_VERSION = 1, LARGEST_BASELINE = 64 << 20 };

static bool read_entries(Baseline *baseline, json_t *root, json_error_t *fault)
{
    json_t *accepted = NULL;
    int version = 0;
    if (json_unpack_ex(root, fault, 0, "{si so}", "version", &version, "accepted", &accepted) != 0)
        return false;
    if (version != BASELINE_VERSION || !json_is_array(accepted)) {
        snprintf(fault->text, sizeof fault->text, "it needs \"version\": 1 and a list \"accepted\"");
        return false;
    }
    Arena *arena = &baseline->arena;
    baseline->entries = ARENA_NEW(arena, UnsafePattern, json_array_size(accepted));
    for (; baseline->count < json_array_size(accepted); baseline->count++) {
        const char *rule = "", *table = "", *statement = "", *place = "";
        if (json_unpack_ex(json_array_get(accepted, baseline->count), fault, 0, "{ss s?s s?s s?s}", "rule", &rule,
                           "table", &table, "statement", &statement, "at", &place) != 0)
            return false;
        baseline->entries[baseline->count] = (UnsafePattern){.rule = arena_string(arena, rule),
                                                             .table = arena_string(arena, table),
                                                             .statement = arena_string(arena, statement),
                                                             .place = arena_string(arena, place)};
    }
    return true;
}

bool baseline_load(Baseline *baseline, const char *path, Buffer *error)
{
    Buffer contents = {0};
    int failure = buffer_append_file(&contents, path, LARGEST_BASELINE);
    json_error_t fault = {0};
    const char *text = buffer_string(&contents);
    size_t mark_length = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_t *root = failure ? NULL : json_loads(text + mark_length, 0, &fault);
    bool is_read = root && read_entries(baseline, root, &fault);
    if (failure)
        buffer_printf(error, "cannot read %s: %s; --write-baseline makes it", path, strerror(failure));
    else if (!root)
        buffer_printf(error, "%s:%d: %s", path, fault.line, fault.text);
    else if (!is_read)
        buffer_printf(error, "%s is no baseline: %s", path, fault.text);
    json_decref(root);
    buffer_free(&contents);
    return is_read;
}

static int compare_patterns(const void *left_item, const void *right_item)
{
    const UnsafePattern *left = left_item, *right = right_item;
    int order = strcmp(left->table, right->table);
    order = order ? order : strcmp(left->place, right->place);
    order = order ? order : strcmp(left->statement, right->statement);
    return order ? order : strcmp(left->rule, right->rule);
}

static json_t *unless_empty(const char *text)
{
    return *text ? json_of_text(text_of(text)) : NULL;
}

bool baseline_save(const UnsafePatterns *patterns, const char *path, Buffer *error)
{
    Arena scratch = {0};
    UnsafePattern *sorted = arena_copy(&scratch, patterns->items, patterns->count * sizeof *sorted);
    qsort(sorted, patterns->count, sizeof *sorted, compare_patterns);
    json_t *accepted = json_array();
    bool is_saved = true;
    FOR_EACH (pattern, sorted, patterns->count)
        is_saved &= json_array_append_new(accepted, json_pack("{ss so* so* so*}", "rule", pattern->rule, "table",
                                                              unless_empty(pattern->table), "statement",
                                                              unless_empty(pattern->statement), "at",
                                                              unless_empty(pattern->place))) == 0;
    json_t *root = json_pack("{si so}", "version", BASELINE_VERSION, "accepted", accepted);
    FILE *file = is_saved ? fopen(path, "we") : NULL;
    is_saved = file && json_dumpf(root, file, JSON_INDENT(2)) == 0 && fputc('\n', file) != EOF;
    if (file && fclose(file) != 0)
        is_saved = false;
    if (!is_saved)
        buffer_printf(error, "cannot write %s: %s", path, strerror(errno));
    json_decref(root);
    arena_free(&scratch);
    return is_saved;
}

bool baseline_accepts(const Baseline *baseline, const UnsafePattern *pattern)
{
    FOR_EACH (entry, baseline->entries, baseline->count)
        if (patterns_are_alike(entry, pattern))
            return true;
    return false;
}

void baseline_free(Baseline *baseline)
{
    arena_free(&baseline->arena);
}
