/* What one connection has been shown: the latest value of each watched or guarded column of each row, within a fixed
 * budget, oldest out first. All zeroes is an empty read set; results are borrowed until it next changes.
 *
 * Statements are numbered in the order they are sent, and every fact here carries such a serial. "In this transaction"
 * and "since that savepoint" are comparisons of serials, so neither needs a pass over the rows.
 *
 * A row is stored once for each unique key that it was recognised by. A `kind` names such a key: the sum of its
 * columns' ids, or 0 for rows that could be any. */
#ifndef LOCKGATE_STATE_READ_SET_H
#define LOCKGATE_STATE_READ_SET_H

#include "base/buffer.h"
#include "state/recent.h"

enum { READ_SET_BUDGET = 2 << 20, MOST_KINDS = 4 };

/* Stand in for a column's id, to note something of whole rows. */
enum { EVERY_COLUMN = 1, INSERTED_ROWS = 2, LOCKED_ROWS = 3, UNREAD_ROWS = 4 };

/* Stands in for a table's id. */
enum { EVERY_TABLE = 0 };

/* What kept other writers off the rows of a read. */
typedef enum {
    COVER_NONE,
    COVER_ROW_LOCKS, /* its own: the server can tell which rows those are */
    COVER_TABLE,     /* a snapshot or a table lock */
    COVER_CURSOR,    /* noted beside one of the two above: it was read through a cursor */
    COVER_COUNT,
} Cover;

/* The latest reads of a column whose rows are not remembered one by one, as a serial for each Cover. */
typedef struct {
    uint64_t at[COVER_COUNT];
} UnlistedReads;

/* Writes that the wire does not show, by triggers and functions, in a transaction that has ended. They cast doubt on
 * what was seen from `from` to `until`. */
typedef struct {
    uint64_t from, until;
    uint32_t first_xid; /* no row that they wrote has an older xmin; 0: not known */
} Effects;

enum { MOST_EFFECTS = 4 };

/* Whether a change to a value may be the connection's own doing. All zeroes: it is not. */
typedef struct {
    bool is_unknown;     /* it may, and the server cannot tell */
    bool in_transaction; /* if this transaction wrote the row */
    uint32_t from_xid;   /* if its xmin is this or newer */
} OwnDoing;

typedef struct {
    struct ReadSetRow *rows;
    RecentReads recent; /* newer than all the rows; indexed when someone first looks for one */
    struct ReadSetNote *notes;
    size_t size;
    uint64_t transaction_start; /* serials below this are of earlier transactions */
    uint64_t savepoint;         /* the serial of the innermost one */
    uint64_t rebased_at;   /* the latest error, or lock of the client's own: reads before it are no longer the basis */
    uint64_t own_shown_at; /* the latest result that showed a write of its own transaction */
    uint64_t retracted_at; /* the latest rollback of such a write: the client may still go on from what it was shown */
    Effects effects;       /* of this transaction, if `from` is set */
    Effects past_effects[MOST_EFFECTS]; /* the newest first; the last stands for all older ones too */
    Buffer journal;                     /* how to take back this transaction's changes */
    bool is_journal_full;
    Buffer undone; /* the ranges of serials that ROLLBACK TO took back */
} ReadSet;

static inline bool read_set_has_rows(const ReadSet *read_set)
{
    return read_set->rows || read_set->recent.used;
}

const Sighting *read_set_find(ReadSet *read_set, uint64_t row, uint64_t column);
/* Whether the statement is of this transaction, and has not been rolled back. */
bool read_set_is_in_force(const ReadSet *read_set, uint64_t serial);
static inline bool read_set_is_protected(const ReadSet *read_set, const Sighting *sighting)
{
    return read_set_is_in_force(read_set, sighting->locked_at);
}

/* Keeps whichever is newer, column by column. Gives the bytes that the row takes. */
size_t read_set_store(ReadSet *read_set, uint64_t table, uint64_t row, const Sighting *sightings, size_t count);
/* The same, but an earlier plain read of this transaction stays: an ORM reads again, and keeps its old copy. */
size_t read_set_store_unless_seen(ReadSet *read_set, uint64_t table, uint64_t row, const Sighting *sightings,
                                  size_t count);
/* The statement failed after it had given rows, and drivers throw those away. */
void read_set_withdraw(ReadSet *read_set, uint64_t serial);
/* The connection has written the row. */
void read_set_supersede(ReadSet *read_set, uint64_t row);
/* The key now names another row than it did. A rollback does not bring back what was seen under it. */
void read_set_drop_key(ReadSet *read_set, uint64_t row);
void read_set_forget_row(ReadSet *read_set, uint64_t row, uint64_t serial);

/* A write by one kind of key may have hit any row that is remembered by another. */
void read_set_note_write(ReadSet *read_set, uint64_t table, uint64_t column, uint64_t kind, uint64_t serial);
void read_set_note_effects(ReadSet *read_set, uint64_t serial);
OwnDoing read_set_own_doing(const ReadSet *read_set, uint64_t table, uint64_t kind, const Sighting *sighting);

/* The read's rows are not remembered by this kind of key; with 0, by none. */
void read_set_note_unlisted(ReadSet *read_set, uint64_t table, uint64_t column, uint64_t kind, Cover cover,
                            uint64_t serial);
UnlistedReads read_set_unlisted_reads(const ReadSet *read_set, uint64_t table, uint64_t column, uint64_t kind);

/* Takes back the writes and locks of the statements `from` to `to`. What was read stays. */
void read_set_roll_back(ReadSet *read_set, uint64_t from, uint64_t to);
void read_set_end_transaction(ReadSet *read_set, uint64_t last_serial);
/* Between transactions: lets go of what was seen before this time. */
void read_set_expire(ReadSet *read_set, uint64_t time);
void read_set_forget_all(ReadSet *read_set);
void read_set_free(ReadSet *read_set);

#endif
