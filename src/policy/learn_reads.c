/* What a statement's result shows of watched and guarded columns. */
#include "policy/cover.h"
#include "policy/operands.h"

/* One result may take this much of the memory, so that a report does not push out all that was read before it. */
enum { SHARE_OF_ONE_RESULT = MEMORY_BUDGET / 2, LOCK_COST = 64 };

static const Value *find_pinned(Run *run, const Use *use)
{
    const Rows *rows = &use->rows;
    if (rows->count <= 1)
        return rows->count ? rows->items->parts : NULL;
    size_t width = use->target->lookup.count;
    Value *pinned = arena_copy(&run->arena, rows->items->parts, width * sizeof(Value));
    FOR_EACH (row, rows->items, rows->count) {
        for (size_t i = 0; i < width; i++)
            pinned[i].form = text_equals(pinned[i].bytes, row->parts[i].bytes) ? pinned[i].form : VALUE_UNKNOWN;
    }
    return pinned;
}

void learn_prepare(Run *run, Use *use)
{
    use->fields = use->target->fields;
    use->pinned = find_pinned(run, use);
    for (size_t i = 0; i < use->target->recogniser_count; i++)
        use->is_recognised[i] = true;
    run->field_count = run->plan->field_count;
    run->wants_rows |= !run->is_wrapped && (use->target->recogniser_count || use->target->seen_count);
}

void run_resume(Run *cursor, const Run *fetch)
{
    cursor->moment = fetch->moment;
    if (!text_equals(cursor->formats, fetch->formats))
        cursor->formats = (Text){arena_text(&cursor->arena, fetch->formats), fetch->formats.length};
}

/* One DataRow. */
typedef struct {
    const Run *run;
    const Text *fields;
    size_t known;
} ResultRow;

static Value shown_value(const ResultRow *row, const Use *use, const Column *column)
{
    int field = use->fields[column - use->target->table->columns];
    if (field == NO_FIELD || (size_t)field >= row->known)
        return (Value){.form = VALUE_UNKNOWN};
    bool is_binary =
        wire_format_is_binary(row->run->formats, (size_t)field) && !plan_shows_as_text(row->run->plan, field);
    return value_of_field(row->fields[field], is_binary, column->type);
}

static Value pinned_value(const Use *use, const Column *column)
{
    const Key *lookup = &use->target->lookup;
    for (size_t i = 0; use->pinned && i < lookup->count; i++) {
        if (lookup->columns[i] == column)
            return use->pinned[i];
    }
    return (Value){.form = VALUE_UNKNOWN};
}

/* Gives VALUE_TEXT if the row is known by this key, and VALUE_NULL if it has no such key. */
static ValueForm recognise(const ResultRow *row, const Use *use, const Key *key, Arena *arena, RowKey *found)
{
    bool is_lookup = key == use->target->recognisers && use->target->lookup.count;
    if (is_lookup && use->rows.count == 1) {
        *found = *use->rows.items;
        return VALUE_TEXT;
    }
    Value *parts = ARENA_NEW(arena, Value, key->count);
    for (size_t i = 0; i < key->count; i++) {
        const Column *column = key->columns[i];
        parts[i] = is_lookup ? pinned_value(use, column) : (Value){.form = VALUE_UNKNOWN};
        if (parts[i].form == VALUE_UNKNOWN)
            parts[i] = key_canonical(shown_value(row, use, column), column, arena);
        if (parts[i].form == VALUE_UNKNOWN)
            parts[i] = pinned_value(use, column);
        if (parts[i].form < VALUE_TEXT)
            return parts[i].form;
    }
    *found = (RowKey){row_id(key, parts), parts};
    return VALUE_TEXT;
}

/* A cursor or a portal shows rows as they were when it was opened, so a lock that came later protects nothing. */
static bool was_locked_in_time(const Warden *warden, const Run *run, const Use *use, uint64_t row)
{
    bool takes_it = use->row_lock || use->is_read_locked;
    return lock_was_held_by(locks_find(&warden->locks, row), takes_it ? run->moment : run->serial);
}

static bool has_named_rows(const Use *use)
{
    return use->rows.is_known && use->target->lookup.is_unique;
}

/* Whether every row of the result is protected, whatever its key. */
static bool protects_all(const Warden *warden, const Run *run, const Target *target)
{
    if (target->row_lock >= LOCK_SHARE || target_writes(target))
        return true;
    return run->serial >= warden->memory.transaction_start &&
           (transaction_has_snapshot(&warden->confirmed) || warden_held_table_by(warden, target, run->serial));
}

/* A cursor shows rows as they were when it was declared, unless it locks them. */
static Sighting blank_sighting(const Warden *warden, const Run *run, const Target *target, bool is_protected)
{
    return (Sighting){.serial = target->table_lock ? run->moment : run->serial,
                      .time = warden->now,
                      .shape = run->shape->id,
                      .locked_at = is_protected ? run->moment : 0,
                      .is_own = target_writes(target),
                      .is_partial = target->access->is_limited || target->access->has_other_conditions};
}

/* A column that was only tested says nothing new of its value, unless the row is protected. */
static const Buffer *list_sightings(Warden *warden, const ResultRow *row, const Use *use, bool is_protected)
{
    Buffer *sightings = &warden->host->sightings;
    Sighting sighting = blank_sighting(warden, row->run, use->target, is_protected);
    buffer_clear(sightings);
    FOR_EACH (seen, use->target->seen, use->target->seen_count) {
        if (!seen->is_returned && !is_protected)
            continue;
        sighting.column = seen->id;
        sighting_set_value(&sighting, shown_value(row, use, seen->column));
        BUFFER_PUSH(sightings, sighting);
    }
    FOR_EACH (added, use->added, use->added_count) {
        sighting.column = added->id;
        if (added->field >= row->known)
            continue;
        bool is_binary = wire_format_is_binary(row->run->formats, added->field);
        sighting_set_value(&sighting, value_of_field(row->fields[added->field], is_binary, 0));
        BUFFER_PUSH(sightings, sighting);
    }
    return sightings;
}

static size_t store(Warden *warden, const Target *target, uint64_t row, const Buffer *sightings)
{
    return memory_store(&warden->memory, target->id, row, BUFFER_ITEMS(sightings, Sighting),
                        BUFFER_COUNT(sightings, Sighting));
}

/* An outer join fills in NULLs where this table had no row, which say nothing of the row that its WHERE names. */
static bool may_be_padding(const ResultRow *row, const Use *use)
{
    const Table *table = use->target->table;
    FOR_EACH (column, table->columns, use->target->access->is_outer_nullable ? table->column_count : 0) {
        if (shown_value(row, use, column).form >= VALUE_TEXT)
            return false;
    }
    return use->target->access->is_outer_nullable;
}

static void learn_row(Warden *warden, Run *run, Use *use, const ResultRow *row)
{
    const Target *target = use->target;
    bool is_protected = protects_all(warden, run, target);
    uint64_t ids[MOST_KINDS];
    size_t id_count = 0;
    const Key *unique = NULL;
    RowKey identity = {0};
    for (size_t i = 0; i < target->recogniser_count; i++) {
        const Key *key = &target->recognisers[i];
        RowKey found;
        ValueForm form = recognise(row, use, key, &warden->host->arena, &found);
        use->is_recognised[i] &= form != VALUE_UNKNOWN;
        if (form != VALUE_TEXT)
            continue;
        ids[id_count++] = found.id;
        if (!key->is_unique)
            continue;
        if (!unique) {
            unique = key;
            identity = found;
        }
        if (target->row_lock)
            learn_locked_row(warden, run, use, key, &found, use->row_lock);
        else if (target->access->inserts)
            learn_inserted_row(warden, run, use, found.id);
        else if (!is_protected && run->serial >= warden->memory.transaction_start)
            is_protected = was_locked_in_time(warden, run, use, found.id);
    }
    use->has_protected_rows |= is_protected;
    if (is_protected && target->seen_count && (unique || !has_named_rows(use)))
        cover_add(warden, use, unique, &identity);
    const Buffer *sightings = list_sightings(warden, row, use, is_protected);
    run->remembered += LOCK_COST;
    FOR_EACH (id, ids, id_count)
        run->remembered += store(warden, target, *id, sightings);
}

/* The rest of the result streams by unread, and may hold newer values of rows that are remembered. */
static void overflow(Warden *warden, Run *run)
{
    run->wants_rows = false;
    run->has_overflowed = true;
    FOR_EACH (use, run->uses, run->use_count) {
        memset(use->is_recognised, 0, sizeof use->is_recognised);
        use->has_unlisted_rows = true;
        warden->locks.is_full |= use->target->row_lock != LOCK_NONE;
        FOR_EACH (seen, use->target->seen, use->target->seen_count)
            memory_note_outdated(&warden->memory, use->target->id, seen->id, run->serial);
    }
}

void warden_row(Warden *warden, Run *run, const Text *fields, size_t known, size_t count)
{
    if (run->remembered > SHARE_OF_ONE_RESULT) {
        overflow(warden, run);
        return;
    }
    if (run->field_count && run->field_count != count)
        learn_distrust_fields(warden, run);
    arena_clear(&warden->host->arena);
    ResultRow row = {run, fields, known};
    FOR_EACH (use, run->uses, run->use_count) {
        if (use->fields && !may_be_padding(&row, use))
            learn_row(warden, run, use, &row);
    }
}

/* `SELECT stock ... WHERE id IN (1, 2)` does not say which value is whose, but those rows that are held were read under
 * their lock. Gives whether all are. */
static bool learn_held_keys(Warden *warden, const Run *run, Use *use)
{
    const Buffer *sightings = list_sightings(warden, &(ResultRow){.run = run}, use, true);
    size_t held = 0;
    FOR_EACH (row, use->rows.items, use->rows.count) {
        if (!was_locked_in_time(warden, run, use, row->id))
            continue;
        store(warden, use->target, row->id, sightings);
        cover_add(warden, use, &use->target->lookup, row);
        held++;
    }
    use->has_protected_rows |= held > 0;
    return held == use->rows.count;
}

Coverage learn_coverage(const Run *run, const Use *use)
{
    const Target *target = use->target;
    Coverage coverage = {.serial = run->moment, .is_broad = !has_named_rows(use)};
    for (size_t i = 0; i < target->recogniser_count; i++)
        coverage.kinds[i] = use->is_recognised[i] && target->recognisers[i].is_exact ? target->recognisers[i].kind : 0;
    return coverage;
}

static void learn_protection(Warden *warden, const Run *run, Use *use)
{
    const Target *target = use->target;
    bool is_all_protected = protects_all(warden, run, target);
    Coverage coverage = learn_coverage(run, use);
    if (!coverage.is_broad && !use->is_recognised[0]) {
        if (learn_held_keys(warden, run, use) || !is_all_protected)
            coverage.kinds[0] = target->lookup.is_exact ? target->lookup.kind : 0;
        else
            use->has_unlisted_rows = true;
    }
    coverage.is_listed = !use->has_unlisted_rows;
    if (!is_all_protected && !use->has_protected_rows)
        return;
    /* Of a broad read that only met some locked rows, the others are not protected by any key. */
    if (!is_all_protected && coverage.is_broad)
        return;
    FOR_EACH (seen, target->seen, target->seen_count)
        memory_cover(&warden->memory, target->id, seen->id, &coverage);
    if (target->row_lock >= LOCK_SHARE && !target_writes(target))
        memory_cover(&warden->memory, target->id, EVERY_COLUMN, &coverage);
}

/* The result had the server's spelling of each key. What is remembered under the client's is older. */
static void forget_other_spellings(Warden *warden, const Run *run, const Use *use)
{
    FOR_EACH (row, use->rows.items, use->rows.count) {
        FOR_EACH (seen, use->target->seen, use->target->seen_count) {
            const Sighting *old = memory_find(&warden->memory, row->id, seen->id);
            Sighting blank = blank_sighting(warden, run, use->target, false);
            blank.column = seen->id;
            if (old && old->serial < blank.serial && seen->is_returned && !seen->is_guarded)
                memory_store(&warden->memory, use->target->id, row->id, &blank, 1);
        }
    }
}

static void score_read(Warden *warden, const Run *run, const Use *use)
{
    const Target *target = use->target;
    trail_add_read(&warden->trail, &(ScoredRead){.habit = habit_of(run, warden->login_id ^ target->id),
                                                 .shape = run->shape->id,
                                                 .table = target->id,
                                                 .kind = use->rows.count == 1 ? target->lookup.kind : 0,
                                                 .row = use->rows.items->id,
                                                 .time = warden->now,
                                                 .is_guarded = target->sees_guarded});
}

void learn_reads(Warden *warden, Run *run, int64_t rows)
{
    run->wants_rows |= run->has_overflowed;
    run->has_overflowed = false;
    run->remembered = 0;
    if (rows == 0 || !run->wants_rows)
        return;
    FOR_EACH (use, run->uses, run->use_count) {
        if (use->fields && (use->target->seen_count || use->target->row_lock))
            learn_protection(warden, run, use);
        if (use->rows.count > 1 && !use->target->lookup.is_exact && use->is_recognised[0])
            forget_other_spellings(warden, run, use);
        if (use->rows.count == 1 && use->target->sees_watched && !use->target->table_lock &&
            warden->confirmed.status != TRANSACTION_OPEN)
            habits_touch_row(&warden->host->shared->habits, use->rows.items->id, warden->session);
        if (use->is_scored)
            score_read(warden, run, use);
    }
}
