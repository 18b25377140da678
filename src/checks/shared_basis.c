#include "checks/shared_basis.h"

#include "track/engine_state.h"
#include "track/sharing.h"

enum { MOST_ROWS = 256 };

static bool is_within(const Engine *engine, const SharedRead *read, uint32_t milliseconds)
{
    return engine->now < read->sighting.time + milliseconds * UINT64_C(1000);
}

static bool find_shared(const Write *write, SharedRead *found)
{
    const Engine *engine = write->subject->engine;
    FOR_EACH (id, write->ids, write->id_count) {
        SharedKey key = sharing_key(engine, write->subject->execution, *id, write->change);
        if (*id && shared_reads_find(&engine->host->shared->reads, key, found))
            return sighting_has_value(&found->sighting) && write->change->column->is_readable &&
                   is_within(engine, found, engine->policy->read_window);
    }
    return false;
}

/* A WHERE that holds another column may show that the client has a newer copy. */
static Basis basis_on(const Write *write, const SharedRead *read, ReadPlace place)
{
    const Target *target = write->use->target;
    Sighting sighting = read->sighting;
    sighting.locked_at = sighting.serial = 0;
    bool is_unproven = !write->change->is_guarded && (target->witness_count || target->is_last_write_wins);
    return (Basis){is_unproven ? FINDING_UNPROVEN : FINDING_CHECK,
                   {write->row, write->change, CHECK_VALUE, .sighting = sighting},
                   arena_copy(write->subject->arguments.arena, &sighting, sizeof sighting),
                   place,
                   .is_shared = true};
}

static Basis basis_of_request(const Write *write, Basis own)
{
    SharedRead read;
    if (!find_shared(write, &read)) {
        /* The connection's own read was of another request, or had no tag. */
        own.place = own.place == READ_EARLIER && write->change->is_guarded && own.check.kind == CHECK_VALUE
                        ? READ_POOLED
                        : own.place;
        return own;
    }
    bool is_own_write = own.place == READ_IN_TRANSACTION && own.read->is_own;
    bool is_same = own.read && sighting_has_same_value(own.read, &read.sighting) && !read.sighting.is_disputed;
    bool is_refused = own.finding == FINDING_CHECK && own.check.kind == CHECK_UNSEEN;
    if (is_own_write || (is_same && !is_refused && own.finding != FINDING_NO_READ) ||
        (own.finding == FINDING_SAFE && (!own.read || engine_has_own_lock(write->subject->engine))))
        return own;
    /* As on one connection, what was written is the basis of a watched value only for saving that copy again. */
    if (!write->change->is_guarded && !read.sighting.is_selected)
        return (Basis){FINDING_NO_READ, .check = own.check};
    /* A write has followed this read. The next may be another branch's, or go on from what that one wrote. */
    read.sighting.is_disputed |= read.is_written && read.sighting.form != SEEN_WRITTEN;
    return basis_on(write, &read, READ_EARLIER);
}

static bool rests_on_client(const Write *write, const Basis *own, const SharedRead *read)
{
    const Engine *engine = write->subject->engine;
    const ShapeStats *stats = &engine->host->shared->shape_stats;
    uint64_t id = stats_key(write->subject->execution, engine->client.identity_id);
    Pooling pooling = shape_stats_pooling(stats, id);
    /* The connection knows best what has become of its own read. */
    bool is_outdated = own->finding != FINDING_CHECK || !own->read || own->read->is_own;
    if (read->session == engine->session && is_outdated && !shared_read_has_stale(read, engine->now))
        return false;
    if (own->read && own->finding != FINDING_NO_READ)
        return pooling == POOLING_OFTEN || (pooling == POOLING_SOMETIMES && read->sighting.time >= own->read->time);
    if (!write->change->is_guarded && !shape_stats_follows_reads(stats, id))
        return false;
    if (read->unused)
        return !own->read || pooling != POOLING_NONE;
    return (pooling == POOLING_OFTEN || !own->read) && is_within(engine, read, engine->policy->timeouts.turn);
}

static Basis basis_of_client(const Write *write, Basis own)
{
    const Engine *engine = write->subject->engine;
    bool is_guarded = write->change->is_guarded;
    SharedRead read;
    /* Nothing shows that a subtraction follows a read at all. */
    if (write->value.kind != WRITE_OVERWRITE || own.finding == FINDING_SAFE || own.place == READ_IN_TRANSACTION ||
        own.check.spares_own || (is_guarded && engine->policy->outside_transaction != OUTSIDE_VERIFY) ||
        !find_shared(write, &read))
        return own;
    own.follows_shared_read = read.unused > 0;
    /* A read that was not shared has shown another value since. */
    bool has_newer = !shared_read_has_stale(&read, engine->now) &&
                     shape_stats_has_newer_read(&engine->host->shared->shape_stats,
                                                stats_key_of_row(engine, write->row->id), 0, &read.sighting);
    if (has_newer || !rests_on_client(write, &own, &read))
        return own;
    /* Reads that went on together all showed one value, and their acts come before those of any later read. */
    if (shared_read_has_stale(&read, engine->now) || (!read.unused && is_guarded))
        read.sighting.novelty = NOVELTY_MISSED;
    Basis basis = basis_on(write, &read, READ_POOLED);
    basis.follows_shared_read = true;
    return basis;
}

Basis shared_basis_of(const Write *write, Basis own)
{
    if (!write->row || write->value.kind == WRITE_RECOUNT || write->use->rows.count > MOST_ROWS)
        return own;
    return write->subject->execution->request ? basis_of_request(write, own) : basis_of_client(write, own);
}

void shared_basis_use_up(const Case *subject, const TableUse *use)
{
    const Engine *engine = subject->engine;
    if (!use->written || use->rows.count > MOST_ROWS || (!subject->execution->request && !use->follows_shared_read))
        return;
    for (size_t i = 0; i < use->target->change_count; i++) {
        if (use->written[i].kind == WRITE_UNCHANGED)
            continue;
        FOR_EACH (row, use->rows.items, use->rows.count)
            shared_reads_use(&engine->host->shared->reads,
                             sharing_key(engine, subject->execution, row->id, &use->target->changes[i]), engine->now);
    }
}
