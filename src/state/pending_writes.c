#include "state/pending_writes.h"

static PendingTable *find_place(PendingWrites *pending, uint64_t table, uint64_t answered)
{
    PendingTable *unused = NULL;
    FOR_EACH (each, pending->tables, MOST_PENDING_TABLES) {
        if (each->rows.table == table)
            return each;
        if (!unused && each->written_at <= answered)
            unused = each;
    }
    return unused;
}

bool pending_writes_add(PendingWrites *pending, WrittenRows rows, uint64_t serial, uint64_t answered)
{
    PendingTable *place = find_place(pending, rows.table, answered);
    if (!place)
        return false;
    if (place->rows.key != rows.key)
        place->otherwise_written_at = place->written_at;
    place->rows = rows;
    place->written_at = serial;
    return true;
}

uint64_t pending_writes_by_other_key(const PendingWrites *pending, WrittenRows rows)
{
    FOR_EACH (each, pending->tables, MOST_PENDING_TABLES) {
        if (each->rows.table == rows.table)
            return rows.key && rows.key == each->rows.key ? each->otherwise_written_at : each->written_at;
    }
    return 0;
}
