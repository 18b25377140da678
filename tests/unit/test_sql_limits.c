/* The cache, and texts that are large, deep or costly. */
#include "sql/block_summary.h"
#include "sql/parse_budget.h"
#include "sql/parser_thread.h"
#include "sql/shape.h"
#include "tests/support/basics.h"
#include "tests/unit/sql_kit.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

static ShapeCache *cache;
static Script script;
static Buffer text;

static int set_up(void **state)
{
    cache = shape_cache_new(64 << 10);
    return 0;
}

static int tear_down(void **state)
{
    script_free(&script);
    shape_cache_free(cache);
    buffer_free(&text);
    return 0;
}

/* In `part`, # stands for the round's number, from 1, and ^ for the one before it. */
static void repeat(const char *part, size_t count)
{
    for (size_t round = 1; round <= count; round++) {
        for (const char *at = part; *at; at++) {
            if (*at == '#' || *at == '^')
                buffer_printf(&text, "%zu", round - (*at == '^'));
            else
                buffer_append_char(&text, *at);
        }
    }
}

static Text build(const char *start, const char *part, const char *middle, const char *closing, size_t count)
{
    buffer_clear(&text);
    repeat(start, 1);
    repeat(part, count);
    repeat(middle, 1);
    repeat(closing, count);
    return buffer_text(&text);
}

static const Statement *read_one(Text sql)
{
    assert_true(sql_read(&script, cache, sql, (Dialect){0}));
    assert_int_equal(script.count, 1);
    return script.statements;
}

static StatementKind kind_of(Text sql)
{
    return read_one(sql)->shape->facts->kind;
}

static uint64_t id_of(const char *sql)
{
    return read_one(text_of(sql))->shape->id;
}

static void values_comments_and_list_lengths_share_a_shape(void **state)
{
    uint64_t id = id_of("SELECT a FROM t WHERE b IN (1) AND c = 'x'");
    assert_true(id == id_of("/* c */ SELECT a FROM t /* d */ WHERE b IN (-20, 3) AND c = $$y$$;"));
    assert_int_equal(shape_cache_counts(cache).hits, 1);
    assert_int_equal(shape_cache_counts(cache).misses, 1);
    assert_true(id_of("SELECT a, b FROM t_2024") != id_of("SELECT a, b FROM t_2025"));
    assert_true(id_of("SELECT ''") != id_of("SELECT '"));
}

static void count_release(void *count)
{
    ++*(int *)count;
}

static void the_least_recently_used_shapes_go_first(void **state)
{
    int releases = 0;
    Statement *old = statement_keep(read_one(text_of(formatted("SELECT 7 /*a:b*/"))));
    old->shape->attachment = &releases;
    old->shape->release_attachment = count_release;
    for (int round = 0; round < 400; round++) {
        id_of("COMMIT");
        id_of(formatted("SAVEPOINT s%d", round));
        assert_in_range(shape_cache_counts(cache).bytes, 1, 64 << 10);
    }
    assert_int_equal(shape_cache_counts(cache).misses, 402);
    assert_null(shape_cache_find(cache, old->shape->id));
    assert_non_null(shape_cache_find(cache, id_of("COMMIT")));
    assert_string_equal(old->shape->text, "SELECT $1");
    assert_string_equal(kept(old->tags), "a:b");
    assert_int_equal(old->text.data[old->constants[old->slots[0].first].offset], '7');
    assert_int_equal(releases, 0);
    statement_release(old);
    assert_int_equal(releases, 1);
}

static void attachments_count_toward_the_limit(void **state)
{
    uint64_t oldest = id_of("BEGIN"), newer = id_of("COMMIT");
    Shape *shape = read_one(text_of("ROLLBACK"))->shape;
    uint64_t bare = shape_cache_counts(cache).bytes;
    shape_set_attachment_size(shape, 5000);
    shape_set_attachment_size(shape, 3000);
    assert_int_equal(shape_cache_counts(cache).bytes, bare + 3000);

    shape_set_attachment_size(shape, (64 << 10) - bare + 1);
    assert_null(shape_cache_find(cache, oldest));
    assert_non_null(shape_cache_find(cache, shape->id));

    shape_set_attachment_size(shape, 64 << 10);
    assert_null(shape_cache_find(cache, shape->id));
    assert_non_null(shape_cache_find(cache, newer));
    uint64_t left = shape_cache_counts(cache).bytes;
    assert_in_range(left, 1, bare / 2);
    shape_set_attachment_size(shape, 1);
    assert_int_equal(shape_cache_counts(cache).bytes, left);
}

static void costly_text_is_left_to_the_slow_path_once(void **state)
{
    Text wide = build("SELECT a", ", some_long_column_name#", " FROM t", "", 250);
    assert_int_equal(script_read(&script, cache, wide, (Dialect){0}), SCRIPT_TOO_SLOW);
    assert_int_equal(read_one(wide)->shape->facts->output_count, 251);
    assert_int_equal(script_read(&script, cache, wide, (Dialect){0}), SCRIPT_READ);
    assert_int_equal(script_read(&script, cache, build("", "CLOSE c#;", "", "", 500), (Dialect){0}), SCRIPT_TOO_SLOW);
    assert_int_equal(script_read(&script, cache, build("", " ", "", "", 300000), (Dialect){0}), SCRIPT_TOO_SLOW);
}

static void a_block_is_summed_up_on_the_slow_path(void **state)
{
    const char *nested = "DO $a$ BEGIN DELETE FROM t; DELETE FROM t; DO 'BEGIN UPDATE u SET n = 1; END'; END $a$";
    assert_int_equal(script_read(&script, cache, text_of(nested), (Dialect){0}), SCRIPT_TOO_SLOW);
    const BlockSummary *block = read_one(text_of(nested))->block;
    assert_int_equal(BUFFER_COUNT(&block->writes, Shape *), 2);
    assert_int_equal(block->words.length, 0);

    block = read_one(build("DO $$ BEGIN EXECUTE v || '", " delete t", "'; END $$", "", 100000))->block;
    assert_false(block->has_more_words);
    assert_in_range(block->words.length, 1, 64);
    assert_non_null(memmem(block->words.data, block->words.length, "\0t", 3));

    assert_true(read_one(build("DO $$ BEGIN EXECUTE 'delete", " w#", "'; END $$", "", MOST_BLOCK_WORDS))
                    ->block->has_more_words);
    assert_false(read_one(build("DO $$ BEGIN EXECUTE 'insert", " w#", "'; END $$", "", MOST_BLOCK_WORDS))
                     ->block->has_more_words);
}

static void many_bare_names_over_many_tables_are_read_slowly(void **state)
{
    build("SELECT a", ", a#", " FROM t", "", 300);
    repeat(", t#", 30);
    assert_int_equal(script_read(&script, cache, buffer_text(&text), (Dialect){0}), SCRIPT_TOO_SLOW);
    assert_int_equal(read_one(buffer_text(&text))->shape->facts->access_count, 31);
}

static void long_lists_and_scripts_are_read(void **state)
{
    assert_int_equal(read_one(build("DELETE FROM t WHERE id IN (0", ", #", ")", "", 500000))->slots[0].count, 500001);
    assert_int_equal(read_one(build("INSERT INTO t VALUES (0, '')", ", (#, 'x')", "", "", 300000))->slot_count, 2);
    assert_int_equal(kind_of(build("UPDATE t SET n = CASE", " WHEN id = # THEN #", " END", "", 10000)),
                     STATEMENT_QUERY);
    const Facts *facts = read_one(build("DELETE FROM t WHERE id = 0", " OR id = #", "", "", 10000))->shape->facts;
    assert_int_equal(facts->accesses[0].conditions[0].height, 10001);
    assert_in_range(strlen(script.statements->shape->text), 4 << 10, 10 << 10);
    assert_true(sql_read(&script, cache, build("", "CLOSE c#;", "", "", 10000), (Dialect){0}));
    assert_string_equal(script.statements[9999].shape->facts->name, "c10000");
}

static void ordinary_depth_is_read(void **state)
{
    assert_int_equal(kind_of(build("SELECT a", " + a", "", "", 900)), STATEMENT_QUERY);
    assert_int_equal(kind_of(build("SELECT ", "f(", "1", ")", 500)), STATEMENT_QUERY);
    assert_int_equal(kind_of(build("SELECT ", "(SELECT ", "a FROM t", ")", 250)), STATEMENT_QUERY);
    assert_int_equal(kind_of(build("SELECT * FROM ", "(SELECT * FROM ", "t", ") s", 300)), STATEMENT_QUERY);
    assert_int_equal(kind_of(build("SELECT 0", " UNION SELECT #", "", "", 1500)), STATEMENT_QUERY);
    assert_int_equal(kind_of(build("SELECT 1 FROM t0", " JOIN t# ON t#.a = t^.a", "", "", 300)), STATEMENT_QUERY);
}

static void what_is_too_deep_or_costly_is_unreadable(void **state)
{
    assert_int_equal(kind_of(build("SELECT a", "+a", "", "", 200000)), STATEMENT_UNREADABLE);
    assert_int_equal(kind_of(build("SELECT", " UNION SELECT", "", "", 150000)), STATEMENT_UNREADABLE);
    assert_int_equal(kind_of(build("SELECT ", "a IN (", "1, 2", ")", 100000)), STATEMENT_UNREADABLE);
    assert_int_equal(kind_of(build("SELECT a", ", a", "", "", 800000)), STATEMENT_UNREADABLE);
    assert_int_equal(kind_of(build("SELECT a", ", a#", " FROM t", ", t#", 3000)), STATEMENT_UNREADABLE);
    assert_int_equal(kind_of(build("WITH c0 AS (TABLE t)", ", c# AS (SELECT * FROM c^ a, c^ b)", " TABLE c0", "", 60)),
                     STATEMENT_UNREADABLE);
    assert_int_equal(kind_of(build("", "UPDATE t SET (a, b) = (WITH c AS (", "SELECT", ") SELECT)", 60)),
                     STATEMENT_UNREADABLE);
}

static void *read_text_slowly(void *result)
{
    *(ScriptResult *)result = script_read_slowly(&script, buffer_text(&text), (Dialect){0});
    return NULL;
}

static ScriptResult read_from_small_thread(void)
{
    ScriptResult result = SCRIPT_NO_MEMORY;
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    assert_int_equal(pthread_create(&thread, &attributes, read_text_slowly, &result), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return result;
}

static void the_deepest_text_that_is_parsed_needs_little_of_the_callers_stack(void **state)
{
    build("SELECT a", "+a", "", "", SHAPE_COST_LIMIT / COST_OF_A_WORD / 2 - 2);
    assert_int_equal(read_from_small_thread(), SCRIPT_READ);
    assert_int_equal(script.statements->shape->facts->kind, STATEMENT_UNREADABLE);
}

static void slow_reads_use_up_no_thread_local_keys(void **state)
{
    build("SELECT a", "", "", "", 0);
    for (int round = 0; round <= PTHREAD_KEYS_MAX; round++)
        assert_int_equal(read_from_small_thread(), SCRIPT_READ);
    pthread_key_t key;
    assert_int_equal(pthread_key_create(&key, NULL), 0);
    pthread_key_delete(key);
}

static void a_tree_is_unreadable_past_its_memory_however_short_the_text(void **state)
{
    assert_int_equal(kind_of(build("SELECT a", ",a", "", "", 20000)), STATEMENT_QUERY);
    assert_int_equal(kind_of(build("SELECT a", ",a", "", "", 170000)), STATEMENT_UNREADABLE);
}

static void smaller_statements_are_parsed_during_the_turn_of_a_large_one(void **state)
{
    parse_budget_take(SHAPE_COST_LIMIT);
    assert_int_equal(kind_of(build("SELECT a", ", a_long_name", "", "", PARSE_MEDIUM_COST / 20)), STATEMENT_QUERY);
    parse_budget_take(PARSE_MEDIUM_COST);
    assert_int_equal(kind_of(build("SELECT a", ", a_long_name", "", "", PARSE_SMALL_COST / 20)), STATEMENT_QUERY);
    parse_budget_give_back(PARSE_MEDIUM_COST);
    parse_budget_give_back(SHAPE_COST_LIMIT);
}

static void allocate(void *fails)
{
    alloc_fail_nth(*(bool *)fails);
    free(alloc_plain(1));
}

static void a_failed_allocation_on_a_parser_thread_fails_that_call_alone(void **state)
{
    assert_false(parser_thread_run(allocate, &(bool){true}));
    assert_true(parser_thread_run(allocate, &(bool){false}));
}

static void a_failed_allocation_leaves_no_wrong_shape(void **state)
{
    Text sql = text_of("UPDATE t SET n = 1 WHERE id IN (1, 2) OR id = 3; SELECT a FROM t");
    for (unsigned long nth = 1;; nth++) {
        tear_down(state);
        set_up(state);
        alloc_fail_nth(nth);
        ScriptResult result = script_read(&script, cache, sql, (Dialect){0});
        alloc_fail_nth(0);
        if (!alloc_was_starved())
            break;
        assert_int_equal(script.count, result == SCRIPT_READ ? 2 : 0);
        assert_true(sql_read(&script, cache, sql, (Dialect){0}));
        assert_int_equal(script.statements->shape->facts->access_count, 1);
        assert_int_equal(script.statements->shape->facts->accesses->condition_count, 1);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    alloc_keep_reserve();
    const struct CMUnitTest tests[] = {
        TEST(values_comments_and_list_lengths_share_a_shape),
        TEST(the_least_recently_used_shapes_go_first),
        TEST(attachments_count_toward_the_limit),
        TEST(costly_text_is_left_to_the_slow_path_once),
        TEST(a_block_is_summed_up_on_the_slow_path),
        TEST(many_bare_names_over_many_tables_are_read_slowly),
        TEST(long_lists_and_scripts_are_read),
        TEST(ordinary_depth_is_read),
        TEST(what_is_too_deep_or_costly_is_unreadable),
        TEST(the_deepest_text_that_is_parsed_needs_little_of_the_callers_stack),
        TEST(slow_reads_use_up_no_thread_local_keys),
        TEST(a_tree_is_unreadable_past_its_memory_however_short_the_text),
        TEST(smaller_statements_are_parsed_during_the_turn_of_a_large_one),
        TEST(a_failed_allocation_on_a_parser_thread_fails_that_call_alone),
        TEST(a_failed_allocation_leaves_no_wrong_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
