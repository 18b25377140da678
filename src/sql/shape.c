#include "sql/shape.h"

#include "base/hash.h"
#include "sql/commands.h"
#include "sql/parse_budget.h"

#include <stdlib.h>

enum { LONGEST_TEXT = 8 << 10 };

typedef struct Entry {
    Shape shape;
    uint64_t check;
    size_t references;
    size_t size, attachment_size; /* the first includes the second */
    ShapeCache *cache;            /* NULL while it is in none */
    Arena arena;
    Facts facts;
    UT_hash_handle hh;
    struct Entry *prev, *next;
    char text[];
} Entry;

struct ShapeCache {
    Entry *by_id;
    Entry *by_age; /* the least recently used first */
    size_t byte_limit;
    ShapeCacheCounts counts;
};

ShapeKey shape_key_of(const Neutral *neutral)
{
    XXH128_hash_t hash = hash_text_widely(neutral->text);
    return (ShapeKey){hash.low64 + neutral->is_disguised + (neutral->is_unterminated || neutral->is_partial ? 2 : 0),
                      hash.high64};
}

static ScriptResult read_facts(Entry *entry, const Neutral *neutral, bool is_quick)
{
    size_t cost = neutral_parse_cost(neutral, SHAPE_COST_LIMIT);
    if (cost == SIZE_MAX)
        return SCRIPT_NO_MEMORY;
    if (neutral->is_unterminated || neutral->is_partial || cost > SHAPE_COST_LIMIT)
        return commands_read(&entry->facts, &entry->shape.side_effects, &entry->arena, neutral, EFFORT_NONE);
    parse_budget_take(cost);
    ScriptResult result = commands_read(&entry->facts, &entry->shape.side_effects, &entry->arena, neutral,
                                        is_quick ? EFFORT_QUICK : EFFORT_FULL);
    parse_budget_give_back(cost);
    return result;
}

ScriptResult shape_new(ShapeKey key, const Neutral *neutral, bool is_quick, Shape **shape)
{
    Buffer text = {0};
    neutral_append_numbered(&text, neutral, LONGEST_TEXT);
    Entry *entry = alloc_zeroed(sizeof *entry + text.length + 1);
    memcpy(entry->text, buffer_string(&text), text.failed ? 0 : text.length);
    entry->shape = (Shape){.id = key.id, .text = entry->text, .facts = &entry->facts};
    entry->check = key.check;
    entry->references = 1;
    ScriptResult result = text.failed ? SCRIPT_NO_MEMORY : read_facts(entry, neutral, is_quick);
    entry->size = sizeof *entry + text.length + entry->arena.size;
    buffer_free(&text);
    if (result == SCRIPT_READ)
        *shape = &entry->shape;
    else
        shape_release(&entry->shape);
    return result;
}

Shape *shape_retain(Shape *shape)
{
    if (shape)
        ((Entry *)shape)->references++;
    return shape;
}

void shape_release(Shape *shape)
{
    Entry *entry = (Entry *)shape;
    if (!entry || --entry->references)
        return;
    if (shape->attachment && shape->release_attachment)
        shape->release_attachment(shape->attachment);
    arena_free(&entry->arena);
    free(entry);
}

ShapeCache *shape_cache_new(size_t byte_limit)
{
    ShapeCache *cache = ALLOC(ShapeCache);
    cache->byte_limit = byte_limit;
    return cache;
}

static void evict(ShapeCache *cache, Entry *entry)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table and the list hold the same entries
    HASH_DELETE(hh, cache->by_id, entry);
    DL_DELETE(cache->by_age, entry);
    cache->counts.bytes -= entry->size;
    cache->counts.evictions++;
    entry->cache = NULL;
    shape_release(&entry->shape);
}

static void make_room(ShapeCache *cache, size_t size)
{
    while (cache->by_id && cache->counts.bytes + size > cache->byte_limit)
        evict(cache, cache->by_age);
}

void shape_set_attachment_size(Shape *shape, size_t size)
{
    Entry *entry = (Entry *)shape;
    ShapeCache *cache = entry->cache;
    size_t old_size = entry->size;
    entry->size = old_size - entry->attachment_size + size;
    entry->attachment_size = size;
    if (!cache)
        return;
    cache->counts.bytes = cache->counts.bytes - old_size + entry->size;
    if (entry->size > cache->byte_limit)
        evict(cache, entry);
    else
        make_room(cache, 0);
}

void shape_cache_free(ShapeCache *cache)
{
    if (!cache)
        return;
    HASH_CLEAR(hh, cache->by_id);
    Entry *entry = NULL, *next = NULL;
    DL_FOREACH_SAFE (cache->by_age, entry, next) {
        entry->cache = NULL;
        shape_release(&entry->shape);
    }
    free(cache);
}

ShapeCacheCounts shape_cache_counts(const ShapeCache *cache)
{
    return cache->counts;
}

static Entry *find(const ShapeCache *cache, uint64_t id)
{
    Entry *entry = NULL;
    HASH_FIND_BYHASHVALUE(hh, cache->by_id, &id, sizeof id, (unsigned)id, entry);
    return entry;
}

const Shape *shape_cache_find(const ShapeCache *cache, uint64_t id)
{
    return (const Shape *)find(cache, id);
}

bool shape_touch(Shape *shape)
{
    Entry *entry = (Entry *)shape;
    ShapeCache *cache = entry->cache;
    if (!cache)
        return false;
    if (entry->next) {
        DL_DELETE(cache->by_age, entry);
        DL_APPEND(cache->by_age, entry);
    }
    cache->counts.hits++;
    return true;
}

Shape *shape_cache_take(ShapeCache *cache, ShapeKey key)
{
    Entry *entry = find(cache, key.id);
    return entry && entry->check == key.check && shape_touch(&entry->shape) ? shape_retain(&entry->shape) : NULL;
}

Shape *shape_cache_adopt(ShapeCache *cache, Shape *shape)
{
    Entry *entry = (Entry *)shape;
    Shape *known = shape_cache_take(cache, (ShapeKey){shape->id, entry->check});
    if (known) {
        shape_release(shape);
        return known;
    }
    cache->counts.misses++;
    if (entry->size > cache->byte_limit || find(cache, shape->id))
        return shape;
    make_room(cache, entry->size);
    entry->cache = cache;
    HASH_ADD_BYHASHVALUE(hh, cache->by_id, shape.id, sizeof shape->id, (unsigned)shape->id, entry);
    DL_APPEND(cache->by_age, entry);
    cache->counts.bytes += entry->size;
    return shape_retain(shape);
}
