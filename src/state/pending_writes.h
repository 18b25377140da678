/* By which key the unanswered statements write each table. Two writes under different values of one unique key are of
 * different rows, so the second need not wait for the first one's reply. All zeroes has none. */
#ifndef LOCKGATE_STATE_PENDING_WRITES_H
#define LOCKGATE_STATE_PENDING_WRITES_H

#include "base/buffer.h"

#include <stdint.h>

enum { MOST_PENDING_TABLES = 8 };

typedef struct {
    uint64_t table;
    uint64_t key; /* tells the table's keys apart; 0: the rows could be any */
} WrittenRows;

typedef struct {
    WrittenRows rows;
    uint64_t written_at;           /* the serial of the latest write */
    uint64_t otherwise_written_at; /* and of the latest by another key */
} PendingTable;

typedef struct {
    PendingTable tables[MOST_PENDING_TABLES];
} PendingWrites;

/* False if too many other tables have writes later than `answered`. */
MUST_CHECK bool pending_writes_add(PendingWrites *pending, WrittenRows rows, uint64_t serial, uint64_t answered);
/* The serial of the latest write that may have reached these rows under another name, or 0. */
uint64_t pending_writes_by_other_key(const PendingWrites *pending, WrittenRows rows);

#endif
