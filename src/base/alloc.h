/* Allocation that survives a failure. The caller owns every result and releases it with free().
 *
 * A block of bounded size cannot fail: when the heap refuses, a reserve is given back to it, and the thread is marked
 * as starved. Whoever drives a unit of work (one session's input, say) asks afterwards, and ends that unit alone.
 * A size that a peer chose goes through alloc_resize() or a Buffer, which can fail. */
#ifndef LOCKGATE_BASE_ALLOC_H
#define LOCKGATE_BASE_ALLOC_H

#include <stdbool.h>
#include <stddef.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ALLOC(type) ((type *)alloc_zeroed(sizeof(type)))

/* For sizes up to a few megabytes. */
__attribute__((returns_nonnull, malloc)) void *alloc_zeroed(size_t size);
__attribute__((returns_nonnull, malloc)) void *alloc_plain(size_t size);
__attribute__((returns_nonnull)) char *alloc_substring(const char *text, size_t length);
/* NULL gives NULL. */
char *alloc_string(const char *text);

/* realloc() that marks the thread as starved when it returns NULL. */
MUST_CHECK void *alloc_resize(void *block, size_t size);

/* Whether an allocation failed on this thread since the last call. */
bool alloc_was_starved(void);
/* The same, but it leaves the mark for whoever drives the work. */
bool alloc_is_starved(void);
/* Has large blocks go back to the system as soon as they are freed. Long-running programs call this once at start. */
void alloc_keep_heap_small(void);
/* Returns the heap's free pages to the system. For after work that took megabytes in small blocks; not for a loop. */
void alloc_give_back(void);
/* Sets the reserve aside. Long-running programs call this once at start. */
void alloc_keep_reserve(void);
/* Fault injection: this thread's nth allocation from now fails once. 0 switches it off. */
void alloc_fail_nth(unsigned long nth);

#endif
