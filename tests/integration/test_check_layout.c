/* scripts/check-layout, on small trees. */
#include "tests/support/support.h"

static const char *root;

static void put(const char *path, const char *contents)
{
    run_ok("mkdir -p $(dirname %s/%s)", root, path);
    file_put(formatted("%s/%s", root, path), contents);
}

static int make_tidy_tree(void **state)
{
    root = scratch_folder();
    put("src/base/text.h", "typedef struct {\n    int Field;\n} Text;\ntypedef void (*Visit)(Text text, int Field);\n");
    put("src/base/text.c", "#include \"base/text.h\"\n/* typedef int Text; */\n");
    put("src/wire/frame.h", "#include \"base/text.h\"\ntypedef Text Field;\ntypedef void Each(Text text);\n");
    put("proxy/relay.h", "#include \"wire/frame.h\"\n");
    put("src/cli/main.c", "#include \"proxy/relay.h\"\n");
    return 0;
}

static void assert_fault(const char *words)
{
    CommandResult result = run("scripts/check-layout %s", root);
    assert_int_equal(result.status, 1);
    assert_contains(result.err, words);
}

static void a_tidy_tree_passes_and_an_empty_one_does_not(void **state)
{
    assert_int_equal(run("scripts/check-layout %s", root).status, 0);
    root = scratch_folder();
    assert_fault("has no C files");
}

static void a_circle_of_three_folders_is_found(void **state)
{
    put("src/base/more.h", "#include \"proxy/relay.h\"\n");
    assert_fault("src/wire/frame.h includes src/base/text.h; src/base/more.h includes proxy/relay.h");
}

static void only_the_sql_folder_may_be_large(void **state)
{
    run_ok("mkdir %s/src/sql && seq 4001 >%s/src/sql/long.h", root, root);
    assert_int_equal(run("scripts/check-layout %s", root).status, 0);
    run_ok("seq 4000 >%s/proxy/long.h", root);
    assert_fault("proxy: has 4001 lines");
}

static void a_source_needs_its_header(void **state)
{
    put("proxy/worker/login.c", "");
    assert_fault("proxy/worker/login.c: has no header");
}

static void a_type_name_is_defined_once(void **state)
{
    put("proxy/types.h", "typedef enum { ONE, TWO } Text;\ntypedef int Visit[4], *Each;\n");
    assert_fault("the type name Text ");
    assert_fault("the type name Visit ");
    assert_fault("the type name Each ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_tidy_tree_passes_and_an_empty_one_does_not, make_tidy_tree),
        cmocka_unit_test_setup(a_circle_of_three_folders_is_found, make_tidy_tree),
        cmocka_unit_test_setup(only_the_sql_folder_may_be_large, make_tidy_tree),
        cmocka_unit_test_setup(a_source_needs_its_header, make_tidy_tree),
        cmocka_unit_test_setup(a_type_name_is_defined_once, make_tidy_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
