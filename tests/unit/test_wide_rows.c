/* Rows of the read set that are too wide to be searched column by column. */
#include "state/read_set.h"
#include "tests/support/basics.h"

enum { TABLE = 1, ROW = 2, WIDTH = 200, STEP = 7 };

static void each_column_is_kept_once_in_whatever_order_they_come(void **state)
{
    ReadSet read_set = {0};
    for (uint64_t first = 0; first < WIDTH; first += STEP - 2) {
        Sighting some[STEP + 1];
        for (uint64_t i = 0; i < STEP + 1; i++) {
            uint64_t column = (first + (STEP - 1 - i % STEP)) * 37 % WIDTH + 1;
            some[i] = (Sighting){.column = column, .serial = first + 1, .shape = column, .is_own = true};
        }
        read_set_store(&read_set, TABLE, ROW, some, COUNT_OF(some));
    }
    for (uint64_t column = 1; column <= WIDTH; column++)
        assert_int_equal(read_set_find(&read_set, ROW, column)->shape, column);
    assert_null(read_set_find(&read_set, ROW, WIDTH + 1));
    assert_in_range(read_set.size, WIDTH * sizeof(Sighting), (WIDTH + 2) * sizeof(Sighting));
    read_set_free(&read_set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_column_is_kept_once_in_whatever_order_they_come)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
