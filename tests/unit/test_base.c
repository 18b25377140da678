/* Buffers, arenas, texts and allocation failures. */
#include "base/arena.h"
#include "tests/support/basics.h"

#include <stdalign.h>
#include <stdlib.h>

static void a_buffer_grows_formats_and_drops_its_front(void **state)
{
    Buffer buffer = {0};
    buffer_append_string(&buffer, "ab");
    buffer_printf(&buffer, "%500d|", 7);
    assert_int_equal(buffer.length, 503);
    buffer_drop_front(&buffer, 500);
    assert_string_equal(buffer_string(&buffer), " 7|");
    buffer_free(&buffer);
}

static void a_buffer_that_cannot_grow_says_so_until_it_is_cleared(void **state)
{
    Buffer buffer = {0};
    alloc_fail_nth(1);
    buffer_append_string(&buffer, "lost");
    buffer_append_string(&buffer, "lost too");
    assert_true(buffer.failed && alloc_was_starved());
    assert_string_equal(buffer_string(&buffer), "");
    buffer_clear(&buffer);
    buffer_append_string(&buffer, "kept");
    assert_string_equal(buffer_string(&buffer), "kept");
    assert_false(buffer_grow(&buffer, SIZE_MAX));
    buffer_free(&buffer);
}

static void clearing_keeps_small_storage_and_gives_back_large(void **state)
{
    Buffer buffer = {0};
    assert_true(buffer_grow(&buffer, 100));
    buffer_clear(&buffer);
    assert_non_null(buffer.data);
    assert_true(buffer_grow(&buffer, 1 << 20));
    buffer_clear(&buffer);
    assert_null(buffer.data);
}

static void a_bounded_allocation_succeeds_and_reports_starvation_once(void **state)
{
    alloc_fail_nth(2);
    char *first = alloc_string("a");
    assert_false(alloc_was_starved());
    char *second = alloc_string("b");
    assert_string_equal(second, "b");
    assert_true(alloc_was_starved());
    assert_false(alloc_was_starved());
    free(first);
    free(second);
}

static void arena_blocks_are_aligned_zeroed_and_stay_in_place(void **state)
{
    Arena arena = {0};
    for (int round = 0; round < 2; round++) {
        const char *first = arena_string(&arena, "first");
        for (size_t size = 1; size < 200000; size *= 3) {
            char *block = arena_alloc(&arena, size);
            assert_int_equal((uintptr_t)block % alignof(max_align_t), 0);
            assert_true(block[0] == 0 && block[size - 1] == 0);
            memset(block, 'x', size);
        }
        assert_string_equal(first, "first");
        arena_clear(&arena);
        assert_true(arena.size <= 8192);
    }
    arena_free(&arena);
}

static void texts_compare_by_length_and_bytes(void **state)
{
    assert_true(text_is(text_slice(text_of("abcd"), 1, 3), "bc"));
    assert_false(text_is((Text){"a\0", 2}, "a"));
    assert_true(text_is_ignoring_case(text_of("On"), "oN"));
    assert_true(text_equals(text_from(text_of(NULL), 0), text_of("")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_grows_formats_and_drops_its_front),
        cmocka_unit_test(a_buffer_that_cannot_grow_says_so_until_it_is_cleared),
        cmocka_unit_test(clearing_keeps_small_storage_and_gives_back_large),
        cmocka_unit_test(a_bounded_allocation_succeeds_and_reports_starvation_once),
        cmocka_unit_test(arena_blocks_are_aligned_zeroed_and_stay_in_place),
        cmocka_unit_test(texts_compare_by_length_and_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
