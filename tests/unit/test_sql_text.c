#include "tests/support/basics.h"
#include "tests/unit/sql_kit.h"

#define CHECK(cases, describe, ...) sql_check(cases, COUNT_OF(cases), (Dialect){__VA_ARGS__}, describe)

static void describe_shape(Buffer *out, const Statement *statement)
{
    buffer_append_string(out, statement->shape->text);
}

static void describe_text(Buffer *out, const Statement *statement)
{
    buffer_printf(out, "<%s>", kept(statement->text));
}

static void describe_values(Buffer *out, const Statement *statement)
{
    Buffer scratch = {0};
    for (size_t index = 0; index < statement->constant_count; index++) {
        const Constant *constant = &statement->constants[index];
        Text value;
        if (constant->kind == CONSTANT_PARAMETER)
            buffer_printf(out, "#%u", statement_parameter_number(statement, constant));
        else if (statement_constant_value(statement, constant, &scratch, &value))
            buffer_printf(out, "<%s>", kept(value));
        else
            buffer_append_char(out, '?');
    }
    buffer_free(&scratch);
}

static void describe_comments(Buffer *out, const Statement *statement)
{
    buffer_printf(out, "%s<%s>", statement->is_allowed ? "allowed" : "", kept(statement->tags));
}

static bool add_word(Text word, void *out)
{
    buffer_printf(out, "<%s>", kept(word));
    return text_is(word, "stop");
}

static void describe_words(Buffer *out, const Statement *statement)
{
    if (statement_find_word(statement, statement->shape->facts->kind == STATEMENT_DO, add_word, out))
        buffer_append_char(out, '!');
}

static void a_shape_has_no_constants_or_comments(void **state)
{
    static const SqlCase cases[] = {
        {" UPDATE t SET n = 5 WHERE id IN (7, $1, 9) -- note", "UPDATE t SET n = $1 WHERE id IN ($2)"},
        {"SELECT /* a /* 'b */ c */ a1, a$1, \"1'\"\"$2\", é9", "SELECT a1, a$1, \"1'\"\"$2\", é9"},
        {"SELECT 1+/*2*/3*--4\r5 /*/ */", "SELECT $1+ $2* $3"},
        {"SELECT'a'AS b, date'c', type'\\', x.e'\\''", "SELECT $1 AS b, date $2, type $3, x.$4"},
        {"SELECT a[1..2], t.5, 1.e-5, 1_000, 0x1F, 0x", "SELECT a[$1..$2], t $3, $4, $5, $6, $7 x"},
        {"SELECT U&'a' /* c */ UESCAPE '!', B'0''1', $a$ $b$ $a$, $a", "SELECT $1, $2$3, $4, $a"},
        {"nonsense 'secret' 12 /* secret */", "nonsense $1 $2"},
        {"SELECT 'secret", "SELECT $1"},
        {"SELECT $a$secret", "SELECT $1"},
        {"SELECT \"a, 'secret'", "SELECT $1"},
        {"SELECT a /* secret", "SELECT a $1"},
    };
    CHECK(cases, describe_shape, 0);
}

static void only_lists_and_like_rows_fold(void **state)
{
    static const SqlCase cases[] = {
        {"SELECT a in(1,-2 , 'x'), ARRAY [ $1, $2 ]", "SELECT a in($1), ARRAY [ $2 ]"},
        {"SELECT a IN (CAST($1 AS t), CAST($2 AS t))", "SELECT a IN (CAST($1 AS t))"},
        {"SELECT a IN (1, 2, 3 + b, 4)", "SELECT a IN ($1, $2 + b, $3)"},
        {"SELECT min(1, 2), s.in(1, 2), (1, 2), \"in (\", 1, 2",
         "SELECT min($1, $2), s.in($3, $4), ($5, $6), \"in (\", $7, $8"},
        {"VALUES (1, 1, f('a')),\n(-2, $1, f('b'))", "VALUES ($1, $2, f($3))"},
        {"VALUES (1, a), (2, a), (3, b), (4, b), (5, a)", "VALUES ($1, a), ($2, b), ($3, a)"},
        {"VALUES (1, ARRAY[1, 2, 3]), (2, ARRAY[4, 5])", "VALUES ($1, ARRAY[$2]), ($3, ARRAY[$4])"},
    };
    CHECK(cases, describe_shape, 0);
}

static void constants_mean_what_the_server_reads(void **state)
{
    static const SqlCase cases[] = {
        {"SELECT 1, -2, .5, 1e-5, 1_000, 0x1F, -0b11, 0o17, $12", "<1><-2><.5><1e-5><1000><31><-3><15>#12"},
        {"SELECT 0xFFFFFFFFFFFFFFFFF, B'01', X'1F'", "???"},
        {"SELECT '', 'o''b\\', N'n', $$a'b$$, $x$$$$x$", "<><o'b\\><n><a'b><$$>"},
        {"SELECT E'o\\'b\\\\\\n\\x41\\101\\u00e9\\q'", "<o'b\\\nAAéq>"},
        {"SELECT E'\\xe9', E'\\ud83d\\ude00', U&'!0041' UESCAPE '!'", "???"},
        {"SELECT U&'\\0041\\+0000e9\\\\'", "<Aé\\>"},
        {"SELECT 'a' -- 'c'\n 'b', E'a'\n'\\'', 'a' 'b'", "<ab><a'><a><b>"},
    };
    CHECK(cases, describe_values, 0);
}

static void backslashes_follow_the_setting(void **state)
{
    static const SqlCase standard[] = {{"SELECT 'a\\'; SELECT 1; --'", "<a\\> ; <1>"}};
    static const SqlCase escaping[] = {{"SELECT 'a\\'; SELECT 1; --'", "<a'; SELECT 1; -->"}};
    CHECK(standard, describe_values, 0);
    CHECK(escaping, describe_values, .has_backslash_escapes = true);
}

static void text_is_split_as_the_server_splits_it(void **state)
{
    static const SqlCase cases[] = {
        {"", "<>"},
        {" ; -- a", "< ; -- a>"},
        {"a; b ;;\f; c; /* d */", "<a> ; < b > ; < c>"},
        {"a ';' \";\" $$;$$ /*;*/ --;", "<a ';' \";\" $$;$$ /*;*/ --;>"},
        {"BEGIN; END", "<BEGIN> ; < END>"},
        {"CREATE RULE r AS ON DELETE TO t DO (a; b); c", "<CREATE RULE r AS ON DELETE TO t DO (a; b)> ; < c>"},
        {"CREATE OR REPLACE PROCEDURE p() BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; SELECT 1 end; END; END",
         "<CREATE OR REPLACE PROCEDURE p() BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; SELECT 1 end; END> ; < END>"},
        {"create function f() begin atomic end; a", "<create function f() begin atomic end> ; < a>"},
        {"CREATE FUNCTION begin(begin atomic) RETURN 1; a", "<CREATE FUNCTION begin(begin atomic) RETURN 1> ; < a>"},
    };
    CHECK(cases, describe_text, 0);
}

static void comments_allow_and_tag_their_own_statement(void **state)
{
    static const SqlCase cases[] = {
        {"/* lockgate:allow */ a; b; c -- lockgate:allow restock", "allowed<> ; <> ; allowed<>"},
        {"a '/* lockgate:allow */' /* no lockgate:allow here */ /*lockgate:allowed*/", "<>"},
        {"a /*route='lockgate:allow'*/", "<route='lockgate:allow'>"},
        {"a /*application:shop,action:buy*/ /* TODO: later */", "<application:shop,action:buy>"},
        {"a; b; /*file='x.py'*/", "<> ; <file='x.py'>"},
    };
    CHECK(cases, describe_comments, 0);
}

static void words_are_found_outside_comments(void **state)
{
    static const SqlCase cases[] = {
        {"UPDATE s.\"My \"\"T\" /* a */ 'b' 1 c", "<update><s><my \"t><c>"},
        {"a Stop b", "<a><stop>!"},
        {"DO E'a\\nUPDATE'", "<do><a><update>"},
        {"DO $$ EXECUTE $q$stop$q$ $$", "<do><execute><$q$stop$q$><execute><q><stop>!"},
    };
    CHECK(cases, describe_words, 0);
}

static void names_keep_their_bytes_in_any_encoding(void **state)
{
    static const SqlCase latin1[] = {
        {"DELETE FROM caf\xE9 WHERE \xFC > 'x'", "query | caf\xE9 deletes main other tests(\xFC) filter{\xFC > 'x'}"}};
    static const SqlCase sjis[] = {
        {"DELETE FROM \x83\x41\x95\x5C\xB1 WHERE n > E'\x95\x5C'",
         "query | \x83\x41\x95\x5C\xB1 deletes main other tests(n) filter{n > E'\x95\x5C'}"}};
    static const SqlCase gb18030[] = {{"SAVEPOINT \x81\x30\x81\x30", "savepoint \x81\x30\x81\x30"}};
    static const SqlCase broken[] = {{"SAVEPOINT \xE9", "unreadable"}};
    static const SqlCase values[] = {{"SELECT E'\x95\x5C\\n', 1", "<\x95\x5C\n><1>"}};
    static const SqlCase shapes[] = {{"SELECT \x95\x5C, 1", "SELECT \x95\x5C, $1"}};
    CHECK(latin1, sql_describe, ENCODING_SINGLE_BYTE, false);
    CHECK(sjis, sql_describe, ENCODING_SJIS, false);
    CHECK(gb18030, sql_describe, ENCODING_GB18030, false);
    CHECK(broken, sql_describe, ENCODING_UTF8, false);
    CHECK(values, describe_values, ENCODING_SJIS, false);
    CHECK(shapes, describe_shape, ENCODING_DOUBLE, false);
}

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
        cmocka_unit_test(a_shape_has_no_constants_or_comments),
        cmocka_unit_test(only_lists_and_like_rows_fold),
        cmocka_unit_test(constants_mean_what_the_server_reads),
        cmocka_unit_test(backslashes_follow_the_setting),
        cmocka_unit_test(text_is_split_as_the_server_splits_it),
        cmocka_unit_test(comments_allow_and_tag_their_own_statement),
        cmocka_unit_test(words_are_found_outside_comments),
        cmocka_unit_test(names_keep_their_bytes_in_any_encoding),
        cmocka_unit_test(encodings_are_known_by_name),
        cmocka_unit_test(text_is_normalized_and_names_are_quoted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
