#include "track/prelude_cache.h"

#include "base/hash.h"

#include <stdio.h>

#define NAME_START "<lockgate "

enum { USES_BEFORE_PREPARING = 5, MOST_ON_SERVER = 64, LONGEST_CACHED = 2048 };

/* A table that has changed may give other result types, which a prepared statement may not. */
static uint64_t id_of(const Prelude *prelude)
{
    uint64_t seed = prelude->use->target->table->definition;
    FOR_EACH (parameter, prelude->parameters, prelude->parameter_count)
        seed = seed * 31 + parameter->type;
    return hash_text(seed, prelude->sql) | 1U;
}

/* NULL if every slot has a prepared one. */
static CachedPrelude *find_slot(PreludeCache *prelude_cache, uint64_t id)
{
    CachedPrelude *least_used = NULL;
    FOR_EACH (slot, prelude_cache->slots, PRELUDE_CACHE_SLOTS) {
        if (slot->id == id)
            return slot;
        if (!slot->number && (!least_used || slot->uses < least_used->uses))
            least_used = slot;
    }
    if (least_used)
        *least_used = (CachedPrelude){.id = id};
    return least_used;
}

Preparation prelude_cache_choose(PreludeCache *prelude_cache, Prelude *prelude)
{
    Preparation preparation = {0};
    if (prelude_cache->is_off || !prelude->use || prelude->copies_filter || prelude->sql.length > LONGEST_CACHED)
        return preparation;
    CachedPrelude *slot = find_slot(prelude_cache, id_of(prelude));
    if (slot && !slot->number && prelude_cache->on_server < MOST_ON_SERVER && slot->uses++ == USES_BEFORE_PREPARING) {
        slot->number = ++prelude_cache->last_number;
        prelude_cache->on_server++;
        preparation.is_new = true;
    }
    prelude->prepared_as = slot ? slot->number : 0;
    if (prelude->prepared_as)
        (void)snprintf(preparation.name, sizeof preparation.name, NAME_START "%u>", prelude->prepared_as);
    return preparation;
}

void prelude_cache_confirm(PreludeCache *prelude_cache, const Prelude *prelude)
{
    if (prelude->prepared_as) {
        FOR_EACH (slot, prelude_cache->slots, PRELUDE_CACHE_SLOTS)
            slot->is_confirmed |= slot->number == prelude->prepared_as;
    }
}

void prelude_cache_forget_unconfirmed(PreludeCache *prelude_cache)
{
    FOR_EACH (slot, prelude_cache->slots, PRELUDE_CACHE_SLOTS) {
        if (slot->number && !slot->is_confirmed)
            *slot = (CachedPrelude){0};
    }
}

static bool deallocates_all(const Facts *facts)
{
    return facts->kind == STATEMENT_DISCARD_ALL || (facts->kind == STATEMENT_DEALLOCATE && !facts->name);
}

void prelude_cache_send(PreludeCache *prelude_cache, const Execution *execution)
{
    const Facts *facts = execution->facts;
    if (!prelude_cache->on_server)
        return;
    bool runs_code = facts->kind == STATEMENT_DO || facts->kind == STATEMENT_CALL ||
                     (execution->has_effects && facts->function_count);
    if (runs_code || deallocates_all(facts) ||
        (facts->kind == STATEMENT_DEALLOCATE && !strncmp(facts->name, NAME_START, strlen(NAME_START))))
        memset(prelude_cache->slots, 0, sizeof prelude_cache->slots);
}

void prelude_cache_complete(PreludeCache *prelude_cache, const Execution *execution)
{
    if (!deallocates_all(execution->facts))
        return;
    prelude_cache->on_server = 0;
    FOR_EACH (slot, prelude_cache->slots, PRELUDE_CACHE_SLOTS)
        prelude_cache->on_server += slot->number != 0;
}
