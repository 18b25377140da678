/* Hashing (xxHash) and hash tables (uthash), set up once. Include this, never those libraries' own headers. */
#ifndef LOCKGATE_BASE_HASH_H
#define LOCKGATE_BASE_HASH_H

#include "base/alloc.h"
#include "base/text.h"

#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define uthash_malloc(size) alloc_plain(size)
#define HASH_FUNCTION(key, length, result) ((result) = (unsigned)XXH3_64bits((key), (length)))
#include <uthash.h>
#include <utlist.h>
/* Each link of a chain is a cache miss. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 6U

/* Pass an earlier result as the seed to hash a sequence. */
uint64_t hash_text(uint64_t seed, Text text);
XXH128_hash_t hash_text_widely(Text text);

static inline uint64_t hash_string(uint64_t seed, const char *string)
{
    return hash_text(seed, text_of(string));
}

static inline uint64_t hash_number(uint64_t seed, uint64_t number)
{
    const uint64_t pair[] = {seed, number};
    return XXH3_64bits(pair, sizeof pair);
}

#endif
