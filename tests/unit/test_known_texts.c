/* A text that is not read again still means what reading it would give. */
#include "sql/known_texts.h"
#include "tests/support/basics.h"
#include "tests/unit/sql_kit.h"

#include <stdlib.h>

typedef struct {
    ShapeCache *cache;
    KnownTexts known;
    unsigned readings;
} Reader;

static const Dialect USUAL = {ENCODING_UTF8, false}, WITH_ESCAPES = {ENCODING_UTF8, true};

static void assert_values(Reader *reader, const char *sql, Dialect dialect, const char *expected)
{
    KnownText *slot = NULL;
    Statement *kept = known_texts_find(&reader->known, text_of(sql), dialect, &slot);
    if (!kept) {
        Script script = {0};
        assert_true(sql_read(&script, reader->cache, text_of(sql), dialect));
        kept = statement_keep(script.statements);
        script_free(&script);
        reader->readings++;
    }
    if (slot)
        known_texts_keep(slot, text_of(sql), kept);
    Buffer values = {0};
    sql_describe_values(&values, kept);
    assert_string_equal(buffer_string(&values), expected);
    buffer_free(&values);
    statement_release(kept);
}

static Reader *reader_new(size_t cache_bytes)
{
    Reader *reader = ALLOC(Reader);
    reader->cache = shape_cache_new(cache_bytes);
    return reader;
}

static void reader_free(Reader *reader)
{
    known_texts_free(&reader->known);
    shape_cache_free(reader->cache);
    free(reader);
}

static void a_text_is_read_twice_and_again_in_another_dialect(void **state)
{
    Reader *reader = reader_new(SIZE_MAX);
    for (int i = 0; i < 5; i++)
        assert_values(reader, "SELECT 'a\\\\b'", USUAL, "<a\\\\b>");
    assert_int_equal(reader->readings, 2);
    assert_values(reader, "SELECT 'a\\\\b'", WITH_ESCAPES, "<a\\b>");
    reader_free(reader);
}

static void texts_that_share_a_slot_keep_their_own_values(void **state)
{
    Reader *reader = reader_new(SIZE_MAX);
    for (int i = 0; i < 3 * 4 * KNOWN_TEXT_SLOTS; i++) {
        Buffer sql = {0}, expected = {0};
        buffer_printf(&sql, "SELECT %d", i / 3);
        buffer_printf(&expected, "<%d>", i / 3);
        assert_values(reader, buffer_string(&sql), USUAL, buffer_string(&expected));
        buffer_free(&sql);
        buffer_free(&expected);
    }
    assert_int_equal(reader->readings, 2 * 4 * KNOWN_TEXT_SLOTS);
    reader_free(reader);
}

static void a_shape_that_is_not_cached_is_not_used_again(void **state)
{
    Reader *reader = reader_new(1);
    for (int i = 0; i < 5; i++)
        assert_values(reader, "SELECT 7", USUAL, "<7>");
    assert_int_equal(reader->readings, 5);
    reader_free(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_text_is_read_twice_and_again_in_another_dialect),
                                       cmocka_unit_test(texts_that_share_a_slot_keep_their_own_values),
                                       cmocka_unit_test(a_shape_that_is_not_cached_is_not_used_again)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
