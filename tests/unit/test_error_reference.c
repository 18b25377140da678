/* Holds docs/errors.md to the code. */
#include "audit/finding.h"
#include "tests/support/basics.h"

#include <glob.h>
#include <regex.h>

static const char PAGE[] = "docs/errors.md";

/* What the pattern's last group matches, each time, with a blank on either side. */
static const char *matches(const char *text, const char *pattern)
{
    regex_t compiled;
    regmatch_t groups[4];
    assert_int_equal(regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE), 0);
    const char *list = " ";
    for (; regexec(&compiled, text, COUNT_OF(groups), groups, REG_NOTBOL) == 0; text += groups[0].rm_eo) {
        regmatch_t last = groups[compiled.re_nsub];
        list = formatted("%s%.*s ", list, (int)(last.rm_eo - last.rm_so), text + last.rm_so);
    }
    regfree(&compiled);
    return list;
}

static const char *sources(void)
{
    glob_t files;
    assert_int_equal(glob("{src/policy,src/session,proxy}/*.c", GLOB_BRACE, NULL, &files), 0);
    Buffer all = {0};
    FOR_EACH (path, files.gl_pathv, files.gl_pathc)
        buffer_append_string(&all, file_contents(*path));
    const char *text = kept(buffer_text(&all));
    buffer_free(&all);
    globfree(&files);
    return text;
}

static void assert_each_is_in(const char *list, const char *other)
{
    assert_true(strlen(list) > 20);
    for (const char *word = list + 1; *word; word += strcspn(word, " ") + 1)
        assert_contains(other, formatted(" %.*s ", (int)strcspn(word, " "), word));
}

static void the_page_lists_every_rule_and_no_other(void **state)
{
    const char *listed = matches(file_contents(PAGE), "^\\| `([a-z_]+)` ");
    const char *known = " ";
    for (int rule = 0; rule < RULE_COUNT; rule++)
        known = formatted("%s%s ", known, rule_name((Rule)rule));
    assert_each_is_in(known, listed);
    assert_each_is_in(listed, known);
}

static void the_page_lists_every_sqlstate_that_is_raised_and_no_other(void **state)
{
    const char *listed = matches(file_contents(PAGE), "\\b([L0-9][G0-9A][0-9P][0-9]{2})\\b");
    const char *code = sources();
    assert_each_is_in(matches(code, "(sqlstate = |RULE_[A-Z_]+,[[:space:]]+)\"([0-9A-Z]{5})\""), listed);
    assert_each_is_in(listed, matches(code, "\"([0-9A-Z]{5})\""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_page_lists_every_rule_and_no_other),
        cmocka_unit_test(the_page_lists_every_sqlstate_that_is_raised_and_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
