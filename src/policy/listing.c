#include "policy/listing.h"

#include "policy/prelude.h"

#include <stdlib.h>

/* About as many rows as the memory takes of one result; fewer where the client will see only some of them. */
enum { MOST_LISTED_READS = 4096, MOST_LISTED_FOR_A_PAGE = 512 };

/* The identities, then for a read the guarded columns and xmin. */
static bool add_listing(Case *subject, Use *use, const Search *search, size_t limit, bool is_for_read)
{
    const Target *target = use->target;
    PreludeWriter writer = prelude_begin(subject, target);
    prelude_put_select(&writer, search);
    FOR_EACH (key, target->identities, target->identity_count) {
        prelude_put(&writer, key == target->identities ? "" : ", ");
        prelude_put_columns(&writer, key, true);
    }
    FOR_EACH (seen, target->seen, target->seen_count) {
        if (is_for_read && seen->is_guarded) {
            prelude_put(&writer, ", ");
            prelude_put_column(&writer, seen->column, true);
        }
    }
    if (is_for_read && target->table->shows_system_columns) {
        prelude_put(&writer, ", ");
        prelude_put_column(&writer, &(Column){.name = "xmin"}, true);
    }
    prelude_put_source(&writer, search);
    buffer_printf(writer.sql, " LIMIT %zu", limit + 1);
    if (is_for_read && use->row_lock >= LOCK_SHARE)
        prelude_put_locking(&writer, use->row_lock, false, false);
    if (!prelude_finish(&writer, PRELUDE_LIST, use))
        return false;
    use->listing = ARENA_NEW(&subject->run->arena, Listing, 1);
    use->listing->limit = limit;
    use->owns_listing = true;
    return true;
}

static bool find_search(const Case *subject, const Use *use, Search *search, bool *is_exact)
{
    return use->target->identity_count && !case_prelude_fails(subject, use->target) &&
           search_of_use(subject, use, search, is_exact);
}

/* A locking read is listed under its own lock, which must not take other rows than it would, or in another order. */
static bool may_lock_ahead(const Case *subject, const Use *use, bool is_exact)
{
    const Access *access = use->target->access;
    bool takes_all = is_exact && !access->is_limited && !access->never_waits && !access->order && !use->tests_held;
    return takes_all && (access->is_top_level || access->is_main) && !access->inserts && case_is_enforced(subject) &&
           case_may_lock(subject, use->target);
}

static bool needs_listing(const Case *subject, const Use *use)
{
    const Target *target = use->target;
    if (!target->hides_guarded || use->listing)
        return false;
    if (use->row_lock >= LOCK_SHARE || use->is_read_locked)
        return !target->recogniser_count && !use->is_read_locked;
    /* A sum is no basis for one row's value, unless the client has locked that row. */
    return !target_writes(target) && (!target->access->is_summarised || subject->warden->locks.entries);
}

Need add_read_listings(Case *subject)
{
    Run *run = subject->run;
    if (subject->warden->predicted.status != TRANSACTION_OPEN || run->facts->kind != STATEMENT_QUERY || run->is_wrapped)
        return NEED_NOTHING;
    FOR_EACH (use, run->uses, run->use_count) {
        Search search;
        bool is_exact = false;
        if (!needs_listing(subject, use) || !find_search(subject, use, &search, &is_exact))
            continue;
        if (use->row_lock >= LOCK_SHARE ? may_lock_ahead(subject, use, is_exact)
                                        : is_exact || use->target->recogniser_count)
            add_listing(subject, use, &search,
                        use->target->access->is_limited ? MOST_LISTED_FOR_A_PAGE : MOST_LISTED_READS, true);
    }
    return NEED_NOTHING;
}

static Listing *probed_listing(const Warden *warden, const Use *use)
{
    for (const Run *probe = warden->probe; probe; probe = probe->probe) {
        FOR_EACH (probed, probe->uses, probe->use_count) {
            bool is_same = probed->target->access == use->target->access && probed->target->table == use->target->table;
            if (is_same && probed->listing && probe->has_finished)
                return probed->listing;
        }
    }
    return NULL;
}

Need listing_probe(Case *subject, Use *use)
{
    Warden *warden = subject->warden;
    Run *run = subject->run;
    Search search;
    bool is_exact = false;
    use->listing = probed_listing(warden, use);
    if (use->listing || !find_search(subject, use, &search, &is_exact))
        return NEED_NOTHING;
    if (warden_awaits(warden, warden->sent))
        return NEED_REPLIES;
    /* The keys may be spelled in a way that only the statement's own comparison takes. */
    if (search.filter && !search.filter->needs_keys)
        search.count = 0;
    Prelude *others = run->preludes;
    run->preludes = NULL;
    if (!add_listing(subject, use, &search, MOST_KEY_VALUES, false)) {
        run->preludes = others;
        return NEED_NOTHING;
    }
    run->notes = NULL;
    run->probe = warden->probe;
    warden->probe = run_retain(run);
    warden->serial++;
    return NEED_ROWS;
}

static uint64_t read_key(const Key *key, const Text *fields, Arena *arena, const Value **kept)
{
    Value *parts = ARENA_NEW(arena, Value, key->count);
    for (size_t i = 0; i < key->count; i++)
        parts[i] = value_keep(key_canonical(value_of_field(fields[i], false, 0), key->columns[i], arena), arena);
    *kept = parts;
    return row_is_named(key, parts) ? row_id(key, parts) : 0;
}

static const Text *read_values(const Target *target, const Text **fields, const Text *end, Arena *arena)
{
    Text *values = ARENA_NEW(arena, Text, target->seen_count);
    for (size_t i = 0; i < target->seen_count && *fields != end; i++) {
        if (target->seen[i].is_guarded)
            values[i] = value_keep(value_of_field(*(*fields)++, false, 0), arena).bytes;
    }
    return values;
}

void listing_add_row(Run *run, Use *use, const Text *fields, size_t count)
{
    enum { LARGEST_ARENA = 8 << 20 };
    const Target *target = use->target;
    const Text *end = fields + count;
    Listing *listing = use->listing;
    listing->has_gaps |= BUFFER_COUNT(&listing->rows, ListedRow) == listing->limit || run->arena.size > LARGEST_ARENA;
    if (listing->has_gaps)
        return;
    ListedRow row = {0};
    for (size_t i = 0; i < target->identity_count; i++) {
        const Key *key = &target->identities[i];
        const Value *parts = NULL;
        if ((size_t)(end - fields) < key->count)
            return;
        row.ids[i] = read_key(key, fields, &run->arena, &parts);
        row.key = i ? row.key : (RowKey){row.ids[0], parts};
        fields += key->count;
    }
    if (fields != end)
        row.values = read_values(target, &fields, end, &run->arena);
    if (fields != end && fields->data)
        row.version = (uint32_t)strtoul(arena_text(&run->arena, *fields), NULL, 10);
    /* An outer join gives NULLs where this table had no row. */
    if (row.key.id)
        BUFFER_PUSH(&listing->rows, row);
    else
        listing->has_gaps = !target->access->is_outer_nullable;
}

void listing_finish(Use *use)
{
    use->listing->is_whole = !use->listing->has_gaps && !use->listing->rows.failed;
}
