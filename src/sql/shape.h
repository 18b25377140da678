/* Making shapes, and the side of their cache that only scripts use. */
#ifndef LOCKGATE_SQL_SHAPE_H
#define LOCKGATE_SQL_SHAPE_H

#include "sql/neutral.h"

/* Of neutral_parse_cost(). A costlier statement is unreadable. */
enum { SHAPE_COST_LIMIT = 1 << 20 };

/* The stack that shape_new() may need, in whole pages. The parser can recurse once for each word, with frames of about
 * 130 bytes, and the analysis is given 8 MB. */
enum { SHAPE_STACK_SIZE = (SHAPE_COST_LIMIT / COST_OF_A_WORD * 256 / (1 << 20) + 1 + 8) << 20 };

typedef struct {
    uint64_t id, check;
} ShapeKey;

ShapeKey shape_key_of(const Neutral *neutral);
/* Parses it. Only with `is_quick` can that be too slow. */
MUST_CHECK ScriptResult shape_new(ShapeKey key, const Neutral *neutral, bool is_quick, Shape **shape);

/* Counts a hit, which keeps it in its cache. False if it is in none. */
bool shape_touch(Shape *shape);
/* A new reference, or NULL. */
Shape *shape_cache_take(ShapeCache *cache, ShapeKey key);
/* Takes over the caller's reference and gives one back: to this shape, or to its like if the cache has one. */
Shape *shape_cache_adopt(ShapeCache *cache, Shape *shape);

#endif
