/* Memory for one unit of work, released all at once. All zeroes is an empty arena. Sizes are bounded: see alloc.h. */
#ifndef LOCKGATE_BASE_ARENA_H
#define LOCKGATE_BASE_ARENA_H

#include "base/alloc.h"
#include "base/text.h"

#include <stdarg.h>

typedef struct {
    struct ArenaBlock *newest;
    size_t used; /* of the newest block */
    size_t size; /* of all blocks, for byte limits */
} Arena;

#define ARENA_NEW(arena, type, count) ((type *)arena_alloc((arena), sizeof(type) * (count)))

/* Zeroed, and aligned for any type. */
__attribute__((returns_nonnull)) void *arena_alloc(Arena *arena, size_t size);
__attribute__((returns_nonnull)) void *arena_copy(Arena *arena, const void *bytes, size_t size);
/* A copy that ends in NUL. */
__attribute__((returns_nonnull)) char *arena_text(Arena *arena, Text text);
/* NULL gives NULL. */
char *arena_string(Arena *arena, const char *string);
PRINTF_LIKE(2, 3) char *arena_printf(Arena *arena, const char *format, ...);
PRINTF_LIKE(2, 0) char *arena_printf_list(Arena *arena, const char *format, va_list arguments);
/* Empties it for reuse, keeping one small block. */
void arena_clear(Arena *arena);
void arena_free(Arena *arena);

#endif
