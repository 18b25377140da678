/* Folded VALUES rows give each column's values to whoever reads its slot, and no text takes unbounded memory. */
#include "sql/draft.h"
#include "tests/support/basics.h"
#include "tests/unit/sql_kit.h"

static ShapeCache *cache;
static Script script;
static Buffer text;

static int set_up(void **state)
{
    cache = shape_cache_new(1 << 20);
    return 0;
}

static int tear_down(void **state)
{
    script_free(&script);
    shape_cache_free(cache);
    buffer_free(&text);
    return 0;
}

static const Statement *read_repeated(const char *start, const char *part, size_t count, const char *end)
{
    buffer_clear(&text);
    buffer_append_string(&text, start);
    for (size_t round = 0; round < count; round++)
        buffer_append_string(&text, part);
    buffer_append_string(&text, end);
    assert_true(sql_read(&script, cache, buffer_text(&text), (Dialect){0}));
    return script.statements;
}

static const Statement *read_rows(const char *rows)
{
    return read_repeated("INSERT INTO t VALUES ", rows, 1, "");
}

static void append_value(Buffer *out, const Statement *statement, const Constant *constant)
{
    Buffer scratch = {0};
    Text value;
    if (statement_constant_value(statement, constant, &scratch, &value))
        buffer_append_text(out, value);
    else if (constant->kind == CONSTANT_PARAMETER)
        buffer_printf(out, "$%u", statement_parameter_number(statement, constant));
    else if (constant->kind == CONSTANT_NULL || constant->kind == CONSTANT_DEFAULT)
        buffer_append_string(out, constant->kind == CONSTANT_NULL ? "NULL" : "DEFAULT");
    else
        buffer_append_char(out, '?');
    buffer_free(&scratch);
}

/* What the facts say that the column holds, where all rows have folded into one. */
static const char *values_of(const Statement *statement, size_t column)
{
    const Condition *offered = &statement->shape->facts->accesses[0].offered;
    assert_int_equal(offered->height, 1);
    Operand operand = offered->operands[column];
    assert_int_equal(operand.kind, OPERAND_SLOT);
    Slot slot = statement->slots[operand.slot];
    Buffer out = {0};
    for (uint32_t row = 0; row < slot.count; row++) {
        buffer_printf(&out, "%s%s", row ? " " : "", operand.is_negated ? "-" : "");
        append_value(&out, statement, &statement->constants[slot.first + row * slot.stride]);
    }
    const char *values = kept(buffer_text(&out));
    buffer_free(&out);
    return values;
}

static void any_two_spellings_of_a_constant_fold_and_keep_their_values(void **state)
{
    static const struct {
        const char *sql, *value;
    } cells[] = {
        {"7", "7"},
        {"-7", "-7"},
        {"+ 7", "7"},
        {"(-7)", "-7"},
        {"'a,)'", "a,)"},
        {"$3", "$3"},
        {"NULL", "NULL"},
        {"null::int", "NULL"},
        {"True", "t"},
        {"false", "f"},
        {"DEFAULT", "DEFAULT"},
        {"1.5::numeric(10, 2)", "1.5"},
        {"'x'::character varying(9)[]", "x"},
        {"'x'::s.\"a,)\"::text", "x"},
        {"CAST(NULL AS numeric(3))", "NULL"},
        {"CAST($2 AS timestamp(3) with time zone)", "$2"},
        {"DATE '2000-01-01'", "2000-01-01"},
        {"INTERVAL '1' DAY", "1"},
        {"- 7", "?"},
        {"-$1", "?"},
        {"ARRAY[1, NULL, 2]", "?"},
        {"ARRAY[[1], [2]]", "?"},
        {"ARRAY[]::int[]", "?"},
        {"ROW(1, 'a')", "?"},
        {"(1, 2)", "?"},
    };
    FOR_EACH (first, cells, COUNT_OF(cells)) {
        FOR_EACH (second, cells, COUNT_OF(cells)) {
            if (first == second)
                continue;
            const Statement *statement =
                read_rows(formatted("(1, %s, f(2, 3), 4), (5,%s,f(6, 7),8), /* c */ (9, %s , f(0, 0), NULL), "
                                    "(10, 0::t, f(0, 0), 11)",
                                    first->sql, first->sql, second->sql));
            assert_string_equal(values_of(statement, 0), "1 5 9 10");
            assert_string_equal(values_of(statement, 1),
                                formatted("%s %s %s 0", first->value, first->value, second->value));
            assert_string_equal(values_of(statement, 3), "4 8 NULL 11");
        }
    }
}

static void a_sign_that_all_rows_share_stays_in_the_shape(void **state)
{
    assert_string_equal(values_of(read_rows("(-$1, 1), (-$2, NULL)"), 0), "-$1 -$2");
}

static void rows_of_keywords_alone_keep_their_number(void **state)
{
    assert_string_equal(values_of(read_rows("(DEFAULT), (DEFAULT), (DEFAULT)"), 0), "DEFAULT DEFAULT DEFAULT");
}

static void batches_share_a_shape_wherever_their_nulls_are(void **state)
{
    uint64_t id = read_rows("(1, 'a', 2)")->shape->id;
    assert_true(read_rows("(1, NULL, 2), (3, 'b', NULL)")->shape->id == id);
    assert_true(read_rows("(1, NULL, DEFAULT), (3, true, NULL), (4, 'c', 5)")->shape->id == id);
}

static void a_list_too_long_to_keep_has_its_length_and_no_values(void **state)
{
    static const char *const lists[][3] = {{"SELECT 7, a IN (1", ",1", ") AND 8"},
                                           {"SELECT 7, (VALUES (1)", ",(NULL)", "), 8"}};
    FOR_EACH (list, lists, COUNT_OF(lists)) {
        const Statement *statement = read_repeated((*list)[0], (*list)[1], DRAFT_MOST_CONSTANTS + 9, (*list)[2]);
        assert_int_equal(statement->shape->facts->kind, STATEMENT_QUERY);
        assert_int_equal(statement->constant_count, 3);
        assert_memory_equal(&statement->slots[1], (&(Slot){1, DRAFT_MOST_CONSTANTS + 10, 0}), sizeof(Slot));
        assert_int_equal(statement->constants[1].kind, CONSTANT_OTHER);
        assert_int_equal(statement->text.data[statement->constants[statement->slots[2].first].offset], '8');
    }
}

static void a_statement_too_long_to_keep_still_has_its_comments_and_its_end(void **state)
{
    static const char *const parts[] = {",1", ",a"};
    FOR_EACH (part, parts, COUNT_OF(parts)) {
        const Statement *statement = read_repeated("SELECT 1", *part, 2 << 20, ", ';' /* lockgate:allow */; COMMIT");
        assert_int_equal(script.count, 2);
        assert_int_equal(statement[0].shape->facts->kind, STATEMENT_UNREADABLE);
        assert_in_range(statement[0].constant_count, 1, 400000);
        assert_true(statement[0].is_allowed);
        assert_int_equal(statement[1].shape->facts->kind, STATEMENT_COMMIT);
    }
}

static void padding_does_not_make_a_statement_too_long(void **state)
{
    assert_string_equal(read_repeated("SELECT a", " ", 3 << 20, "")->shape->text, "SELECT a");
}

static void the_rest_of_too_many_statements_is_one_that_is_unreadable(void **state)
{
    read_repeated("", "END;", 1000000, "END");
    assert_in_range(script.count, 300000, 600000);
    const Statement *last = &script.statements[script.count - 1];
    assert_int_equal(last[-1].shape->facts->kind, STATEMENT_COMMIT);
    assert_int_equal(last->shape->facts->kind, STATEMENT_UNREADABLE);
    assert_ptr_equal(last->text.data + last->text.length, text.data + text.length);
}

static void a_failed_allocation_leaves_no_wrong_rows(void **state)
{
    Text sql = text_of("INSERT INTO t VALUES (1, NULL, f(1)), (2, true, f(2)), (NULL, 3, f(3))");
    for (unsigned long nth = 1;; nth++) {
        tear_down(state);
        set_up(state);
        alloc_fail_nth(nth);
        ScriptResult result = script_read(&script, cache, sql, (Dialect){0});
        alloc_fail_nth(0);
        if (result == SCRIPT_READ)
            assert_string_equal(values_of(script.statements, 1), "NULL t 3");
        if (!alloc_was_starved())
            break;
    }
    assert_int_equal(script.count, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    alloc_keep_reserve();
    const struct CMUnitTest tests[] = {
        TEST(any_two_spellings_of_a_constant_fold_and_keep_their_values),
        TEST(a_sign_that_all_rows_share_stays_in_the_shape),
        TEST(rows_of_keywords_alone_keep_their_number),
        TEST(batches_share_a_shape_wherever_their_nulls_are),
        TEST(a_list_too_long_to_keep_has_its_length_and_no_values),
        TEST(a_statement_too_long_to_keep_still_has_its_comments_and_its_end),
        TEST(padding_does_not_make_a_statement_too_long),
        TEST(the_rest_of_too_many_statements_is_one_that_is_unreadable),
        TEST(a_failed_allocation_leaves_no_wrong_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
