#include "track/learn_reads.h"

#include "track/engine_state.h"
#include "track/learn_fields.h"
#include "track/learn_indirect.h"
#include "track/learn_locks.h"
#include "track/learn_writes.h"
#include "track/sharing.h"
#include "wire/message.h"

#include <sys/param.h>

/* One result may take this much of the read set, so that a report does not push out all that was read before it. */
enum { SHARE_OF_ONE_RESULT = READ_SET_BUDGET / 2, LOCK_COST = 64, MOST_SHARED_ROWS = 64 };

/* The values that all the rows share. */
static const Value *find_pinned(Execution *execution, const Rows *rows, size_t width)
{
    if (rows->count <= 1)
        return rows->count ? rows->items->parts : NULL;
    Value *pinned = arena_copy(&execution->arena, rows->items->parts, width * sizeof(Value));
    FOR_EACH (row, rows->items, rows->count) {
        for (size_t i = 0; i < width; i++)
            pinned[i].form = text_equals(pinned[i].bytes, row->parts[i].bytes) ? pinned[i].form : VALUE_UNKNOWN;
    }
    return pinned;
}

void learn_prepare(Execution *execution, TableUse *use, const Arguments *arguments)
{
    const Target *target = use->target;
    Rows pins = target->lookup.count ? use->rows
                                     : operands_rows(arguments, &target->pinned, target->matches, target->match_count);
    use->fields = use->target->fields;
    use->pinned = find_pinned(execution, &pins, target->pinned.count);
    for (size_t i = 0; i < use->target->recogniser_count; i++)
        use->is_recognised[i] = true;
    execution->result.field_count = execution->plan->field_count;
    execution->result.wants_rows |= !execution->is_wrapped && use->target->recogniser_count;
}

void execution_resume(Execution *cursor, const Execution *fetch)
{
    cursor->moment = fetch->moment;
    if (!text_equals(cursor->result.formats, fetch->result.formats))
        cursor->result.formats =
            (Text){arena_text(&cursor->arena, fetch->result.formats), fetch->result.formats.length};
}

/* One DataRow. */
typedef struct {
    const Execution *execution;
    const Text *fields;
    size_t known;
} ResultRow;

static Value shown_value(const ResultRow *row, const TableUse *use, const Column *column)
{
    int field = use->fields[column - use->target->table->columns];
    if (field == NO_FIELD || !row->fields || (size_t)field >= row->known)
        return (Value){.form = VALUE_UNKNOWN};
    bool is_binary = wire_format_is_binary(row->execution->result.formats, (size_t)field) &&
                     !plan_shows_as_text(row->execution->plan, field);
    return value_of_field(row->fields[field], is_binary, column->type);
}

static Value pinned_value(const TableUse *use, const Column *column)
{
    const KeyColumns *pinned = &use->target->pinned;
    for (size_t i = 0; use->pinned && i < pinned->count; i++) {
        if (pinned->columns[i] == column)
            return use->pinned[i];
    }
    return (Value){.form = VALUE_UNKNOWN};
}

/* Gives VALUE_TEXT if the row is known by this key, and VALUE_NULL if it has no such key. */
static ValueForm recognise(const ResultRow *row, const TableUse *use, const KeyColumns *key, Arena *arena,
                           RowKey *found)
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
static bool was_locked_in_time(const Engine *engine, const Execution *execution, const TableUse *use, uint64_t row)
{
    bool takes_it = use->row_lock || use->is_read_locked;
    return execution->serial >= engine->read_set.transaction_start &&
           lock_was_held_by(locks_find(&engine->transaction.locks, row),
                            takes_it ? execution->moment : execution->serial - 1);
}

/* What protects every row of the result, whatever its key. */
static Cover cover_of(const Engine *engine, const Execution *execution, const Target *target)
{
    if (lock_mode_stops_writers(target->row_lock) || target_writes(target))
        return COVER_ROW_LOCKS;
    bool is_stable = execution->serial >= engine->read_set.transaction_start &&
                     (transaction_has_snapshot(&engine->pipeline.confirmed) ||
                      engine_held_table_by(engine, target, execution->serial));
    return is_stable ? COVER_TABLE : COVER_NONE;
}

/* A cursor shows rows as they were when it was declared, unless it locks them. */
static Sighting blank_sighting(const Engine *engine, const Execution *execution, const Target *target, Cover cover)
{
    return (Sighting){.serial = target->table_lock ? execution->moment : execution->serial,
                      .time = engine->now,
                      .shape = execution->shape->id,
                      .locked_at = cover == COVER_NONE ? 0 : execution->moment,
                      .cover = (uint8_t)cover,
                      .is_own = target_writes(target),
                      .is_selected = !target_writes(target)};
}

/* What one row shows: the guarded columns first, then the watched ones. */
typedef struct {
    Buffer *sightings;
    size_t guarded_count;
} ShownRow;

static ShownRow list_sightings(Engine *engine, const ResultRow *row, const TableUse *use, Cover cover)
{
    ShownRow shown = {&engine->host->sightings, 0};
    Sighting sighting = blank_sighting(engine, row->execution, use->target, cover);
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
        bool is_binary = wire_format_is_binary(row->execution->result.formats, added->field);
        sighting_set_value(&sighting, value_of_field(row->fields[added->field], is_binary, 0));
        BUFFER_PUSH(shown.sightings, sighting);
    }
    return shown;
}

/* In a transaction, a guarded column's first plain read stays its basis. */
static size_t store(Engine *engine, const Target *target, uint64_t row, ShownRow shown)
{
    ReadSet *read_set = &engine->read_set;
    const Sighting *sightings = BUFFER_ITEMS(shown.sightings, Sighting);
    size_t count = BUFFER_COUNT(shown.sightings, Sighting);
    bool keeps_first =
        engine->pipeline.predicted.status != TRANSACTION_NONE && !target->row_lock && !target_writes(target);
    size_t kept = keeps_first ? MIN(shown.guarded_count, count) : 0;
    if (!count)
        return 0;
    return read_set_store_unless_seen(read_set, target->id, row, sightings, kept) +
           read_set_store(read_set, target->id, row, sightings + kept, count - kept);
}

/* An outer join fills in NULLs where this table had no row, which say nothing of the row that its WHERE names. */
static bool may_be_padding(const ResultRow *row, const TableUse *use)
{
    const Table *table = use->target->table;
    if (use->target->access->is_outer_nullable) {
        FOR_EACH (column, table->columns, table->column_count) {
            if (value_has_bytes(shown_value(row, use, column)))
                return false;
        }
    }
    return use->target->access->is_outer_nullable;
}

static void learn_row(Engine *engine, Execution *execution, TableUse *use, const ResultRow *row)
{
    const Target *target = use->target;
    Cover cover = cover_of(engine, execution, target);
    uint64_t ids[MOST_KINDS];
    size_t id_count = 0;
    for (size_t i = 0; i < target->recogniser_count; i++) {
        const KeyColumns *key = &target->recognisers[i];
        RowKey found;
        ValueForm form = recognise(row, use, key, &engine->host->arena, &found);
        use->is_recognised[i] &= form != VALUE_UNKNOWN;
        if (form != VALUE_TEXT)
            continue;
        ids[id_count++] = found.id;
        use->shown_primary = key->is_primary ? found.id : use->shown_primary;
        if (target->row_lock)
            learn_locked_row(engine, execution, use, key, &found, use->row_lock);
        else if (target->access->inserts)
            learn_inserted_row(engine, execution, use, found.id);
        else if (cover == COVER_NONE && was_locked_in_time(engine, execution, use, found.id))
            cover = COVER_ROW_LOCKS;
    }
    use->has_unnamed_rows |= !id_count;
    if (!id_count)
        return;
    ShownRow shown = list_sightings(engine, row, use, cover);
    execution->result.remembered += LOCK_COST;
    FOR_EACH (id, ids, id_count)
        execution->result.remembered += store(engine, target, *id, shown);
    if (use->shared_rows++ < MOST_SHARED_ROWS && BUFFER_COUNT(shown.sightings, Sighting) >= target->seen_count) {
        FOR_EACH (id, ids, id_count)
            sharing_add_row(engine, execution, use, *id, BUFFER_ITEMS(shown.sightings, Sighting));
    }
    if (!use->first_shown && !target->table_lock && engine->pipeline.confirmed.status != TRANSACTION_OPEN) {
        FOR_EACH (sighting, BUFFER_ITEMS(shown.sightings, Sighting), BUFFER_COUNT(shown.sightings, Sighting))
            shape_stats_note_reader(&engine->host->shared->shape_stats, stats_key_of_row(engine, ids[0]),
                                    engine->session, sighting);
    }
    use->first_shown = use->first_shown ? use->first_shown : ids[0];
}

/* The rest of the result streams by unread, and may hold newer values of rows that are remembered. */
static void overflow(Engine *engine, Execution *execution)
{
    execution->result.wants_rows = false;
    execution->result.has_overflowed = true;
    FOR_EACH (use, execution->uses, execution->use_count) {
        memset(use->is_recognised, 0, sizeof use->is_recognised);
        use->has_unnamed_rows = true;
        engine->transaction.locks.is_full |= use->target->row_lock != LOCK_NONE;
    }
}

void engine_row(Engine *engine, Execution *execution, const Text *fields, size_t known, size_t count)
{
    if (execution->result.remembered > SHARE_OF_ONE_RESULT) {
        overflow(engine, execution);
        return;
    }
    if (execution->result.field_count && execution->result.field_count != count)
        learn_distrust_fields(engine, execution);
    arena_clear(&engine->host->arena);
    ResultRow row = {execution, fields, known};
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (use->fields && !may_be_padding(&row, use))
            learn_row(engine, execution, use, &row);
    }
}

/* The result named it, or else it is one of all those that the statement's search finds. */
static bool was_shown(Engine *engine, const Execution *execution, const TableUse *use, const ListedRow *row)
{
    const Target *target = use->target;
    for (size_t i = 0; i < target->identity_count && !use->has_unnamed_rows; i++) {
        const Sighting *sighting = read_set_find(&engine->read_set, row->ids[i], target->seen->id);
        if (sighting && sighting->serial >= execution->serial)
            return true;
    }
    return use->has_unnamed_rows;
}

static void learn_listed_row(Engine *engine, const Execution *execution, const TableUse *use, const ListedRow *row)
{
    const Target *target = use->target;
    Cover cover = cover_of(engine, execution, target);
    for (size_t i = 0; i < target->identity_count; i++) {
        if (row->ids[i] && use->row_lock)
            locks_hold(&engine->transaction.locks, (LockRequest){row->ids[i], .mode = use->row_lock}, execution->moment,
                       execution->shape);
        if (cover == COVER_NONE && was_locked_in_time(engine, execution, use, row->ids[i]))
            cover = COVER_ROW_LOCKS;
    }
    ShownRow shown = {&engine->host->sightings, 0};
    Sighting sighting = blank_sighting(engine, execution, target, cover);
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
            store(engine, target, *id, shown);
}

/* Gives whether the listing accounts for every row of the result. */
static bool learn_listing(Engine *engine, const Execution *execution, const TableUse *use, int64_t rows)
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
        if (was_shown(engine, execution, use, row))
            learn_listed_row(engine, execution, use, row);
    }
    return !use->row_lock || count >= rows;
}

/* `SELECT stock ... WHERE id IN (1, 2)` does not say which value is whose, but it shows no other rows. Those that are
 * held were read under their lock. Gives whether all are. */
static bool learn_held_keys(Engine *engine, const Execution *execution, const TableUse *use)
{
    ShownRow shown = list_sightings(engine, &(ResultRow){.execution = execution}, use, COVER_ROW_LOCKS);
    size_t held = 0;
    FOR_EACH (row, use->rows.items, use->rows.count) {
        if (use->target->has_only_keys && !use->target->access->is_limited &&
            was_locked_in_time(engine, execution, use, row->id)) {
            store(engine, use->target, row->id, shown);
            held++;
        }
    }
    return use->rows.is_known && held == use->rows.count;
}

static bool is_recognised_by(const TableUse *use, const KeyColumns *key)
{
    for (size_t i = 0; i < use->target->recogniser_count; i++)
        if (use->target->recognisers[i].kind == key->kind && use->is_recognised[i])
            return true;
    return false;
}

/* Rows that were shown, but are not remembered by every key that a write may use. A plain sum shows no row's value. */
static void note_unlisted(Engine *engine, const Execution *execution, const TableUse *use, const Tracked *seen,
                          Cover cover, bool is_named)
{
    const Target *target = use->target;
    ReadSet *read_set = &engine->read_set;
    uint64_t serial = cover == COVER_NONE ? execution->serial : execution->moment;
    if (!seen->is_guarded && (target->access->is_summarised || !read_set_has_rows(read_set)))
        return;
    if (!is_named)
        read_set_note_unlisted(read_set, target->id, seen->id, 0, cover, serial);
    if (seen->is_guarded && execution->request &&
        (use->has_unnamed_rows || use->shared_rows > MOST_SHARED_ROWS || !is_recognised_by(use, &target->order)))
        sharing_note_gap(engine, execution, target);
    if (cover != COVER_NONE && execution->facts->kind == STATEMENT_DECLARE)
        read_set_note_unlisted(read_set, target->id, seen->id, 0, COVER_CURSOR, serial);
    FOR_EACH (key, target->identities, target->identity_count) {
        if (is_named && key->table && !is_recognised_by(use, key))
            read_set_note_unlisted(read_set, target->id, seen->id, key->kind, cover, serial);
    }
}

static void learn_unnamed_rows(Engine *engine, const Execution *execution, const TableUse *use, int64_t rows)
{
    bool is_listed = use->listing && learn_listing(engine, execution, use, rows);
    bool is_named = !use->has_unnamed_rows || (use->rows.count && learn_held_keys(engine, execution, use));
    Cover cover = cover_of(engine, execution, use->target);
    FOR_EACH (seen, use->target->seen, use->target->seen_count)
        note_unlisted(engine, execution, use, seen, cover, is_named || (is_listed && seen->is_guarded));
}

/* The result had the server's spelling of each key. What is remembered under the client's is older. */
static void forget_other_spellings(Engine *engine, const Execution *execution, const TableUse *use)
{
    FOR_EACH (row, use->rows.items, use->rows.count) {
        FOR_EACH (seen, use->target->seen, use->target->seen_count) {
            const Sighting *old = read_set_find(&engine->read_set, row->id, seen->id);
            Sighting blank = blank_sighting(engine, execution, use->target, COVER_NONE);
            blank.column = seen->id;
            if (old && old->serial < blank.serial && !seen->is_guarded)
                read_set_store(&engine->read_set, use->target->id, row->id, &blank, 1);
        }
    }
}

static void score_read(Engine *engine, const Execution *execution, const TableUse *use)
{
    const Target *target = use->target;
    lock_history_add_read(&engine->transaction.lock_history,
                          &(ScoredRead){.stats_id = stats_key(execution, engine->client.login_id ^ target->id),
                                        .shape = execution->shape->id,
                                        .table = target->id,
                                        .kind = use->rows.count == 1 ? target->lookup.kind : 0,
                                        .row = use->rows.items->id,
                                        .outcome.waited = execution->has_waited,
                                        .time = engine->now});
}

void learn_reads(Engine *engine, Execution *execution, int64_t rows)
{
    execution->result.wants_rows |= execution->result.has_overflowed;
    execution->result.has_overflowed = false;
    execution->result.remembered = 0;
    if (rows == 0 || execution->is_wrapped)
        return;
    learn_indirect_reads(engine, execution);
    FOR_EACH (use, execution->uses, execution->use_count) {
        const Target *target = use->target;
        use->has_unnamed_rows |= !use->fields || !target->recogniser_count;
        if (execution->is_unread && target->sees_guarded)
            read_set_note_unlisted(&engine->read_set, target->id, UNREAD_ROWS, 0, COVER_NONE, execution->serial);
        if (target->seen_count)
            learn_unnamed_rows(engine, execution, use, rows);
        if (use->rows.count > 1 && !target->lookup.is_exact && use->is_recognised[0])
            forget_other_spellings(engine, execution, use);
        if (use->is_scored)
            score_read(engine, execution, use);
    }
}
