/* The table of the kinds of findings. */
#include "audit/finding.h"
#include "tests/support/basics.h"

static void every_row_is_whole_and_has_a_name_of_its_own(void **state)
{
    for (Rule rule = 0; rule < RULE_COUNT; rule++) {
        const FindingKind *kind = rule_kind(rule);
        const char *const words[] = {kind->name, kind->title, kind->related_label, kind->statement_label, kind->fix};
        FOR_EACH (word, words, COUNT_OF(words))
            if (!text_of(*word).length)
                FAIL("row %u lacks its name, title, a label or its fix", rule + 1);
        if ((kind->harm == HARM_NONE) != (rule == RULE_ORDER_SEEN || rule == RULE_COMMITTED_WRITE))
            FAIL("%s lacks its harm", kind->name);
        for (Rule earlier = 0; earlier < rule; earlier++)
            assert_string_not_equal(rule_name(earlier), kind->name);
    }
}

/* "40P01, LG003" from the rows "| `lock_order` | 40P01 | ..." and "| `lock_order` | LG003 | ...". */
static const char *documented_sqlstates(const char *page, const char *name)
{
    const char *start = formatted("\n| `%s` | ", name), *list = "";
    for (const char *cell = strstr(page, start); cell; cell = strstr(cell, start)) {
        cell += strlen(start);
        int length = (int)strcspn(cell, "|") - 1;
        bool is_last_cell = cell[length + 2] == '\n'; /* then its table has no column of SQLSTATEs */
        if (!is_last_cell)
            list = formatted("%s%s%.*s", list, *list ? ", " : "", length, cell);
    }
    return list;
}

static void every_row_has_the_sqlstates_of_the_manual(void **state)
{
    const char *page = file_contents("docs/errors.md");
    for (Rule rule = 0; rule < RULE_COUNT; rule++) {
        const char *list = "";
        FOR_EACH (sqlstate, rule_kind(rule)->sqlstates, MOST_SQLSTATES)
            if (*sqlstate)
                list = formatted("%s%s%s", list, *list ? ", " : "", *sqlstate);
        const char *documented = documented_sqlstates(page, rule_name(rule));
        if (strcmp(list, documented) != 0)
            FAIL("%s has '%s' in registry/rows.h, and '%s' in errors.md", rule_name(rule), list, documented);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_is_whole_and_has_a_name_of_its_own),
        cmocka_unit_test(every_row_has_the_sqlstates_of_the_manual),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
