/* What a statement's result shows of watched and guarded columns. */
#include "policy/listing.h"
#include "policy/operands.h"

#include <sys/param.h>

/* One result may take this much of the memory, so that a report does not push out all that was read before it. */
enum { SHARE_OF_ONE_RESULT = MEMORY_BUDGET / 2, LOCK_COST = 64 };

/* The values that all the rows share. */
static const Value *find_pinned(Run *run, const Rows *rows, size_t width)
{
    if (rows->count <= 1)
        return rows->count ? rows->items->parts : NULL;
    Value *pinned = arena_copy(&run->arena, rows->items->parts, width * sizeof(Value));
    FOR_EACH (row, rows->items, rows->count) {
        for (size_t i = 0; i < width; i++)
            pinned[i].form = text_equals(pinned[i].bytes, row->parts[i].bytes) ? pinned[i].form : VALUE_UNKNOWN;
    }
    return pinned;
}

void learn_prepare(Run *run, Use *use, const Arguments *arguments)
{
    const Target *target = use->target;
    Rows pins = target->lookup.count ? use->rows
                                     : operands_rows(arguments, &target->pinned, target->matches, target->match_count);
    use->fields = use->target->fields;
    use->pinned = find_pinned(run, &pins, target->pinned.count);
    for (size_t i = 0; i < use->target->recogniser_count; i++)
        use->is_recognised[i] = true;
    run->field_count = run->plan->field_count;
    run->wants_rows |= !run->is_wrapped && use->target->recogniser_count;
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
    const Key *pinned = &use->target->pinned;
    for (size_t i = 0; use->pinned && i < pinned->count; i++) {
        if (pinned->columns[i] == column)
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
        if (parts[i].form == VALUE_UNKNOWN || (parts[i].form == VALUE_NULL && !key->counts_nulls))
            return parts[i].form;
    }
    *found = (RowKey){row_id(key, parts), parts};
    return VALUE_TEXT;
}

/* A cursor or a portal shows rows as they were when it was opened, and a lock that another part of the statement takes
 * comes after its snapshot: neither protects this read. */
static bool was_locked_in_time(const Warden *warden, const Run *run, const Use *use, uint64_t row)
{
    bool takes_it = use->row_lock || use->is_read_locked;
    return run->serial >= warden->memory.transaction_start &&
           lock_was_held_by(locks_find(&warden->locks, row), takes_it ? run->moment : run->serial - 1);
}

/* What protects every row of the result, whatever its key. */
static Cover cover_of(const Warden *warden, const Run *run, const Target *target)
{
    if (target->row_lock >= LOCK_SHARE || target_writes(target))
        return COVER_ROW_LOCKS;
    bool is_stable =
        run->serial >= warden->memory.transaction_start &&
        (transaction_has_snapshot(&warden->confirmed) || warden_held_table_by(warden, target, run->serial));
    return is_stable ? COVER_TABLE : COVER_NONE;
}

/* A cursor shows rows as they were when it was declared, unless it locks them. */
static Sighting blank_sighting(const Warden *warden, const Run *run, const Target *target, Cover cover)
{
    return (Sighting){.serial = target->table_lock ? run->moment : run->serial,
                      .time = warden->now,
                      .shape = run->shape->id,
                      .locked_at = cover == COVER_NONE ? 0 : run->moment,
                      .cover = (uint8_t)cover,
                      .is_own = target_writes(target),
                      .is_selected = !target_writes(target)};
}

/* What one row shows: the guarded columns first, then the watched ones. */
typedef struct {
    Buffer *sightings;
    size_t guarded_count;
} ShownRow;

static ShownRow list_sightings(Warden *warden, const ResultRow *row, const Use *use, Cover cover)
{
    ShownRow shown = {&warden->host->sightings, 0};
    Sighting sighting = blank_sighting(warden, row->run, use->target, cover);
    buffer_clear(shown.sightings);
    FOR_EACH (seen, use->target->seen, use->target->seen_count) {
        sighting.column = seen->id;
        sighting_set_value(&sighting, shown_value(row, use, seen->column));
        BUFFER_PUSH(shown.sightings, sighting);
        shown.guarded_count += seen->is_guarded;
    }
    FOR_EACH (added, use->added, use->added_count) {
        sighting.column = added->id;
        if (added->field >= row->known)
            continue;
        bool is_binary = wire_format_is_binary(row->run->formats, added->field);
        sighting_set_value(&sighting, value_of_field(row->fields[added->field], is_binary, 0));
        BUFFER_PUSH(shown.sightings, sighting);
    }
    return shown;
}

/* In a transaction, a guarded column's first plain read stays its basis. */
static size_t store(Warden *warden, const Target *target, uint64_t row, ShownRow shown)
{
    Memory *memory = &warden->memory;
    const Sighting *sightings = BUFFER_ITEMS(shown.sightings, Sighting);
    size_t count = BUFFER_COUNT(shown.sightings, Sighting);
    bool keeps_first = warden->predicted.status != TRANSACTION_NONE && !target->row_lock && !target_writes(target);
    size_t kept = keeps_first ? MIN(shown.guarded_count, count) : 0;
    if (!count)
        return 0;
    return memory_store_unless_seen(memory, target->id, row, sightings, kept) +
           memory_store(memory, target->id, row, sightings + kept, count - kept);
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
    Cover cover = cover_of(warden, run, target);
    uint64_t ids[MOST_KINDS];
    size_t id_count = 0;
    for (size_t i = 0; i < target->recogniser_count; i++) {
        const Key *key = &target->recognisers[i];
        RowKey found;
        ValueForm form = recognise(row, use, key, &warden->host->arena, &found);
        use->is_recognised[i] &= form != VALUE_UNKNOWN;
        if (form != VALUE_TEXT)
            continue;
        ids[id_count++] = found.id;
        if (target->row_lock)
            learn_locked_row(warden, run, use, key, &found, use->row_lock);
        else if (target->access->inserts)
            learn_inserted_row(warden, run, use, found.id);
        else if (cover == COVER_NONE && was_locked_in_time(warden, run, use, found.id))
            cover = COVER_ROW_LOCKS;
    }
    use->has_unnamed_rows |= !id_count;
    if (!id_count)
        return;
    ShownRow shown = list_sightings(warden, row, use, cover);
    run->remembered += LOCK_COST;
    FOR_EACH (id, ids, id_count)
        run->remembered += store(warden, target, *id, shown);
    if (!use->first_shown && !target->table_lock && warden->confirmed.status != TRANSACTION_OPEN) {
        FOR_EACH (sighting, BUFFER_ITEMS(shown.sightings, Sighting), BUFFER_COUNT(shown.sightings, Sighting))
            habits_note_reader(&warden->host->shared->habits, habit_of_row(warden, ids[0]), warden->session, sighting);
    }
    use->first_shown = use->first_shown ? use->first_shown : ids[0];
}

/* The rest of the result streams by unread, and may hold newer values of rows that are remembered. */
static void overflow(Warden *warden, Run *run)
{
    run->wants_rows = false;
    run->has_overflowed = true;
    FOR_EACH (use, run->uses, run->use_count) {
        memset(use->is_recognised, 0, sizeof use->is_recognised);
        use->has_unnamed_rows = true;
        warden->locks.is_full |= use->target->row_lock != LOCK_NONE;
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

/* The result named it, or else it is one of all those that the statement's search finds. */
static bool was_shown(Warden *warden, const Run *run, const Use *use, const ListedRow *row)
{
    const Target *target = use->target;
    for (size_t i = 0; i < target->identity_count && !use->has_unnamed_rows; i++) {
        const Sighting *sighting = memory_find(&warden->memory, row->ids[i], target->seen->id);
        if (sighting && sighting->serial >= run->serial)
            return true;
    }
    return use->has_unnamed_rows;
}

static void learn_listed_row(Warden *warden, const Run *run, const Use *use, const ListedRow *row)
{
    const Target *target = use->target;
    Cover cover = cover_of(warden, run, target);
    for (size_t i = 0; i < target->identity_count; i++) {
        if (row->ids[i] && use->row_lock)
            locks_hold(&warden->locks, (LockRequest){row->ids[i], .mode = use->row_lock}, run->moment, run->shape);
        if (cover == COVER_NONE && was_locked_in_time(warden, run, use, row->ids[i]))
            cover = COVER_ROW_LOCKS;
    }
    ShownRow shown = {&warden->host->sightings, 0};
    Sighting sighting = blank_sighting(warden, run, target, cover);
    buffer_clear(shown.sightings);
    for (; shown.guarded_count < target->seen_count && target->seen[shown.guarded_count].is_guarded;
         shown.guarded_count++) {
        sighting.column = target->seen[shown.guarded_count].id;
        /* A write's rows were listed as they were before it. */
        if (!target_writes(target) && row->values)
            sighting_set_value(&sighting, value_of_field(row->values[shown.guarded_count], false, 0));
        sighting.version = cover == COVER_NONE ? row->version : 0;
        BUFFER_PUSH(shown.sightings, sighting);
    }
    FOR_EACH (id, row->ids, target->identity_count)
        if (*id)
            store(warden, target, *id, shown);
}

/* Gives whether the listing accounts for every row of the result. */
static bool learn_listing(Warden *warden, const Run *run, const Use *use, int64_t rows)
{
    const Listing *listing = use->listing;
    const Access *access = use->target->access;
    if (!use->owns_listing || !listing->is_whole)
        return false;
    int64_t count = (int64_t)BUFFER_COUNT(&listing->rows, ListedRow);
    if (use->has_unnamed_rows && access->is_limited && count != rows)
        return false;
    FOR_EACH_LISTED(row, listing)
    {
        if (was_shown(warden, run, use, row))
            learn_listed_row(warden, run, use, row);
    }
    return !use->row_lock || count >= rows;
}

/* `SELECT stock ... WHERE id IN (1, 2)` does not say which value is whose, but it shows no other rows. Those that are
 * held were read under their lock. Gives whether all are. */
static bool learn_held_keys(Warden *warden, const Run *run, const Use *use)
{
    ShownRow shown = list_sightings(warden, &(ResultRow){.run = run}, use, COVER_ROW_LOCKS);
    size_t held = 0;
    FOR_EACH (row, use->rows.items, use->rows.count) {
        if (use->target->has_only_keys && !use->target->access->is_limited &&
            was_locked_in_time(warden, run, use, row->id)) {
            store(warden, use->target, row->id, shown);
            held++;
        }
    }
    return use->rows.is_known && held == use->rows.count;
}

static bool is_recognised_by(const Use *use, const Key *key)
{
    for (size_t i = 0; i < use->target->recogniser_count; i++)
        if (use->target->recognisers[i].kind == key->kind && use->is_recognised[i])
            return true;
    return false;
}

/* Rows that were shown, but are not remembered by every key that a write may use. A plain sum shows no row's value. */
static void note_unlisted(Warden *warden, const Run *run, const Use *use, const Tracked *seen, bool is_named)
{
    const Target *target = use->target;
    Memory *memory = &warden->memory;
    Cover cover = cover_of(warden, run, target);
    uint64_t serial = cover == COVER_NONE ? run->serial : run->moment;
    if (!seen->is_guarded && (target->access->is_summarised || !memory_has_rows(memory)))
        return;
    if (!is_named)
        memory_note_unlisted(memory, target->id, seen->id, 0, cover, serial);
    if (cover != COVER_NONE && run->facts->kind == STATEMENT_DECLARE)
        memory_note_unlisted(memory, target->id, seen->id, 0, COVER_CURSOR, serial);
    FOR_EACH (key, target->identities, target->identity_count) {
        if (is_named && key->table && !is_recognised_by(use, key))
            memory_note_unlisted(memory, target->id, seen->id, key->kind, cover, serial);
    }
}

static void learn_unnamed_rows(Warden *warden, const Run *run, const Use *use, int64_t rows)
{
    bool is_listed = use->listing && learn_listing(warden, run, use, rows);
    bool is_named = !use->has_unnamed_rows || (use->rows.count && learn_held_keys(warden, run, use));
    FOR_EACH (seen, use->target->seen, use->target->seen_count)
        note_unlisted(warden, run, use, seen, is_named || (is_listed && seen->is_guarded));
}

/* The result had the server's spelling of each key. What is remembered under the client's is older. */
static void forget_other_spellings(Warden *warden, const Run *run, const Use *use)
{
    FOR_EACH (row, use->rows.items, use->rows.count) {
        FOR_EACH (seen, use->target->seen, use->target->seen_count) {
            const Sighting *old = memory_find(&warden->memory, row->id, seen->id);
            Sighting blank = blank_sighting(warden, run, use->target, COVER_NONE);
            blank.column = seen->id;
            if (old && old->serial < blank.serial && !seen->is_guarded)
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
                                                 .is_guarded = target->reads_guarded});
}

void learn_reads(Warden *warden, Run *run, int64_t rows)
{
    run->wants_rows |= run->has_overflowed;
    run->has_overflowed = false;
    run->remembered = 0;
    if (rows == 0 || run->is_wrapped)
        return;
    FOR_EACH (use, run->uses, run->use_count) {
        const Target *target = use->target;
        use->has_unnamed_rows |= !use->fields || !target->recogniser_count;
        if (run->is_unread && target->sees_guarded)
            memory_note_unlisted(&warden->memory, target->id, UNREAD_ROWS, 0, COVER_NONE, run->serial);
        if (target->seen_count)
            learn_unnamed_rows(warden, run, use, rows);
        if (use->rows.count > 1 && !target->lookup.is_exact && use->is_recognised[0])
            forget_other_spellings(warden, run, use);
        if (use->is_scored)
            score_read(warden, run, use);
    }
}
