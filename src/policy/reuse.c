#include "policy/reuse.h"

#include "base/hash.h"

#include <stdio.h>

#define NAME_START "<lockgate "

enum { USES_BEFORE_PREPARING = 5, MOST_ON_SERVER = 64, LONGEST_REUSED = 2048 };

/* A table that has changed may give other result types, which a prepared statement may not. */
static uint64_t id_of(const Prelude *prelude)
{
    uint64_t seed = prelude->use->target->table->definition;
    FOR_EACH (parameter, prelude->parameters, prelude->parameter_count)
        seed = seed * 31 + parameter->type;
    return hash_text(seed, prelude->sql) | 1U;
}

/* NULL if every slot has a prepared one. */
static ReusedPrelude *find_slot(Reuse *reuse, uint64_t id)
{
    ReusedPrelude *least_used = NULL;
    FOR_EACH (slot, reuse->slots, REUSE_SLOTS) {
        if (slot->id == id)
            return slot;
        if (!slot->number && (!least_used || slot->uses < least_used->uses))
            least_used = slot;
    }
    if (least_used)
        *least_used = (ReusedPrelude){.id = id};
    return least_used;
}

Preparation reuse_choose(Reuse *reuse, Prelude *prelude)
{
    Preparation preparation = {0};
    if (reuse->is_off || !prelude->use || prelude->copies_filter || prelude->sql.length > LONGEST_REUSED)
        return preparation;
    ReusedPrelude *slot = find_slot(reuse, id_of(prelude));
    if (slot && !slot->number && reuse->on_server < MOST_ON_SERVER && slot->uses++ == USES_BEFORE_PREPARING) {
        slot->number = ++reuse->last_number;
        reuse->on_server++;
        preparation.is_new = true;
    }
    prelude->prepared_as = slot ? slot->number : 0;
    if (prelude->prepared_as)
        (void)snprintf(preparation.name, sizeof preparation.name, NAME_START "%u>", prelude->prepared_as);
    return preparation;
}

void reuse_confirm(Reuse *reuse, const Prelude *prelude)
{
    FOR_EACH (slot, reuse->slots, prelude->prepared_as ? REUSE_SLOTS : 0)
        slot->is_confirmed |= slot->number == prelude->prepared_as;
}

void reuse_forget_unconfirmed(Reuse *reuse)
{
    FOR_EACH (slot, reuse->slots, REUSE_SLOTS) {
        if (slot->number && !slot->is_confirmed)
            *slot = (ReusedPrelude){0};
    }
}

static bool deallocates_all(const Facts *facts)
{
    return facts->kind == STATEMENT_DISCARD_ALL || (facts->kind == STATEMENT_DEALLOCATE && !facts->name);
}

void reuse_send(Reuse *reuse, const Run *run)
{
    const Facts *facts = run->facts;
    if (!reuse->on_server)
        return;
    bool runs_code =
        facts->kind == STATEMENT_DO || facts->kind == STATEMENT_CALL || (run->has_effects && facts->function_count);
    if (runs_code || deallocates_all(facts) ||
        (facts->kind == STATEMENT_DEALLOCATE && !strncmp(facts->name, NAME_START, strlen(NAME_START))))
        memset(reuse->slots, 0, sizeof reuse->slots);
}

void reuse_complete(Reuse *reuse, const Run *run)
{
    if (!deallocates_all(run->facts))
        return;
    reuse->on_server = 0;
    FOR_EACH (slot, reuse->slots, REUSE_SLOTS)
        reuse->on_server += slot->number != 0;
}
