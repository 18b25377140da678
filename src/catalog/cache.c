#include "catalog/cache.h"

#include "base/hash.h"

#include <stdlib.h>
#include <sys/param.h>

enum { DOUBTFUL_LIFE = 1000, SHORTEST_LIFE = 1000000 }; /* microseconds */

/* A stamp misses a trigger that was made and dropped again between two checks, so no answer holds for ever. */
enum { LONGEST_STAMPED_LIFE = 600000000, MOST_STAMPS = 64 };

/* Two hashes of the context and the name: too wide to collide. */
typedef struct {
    uint64_t halves[2];
} CacheKey;

typedef struct CacheEntry {
    CacheKey key;
    uint64_t generation;
    const Stamp *stamp; /* NULL if none vouches for it */
    uint64_t epoch;
    CatalogAnswer answer;
    struct CacheEntry *prev, *next;
    UT_hash_handle hh;
} CacheEntry;

struct Catalog {
    CacheEntry *by_key;
    CacheEntry *by_use; /* the least recently used first */
    size_t bytes, byte_limit;
    Stamp stamps[MOST_STAMPS];
};

uint64_t catalog_hash_name(uint64_t seed, const CatalogName *name)
{
    uint64_t hash = hash_string(hash_number(seed, name->kind), name->name.name);
    return name->name.schema ? hash_string(hash, name->name.schema) : hash;
}

static CacheKey key_of(const CatalogView *view, const CatalogName *name)
{
    return (CacheKey){{catalog_hash_name(view->context, name), catalog_hash_name(hash_number(1, view->context), name)}};
}

static CacheEntry *find_entry(const Catalog *catalog, const CatalogView *view, const CatalogName *name)
{
    CacheKey key = key_of(view, name);
    CacheEntry *entry = NULL;
    HASH_FIND(hh, catalog->by_key, &key, sizeof key, entry);
    return entry;
}

static void drop_entry(Catalog *catalog, CacheEntry *entry)
{
    catalog->bytes -= sizeof *entry + table_size(entry->answer.table);
    HASH_DELETE(hh, catalog->by_key, entry); // NOLINT(clang-analyzer-*): every entry is in both the table and the list
    DL_DELETE(catalog->by_use, entry);       // NOLINT(clang-analyzer-*)
    table_release(entry->answer.table);
    free(entry);
}

Catalog *catalog_new(size_t byte_limit)
{
    Catalog *catalog = ALLOC(Catalog);
    catalog->byte_limit = byte_limit;
    return catalog;
}

void catalog_free(Catalog *catalog)
{
    if (!catalog)
        return;
    catalog->byte_limit = 0;
    catalog_trim(catalog, 0);
    free(catalog);
}

bool catalog_find(Catalog *catalog, const CatalogView *view, const CatalogName *name, CatalogAnswer *answer)
{
    CacheEntry *entry = find_entry(catalog, view, name);
    if (!entry)
        return false;
    uint64_t stamped_until = entry->stamp && entry->stamp->epoch == entry->epoch ? stamp_expiry(entry->stamp, view) : 0;
    if (entry->generation < view->generation && !stamped_until)
        return false;
    DL_DELETE(catalog->by_use, entry);
    DL_APPEND(catalog->by_use, entry);
    *answer = entry->answer;
    answer->expires_at = MAX(answer->expires_at, MIN(stamped_until, answer->fetched_at + LONGEST_STAMPED_LIFE));
    return true;
}

void catalog_forget(Catalog *catalog, const CatalogView *view, const CatalogName *name)
{
    CacheEntry *entry = find_entry(catalog, view, name);
    if (entry)
        drop_entry(catalog, entry);
}

static bool says_the_same(const CatalogAnswer *answer, const Table *table, Volatility volatility)
{
    if (answer->table && table)
        return answer->table->definition == table->definition;
    return answer->table == table && answer->volatility == volatility;
}

void catalog_store(Catalog *catalog, const CatalogView *view, const CatalogName *name, const Table *table,
                   Volatility volatility, bool is_doubtful)
{
    uint64_t life = SHORTEST_LIFE;
    CacheEntry *old = find_entry(catalog, view, name);
    if (old && says_the_same(&old->answer, table, volatility)) {
        table_release(table);
        table = table_retain(old->answer.table);
        uint64_t doubled = 2 * (old->answer.expires_at - old->answer.fetched_at);
        life = doubled > life ? doubled : life;
        life = MIN(life, CATALOG_LONGEST_LIFE);
    }
    Stamp *stamp = catalog_stamp(catalog, view);
    if (stamp && (!old || old->stamp != stamp || old->epoch != stamp->epoch))
        stamp->answers++;
    if (old)
        drop_entry(catalog, old);
    CacheEntry *entry = ALLOC(CacheEntry);
    entry->key = key_of(view, name);
    entry->generation = view->generation;
    entry->answer = (CatalogAnswer){
        .table = table,
        .volatility = volatility,
        .fetched_at = view->now,
        .expires_at = view->now + (is_doubtful ? DOUBTFUL_LIFE : life),
    };
    HASH_ADD(hh, catalog->by_key, key, sizeof entry->key, entry);
    DL_APPEND(catalog->by_use, entry);
    catalog->bytes += sizeof *entry + table_size(table);
}

/* With more databases than stamps, the one that was checked longest ago gives way. */
Stamp *catalog_stamp(Catalog *catalog, const CatalogView *view)
{
    if (!view->database)
        return NULL;
    Stamp *oldest = catalog->stamps;
    FOR_EACH (stamp, catalog->stamps, MOST_STAMPS) {
        if (stamp->database == view->database)
            return stamp;
        if (!stamp->database || (oldest->database && stamp->checked_at < oldest->checked_at))
            oldest = stamp;
    }
    *oldest = (Stamp){.database = view->database, .epoch = hash_number(view->database, view->now)};
    return oldest;
}

void catalog_tie_to_stamp(Catalog *catalog, const CatalogView *view, const CatalogName *name, uint64_t epoch)
{
    CacheEntry *entry = find_entry(catalog, view, name);
    entry->stamp = catalog_stamp(catalog, view);
    entry->epoch = epoch;
}

void catalog_trim(Catalog *catalog, size_t spared)
{
    while (catalog->by_use && catalog->bytes > catalog->byte_limit && HASH_COUNT(catalog->by_key) > spared)
        drop_entry(catalog, catalog->by_use); // NOLINT(clang-analyzer-*): the list's head has moved on
}
