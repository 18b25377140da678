#include "turns/open_checks.h"

#include "base/hash.h"

#include <assert.h>
#include <stdlib.h>

static size_t size_of(const OpenCheck *check)
{
    return sizeof *check + check->arena.size;
}

void open_checks_drop(OpenChecks *list, OpenCheck *check)
{
    assert(list->checks && (check == list->checks || check->prev->next == check));
    DL_DELETE(list->checks, check);
    assert(list->checks != check && (!list->checks || list->checks->prev != check));
    list->count--;
    list->size -= size_of(check);
    arena_free(&check->arena);
    free(check);
}

static Text keep(Arena *arena, Text text)
{
    return (Text){text.data ? arena_text(arena, text) : NULL, text.length};
}

static KeptQuery keep_query(Arena *arena, const KeptQuery *query)
{
    Value *parameters = arena_copy(arena, query->parameters, query->parameter_count * sizeof(Value));
    FOR_EACH (parameter, parameters, query->parameter_count)
        parameter->bytes = keep(arena, parameter->bytes);
    const size_t *places =
        query->places ? arena_copy(arena, query->places, query->parameter_count * sizeof(size_t)) : NULL;
    return (KeptQuery){keep(arena, query->sql), parameters, places, query->parameter_count};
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
    kept->label = keep(&kept->arena, check->label);
    kept->digest = keep(&kept->arena, check->digest);
    kept->read = keep_query(&kept->arena, &check->read);
    kept->locks = keep_query(&kept->arena, &check->locks);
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
