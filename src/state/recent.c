#include "state/recent.h"

#include "base/buffer.h"

#include <stdlib.h>
#include <sys/param.h>

enum { FIRST_BLOCK_SIZE = 480, LARGEST_BLOCK_SIZE = 16 << 10, COLUMNS_AT_ONCE = 32 };

/* A block holds a PackedRow, then for each of its columns a PackedColumn and the value's bytes, then the next row. */
typedef struct RecentBlock {
    struct RecentBlock *newer;
    size_t size, used;
    uint64_t last_time;
    char bytes[];
} RecentBlock;

typedef struct __attribute__((packed)) {
    uint64_t table, row, serial, time, shape;
    uint8_t count;
} PackedRow;

typedef struct __attribute__((packed)) {
    uint64_t column;
    uint8_t form, length;
    bool is_digest;
} PackedColumn;

static void add_block(RecentReads *recent, size_t needed, uint64_t time)
{
    size_t size = MAX(needed, MIN(recent->size + FIRST_BLOCK_SIZE, LARGEST_BLOCK_SIZE));
    RecentBlock *block = alloc_plain(sizeof *block + size);
    *block = (RecentBlock){.size = size};
    if (recent->newest) {
        recent->newest->newer = block;
        recent->newest->used = recent->used;
        recent->newest->last_time = MAX(time, 1);
        recent->oldest_time = recent->oldest->last_time;
    } else {
        recent->oldest = block;
    }
    recent->newest = block;
    recent->size += size;
    recent->used = 0;
    recent->room = size;
}

static void put(RecentReads *recent, const void *bytes, size_t size)
{
    memcpy(recent->newest->bytes + recent->used, bytes, size);
    recent->used += size;
}

void recent_add(RecentReads *recent, uint64_t table, uint64_t row, const Sighting *sightings, size_t count)
{
    for (size_t part = 0; count; sightings += part, count -= part) {
        part = MIN(count, COLUMNS_AT_ONCE);
        size_t needed = sizeof(PackedRow) + part * (sizeof(PackedColumn) + SIGHTING_BYTES);
        if (!recent->newest || recent->room - recent->used < needed)
            add_block(recent, needed, sightings->time);
        PackedRow packed = {table, row, sightings->serial, sightings->time, sightings->shape, (uint8_t)part};
        put(recent, &packed, sizeof packed);
        FOR_EACH (sighting, sightings, part) {
            PackedColumn column = {sighting->column, sighting->form, sighting->length, sighting->is_digest};
            put(recent, &column, sizeof column);
            put(recent, sighting->bytes, sighting->length);
        }
    }
}

void recent_drop_oldest(RecentReads *recent)
{
    RecentBlock *block = recent->oldest;
    if (!recent->oldest_time)
        return;
    recent->oldest = block->newer;
    recent->oldest_time = recent->oldest->last_time;
    recent->size -= block->size;
    free(block);
}

static void visit_block(const char *bytes, size_t size, RecentVisitor *visit, void *context)
{
    for (const char *end = bytes + size; bytes < end;) {
        const PackedRow *row = (const void *)bytes;
        bytes += sizeof *row;
        Sighting sightings[COLUMNS_AT_ONCE];
        FOR_EACH (sighting, sightings, row->count) {
            const PackedColumn *column = (const void *)bytes;
            *sighting = (Sighting){.column = column->column,
                                   .serial = row->serial,
                                   .time = row->time,
                                   .shape = row->shape,
                                   .form = column->form,
                                   .length = column->length,
                                   .is_digest = column->is_digest,
                                   .is_selected = true};
            memcpy(sighting->bytes, bytes + sizeof *column, column->length);
            bytes += sizeof *column + column->length;
        }
        visit(context, row->table, row->row, sightings, row->count);
    }
}

void recent_drain(RecentReads *recent, RecentVisitor *visit, void *context)
{
    for (; recent->oldest_time; recent_drop_oldest(recent))
        visit_block(recent->oldest->bytes, recent->oldest->used, visit, context);
    if (recent->used)
        visit_block(recent->newest->bytes, recent->used, visit, context);
    recent->used = 0;
}

void recent_free(RecentReads *recent)
{
    while (recent->oldest_time)
        recent_drop_oldest(recent);
    free(recent->newest);
    *recent = (RecentReads){0};
}
