#include "track/sharing.h"

#include "base/hash.h"
#include "track/engine_state.h"

#include <sys/param.h>

SharedKey sharing_key(const Engine *engine, const Execution *execution, uint64_t row, const Tracked *column)
{
    uint64_t owner = execution->request ? execution->request : engine->client.client_id;
    return (SharedKey){hash_number(owner + column->id, row) | UINT64_C(1) << 63, column->is_guarded};
}

/* What a transaction has written is true for other connections only once it commits. */
typedef struct {
    SharedKey key;
    Sighting sighting;
    uint64_t serial;
    bool is_write, is_merge;
} Uncommitted;

static void hold_back(Engine *engine, Uncommitted entry)
{
    enum { MOST_UNCOMMITTED = 256 };
    if (BUFFER_COUNT(&engine->turns.uncommitted, Uncommitted) < MOST_UNCOMMITTED)
        BUFFER_PUSH(&engine->turns.uncommitted, entry);
    else if (!entry.is_merge)
        shared_reads_note_write(&engine->host->shared->reads, entry.key, NULL);
}

static bool has_uncommitted(const Engine *engine, SharedKey key)
{
    FOR_EACH (each, BUFFER_ITEMS(&engine->turns.uncommitted, Uncommitted),
              BUFFER_COUNT(&engine->turns.uncommitted, Uncommitted)) {
        if (each->key.id == key.id)
            return true;
    }
    return false;
}

typedef enum { LATEST_READER = 1, READER_BEFORE } ReaderPlace;

static SharedKey key_of_reader(SharedKey value, ReaderPlace reader)
{
    return (SharedKey){hash_number(value.id, reader) | UINT64_C(1) << 63, true};
}

static void note_reader(Engine *engine, SharedKey value)
{
    SharedReads *reads = &engine->host->shared->reads;
    SharedRead latest;
    if (shared_reads_find(reads, key_of_reader(value, LATEST_READER), &latest) && latest.session != engine->session)
        shared_reads_put(reads, key_of_reader(value, READER_BEFORE), &latest.sighting, latest.session);
    shared_reads_put(reads, key_of_reader(value, LATEST_READER), &(Sighting){.time = engine->now}, engine->session);
}

bool sharing_has_other_reader(const Engine *engine, const Execution *execution, uint64_t row, const Tracked *column)
{
    enum { RECENT_MICROSECONDS = 2000000 };
    SharedKey value = sharing_key(engine, execution, row, column);
    SharedRead read;
    for (ReaderPlace reader = LATEST_READER; reader <= READER_BEFORE; reader++) {
        if (shared_reads_find(&engine->host->shared->reads, key_of_reader(value, reader), &read) &&
            read.session != engine->session && engine->now < read.sighting.time + RECENT_MICROSECONDS)
            return true;
    }
    return false;
}

void sharing_add_row(Engine *engine, const Execution *execution, const TableUse *use, uint64_t row,
                     const Sighting *sightings)
{
    const Target *target = use->target;
    _Atomic bool *has_merging_requests = &engine->host->shared->has_merging_requests;
    if (execution->request && target->policy.strategy == STRATEGY_MERGE && !*has_merging_requests)
        *has_merging_requests = true;
    bool is_plain = !target->table_lock;
    bool may_be_pooled = is_plain && (engine->pipeline.confirmed.status != TRANSACTION_OPEN || use->may_feed_pool);
    bool has_acts = shared_checks_has_kind(&engine->host->shared->checks, target->id, KIND_OF_ACTS);
    bool verifies_outside = engine->policy->outside_transaction == OUTSIDE_VERIFY;
    if (!execution->request && !verifies_outside && !(may_be_pooled && has_acts))
        return;
    /* A pool's read that is not used soon was a page view. */
    uint64_t lifetime =
        (execution->request ? engine->policy->read_window : engine->policy->timeouts.turn) * UINT64_C(1000);
    for (size_t i = 0; i < target->seen_count; i++) {
        const Tracked *seen = &target->seen[i];
        SharedReadTerms terms = {.session = engine->session,
                                 .since = engine->now - MIN(lifetime, engine->now),
                                 .patience = execution->request ? 0 : use->patience,
                                 .keeps_first = execution->request && seen->is_guarded && is_plain &&
                                                !engine_has_own_lock(engine)};
        if (target->policy.strategy == STRATEGY_MERGE && !execution->request && seen->is_guarded && is_plain &&
            verifies_outside)
            note_reader(engine, sharing_key(engine, execution, row, seen));
        if (!execution->request && !(may_be_pooled && (seen->is_guarded ? verifies_outside : has_acts)))
            continue;
        SharedKey key = sharing_key(engine, execution, row, seen);
        if (execution->request && (target_writes(target) || sightings[i].is_own || has_uncommitted(engine, key)))
            hold_back(engine, (Uncommitted){key, sightings[i], execution->moment, .is_write = false});
        else
            shared_reads_add(&engine->host->shared->reads, key, &sightings[i], terms);
    }
}

void sharing_note_write(Engine *engine, const Execution *execution, uint64_t row, const Tracked *change,
                        const Sighting *sighting)
{
    if (execution->request)
        hold_back(engine, (Uncommitted){sharing_key(engine, execution, row, change), *sighting, execution->moment,
                                        .is_write = true});
}

static SharedKey key_of_gap(const Execution *execution, uint64_t table)
{
    return (SharedKey){hash_number(~execution->request, table) | UINT64_C(1) << 63, true};
}

void sharing_note_gap(Engine *engine, const Execution *execution, const Target *target)
{
    EngineShared *shared = engine->host->shared;
    if (execution->request && (target ? target->policy.strategy == STRATEGY_MERGE : shared->has_merging_requests))
        shared_reads_put(&shared->reads, key_of_gap(execution, target ? target->id : EVERY_TABLE),
                         &(Sighting){.time = engine->now}, engine->session);
}

bool sharing_has_gap(const Engine *engine, const Execution *execution, uint64_t table, uint64_t since)
{
    const uint64_t tables[] = {table, EVERY_TABLE};
    SharedRead gap;
    FOR_EACH (each, tables, execution->request ? COUNT_OF(tables) : 0) {
        if (shared_reads_find(&engine->host->shared->reads, key_of_gap(execution, *each), &gap) &&
            gap.sighting.time >= since)
            return true;
    }
    return false;
}

void sharing_note_merge(Engine *engine, SharedKey key, const Sighting *given)
{
    shared_reads_put(&engine->host->shared->reads, key, given, engine->session);
    Uncommitted committed = {key, *given, given->serial, .is_merge = true};
    committed.sighting.is_own = true;
    hold_back(engine, committed);
}

void sharing_end_transaction(Engine *engine, bool has_committed)
{
    SharedReads *reads = &engine->host->shared->reads;
    FOR_EACH (each, BUFFER_ITEMS(&engine->turns.uncommitted, Uncommitted),
              BUFFER_COUNT(&engine->turns.uncommitted, Uncommitted)) {
        if (!has_committed || !read_set_is_in_force(&engine->read_set, each->serial))
            continue;
        if (each->is_merge)
            shared_reads_put(reads, each->key, &each->sighting, engine->session);
        else if (each->is_write)
            shared_reads_note_write(reads, each->key, sighting_has_value(&each->sighting) ? &each->sighting : NULL);
        else
            shared_reads_add(reads, each->key, &each->sighting, (SharedReadTerms){0});
    }
    if (engine->turns.uncommitted.data)
        buffer_free(&engine->turns.uncommitted);
}
