#include "state/memory.h"

#include "base/hash.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

enum { MOST_JOURNAL_ENTRIES = 32768, MOST_NOTES = 4096, KEPT_JOURNAL_SIZE = 1024, RECENT_BUDGET = 512 << 10 };

typedef struct MemoryRow {
    UT_hash_handle hh; /* also keeps the rows in the order they were last seen */
    uint64_t id, table;
    size_t count;
    Sighting sightings[];
} MemoryRow;

typedef struct {
    uint64_t written_at, written_kind; /* this connection's latest write */
    uint64_t otherwise_written_at;     /* and its latest by another kind of key */
    uint64_t earlier_written_at;       /* and its latest in a transaction before that one's */
    UnlistedReads reads;
} ColumnNote;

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

bool memory_is_in_force(const Memory *memory, uint64_t serial)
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
    if (last_journaled_at > memory->savepoint && memory_is_in_force(memory, last_journaled_at))
        return NULL;
    memory->is_journal_full |= BUFFER_COUNT(&memory->journal, JournalEntry) >= MOST_JOURNAL_ENTRIES;
    JournalEntry *entry = memory->is_journal_full ? NULL : buffer_extend(&memory->journal, sizeof *entry);
    if (entry) {
        entry->serial = serial;
        entry->note = NULL;
    }
    return entry;
}

static ColumnNote *change_note(Memory *memory, uint64_t table, uint64_t column, uint64_t serial)
{
    MemoryNote *found = find_note(memory, table, column);
    if (!found) {
        found = ALLOC(MemoryNote);
        found->id = table ^ column;
        HASH_ADD_BYHASHVALUE(hh, memory->notes, id, sizeof found->id, (unsigned)found->id, found);
    }
    JournalEntry *entry = journal_entry(memory, serial, found->journaled_at);
    if (entry) {
        entry->note = &found->note;
        entry->old_note = found->note;
    }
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

/* A protected row that is pushed out was read all the same, and the server knows that it is locked. */
static void evict_oldest(Memory *memory)
{
    MemoryRow *row = memory->rows;
    FOR_EACH (sighting, row->sightings, row->count) {
        if (memory_is_protected(memory, sighting))
            memory_note_unlisted(memory, row->table, sighting->column, 0, (Cover)sighting->cover, sighting->locked_at);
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
    /* RETURNING tells more than the write's own record does. */
    if (old->serial == new.serial && sighting_has_value(old) && (!sighting_has_value(&new) || new.form == SEEN_WRITTEN))
        return;
    new.novelty = (uint8_t)novelty_of(old, &new);
    /* A read of this transaction's own write stands or falls with it. */
    new.is_own |= (old->is_own && memory_is_in_force(memory, old->serial));
    if (memory_is_protected(memory, old)) {
        new.locked_at = old->locked_at;
        new.cover = old->cover;
    }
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

static bool stays_the_basis(const Memory *memory, const Sighting *old, const Sighting *new)
{
    return old->serial >= memory->transaction_start && old->serial > memory->rebased_at && old->is_selected &&
           sighting_has_value(old) && !old->is_superseded && !memory_is_protected(memory, old) &&
           !(new->locked_at &&has_same_value(old, new));
}

size_t memory_store_unless_seen(Memory *memory, uint64_t table, uint64_t row, const Sighting *sightings, size_t count)
{
    if (!count)
        return 0;
    catch_up(memory);
    MemoryRow *stored = make_room(memory, table, row, sightings, count);
    FOR_EACH (sighting, sightings, count) {
        Sighting *old = find_sighting(stored, sighting->column);
        if (!stays_the_basis(memory, old, sighting))
            replace(memory, row, old, *sighting);
    }
    return row_size(count);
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

void memory_supersede(Memory *memory, uint64_t row)
{
    MemoryRow *stored = find_latest(memory, row);
    for (size_t i = 0; stored && i < stored->count; i++)
        stored->sightings[i].is_superseded = true;
}

void memory_forget_row(Memory *memory, uint64_t row, uint64_t serial)
{
    MemoryRow *stored = find_latest(memory, row);
    for (size_t i = 0; stored && i < stored->count; i++) {
        Sighting *old = &stored->sightings[i];
        replace(memory, row, old, (Sighting){.column = old->column, .serial = serial, .is_own = true});
    }
}

void memory_note_write(Memory *memory, uint64_t table, uint64_t column, uint64_t kind, uint64_t serial)
{
    ColumnNote *note = change_note(memory, table, column, serial);
    if (note->written_at < memory->transaction_start)
        note->earlier_written_at = note->written_at;
    if (kind != note->written_kind)
        note->otherwise_written_at = note->written_at;
    note->written_at = serial;
    note->written_kind = kind;
}

void memory_note_effects(Memory *memory, uint64_t serial)
{
    memory->effects.from = memory->effects.from ? memory->effects.from : serial;
}

static void keep_effects(Memory *memory, Effects effects)
{
    Effects *past = memory->past_effects, oldest = past[MOST_EFFECTS - 1];
    memmove(past + 1, past, (MOST_EFFECTS - 1) * sizeof *past);
    past[0] = effects;
    if (oldest.until)
        past[MOST_EFFECTS - 1] = (Effects){.until = past[MOST_EFFECTS - 1].until};
}

static uint64_t written_by_other_key_at(const Memory *memory, uint64_t table, uint64_t column, uint64_t kind)
{
    const MemoryNote *found = find_note(memory, table, column);
    if (!found)
        return 0;
    return kind == found->note.written_kind ? found->note.otherwise_written_at : found->note.written_at;
}

static uint64_t earlier_write_at(const Memory *memory, uint64_t table, uint64_t column)
{
    const MemoryNote *found = find_note(memory, table, column);
    return found ? found->note.earlier_written_at : 0;
}

OwnDoing memory_own_doing(const Memory *memory, uint64_t table, uint64_t kind, const Sighting *sighting)
{
    uint64_t written_at = MAX(written_by_other_key_at(memory, table, sighting->column, kind),
                              written_by_other_key_at(memory, table, EVERY_COLUMN, kind));
    OwnDoing doing = {.in_transaction = memory->effects.from != 0};
    if (written_at > sighting->serial) {
        doing.in_transaction = true;
        doing.is_unknown = !memory_is_in_force(memory, written_at) ||
                           MAX(earlier_write_at(memory, table, sighting->column),
                               earlier_write_at(memory, table, EVERY_COLUMN)) > sighting->serial;
    }
    FOR_EACH (effects, memory->past_effects, MOST_EFFECTS) {
        if (effects->from <= sighting->serial && sighting->serial <= effects->until) {
            doing.is_unknown |= !effects->first_xid;
            doing.from_xid = effects->first_xid;
        }
    }
    return doing;
}

void memory_note_unlisted(Memory *memory, uint64_t table, uint64_t column, uint64_t kind, Cover cover, uint64_t serial)
{
    uint64_t *at = &change_note(memory, table, column + kind, serial)->reads.at[cover];
    *at = MAX(*at, serial);
}

UnlistedReads memory_unlisted_reads(const Memory *memory, uint64_t table, uint64_t column, uint64_t kind)
{
    const MemoryNote *any = find_note(memory, table, column), *keyed = find_note(memory, table, column + kind);
    UnlistedReads reads = any ? any->note.reads : (UnlistedReads){0};
    for (size_t cover = 0; keyed && cover < COVER_COUNT; cover++)
        reads.at[cover] = MAX(reads.at[cover], keyed->note.reads.at[cover]);
    return reads;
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

/* Its locks are gone, but what was read was read. And a read up to `last` may have shown a write that is now undone. */
static void take_back_note(ColumnNote *note, const ColumnNote *old, uint64_t last)
{
    UnlistedReads reads = old->reads;
    for (size_t cover = 0; cover < COVER_COUNT; cover++)
        if (note->reads.at[cover] != old->reads.at[cover] || cover == COVER_NONE)
            reads.at[COVER_NONE] = MAX(reads.at[COVER_NONE], note->reads.at[cover]);
    note->reads = reads;
    if (note->written_at != old->written_at)
        note->written_at = last;
    if (note->otherwise_written_at != old->otherwise_written_at)
        note->otherwise_written_at = last;
}

static void take_back(Memory *memory, const JournalEntry *entry, uint64_t last)
{
    if (entry->note) {
        take_back_note(entry->note, &entry->old_note, last);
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
        take_back(memory, &entries[--count], to);
    memory->journal.length = count * sizeof *entries;
    if (memory->effects.from)
        keep_effects(memory, (Effects){.from = MAX(memory->effects.from, from), .until = to});
    if (memory->effects.from >= from)
        memory->effects = (Effects){0};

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
    if (memory->effects.from)
        keep_effects(memory, (Effects){.until = last_serial, .first_xid = memory->effects.first_xid});
    memory->effects = (Effects){0};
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
