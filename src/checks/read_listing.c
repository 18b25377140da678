#include "checks/read_listing.h"

#include "inject/listing.h"
#include "track/engine_state.h"

/* About as many rows as the read set takes of one result; fewer where the client will see only some of them. */
enum { MOST_LISTED_READS = 4096, MOST_LISTED_FOR_A_PAGE = 512 };

/* A locking read is listed under its own lock, which must not take other rows than it would, or in another order. */
static bool may_lock_ahead(const Case *subject, const TableUse *use, bool is_exact)
{
    const Access *access = use->target->access;
    bool takes_all = is_exact && !access->is_limited && !access->never_waits && !access->order && !use->tests_held;
    return takes_all && (access->is_top_level || access->is_main) && !access->inserts &&
           case_enforces(subject, use->target) && case_may_lock(subject, use->target);
}

static bool needs_listing(const Case *subject, const TableUse *use)
{
    const Target *target = use->target;
    if (!target->hides_guarded || use->listing)
        return false;
    if (lock_mode_stops_writers(use->row_lock) || use->is_read_locked)
        return !target->recogniser_count && !use->is_read_locked;
    /* A sum is no basis for one row's value, unless the client has locked that row. */
    return !target_writes(target) && (!target->access->is_summarised || subject->engine->transaction.locks.entries);
}

static void add_read_listings(Case *subject)
{
    Execution *execution = subject->execution;
    if (subject->engine->pipeline.predicted.status != TRANSACTION_OPEN || execution->facts->kind != STATEMENT_QUERY ||
        execution->is_wrapped)
        return;
    FOR_EACH (use, execution->uses, execution->use_count) {
        RowSearch search;
        bool is_exact = false;
        if (!needs_listing(subject, use) || !listing_find_search(subject, use, &search, &is_exact))
            continue;
        if (lock_mode_stops_writers(use->row_lock) ? may_lock_ahead(subject, use, is_exact)
                                                   : is_exact || use->target->recogniser_count)
            listing_add(subject, use, &search,
                        use->target->access->is_limited ? MOST_LISTED_FOR_A_PAGE : MOST_LISTED_READS, true);
    }
}

const Check read_listing_check = {.cases = CASE_OF_READ_IN_BLOCK | CASE_OF_CHANGE, .inject = add_read_listings};
