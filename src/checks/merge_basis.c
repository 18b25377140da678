#include "checks/merge_basis.h"

#include "track/engine_state.h"
#include "track/sharing.h"

bool merge_basis_was_shown(const Write *write, const Basis *basis)
{
    const Sighting *read = basis->read;
    return read && sighting_has_value(read) && read->form != SEEN_WRITTEN &&
           read->serial <= write->subject->engine->pipeline.ready_at;
}

bool merge_basis_may_be_lent(const Write *write, const Basis *basis)
{
    const Case *subject = write->subject;
    if (subject->execution->request || basis->place != READ_EARLIER || basis->check.kind != CHECK_VALUE ||
        basis->read->is_selected)
        return false;
    FOR_EACH (id, write->ids, write->id_count) {
        if (*id && sharing_has_other_reader(subject->engine, subject->execution, *id, write->change))
            return true;
    }
    return false;
}

static bool is_one_known_value(const Write *write, const Basis *basis)
{
    const Sighting *read = basis->read;
    bool is_exact = basis->finding == FINDING_SAFE || (basis->check.kind == CHECK_VALUE && basis->place != READ_POOLED);
    return is_exact && read && (read->form == SEEN_WRITTEN || merge_basis_was_shown(write, basis)) &&
           !read->is_digest && !read->version && read->novelty != NOVELTY_MISSED && !read->is_disputed;
}

/* The connection may have been shown another value since, in a form that did not replace this one. */
static bool may_be_outdated(const Write *write, const Sighting *read)
{
    ReadSet *read_set = &write->subject->engine->read_set;
    uint64_t table = write->use->target->id;
    const UnlistedReads later[] = {read_set_unlisted_reads(read_set, table, write->change->id, write->kind),
                                   read_set_unlisted_reads(read_set, table, EVERY_COLUMN, 0),
                                   read_set_unlisted_reads(read_set, EVERY_TABLE, EVERY_COLUMN, 0)};
    FOR_EACH (reads, later, COUNT_OF(later)) {
        FOR_EACH (serial, reads->at, COVER_COUNT)
            if (*serial > read->serial)
                return true;
    }
    FOR_EACH (id, write->ids, write->id_count) {
        const Sighting *other = *id ? read_set_find(read_set, *id, write->change->id) : NULL;
        if (other && other->serial >= read->serial && (other->is_disputed || !sighting_has_same_value(other, read)))
            return true;
    }
    return read->serial <= read_set->retracted_at;
}

BasisTrust merge_trust_in(const Write *write, const Basis *basis)
{
    const Engine *engine = write->subject->engine;
    const Execution *execution = write->subject->execution;
    const Target *target = write->use->target;
    if (!is_one_known_value(write, basis))
        return BASIS_DOUBTFUL;
    if (basis->place != READ_IN_TRANSACTION && sharing_has_gap(engine, execution, target->id, basis->read->time))
        return BASIS_DOUBTFUL;
    /* A request is followed in full only by the key that orders the table's rows. */
    if (basis->is_shared)
        return target->lookup.kind == target->order.kind ? BASIS_SURE : BASIS_DOUBTFUL;
    OwnDoing own = read_set_own_doing(&engine->read_set, target->id, write->kind, basis->read);
    if (own.is_unknown || own.from_xid || may_be_outdated(write, basis->read))
        return BASIS_DOUBTFUL;
    return own.in_transaction ? BASIS_SURE_UNLESS_WRITTEN : BASIS_SURE;
}
