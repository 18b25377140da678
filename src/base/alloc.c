#include "base/alloc.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Never touched, so it costs address space only. In parts, so that several threads can starve at once. */
enum { RESERVE_PARTS = 8, RESERVE_PART_SIZE = 8 << 20 };

enum { LARGEST_HEAP_BLOCK = 2 << 20, LARGEST_FREE_TOP = 4 << 20 };

static _Atomic(void *) reserve[RESERVE_PARTS];
static atomic_bool wants_refill;
static _Thread_local bool is_starved;
static _Thread_local unsigned long failure_countdown;

static bool is_injected_failure(void)
{
    return failure_countdown != 0 && --failure_countdown == 0;
}

static void *alloc_from_reserve(size_t size)
{
    is_starved = true;
    for (size_t part = 0; part < RESERVE_PARTS; part++) {
        void *released = atomic_exchange(&reserve[part], NULL);
        if (released)
            atomic_store(&wants_refill, true);
        free(released);
        void *block = malloc(size);
        if (block)
            return block;
    }
    (void)fputs("lockgate: out of memory\n", stderr);
    abort();
}

void alloc_keep_reserve(void)
{
    bool is_short = false;
    for (size_t part = 0; part < RESERVE_PARTS; part++) {
        if (atomic_load(&reserve[part]))
            continue;
        void *block = malloc(RESERVE_PART_SIZE);
        is_short |= !block;
        free(atomic_exchange(&reserve[part], block));
    }
    atomic_store(&wants_refill, is_short);
}

void *alloc_plain(size_t size)
{
    size += size == 0;
    void *block = is_injected_failure() ? NULL : malloc(size);
    return block ? block : alloc_from_reserve(size);
}

void *alloc_zeroed(size_t size)
{
    return memset(alloc_plain(size), 0, size);
}

char *alloc_substring(const char *text, size_t length)
{
    char *copy = alloc_plain(length + 1);
    if (length)
        memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *alloc_string(const char *text)
{
    return text ? alloc_substring(text, strlen(text)) : NULL;
}

void *alloc_resize(void *block, size_t size)
{
    void *resized = is_injected_failure() ? NULL : realloc(block, size + (size == 0));
    is_starved |= !resized;
    return resized;
}

bool alloc_was_starved(void)
{
    bool was_starved = is_starved;
    is_starved = false;
    if (!was_starved && atomic_load_explicit(&wants_refill, memory_order_relaxed))
        alloc_keep_reserve();
    return was_starved;
}

bool alloc_is_starved(void)
{
    return is_starved;
}

/* Left alone, glibc raises these to 32 and 64 MB, for each thread's heap, once it has seen such a block freed. */
void alloc_keep_heap_small(void)
{
    mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK);
    mallopt(M_TRIM_THRESHOLD, LARGEST_FREE_TOP);
}

void alloc_give_back(void)
{
    malloc_trim(0);
}

void alloc_fail_nth(unsigned long nth)
{
    failure_countdown = nth;
}
