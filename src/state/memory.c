#include "state/memory.h"

#include "base/hash.h"

#include <assert.h>
#include <stdlib.h>

enum { MOST_JOURNAL_ENTRIES = 32768, MOST_NOTES = 4096, KEPT_JOURNAL_SIZE = 1024, RECENT_BUDGET = 512 << 10 };

typedef struct MemoryRow {
    UT_hash_handle hh; /* also keeps the rows in the order they were last seen */
    uint64_t id, table;
    size_t count;
    Sighting sightings[];
} MemoryRow;

typedef struct MemoryNote {
    UT_hash_handle hh;
    uint64_t id;
    uint64_t journaled_at;
    ColumnNote note;
} MemoryNote;

typedef struct {
    uint64_t serial;
    ColumnNote *note; /* NULL: it is of a row */
    uint64_t row;
    union {
        ColumnNote old_note;
        Sighting old_sighting;
    };
} JournalEntry;

typedef struct {
    uint64_t from, to;
} SerialRange;

/* Ids are hashes already. */
static MemoryRow *find_row(const Memory *memory, uint64_t id)
{
    MemoryRow *row = NULL;
    HASH_FIND_BYHASHVALUE(hh, memory->rows, &id, sizeof id, (unsigned)id, row);
    return row;
}

static Sighting *find_sighting(MemoryRow *row, uint64_t column)
{
    for (size_t i = 0; row && i < row->count; i++) {
        if (row->sightings[i].column == column)
            return &row->sightings[i];
    }
    return NULL;
}

static MemoryNote *find_note(const Memory *memory, uint64_t table, uint64_t column)
{
    uint64_t id = table ^ column;
    MemoryNote *found = NULL;
    HASH_FIND_BYHASHVALUE(hh, memory->notes, &id, sizeof id, (unsigned)id, found);
    return found;
}

static bool is_in_force(const Memory *memory, uint64_t serial)
{
    if (serial == 0 || serial < memory->transaction_start)
        return false;
    const SerialRange *ranges = BUFFER_ITEMS(&memory->undone, SerialRange);
    size_t low = 0;
    for (size_t high = BUFFER_COUNT(&memory->undone, SerialRange); low < high;) {
        size_t middle = (low + high) / 2;
        if (serial > ranges[middle].to)
            low = middle + 1;
        else if (serial >= ranges[middle].from)
            return false;
        else
            high = middle;
    }
    return true;
}

/* Of several changes to one thing since the innermost savepoint, a rollback needs only the first. */
static JournalEntry *journal_entry(Memory *memory, uint64_t serial, uint64_t last_journaled_at)
{
    if (last_journaled_at > memory->savepoint && is_in_force(memory, last_journaled_at))
        return NULL;
    memory->is_journal_full |= BUFFER_COUNT(&memory->journal, JournalEntry) >= MOST_JOURNAL_ENTRIES;
    JournalEntry *entry = memory->is_journal_full ? NULL : buffer_extend(&memory->journal, sizeof *entry);
    if (entry) {
        entry->serial = serial;
        entry->note = NULL;
    }
    return entry;
}

static void journal_note(Memory *memory, ColumnNote *note, uint64_t serial, uint64_t last_journaled_at)
{
    JournalEntry *entry = journal_entry(memory, serial, last_journaled_at);
    if (entry) {
        entry->note = note;
        entry->old_note = *note;
    }
}

static ColumnNote *change_note(Memory *memory, uint64_t table, uint64_t column, uint64_t serial)
{
    MemoryNote *found = find_note(memory, table, column);
    if (!found) {
        found = ALLOC(MemoryNote);
        found->id = table ^ column;
        HASH_ADD_BYHASHVALUE(hh, memory->notes, id, sizeof found->id, (unsigned)found->id, found);
    }
    journal_note(memory, &found->note, serial, found->journaled_at);
    found->journaled_at = serial;
    return &found->note;
}

static size_t row_size(size_t count)
{
    return sizeof(MemoryRow) + count * sizeof(Sighting);
}

static void drop_row(Memory *memory, MemoryRow *row)
{
    assert((row == memory->rows) == !row->hh.prev);
    HASH_DELETE(hh, memory->rows, row);
    memory->size -= row_size(row->count);
    free(row);
}

/* A protected row that is pushed out can no longer be compared, but it was read all the same. */
static void evict_oldest(Memory *memory)
{
    MemoryRow *row = memory->rows;
    FOR_EACH (sighting, row->sightings, row->count) {
        MemoryNote *found =
            memory_is_protected(memory, sighting) ? find_note(memory, row->table, sighting->column) : NULL;
        if (!found)
            continue;
        memset(found->note.coverage.kinds, 0, sizeof found->note.coverage.kinds);
        found->note.coverage.is_listed = false;
    }
    drop_row(memory, row);
}

/* The row, as the newest, with a place for each of these columns. */
static MemoryRow *make_room(Memory *memory, uint64_t table, uint64_t id, const Sighting *sightings, size_t count)
{
    MemoryRow *old = find_row(memory, id);
    size_t kept = old ? old->count : 0;
    size_t needed = kept;
    FOR_EACH (sighting, sightings, count)
        needed += !find_sighting(old, sighting->column);
    if (old && needed == kept && !old->hh.next)
        return old;

    MemoryRow *row = alloc_plain(row_size(needed));
    *row = (MemoryRow){.id = id, .table = table, .count = kept};
    if (old) {
        memcpy(row->sightings, old->sightings, kept * sizeof(Sighting));
        drop_row(memory, old);
    }
    FOR_EACH (sighting, sightings, count) {
        if (!find_sighting(row, sighting->column))
            row->sightings[row->count++] = (Sighting){.column = sighting->column};
    }
    while (memory->rows && memory->size + row_size(row->count) > MEMORY_BUDGET)
        evict_oldest(memory);
    memory->size += row_size(row->count);
    HASH_ADD_BYHASHVALUE(hh, memory->rows, id, sizeof id, (unsigned)id, row);
    return row;
}

static bool has_same_value(const Sighting *left, const Sighting *right)
{
    return left->form == right->form && left->length == right->length &&
           !memcmp(left->bytes, right->bytes, left->length);
}

static Novelty novelty_of(const Sighting *old, const Sighting *new)
{
    if (old->serial == new->serial)
        return (Novelty)old->novelty;
    if (old->form == SEEN_NO_VALUE)
        return NOVELTY_FIRST;
    return old->novelty != NOVELTY_MISSED && has_same_value(old, new) ? NOVELTY_SAME : NOVELTY_CHANGED;
}

static void replace(Memory *memory, uint64_t row, Sighting *old, Sighting new)
{
    if (old->serial > new.serial)
        return;
    if (old->serial == new.serial) {
        /* RETURNING told more than the write's own record does, or one condition matched rows that differ. */
        if (new.is_own && (new.form == SEEN_NO_VALUE || new.form == SEEN_WRITTEN) && old->form != SEEN_NO_VALUE)
            return;
        if (!has_same_value(old, &new))
            new.form = SEEN_NO_VALUE;
    }
    new.novelty = (uint8_t)novelty_of(old, &new);
    /* A read of this transaction's own write stands or falls with it. */
    new.is_own |= (old->is_own && is_in_force(memory, old->serial));
    if (memory_is_protected(memory, old))
        new.locked_at = old->locked_at;
    JournalEntry *entry = new.is_own ? journal_entry(memory, new.serial, old->is_own ? old->serial : 0) : NULL;
    if (entry) {
        entry->row = row;
        entry->old_sighting = *old;
    }
    *old = new;
}

static void index_row(void *context, uint64_t table, uint64_t row, const Sighting *sightings, size_t count)
{
    MemoryRow *stored = make_room(context, table, row, sightings, count);
    FOR_EACH (sighting, sightings, count)
        replace(context, row, find_sighting(stored, sighting->column), *sighting);
}

static void catch_up(Memory *memory)
{
    if (memory->recent.used)
        recent_drain(&memory->recent, index_row, memory);
}

static MemoryRow *find_latest(Memory *memory, uint64_t row)
{
    catch_up(memory);
    return find_row(memory, row);
}

const Sighting *memory_find(Memory *memory, uint64_t row, uint64_t column)
{
    const Sighting *sighting = find_sighting(find_latest(memory, row), column);
    return sighting && sighting->serial ? sighting : NULL;
}

size_t memory_store(Memory *memory, uint64_t table, uint64_t row, const Sighting *sightings, size_t count)
{
    if (!count)
        return 0;
    if (sightings->is_own || sightings->locked_at) {
        catch_up(memory);
        index_row(memory, table, row, sightings, count);
        return row_size(count);
    }
    recent_add(&memory->recent, table, row, sightings, count);
    if (memory->recent.size > RECENT_BUDGET) {
        while (memory->rows)
            evict_oldest(memory);
        recent_drop_oldest(&memory->recent);
    }
    return row_size(count);
}

void memory_protect(Memory *memory, uint64_t row, uint64_t column, uint64_t serial)
{
    Sighting *sighting = find_sighting(find_latest(memory, row), column);
    if (sighting && !memory_is_protected(memory, sighting))
        sighting->locked_at = serial;
}

void memory_withdraw(Memory *memory, uint64_t serial)
{
    catch_up(memory);
    for (MemoryRow *row = memory->rows; row; row = row->hh.next) {
        FOR_EACH (sighting, row->sightings, row->count) {
            if (sighting->serial != serial || sighting->is_own || sighting->novelty == NOVELTY_SAME)
                continue;
            if (sighting->novelty == NOVELTY_FIRST)
                *sighting = (Sighting){.column = sighting->column};
            else
                sighting->novelty = NOVELTY_MISSED;
        }
    }
}

void memory_refute(Memory *memory, uint64_t row, uint64_t column)
{
    Sighting *sighting = find_sighting(find_latest(memory, row), column);
    if (sighting)
        sighting->is_refuted = true;
}

void memory_forget_row(Memory *memory, uint64_t row, uint64_t serial)
{
    MemoryRow *stored = find_latest(memory, row);
    for (size_t i = 0; stored && i < stored->count; i++) {
        Sighting *old = &stored->sightings[i];
        replace(memory, row, old, (Sighting){.column = old->column, .serial = serial, .is_own = true});
    }
}

bool memory_is_protected(const Memory *memory, const Sighting *sighting)
{
    return is_in_force(memory, sighting->locked_at);
}

void memory_note_write(Memory *memory, uint64_t table, uint64_t column, uint64_t kind, uint64_t serial)
{
    ColumnNote *note = change_note(memory, table, column, serial);
    if (kind != note->written_kind)
        note->otherwise_written_at = note->written_at;
    note->written_at = serial;
    note->written_kind = kind;
}

void memory_note_write_anywhere(Memory *memory, uint64_t serial)
{
    journal_note(memory, &memory->anywhere, serial, memory->anywhere.written_at);
    memory->anywhere.written_at = serial;
}

static uint64_t written_by_other_key_at(const Memory *memory, uint64_t table, uint64_t column, uint64_t kind)
{
    const MemoryNote *found = find_note(memory, table, column);
    if (!found)
        return 0;
    return kind == found->note.written_kind ? found->note.otherwise_written_at : found->note.written_at;
}

bool memory_may_have_written(const Memory *memory, uint64_t table, uint64_t kind, const Sighting *sighting)
{
    return memory->anywhere.written_at >= sighting->serial ||
           written_by_other_key_at(memory, table, sighting->column, kind) > sighting->serial ||
           written_by_other_key_at(memory, table, EVERY_COLUMN, kind) > sighting->serial;
}

bool memory_has_inserted(const Memory *memory, uint64_t table, uint64_t since)
{
    const MemoryNote *found = find_note(memory, table, INSERTED_ROWS);
    return found && found->note.written_at > since;
}

void memory_note_outdated(Memory *memory, uint64_t table, uint64_t column, uint64_t serial)
{
    change_note(memory, table, column, serial)->outdated_at = serial;
}

bool memory_is_outdated(const Memory *memory, uint64_t table, const Sighting *sighting)
{
    const MemoryNote *found = find_note(memory, table, sighting->column);
    return found && found->note.outdated_at > sighting->serial;
}

static bool has_kind(const Coverage *coverage, uint64_t kind)
{
    FOR_EACH (each, coverage->kinds, MOST_KINDS) {
        if (*each == kind)
            return kind != 0;
    }
    return false;
}

void memory_cover(Memory *memory, uint64_t table, uint64_t column, const Coverage *read)
{
    Coverage *coverage = &change_note(memory, table, column, read->serial)->coverage;
    if (!is_in_force(memory, coverage->serial)) {
        *coverage = *read;
        return;
    }
    FOR_EACH (kind, coverage->kinds, MOST_KINDS)
        *kind = has_kind(read, *kind) ? *kind : 0;
    coverage->serial = read->serial;
    coverage->is_listed &= read->is_listed;
    coverage->is_broad |= read->is_broad;
}

const Coverage *memory_uncomparable_reads(const Memory *memory, uint64_t table, uint64_t column, uint64_t kind)
{
    const MemoryNote *found = find_note(memory, table, column);
    const Coverage *coverage = found ? &found->note.coverage : NULL;
    return coverage && is_in_force(memory, coverage->serial) && !has_kind(coverage, kind) ? coverage : NULL;
}

static bool is_older(const MemoryRow *row, uint64_t time)
{
    FOR_EACH (sighting, row->sightings, row->count) {
        if (sighting->time >= time)
            return false;
    }
    return true;
}

void memory_expire(Memory *memory, uint64_t time)
{
    while (memory->rows && is_older(memory->rows, time))
        drop_row(memory, memory->rows);
    while (memory->recent.oldest_time && memory->recent.oldest_time < time)
        recent_drop_oldest(&memory->recent);
}

void memory_forget_all(Memory *memory)
{
    recent_free(&memory->recent);
    while (memory->rows)
        drop_row(memory, memory->rows);
    MemoryNote *note = memory->notes;
    HASH_CLEAR(hh, memory->notes);
    while (note) {
        MemoryNote *next = note->hh.next;
        free(note);
        note = next;
    }
    buffer_free(&memory->journal);
    memory->is_journal_full = false;
}

static void take_back(Memory *memory, const JournalEntry *entry)
{
    if (entry->note) {
        uint64_t outdated_at = entry->note->outdated_at;
        *entry->note = entry->old_note;
        entry->note->outdated_at = outdated_at;
        return;
    }
    Sighting *sighting = find_sighting(find_row(memory, entry->row), entry->old_sighting.column);
    if (sighting)
        *sighting = entry->old_sighting;
}

void memory_roll_back(Memory *memory, uint64_t from, uint64_t to)
{
    if (memory->is_journal_full)
        memory_forget_all(memory);
    if (memory->journal.length)
        catch_up(memory);
    const JournalEntry *entries = BUFFER_ITEMS(&memory->journal, JournalEntry);
    size_t count = BUFFER_COUNT(&memory->journal, JournalEntry);
    while (count && entries[count - 1].serial >= from)
        take_back(memory, &entries[--count]);
    memory->journal.length = count * sizeof *entries;

    const SerialRange *ranges = BUFFER_ITEMS(&memory->undone, SerialRange);
    count = BUFFER_COUNT(&memory->undone, SerialRange);
    while (count && ranges[count - 1].from >= from)
        count--;
    memory->undone.length = count * sizeof *ranges;
    SerialRange range = {from, to};
    BUFFER_PUSH(&memory->undone, range);
}

void memory_end_transaction(Memory *memory, uint64_t last_serial)
{
    memory->transaction_start = last_serial + 1;
    memory->savepoint = 0;
    memory->is_journal_full = false;
    memory->journal.length = 0;
    if (memory->journal.capacity > KEPT_JOURNAL_SIZE)
        buffer_free(&memory->journal);
    if (memory->undone.data)
        buffer_free(&memory->undone);
    if (HASH_COUNT(memory->notes) > MOST_NOTES)
        memory_forget_all(memory);
}

void memory_free(Memory *memory)
{
    memory_forget_all(memory);
    buffer_free(&memory->undone);
}
