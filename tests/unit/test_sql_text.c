#include "tests/support/basics.h"
#include "tests/unit/sql_kit.h"

static void encodings_are_known_by_name(void **state)
{
    assert_int_equal(encoding_named(text_of("UTF8")), ENCODING_UTF8);
    assert_int_equal(encoding_named(text_of("SHIFT_JIS_2004")), ENCODING_SJIS);
    assert_int_equal(encoding_named(text_of("EUC_KR")), ENCODING_EUC);
    assert_int_equal(encoding_named(text_of("GBK")), ENCODING_DOUBLE);
    assert_int_equal(encoding_named(text_of("WIN1252")), ENCODING_SINGLE_BYTE);
    assert_int_equal(encoding_count_characters(ENCODING_UTF8, text_of("aé€😀")), 4);
    assert_int_equal(encoding_count_characters(ENCODING_SJIS, text_of("\x95\x5C\xB1z")), 3);
}

static void text_is_normalized_and_names_are_quoted(void **state)
{
    Buffer out = {0};
    sql_append_normalized(&out, text_of("SET a = 'x'; /* y */ SELECT 1, 2;"), (Dialect){0});
    sql_append_identifier(&out, "a\"b");
    assert_string_equal(buffer_string(&out), "SET a = $1; SELECT $1, $2\"a\"\"b\"");
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encodings_are_known_by_name),
        cmocka_unit_test(text_is_normalized_and_names_are_quoted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
