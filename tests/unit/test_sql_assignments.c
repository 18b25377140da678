#include "tests/support/basics.h"
#include "tests/unit/sql_kit.h"

static void describe_kinds(Buffer *out, const Statement *statement)
{
    static const char *const kinds[] = {"unchanged", "relative", "subquery", "overwrite"};
    const Access *access = statement->shape->facts->accesses;
    for (size_t index = 0; access && index < access->assignment_count; index++)
        buffer_printf(out, "%s%s", index ? " " : "", kinds[access->assignments[index].kind]);
}

static void check_values(const char *const *values, size_t count, const char *kind)
{
    FOR_EACH (value, values, count) {
        SqlCase one = {formatted("UPDATE t SET n = %s FROM t o, (VALUES (1)) v(x)", *value), kind};
        sql_check(&one, 1, (Dialect){0}, describe_kinds);
    }
}

static void a_value_computed_from_the_column_is_relative(void **state)
{
    static const char *const values[] = {
        "n - $1",
        "$1 + t.n",
        "public.t.n - 1",
        "-n",
        "COALESCE(n, 0) - 1",
        "COALESCE(n, $1)",
        "GREATEST(n - 2, 0)",
        "n - (SELECT sum(q) FROM u)",
        "(SELECT t.n - sum(q) FROM u)",
        "(SELECT n - 1)",
        "jsonb_set(n, '{a}', $1)",
        "CAST(n - 1 AS int)",
        "n::int",
        "t.n + o.n",
        "t.n + v.x",
        "NOT n",
        "NULLIF(n, 0)",
        "CASE WHEN n >= 2 THEN n - 2 ELSE 0 END",
        "CASE n WHEN 0 THEN 0 ELSE n - 1 END",
        "CASE WHEN k THEN n - 1 ELSE n END",
        "(CASE WHEN id = 1 THEN n - 1 WHEN id = 2 THEN n - 2 ELSE NULL END)::integer",
    };
    check_values(values, COUNT_OF(values), "relative");
}

static void a_value_that_any_branch_takes_from_elsewhere_overwrites(void **state)
{
    static const char *const values[] = {
        "8",
        "$1",
        "$1 - 2",
        "DEFAULT",
        "NULL",
        "t.k",
        "v.x",
        "now()",
        "(SELECT 5)",
        "COALESCE($1, n)",
        "COALESCE(NULL, $1, n)",
        "COALESCE($1, n) + 0",
        "NULLIF($1, n)",
        "CASE WHEN k THEN 5 ELSE n END",
        "CASE WHEN k THEN 5 ELSE n - 1 END",
        "CASE WHEN k THEN 5 ELSE n END - 1",
        "CASE WHEN n = 10 THEN 8 ELSE n END",
        "CASE WHEN k THEN NULL ELSE n END",
        "CASE WHEN k THEN 5 ELSE (SELECT q FROM u) END",
        "CAST(CASE WHEN id = 1 THEN 4 ELSE NULL END AS integer)",
    };
    check_values(values, COUNT_OF(values), "overwrite");
}

static void a_value_read_from_tables_is_a_subquery(void **state)
{
    static const char *const values[] = {
        "(SELECT n - 1 FROM t WHERE id = 1)",
        "(SELECT x.n FROM t x WHERE x.n = t.n)",
        "(SELECT count(*) FROM u) + 1",
        "COALESCE((SELECT sum(q) FROM u), 0)",
        "o.n",
        "o.n - $1",
    };
    check_values(values, COUNT_OF(values), "subquery");
}

static void each_column_is_judged_by_itself(void **state)
{
    static const SqlCase cases[] = {
        {"UPDATE t x SET a = a, b = x.b, c = a", "unchanged unchanged overwrite"},
        {"UPDATE t SET (a, b) = (a + 1, 2), (c) = ROW(c)", "relative overwrite unchanged"},
        {"UPDATE t SET (a, b) = (SELECT t.a + 1, q FROM u), (c, d) = (SELECT 1, 2)",
         "relative subquery overwrite overwrite"},
        {"UPDATE t SET (a, b) = (SELECT * FROM u)", "subquery subquery"},
        {"UPDATE t SET a[1] = 5, a[2] = 6, b.f = 1", "relative relative"},
        {"UPDATE t SET a = s.q, b = s.k FROM (SELECT count(*) q, $1 k FROM u) s", "subquery overwrite"},
        {"INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET (a, b) = ROW(excluded.*)", "overwrite overwrite"},
        {"INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET a = COALESCE(excluded.a, t.a)", "overwrite"},
    };
    sql_check(cases, COUNT_OF(cases), (Dialect){0}, describe_kinds);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_computed_from_the_column_is_relative),
        cmocka_unit_test(a_value_that_any_branch_takes_from_elsewhere_overwrites),
        cmocka_unit_test(a_value_read_from_tables_is_a_subquery),
        cmocka_unit_test(each_column_is_judged_by_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
