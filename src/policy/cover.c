#include "policy/cover.h"

#include "policy/operands.h"

enum { MOST_COVERED_ROWS = 256, MOST_COVERED_PARTS = 8, LONGEST_COVERED_PART = 256 };

#define FOR_EACH_COVERED(row, trail) \
    FOR_EACH (row, BUFFER_ITEMS(&(trail)->covered, CoveredRow), BUFFER_COUNT(&(trail)->covered, CoveredRow))

static bool is_small(const Key *key, const RowKey *row)
{
    FOR_EACH (part, row->parts, key->count) {
        if (part->bytes.length > LONGEST_COVERED_PART)
            return false;
    }
    return key->count <= MOST_COVERED_PARTS;
}

void cover_add(Warden *warden, Use *use, const Key *key, const RowKey *row)
{
    Trail *trail = &warden->trail;
    const Target *target = use->target;
    bool matters = target->sees_guarded || target->table->key_count > 1;
    if (!key || !matters || warden->confirmed.status != TRANSACTION_OPEN || !is_small(key, row) ||
        BUFFER_COUNT(&trail->covered, CoveredRow) == MOST_COVERED_ROWS) {
        use->has_unlisted_rows = true;
        return;
    }
    Value *parts = ARENA_NEW(&trail->arena, Value, key->count);
    for (size_t i = 0; i < key->count; i++)
        parts[i] = value_keep(row->parts[i], &trail->arena);
    CoveredRow covered = {target->id, row->id, arena_copy(&trail->arena, key->ids, key->count * sizeof *key->ids),
                          parts, key->count};
    BUFFER_PUSH(&trail->covered, covered);
}

/* The read may have gone through a view, or a partition, with other names. */
static bool find_columns(const Table *table, const CoveredRow *row, const Column **columns)
{
    for (size_t i = 0; i < row->count; i++) {
        columns[i] = NULL;
        FOR_EACH (column, table->columns, table->column_count) {
            if (column->id == row->columns[i] && column->is_readable)
                columns[i] = column;
        }
        if (!columns[i])
            return false;
    }
    return true;
}

bool cover_is_writable(const Case *subject, const Target *target)
{
    const Column *columns[MOST_COVERED_PARTS];
    FOR_EACH_COVERED (row, &subject->warden->trail) {
        if (row->table != target->id)
            continue;
        FOR_EACH (part, row->parts, subject->request->is_spliced ? row->count : 0) {
            if (part->form != VALUE_TEXT)
                return false;
        }
        if (!find_columns(target->table, row, columns))
            return false;
    }
    return true;
}

void cover_put_test(PreludeWriter *writer, const Tracked *change)
{
    Warden *warden = writer->subject->warden;
    const Column *columns[MOST_COVERED_PARTS];
    prelude_put(writer, "false");
    FOR_EACH_COVERED (row, &warden->trail) {
        const Sighting *read = memory_find(&warden->memory, row->id, change->id);
        if (row->table != writer->target->id || !read || !memory_is_protected(&warden->memory, read) ||
            !find_columns(writer->target->table, row, columns))
            continue;
        prelude_put(writer, " OR ");
        prelude_put_rows(writer, &(Key){.columns = columns, .count = row->count}, &(RowKey){row->id, row->parts}, 1);
    }
}
