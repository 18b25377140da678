/* Buffers, arenas, allocation failures, and the small readers and writers of text. */
#include "base/arena.h"
#include "base/boolean.h"
#include "base/duration.h"
#include "base/hex.h"
#include "base/printable.h"
#include "base/utf8.h"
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

static void hex_has_two_lower_case_digits_for_each_byte(void **state)
{
    Buffer out = {0};
    hex_append(&out, NULL, 0);
    hex_append(&out, "\x00\x9f\xfa", 3);
    assert_string_equal(buffer_string(&out), "009ffa");
    buffer_free(&out);
}

static void booleans_are_read_as_the_server_reads_them(void **state)
{
    static const char *const words[][2] = {{"f", "t"},    {"FALSE", "True"}, {"fal", "tr"}, {"n", "y"},
                                           {"no", "yes"}, {"of", "on"},      {"off", "ON"}, {"0", "1"}};
    bool value = true;
    FOR_EACH (pair, words, COUNT_OF(words)) {
        assert_true(boolean_parse(text_of((*pair)[0]), &value) && !value);
        assert_true(boolean_parse(text_of((*pair)[1]), &value) && value);
    }
    static const char *const others[] = {NULL, "o", "truer", "10", " t", "none"};
    FOR_EACH (word, others, COUNT_OF(others))
        assert_true(!boolean_parse(text_of(*word), &value) && value);
}

static void durations_are_read_as_people_write_them(void **state)
{
    static const struct {
        const char *written;
        int milliseconds; /* -1: it is no duration */
    } cases[] = {{"250", 250}, {"1.5 Seconds", 1500}, {"2m", 120000}, {"2ms", 2}, {"1w", 604800000},
                 {"", -1},     {"-1s", -1},           {"1e3", -1},    {"1x", -1}, {"2027-01-02", -1}};
    FOR_EACH (one, cases, COUNT_OF(cases)) {
        Duration duration;
        assert_int_equal(duration_parse(one->written, &duration) ? (int)duration.milliseconds : -1, one->milliseconds);
    }
    uint32_t milliseconds;
    assert_false(duration_parse_setting(text_of("2m"), &milliseconds));
}

static void utf8_is_checked_counted_and_cut_between_characters(void **state)
{
    Text text = text_of("a\xc3\xa9\xf0\x9f\x98\x80");
    assert_true(utf8_is_valid(text));
    assert_int_equal(utf8_count_characters(text), 3);
    static const size_t kept_bytes[] = {0, 1, 1, 3, 3, 3, 3, 7, 7};
    for (size_t limit = 0; limit < COUNT_OF(kept_bytes); limit++)
        assert_int_equal(utf8_cut(text, limit).length, kept_bytes[limit]);
    static const char *const invalid[] = {"\x80", "a\xc3", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80"};
    FOR_EACH (bytes, invalid, COUNT_OF(invalid))
        assert_false(utf8_is_valid(text_of(*bytes)));
}

static void each_print_style_escapes_what_its_reader_would_act_on(void **state)
{
    static const char *const expected[] = {
        [PRINT_UTF8] = "=\"<\n\x1b\xc2\xa0\\xff",
        [PRINT_JSON] = "=\"<\\u000a\\u001b\xc2\xa0\\\\xff",
        [PRINT_TERMINAL] = "=\"< \\u001b\xc2\xa0\\xff",
        [PRINT_ESCAPED] = "=\"<\\u000a\\u001b\\u00a0\\xff",
        [PRINT_HTML] = "=&quot;&lt; \\u001b\xc2\xa0\\xff",
        [PRINT_CSV] = "\"'=\"\"< \\u001b\xc2\xa0\\xff\"",
        [PRINT_YAML] = "\"=\\\"<\\u000a\\u001b\xc2\xa0\\\\xff\"",
    };
    for (PrintStyle style = 0; style < COUNT_OF(expected); style++) {
        Buffer out = {0};
        printable_append(&out, text_of("=\"<\n\x1b\xc2\xa0\xff"), style);
        assert_string_equal(buffer_string(&out), expected[style]);
        buffer_free(&out);
    }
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
        cmocka_unit_test(hex_has_two_lower_case_digits_for_each_byte),
        cmocka_unit_test(booleans_are_read_as_the_server_reads_them),
        cmocka_unit_test(durations_are_read_as_people_write_them),
        cmocka_unit_test(utf8_is_checked_counted_and_cut_between_characters),
        cmocka_unit_test(each_print_style_escapes_what_its_reader_would_act_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
