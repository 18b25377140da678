#include "track/sharing.h"

#include "base/hash.h"
#include "track/engine_state.h"

#include <sys/param.h>

SharedKey sharing_key(const Engine *engine, const Execution *execution, uint64_t row, const Tracked *column)
{
    uint64_t owner = execution->request ? execution->request : engine->client.client_id;
    return (SharedKey){hash_number(owner + column->id, row) | UINT64_C(1) << 63, column->is_guarded};
}

void sharing_add_row(Engine *engine, const Execution *execution, const TableUse *use, uint64_t row,
                     const Sighting *sightings)
{
    const Target *target = use->target;
    bool is_plain = !target->table_lock;
    bool may_be_pooled = is_plain && (engine->pipeline.confirmed.status != TRANSACTION_OPEN || use->may_feed_pool);
    bool has_acts = shared_checks_has_kind(&engine->host->shared->checks, target->id, KIND_OF_ACTS);
    /* A pool's read that is not used soon was a page view. */
    uint64_t lifetime =
        (execution->request ? engine->policy->read_window : engine->policy->timeouts.turn) * UINT64_C(1000);
    for (size_t i = 0; i < target->seen_count; i++) {
        const Tracked *seen = &target->seen[i];
        bool keeps_first = execution->request && seen->is_guarded && is_plain && !engine_has_own_lock(engine);
        if (execution->request || (may_be_pooled && (has_acts || seen->is_guarded)))
            shared_reads_add(&engine->host->shared->reads, sharing_key(engine, execution, row, seen), &sightings[i],
                             keeps_first, engine->now - MIN(lifetime, engine->now));
    }
}

void sharing_note_write(Engine *engine, const Execution *execution, uint64_t row, const Tracked *change,
                        const Sighting *sighting)
{
    if (execution->request)
        shared_reads_note_write(&engine->host->shared->reads, sharing_key(engine, execution, row, change),
                                sighting_has_value(sighting) ? sighting : NULL);
}
