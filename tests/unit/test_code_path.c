/* When a code path takes turns, and when it lets go. */
#include "tests/support/basics.h"
#include "turns/code_path.h"

enum { PATH = 7, MILLISECOND = 1000, LIMIT = 1000 * MILLISECOND };

static ShapeStats stats;

static void start_with(ActReport act)
{
    memset(&stats, 0, sizeof stats);
    code_path_count_act(&stats, PATH, &act);
}

static bool takes_turns(void)
{
    return code_path_takes_turns(shape_stats_path(&stats, PATH), false);
}

static void an_act_that_no_turn_would_reach_starts_none(void **state)
{
    start_with((ActReport){.gap = UINT64_C(5) * LIMIT, .is_late = true});
    assert_false(takes_turns());
    code_path_count_act(&stats, PATH, &(ActReport){.gap = MILLISECOND});
    assert_true(takes_turns());
    assert_in_range(code_path_patience(shape_stats_path(&stats, PATH), LIMIT), 15 * MILLISECOND, 18 * MILLISECOND);
}

static void a_loop_of_reads_waits_a_few_seconds_at_most_whatever_the_gap(void **state)
{
    for (uint64_t gap = 0; gap < LIMIT; gap += UINT64_C(10) * MILLISECOND) {
        start_with((ActReport){.gap = gap});
        uint64_t patience = code_path_patience(shape_stats_path(&stats, PATH), LIMIT), waited = patience;
        while (!code_path_count_idle_turn(&stats, PATH, 1, patience) && waited < UINT64_C(9) * LIMIT) {
            code_path_count_act(&stats, PATH, &(ActReport){.gap = gap}); /* that nobody waits for */
            waited += patience;
        }
        assert_in_range(waited, LIMIT, 4 * LIMIT);
        code_path_count_act(&stats, PATH, &(ActReport){.gap = gap, .has_raced = true});
        assert_true(takes_turns());
    }
}

static void a_quick_check_that_mostly_says_no_keeps_its_turns(void **state)
{
    start_with((ActReport){.gap = MILLISECOND});
    for (int turn = 1; turn < 1000; turn++) {
        if (turn % 9 == 0)
            code_path_count_useful_turn(&stats, PATH);
        else
            assert_false(
                code_path_count_idle_turn(&stats, PATH, 20, code_path_patience(shape_stats_path(&stats, PATH), LIMIT)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_act_that_no_turn_would_reach_starts_none),
        cmocka_unit_test(a_loop_of_reads_waits_a_few_seconds_at_most_whatever_the_gap),
        cmocka_unit_test(a_quick_check_that_mostly_says_no_keeps_its_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
