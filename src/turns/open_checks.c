#include "turns/open_checks.h"

#include "base/hash.h"

#include <stdlib.h>

static size_t size_of(const OpenCheck *check)
{
    return sizeof *check + check->arena.size;
}

void open_checks_drop(OpenChecks *list, OpenCheck *check)
{
    DL_DELETE(list->checks, check);
    list->count--;
    list->size -= size_of(check);
    arena_free(&check->arena);
    free(check);
}

static Text keep(Arena *arena, Text text)
{
    return (Text){text.data ? arena_text(arena, text) : NULL, text.length};
}

void open_checks_add(OpenChecks *list, const OpenCheck *check, size_t most_bytes)
{
    enum { MOST_CHECKS = 256 };
    OpenCheck *old = NULL;
    DL_SEARCH_SCALAR(list->checks, old, identity, check->identity);
    if (old)
        open_checks_drop(list, old);
    OpenCheck *kept = ALLOC(OpenCheck);
    *kept = *check;
    kept->arena = (Arena){0};
    kept->sql = keep(&kept->arena, check->sql);
    kept->digest = keep(&kept->arena, check->digest);
    Value *parameters = arena_copy(&kept->arena, check->parameters, check->parameter_count * sizeof(Value));
    FOR_EACH (parameter, parameters, check->parameter_count)
        parameter->bytes = keep(&kept->arena, parameter->bytes);
    kept->parameters = parameters;
    while (list->checks && (list->count == MOST_CHECKS || list->size + size_of(kept) > most_bytes))
        open_checks_drop(list, list->checks->prev);
    DL_PREPEND(list->checks, kept);
    list->count++;
    list->size += size_of(kept);
}

void open_checks_free(OpenChecks *list)
{
    while (list->checks)
        open_checks_drop(list, list->checks);
}
