/* What one connection has been shown: the latest value of each watched or guarded column of each row, within a fixed
 * budget, oldest out first. All zeroes is an empty memory; results are borrowed until it next changes.
 *
 * Statements are numbered in the order they are sent, and every fact here carries such a serial. "In this transaction"
 * and "since that savepoint" are comparisons of serials, so neither needs a pass over the rows.
 *
 * A row is stored once for each key that it was recognised by. A `kind` names such a key: the sum of its columns' ids,
 * or 0 for rows that could be any. */
#ifndef LOCKGATE_STATE_MEMORY_H
#define LOCKGATE_STATE_MEMORY_H

#include "base/buffer.h"
#include "state/recent.h"

enum { MEMORY_BUDGET = 2 << 20, MOST_KINDS = 4 };

/* Stand in for a column's id, to note something of whole rows. */
enum { EVERY_COLUMN = 1, INSERTED_ROWS = 2 };

/* The protected reads of one column in this transaction. */
typedef struct {
    uint64_t serial;            /* of the latest */
    uint64_t kinds[MOST_KINDS]; /* the keys by which every row of every one of them is remembered */
    bool is_listed;             /* the key of every row is kept, so that the server can compare them */
    bool is_broad;              /* one of them was not by a unique key */
} Coverage;

typedef struct {
    uint64_t written_at, written_kind; /* this connection's latest write */
    uint64_t otherwise_written_at;     /* and its latest by another kind of key */
    uint64_t outdated_at;              /* a read showed rows that could not be remembered */
    Coverage coverage;
} ColumnNote;

typedef struct {
    struct MemoryRow *rows;
    RecentReads recent; /* newer than all the rows; indexed when someone first looks for one */
    struct MemoryNote *notes;
    size_t size;
    uint64_t transaction_start; /* serials below this are of earlier transactions */
    uint64_t savepoint;         /* the serial of the innermost one */
    ColumnNote anywhere;        /* writes by triggers and functions */
    Buffer journal;             /* how to take back this transaction's changes */
    bool is_journal_full;
    Buffer undone; /* the ranges of serials that ROLLBACK TO took back */
} Memory;

static inline bool memory_has_rows(const Memory *memory)
{
    return memory->rows || memory->recent.used;
}

const Sighting *memory_find(Memory *memory, uint64_t row, uint64_t column);
/* Keeps whichever is newer, column by column. Gives the bytes that the row takes. */
size_t memory_store(Memory *memory, uint64_t table, uint64_t row, const Sighting *sightings, size_t count);
/* The row is locked now, and was found to hold the value seen. */
void memory_protect(Memory *memory, uint64_t row, uint64_t column, uint64_t serial);
/* The statement failed after it had given rows, and drivers throw those away. */
void memory_withdraw(Memory *memory, uint64_t serial);
void memory_refute(Memory *memory, uint64_t row, uint64_t column);
void memory_forget_row(Memory *memory, uint64_t row, uint64_t serial);
bool memory_is_protected(const Memory *memory, const Sighting *sighting);

/* A write by one kind of key may have hit any row that is remembered by another. */
void memory_note_write(Memory *memory, uint64_t table, uint64_t column, uint64_t kind, uint64_t serial);
void memory_note_write_anywhere(Memory *memory, uint64_t serial);
bool memory_may_have_written(const Memory *memory, uint64_t table, uint64_t kind, const Sighting *sighting);
/* Whether a write of INSERTED_ROWS was noted after this statement. */
bool memory_has_inserted(const Memory *memory, uint64_t table, uint64_t since);
void memory_note_outdated(Memory *memory, uint64_t table, uint64_t column, uint64_t serial);
bool memory_is_outdated(const Memory *memory, uint64_t table, const Sighting *sighting);

void memory_cover(Memory *memory, uint64_t table, uint64_t column, const Coverage *read);
/* This transaction's protected reads, if some of their rows cannot be looked up by this kind of key; else NULL. */
const Coverage *memory_uncomparable_reads(const Memory *memory, uint64_t table, uint64_t column, uint64_t kind);

/* Takes back the writes and locks of the statements `from` to `to`. What was read stays. */
void memory_roll_back(Memory *memory, uint64_t from, uint64_t to);
void memory_end_transaction(Memory *memory, uint64_t last_serial);
/* Between transactions: lets go of what was seen before this time. */
void memory_expire(Memory *memory, uint64_t time);
void memory_forget_all(Memory *memory);
void memory_free(Memory *memory);

#endif
