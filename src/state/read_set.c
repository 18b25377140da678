#include "state/read_set.h"

#include "base/hash.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

enum { MOST_JOURNAL_ENTRIES = 32768, MOST_NOTES = 4096, KEPT_JOURNAL_SIZE = 1024, RECENT_BUDGET = 512 << 10 };

/* A row with more sightings keeps them sorted by column. */
enum { MOST_UNSORTED = 24 };

typedef struct ReadSetRow {
    UT_hash_handle hh; /* also keeps the rows in the order they were last seen */
    uint64_t id, table;
    size_t count;
    Sighting sightings[];
} ReadSetRow;

typedef struct {
    uint64_t written_at, written_kind; /* this connection's latest write */
    uint64_t otherwise_written_at;     /* and its latest by another kind of key */
    uint64_t earlier_written_at;       /* and its latest in a transaction before that one's */
    UnlistedReads reads;
} ColumnNote;

typedef struct ReadSetNote {
    UT_hash_handle hh;
    uint64_t id;
    uint64_t journaled_at;
    ColumnNote note;
} ReadSetNote;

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
static ReadSetRow *find_row(const ReadSet *read_set, uint64_t id)
{
    ReadSetRow *row = NULL;
    HASH_FIND_BYHASHVALUE(hh, read_set->rows, &id, sizeof id, (unsigned)id, row);
    return row;
}

static int compare_columns(const void *left, const void *right)
{
    uint64_t left_column = ((const Sighting *)left)->column, right_column = ((const Sighting *)right)->column;
    return (left_column > right_column) - (left_column < right_column);
}

static Sighting *find_sighting(ReadSetRow *row, uint64_t column)
{
    if (row && row->count > MOST_UNSORTED)
        return bsearch(&(Sighting){.column = column}, row->sightings, row->count, sizeof(Sighting), compare_columns);
    for (size_t i = 0; row && i < row->count; i++) {
        if (row->sightings[i].column == column)
            return &row->sightings[i];
    }
    return NULL;
}

/* A view may show one column twice. */
static void sort_sightings(ReadSetRow *row)
{
    size_t count = 0;
    qsort(row->sightings, row->count, sizeof(Sighting), compare_columns);
    FOR_EACH (sighting, row->sightings, row->count) {
        if (!count || sighting->column != row->sightings[count - 1].column)
            row->sightings[count++] = *sighting;
    }
    row->count = count;
}

static ReadSetNote *find_note(const ReadSet *read_set, uint64_t table, uint64_t column)
{
    uint64_t id = table ^ column;
    ReadSetNote *found = NULL;
    HASH_FIND_BYHASHVALUE(hh, read_set->notes, &id, sizeof id, (unsigned)id, found);
    return found;
}

bool read_set_is_in_force(const ReadSet *read_set, uint64_t serial)
{
    if (serial == 0 || serial < read_set->transaction_start)
        return false;
    const SerialRange *ranges = BUFFER_ITEMS(&read_set->undone, SerialRange);
    size_t low = 0;
    for (size_t high = BUFFER_COUNT(&read_set->undone, SerialRange); low < high;) {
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
static JournalEntry *journal_entry(ReadSet *read_set, uint64_t serial, uint64_t last_journaled_at)
{
    if (last_journaled_at > read_set->savepoint && read_set_is_in_force(read_set, last_journaled_at))
        return NULL;
    read_set->is_journal_full |= BUFFER_COUNT(&read_set->journal, JournalEntry) >= MOST_JOURNAL_ENTRIES;
    JournalEntry *entry = read_set->is_journal_full ? NULL : buffer_extend(&read_set->journal, sizeof *entry);
    if (entry) {
        entry->serial = serial;
        entry->note = NULL;
    }
    return entry;
}

static ColumnNote *change_note(ReadSet *read_set, uint64_t table, uint64_t column, uint64_t serial)
{
    ReadSetNote *found = find_note(read_set, table, column);
    if (!found) {
        found = ALLOC(ReadSetNote);
        found->id = table ^ column;
        HASH_ADD_BYHASHVALUE(hh, read_set->notes, id, sizeof found->id, (unsigned)found->id, found);
    }
    JournalEntry *entry = journal_entry(read_set, serial, found->journaled_at);
    if (entry) {
        entry->note = &found->note;
        entry->old_note = found->note;
    }
    found->journaled_at = serial;
    return &found->note;
}

static size_t row_size(size_t count)
{
    return sizeof(ReadSetRow) + count * sizeof(Sighting);
}

static void drop_row(ReadSet *read_set, ReadSetRow *row)
{
    assert((row == read_set->rows) == !row->hh.prev);
    HASH_DELETE(hh, read_set->rows, row);
    read_set->size -= row_size(row->count);
    free(row);
}

/* A protected row that is pushed out was read all the same, and the server knows that it is locked. */
static void evict_oldest(ReadSet *read_set)
{
    ReadSetRow *row = read_set->rows;
    FOR_EACH (sighting, row->sightings, row->count) {
        if (read_set_is_protected(read_set, sighting))
            read_set_note_unlisted(read_set, row->table, sighting->column, 0, (Cover)sighting->cover,
                                   sighting->locked_at);
    }
    drop_row(read_set, row);
}

/* The row, as the newest, with a place for each of these columns. */
static ReadSetRow *make_room(ReadSet *read_set, uint64_t table, uint64_t id, const Sighting *sightings, size_t count)
{
    ReadSetRow *old = find_row(read_set, id);
    size_t kept = old ? old->count : 0;
    size_t needed = kept;
    FOR_EACH (sighting, sightings, count)
        needed += !find_sighting(old, sighting->column);
    if (old && needed == kept && !old->hh.next)
        return old;

    ReadSetRow *row = alloc_plain(row_size(needed));
    *row = (ReadSetRow){.id = id, .table = table, .count = kept};
    if (old)
        memcpy(row->sightings, old->sightings, kept * sizeof(Sighting));
    FOR_EACH (sighting, sightings, count) {
        if (!find_sighting(needed > MOST_UNSORTED ? old : row, sighting->column))
            row->sightings[row->count++] = (Sighting){.column = sighting->column};
    }
    if (needed > MOST_UNSORTED && needed > kept)
        sort_sightings(row);
    if (old)
        drop_row(read_set, old);
    while (read_set->rows && read_set->size + row_size(row->count) > READ_SET_BUDGET)
        evict_oldest(read_set);
    read_set->size += row_size(row->count);
    HASH_ADD_BYHASHVALUE(hh, read_set->rows, id, sizeof id, (unsigned)id, row);
    return row;
}

static Novelty novelty_of(const Sighting *old, const Sighting *new)
{
    if (old->serial == new->serial)
        return (Novelty)old->novelty;
    if (old->form == SEEN_NO_VALUE)
        return NOVELTY_FIRST;
    return old->novelty != NOVELTY_MISSED && sighting_has_same_value(old, new) ? NOVELTY_SAME : NOVELTY_CHANGED;
}

static void replace(ReadSet *read_set, uint64_t row, Sighting *old, Sighting new)
{
    if (old->serial > new.serial)
        return;
    /* RETURNING tells more than the write's own record does. */
    if (old->serial == new.serial && sighting_has_value(old) && (!sighting_has_value(&new) || new.form == SEEN_WRITTEN))
        return;
    new.novelty = (uint8_t)novelty_of(old, &new);
    /* A read of this transaction's own write stands or falls with it. */
    new.is_own |= (old->is_own && read_set_is_in_force(read_set, old->serial));
    if (new.is_own && (new.form == SEEN_TEXT || new.form == SEEN_BINARY))
        read_set->own_shown_at = MAX(read_set->own_shown_at, new.serial);
    if (read_set_is_protected(read_set, old)) {
        new.locked_at = old->locked_at;
        new.cover = old->cover;
    }
    JournalEntry *entry = new.is_own ? journal_entry(read_set, new.serial, old->is_own ? old->serial : 0) : NULL;
    if (entry) {
        entry->row = row;
        entry->old_sighting = *old;
    }
    *old = new;
}

static void index_row(void *context, uint64_t table, uint64_t row, const Sighting *sightings, size_t count)
{
    ReadSetRow *stored = make_room(context, table, row, sightings, count);
    FOR_EACH (sighting, sightings, count)
        replace(context, row, find_sighting(stored, sighting->column), *sighting);
}

static void catch_up(ReadSet *read_set)
{
    if (read_set->recent.used)
        recent_drain(&read_set->recent, index_row, read_set);
}

static ReadSetRow *find_latest(ReadSet *read_set, uint64_t row)
{
    catch_up(read_set);
    return find_row(read_set, row);
}

const Sighting *read_set_find(ReadSet *read_set, uint64_t row, uint64_t column)
{
    const Sighting *sighting = find_sighting(find_latest(read_set, row), column);
    return sighting && sighting->serial ? sighting : NULL;
}

size_t read_set_store(ReadSet *read_set, uint64_t table, uint64_t row, const Sighting *sightings, size_t count)
{
    if (!count)
        return 0;
    if (sightings->is_own || sightings->locked_at) {
        catch_up(read_set);
        index_row(read_set, table, row, sightings, count);
        return row_size(count);
    }
    recent_add(&read_set->recent, table, row, sightings, count);
    if (read_set->recent.size > RECENT_BUDGET) {
        while (read_set->rows)
            evict_oldest(read_set);
        recent_drop_oldest(&read_set->recent);
    }
    return row_size(count);
}

static bool stays_the_basis(const ReadSet *read_set, const Sighting *old, const Sighting *new)
{
    return old->serial >= read_set->transaction_start && old->serial > read_set->rebased_at && old->is_selected &&
           sighting_has_value(old) && !old->is_superseded && !read_set_is_protected(read_set, old) &&
           !(new->locked_at &&sighting_has_same_value(old, new));
}

size_t read_set_store_unless_seen(ReadSet *read_set, uint64_t table, uint64_t row, const Sighting *sightings,
                                  size_t count)
{
    if (!count)
        return 0;
    catch_up(read_set);
    ReadSetRow *stored = make_room(read_set, table, row, sightings, count);
    FOR_EACH (sighting, sightings, count) {
        Sighting *old = find_sighting(stored, sighting->column);
        if (stays_the_basis(read_set, old, sighting))
            old->is_disputed |= !sighting_has_same_value(old, sighting);
        else
            replace(read_set, row, old, *sighting);
    }
    return row_size(count);
}

void read_set_withdraw(ReadSet *read_set, uint64_t serial)
{
    catch_up(read_set);
    for (ReadSetRow *row = read_set->rows; row; row = row->hh.next) {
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

void read_set_supersede(ReadSet *read_set, uint64_t row)
{
    ReadSetRow *stored = find_latest(read_set, row);
    for (size_t i = 0; stored && i < stored->count; i++)
        stored->sightings[i].is_superseded = true;
}

void read_set_drop_key(ReadSet *read_set, uint64_t row)
{
    ReadSetRow *stored = find_latest(read_set, row);
    if (stored)
        drop_row(read_set, stored);
}

void read_set_forget_row(ReadSet *read_set, uint64_t row, uint64_t serial)
{
    ReadSetRow *stored = find_latest(read_set, row);
    for (size_t i = 0; stored && i < stored->count; i++) {
        Sighting *old = &stored->sightings[i];
        replace(read_set, row, old, (Sighting){.column = old->column, .serial = serial, .is_own = true});
    }
}

void read_set_note_write(ReadSet *read_set, uint64_t table, uint64_t column, uint64_t kind, uint64_t serial)
{
    ColumnNote *note = change_note(read_set, table, column, serial);
    if (note->written_at < read_set->transaction_start)
        note->earlier_written_at = note->written_at;
    if (kind != note->written_kind)
        note->otherwise_written_at = note->written_at;
    note->written_at = serial;
    note->written_kind = kind;
}

void read_set_note_effects(ReadSet *read_set, uint64_t serial)
{
    read_set->effects.from = read_set->effects.from ? read_set->effects.from : serial;
}

static void keep_effects(ReadSet *read_set, Effects effects)
{
    Effects *past = read_set->past_effects, oldest = past[MOST_EFFECTS - 1];
    memmove(past + 1, past, (MOST_EFFECTS - 1) * sizeof *past);
    past[0] = effects;
    if (oldest.until)
        past[MOST_EFFECTS - 1] = (Effects){.until = past[MOST_EFFECTS - 1].until};
}

static uint64_t written_by_other_key_at(const ReadSet *read_set, uint64_t table, uint64_t column, uint64_t kind)
{
    const ReadSetNote *found = find_note(read_set, table, column);
    if (!found)
        return 0;
    return kind == found->note.written_kind ? found->note.otherwise_written_at : found->note.written_at;
}

static uint64_t earlier_write_at(const ReadSet *read_set, uint64_t table, uint64_t column)
{
    const ReadSetNote *found = find_note(read_set, table, column);
    return found ? found->note.earlier_written_at : 0;
}

OwnDoing read_set_own_doing(const ReadSet *read_set, uint64_t table, uint64_t kind, const Sighting *sighting)
{
    uint64_t written_at = MAX(written_by_other_key_at(read_set, table, sighting->column, kind),
                              written_by_other_key_at(read_set, table, EVERY_COLUMN, kind));
    OwnDoing doing = {.in_transaction = read_set->effects.from != 0};
    if (written_at > sighting->serial) {
        doing.in_transaction = true;
        doing.is_unknown = !read_set_is_in_force(read_set, written_at) ||
                           MAX(earlier_write_at(read_set, table, sighting->column),
                               earlier_write_at(read_set, table, EVERY_COLUMN)) > sighting->serial;
    }
    FOR_EACH (effects, read_set->past_effects, MOST_EFFECTS) {
        if (effects->from <= sighting->serial && sighting->serial <= effects->until) {
            doing.is_unknown |= !effects->first_xid;
            doing.from_xid = effects->first_xid;
        }
    }
    return doing;
}

void read_set_note_unlisted(ReadSet *read_set, uint64_t table, uint64_t column, uint64_t kind, Cover cover,
                            uint64_t serial)
{
    uint64_t *at = &change_note(read_set, table, column + kind, serial)->reads.at[cover];
    *at = MAX(*at, serial);
}

UnlistedReads read_set_unlisted_reads(const ReadSet *read_set, uint64_t table, uint64_t column, uint64_t kind)
{
    const ReadSetNote *any = find_note(read_set, table, column), *keyed = find_note(read_set, table, column + kind);
    UnlistedReads reads = any ? any->note.reads : (UnlistedReads){0};
    for (size_t cover = 0; keyed && cover < COVER_COUNT; cover++)
        reads.at[cover] = MAX(reads.at[cover], keyed->note.reads.at[cover]);
    return reads;
}

static bool is_older(const ReadSetRow *row, uint64_t time)
{
    FOR_EACH (sighting, row->sightings, row->count) {
        if (sighting->time >= time)
            return false;
    }
    return true;
}

void read_set_expire(ReadSet *read_set, uint64_t time)
{
    while (read_set->rows && is_older(read_set->rows, time))
        drop_row(read_set, read_set->rows);
    while (read_set->recent.oldest_time && read_set->recent.oldest_time < time)
        recent_drop_oldest(&read_set->recent);
}

void read_set_forget_all(ReadSet *read_set)
{
    recent_free(&read_set->recent);
    while (read_set->rows)
        drop_row(read_set, read_set->rows);
    ReadSetNote *note = read_set->notes;
    HASH_CLEAR(hh, read_set->notes);
    while (note) {
        ReadSetNote *next = note->hh.next;
        free(note);
        note = next;
    }
    buffer_free(&read_set->journal);
    read_set->is_journal_full = false;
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

static void take_back(ReadSet *read_set, const JournalEntry *entry, uint64_t last)
{
    if (entry->note) {
        take_back_note(entry->note, &entry->old_note, last);
        return;
    }
    Sighting *sighting = find_sighting(find_row(read_set, entry->row), entry->old_sighting.column);
    if (sighting)
        *sighting = entry->old_sighting;
}

void read_set_roll_back(ReadSet *read_set, uint64_t from, uint64_t to)
{
    if (read_set->is_journal_full)
        read_set_forget_all(read_set);
    if (read_set->journal.length)
        catch_up(read_set);
    if (read_set->own_shown_at >= from)
        read_set->retracted_at = to;
    const JournalEntry *entries = BUFFER_ITEMS(&read_set->journal, JournalEntry);
    size_t count = BUFFER_COUNT(&read_set->journal, JournalEntry);
    while (count && entries[count - 1].serial >= from)
        take_back(read_set, &entries[--count], to);
    read_set->journal.length = count * sizeof *entries;
    if (read_set->effects.from)
        keep_effects(read_set, (Effects){.from = MAX(read_set->effects.from, from), .until = to});
    if (read_set->effects.from >= from)
        read_set->effects = (Effects){0};

    const SerialRange *ranges = BUFFER_ITEMS(&read_set->undone, SerialRange);
    count = BUFFER_COUNT(&read_set->undone, SerialRange);
    while (count && ranges[count - 1].from >= from)
        count--;
    read_set->undone.length = count * sizeof *ranges;
    SerialRange range = {from, to};
    BUFFER_PUSH(&read_set->undone, range);
}

void read_set_end_transaction(ReadSet *read_set, uint64_t last_serial)
{
    if (read_set->effects.from)
        keep_effects(read_set, (Effects){.until = last_serial, .first_xid = read_set->effects.first_xid});
    read_set->effects = (Effects){0};
    read_set->transaction_start = last_serial + 1;
    read_set->savepoint = 0;
    read_set->is_journal_full = false;
    read_set->journal.length = 0;
    if (read_set->journal.capacity > KEPT_JOURNAL_SIZE)
        buffer_free(&read_set->journal);
    if (read_set->undone.data)
        buffer_free(&read_set->undone);
    if (HASH_COUNT(read_set->notes) > MOST_NOTES)
        read_set_forget_all(read_set);
}

void read_set_free(ReadSet *read_set)
{
    read_set_forget_all(read_set);
    buffer_free(&read_set->undone);
}
