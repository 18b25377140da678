#include "base/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_BLOCK_SIZE = 480, LARGEST_STEP = 64 << 10, KEPT_SIZE = 8 << 10 };

typedef struct ArenaBlock {
    struct ArenaBlock *older;
    size_t size;
    alignas(max_align_t) char data[];
} ArenaBlock;

static void *take(Arena *arena, size_t size)
{
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->newest || arena->newest->size - arena->used < size) {
        size_t step = arena->size < LARGEST_STEP ? arena->size + FIRST_BLOCK_SIZE : LARGEST_STEP;
        size_t block_size = size > step ? size : step;
        ArenaBlock *block = alloc_plain(sizeof *block + block_size);
        block->older = arena->newest;
        block->size = block_size;
        *arena = (Arena){.newest = block, .size = arena->size + block_size};
    }
    arena->used += size;
    return arena->newest->data + arena->used - size;
}

void *arena_alloc(Arena *arena, size_t size)
{
    return memset(take(arena, size), 0, size);
}

void *arena_copy(Arena *arena, const void *bytes, size_t size)
{
    void *copy = take(arena, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_text(Arena *arena, Text text)
{
    char *copy = take(arena, text.length + 1);
    if (text.length)
        memcpy(copy, text.data, text.length);
    copy[text.length] = '\0';
    return copy;
}

char *arena_string(Arena *arena, const char *string)
{
    return string ? arena_text(arena, text_of(string)) : NULL;
}

char *arena_printf_list(Arena *arena, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    size_t size = length < 0 ? 1 : (size_t)length + 1;
    char *text = arena_alloc(arena, size);
    (void)vsnprintf(text, size, format, again);
    va_end(again);
    return text;
}

char *arena_printf(Arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_printf_list(arena, format, arguments);
    va_end(arguments);
    return text;
}

static void free_blocks(ArenaBlock *block)
{
    while (block) {
        ArenaBlock *older = block->older;
        free(block);
        block = older;
    }
}

void arena_clear(Arena *arena)
{
    ArenaBlock *kept = arena->newest;
    if (!kept || kept->size > KEPT_SIZE) {
        arena_free(arena);
        return;
    }
    free_blocks(kept->older);
    kept->older = NULL;
    *arena = (Arena){.newest = kept, .size = kept->size};
}

void arena_free(Arena *arena)
{
    free_blocks(arena->newest);
    *arena = (Arena){0};
}
