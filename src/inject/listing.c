#include "inject/listing.h"

#include "track/engine_state.h"

#include <stdlib.h>

/* The identities, then for a read the guarded columns and xmin. */
bool listing_add(Case *subject, TableUse *use, const RowSearch *search, size_t limit, bool is_for_read)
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
    if (is_for_read && lock_mode_stops_writers(use->row_lock))
        prelude_put_locking(&writer, use->row_lock, false, false);
    if (!prelude_finish(&writer, PRELUDE_LIST, use))
        return false;
    use->listing = ARENA_NEW(&subject->execution->arena, Listing, 1);
    use->listing->limit = limit;
    use->owns_listing = true;
    return true;
}

bool listing_find_search(const Case *subject, const TableUse *use, RowSearch *search, bool *is_exact)
{
    return use->target->identity_count && !case_prelude_fails(subject, use->target) &&
           search_of_use(subject, use, search, is_exact);
}

static Listing *probed_listing(const Engine *engine, const TableUse *use)
{
    for (const Execution *probe = engine->probe; probe; probe = probe->decision.probe) {
        FOR_EACH (probed, probe->uses, probe->use_count) {
            bool is_same = probed->target->access == use->target->access && probed->target->table == use->target->table;
            if (is_same && probed->listing && probe->has_finished)
                return probed->listing;
        }
    }
    return NULL;
}

Need listing_probe(Case *subject, TableUse *use)
{
    Engine *engine = subject->engine;
    Execution *execution = subject->execution;
    RowSearch search;
    bool is_exact = false;
    use->listing = probed_listing(engine, use);
    if (use->listing || !listing_find_search(subject, use, &search, &is_exact))
        return NEED_NOTHING;
    if (engine_awaits(engine, engine->pipeline.sent))
        return NEED_REPLIES;
    /* The keys may be spelled in a way that only the statement's own comparison takes. */
    if (search.filter && !search.filter->needs_keys)
        search.count = 0;
    return listing_add(subject, use, &search, MOST_KEY_VALUES, false)
               ? case_probe(subject, execution->decision.preludes)
               : NEED_NOTHING;
}

static uint64_t read_key(const KeyColumns *key, const Text *fields, Arena *arena, const Value **kept)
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

void listing_add_row(Execution *execution, TableUse *use, const Text *fields, size_t count)
{
    enum { LARGEST_ARENA = 8 << 20 };
    const Target *target = use->target;
    const Text *end = fields + count;
    Listing *listing = use->listing;
    listing->has_gaps |=
        BUFFER_COUNT(&listing->rows, ListedRow) == listing->limit || execution->arena.size > LARGEST_ARENA;
    if (listing->has_gaps)
        return;
    ListedRow row = {0};
    for (size_t i = 0; i < target->identity_count; i++) {
        const KeyColumns *key = &target->identities[i];
        const Value *parts = NULL;
        if ((size_t)(end - fields) < key->count)
            return;
        row.ids[i] = read_key(key, fields, &execution->arena, &parts);
        row.key = i ? row.key : (RowKey){row.ids[0], parts};
        fields += key->count;
    }
    if (fields != end)
        row.values = read_values(target, &fields, end, &execution->arena);
    if (fields != end && fields->data)
        row.version = (uint32_t)strtoul(arena_text(&execution->arena, *fields), NULL, 10);
    /* An outer join gives NULLs where this table had no row. */
    if (row.key.id)
        BUFFER_PUSH(&listing->rows, row);
    else
        listing->has_gaps = !target->access->is_outer_nullable;
}

void listing_finish(TableUse *use)
{
    use->listing->is_whole = !use->listing->has_gaps && !use->listing->rows.failed;
}
