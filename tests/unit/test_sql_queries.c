/* See sql_describe() for how facts are written here. */
#include "tests/support/basics.h"
#include "tests/unit/sql_kit.h"

static void keyed_reads_give_their_key_and_outputs(void **state)
{
    static const SqlCase cases[] = {
        {"SELECT \"public\".\"t\".\"id\", \"public\".\"t\".\"n\" FROM \"public\".\"t\" WHERE (\"public\".\"t\".\"id\" "
         "= $1 AND 1=1) LIMIT $2 OFFSET $3",
         "query | public.t main top limited key(id)[$1] returns(id n) tests(id) equal(id) "
         "filter{(\"public\".\"t\".\"id\" = $1 AND 1=1)} | out 0.id 0.n"},
        {"SELECT t.id AS t_id, t.n AS t_n FROM t WHERE t.id = 1 FOR UPDATE",
         "query | t main top for-update key(id)[1] returns(id n) tests(id) equal(id) filter{t.id = 1} | out 0.id 0.n"},
        {"SELECT \"t\".* FROM \"t\" WHERE \"t\".\"id\" IN ($1, $2)",
         "query | t main top key(id)[$1,$2] returns(*) tests(id) filter{\"t\".\"id\" IN ($1,$2)} | out 0.*"},
        {"select p1_0.id,p1_0.n from T p1_0 where p1_0.id=$1 for no key update",
         "query | t~p1_0 main top for-no-key-update key(id)[$1] returns(id n) tests(id) equal(id) filter{p1_0.id=$1} | "
         "out 0.id 0.n"},
        {"SELECT n FROM t WHERE id = ANY($1::int[]) AND TRUE",
         "query | t main top key(id)[@$1] returns(n) tests(id) filter{id = ANY($1::int[]) AND TRUE} | out 0.n"},
        {"SELECT n FROM t WHERE id = ANY(ARRAY[3, -1, 2]) LIMIT ALL",
         "query | t main top key(id)[3,-1,2] returns(n) tests(id) filter{id = ANY(ARRAY[3,-1,2])} | out 0.n"},
        {"SELECT n FROM t WHERE -5 = id AND a = - $1::int AND b = -(-7) AND c = date '2020-01-01' AND d = true",
         "query | t main top key(id)[-5] key(a)[-$1] key(b)[--7] key(c)['2020-01-01'] key(d)[true] returns(n) tests(id "
         "a b c d) equal(id a b c d) filter{-5 = id AND a = - $1::int AND b = -(-7) AND c = date '2020-01-01' AND d = "
         "true} | out 0.n"},
        {"SELECT n FROM t WHERE id::text = '1' AND k::int = 2",
         "query | t main top key(id)['1'] other returns(n) tests(id k) equal(id) filter{id::text = '1' AND k::int = 2} "
         "| out 0.n"},
        {"SELECT n FROM t WHERE id IN ($1::INTEGER, $2::INTEGER)",
         "query | t main top key(id)[$1,$2] returns(n) tests(id) | out 0.n"},
        {"SELECT n FROM t WHERE id IN (1, 2, k)",
         "query | t main top key(id)[1,2][?] other returns(n) tests(id k) filter{id IN (1,2, k)} | out 0.n"},
        {"SELECT n FROM t WHERE id NOT IN (1, 2) AND k <> ALL($1)",
         "query | t main top other returns(n) tests(id k) filter{id NOT IN (1,2) AND k <> ALL($1)} | out 0.n"},
        {"SELECT n FROM t WHERE (a, b) IN ((1, 2), (3, 4))",
         "query | t main top key(a b)[1 2][3 4] returns(n) tests(a b) filter{(a, b) IN ((1, 2), (3, 4))} | out 0.n"},
        {"SELECT n FROM t WHERE (a, b) = (1, 2)",
         "query | t main top key(a)[1] key(b)[2] returns(n) tests(a b) equal(a b) filter{(a, b) = (1, 2)} | out 0.n"},
        {"SELECT n FROM t WHERE (a = 1 AND b = 2) OR (b = 4 AND a = 3)",
         "query | t main top key(a b)[1 2][3 4] returns(n) tests(a b) filter{(a = 1 AND b = 2) OR (b = 4 AND a = 3)} | "
         "out 0.n"},
        {"SELECT n FROM t WHERE a = 1 OR a IN (2, 3) OR (a = 4 AND b = 5)",
         "query | t main top key(a)[1][2,3][4] other returns(n) tests(a b) filter{a = 1 OR a IN (2,3) OR (a = 4 AND b "
         "= 5)} | out 0.n"},
        {"SELECT n FROM t WHERE a = 1 OR b = 2",
         "query | t main top other returns(n) tests(a b) filter{a = 1 OR b = 2} | out 0.n"},
        {"SELECT n::text, n + 1, xmin, ctid FROM ONLY t WHERE gone IS NULL ORDER BY label",
         "query | t only main top other returns(n xmin ctid) tests(gone) equal(gone) filter{gone IS NULL} | out "
         "text:0.n ? "
         "0.xmin 0.ctid"},
        {"SELECT sum(n) FROM t WHERE id = 1", "query | t top key(id)[1] returns(n) tests(id) equal(id) filter{id = 1}"},
        {"SELECT id, n FROM t GROUP BY id HAVING max(k) > 1",
         "query | t top other returns(id n) tests(k) filter{} | out 0.id 0.n"},
        {"SELECT id, n FROM t GROUP BY ROLLUP (id, n)", "query | t top returns(id n) filter{}"},
        {"SELECT to_jsonb(t) FROM t", "query | t guessed top returns(* t) filter{}"},
        {"SELECT a FROM t x(a) WHERE a = 1", "query | t~x main top other returns(*) tests(*)"},
        {"TABLE t", "query | t main top returns(*) filter{} | out 0.*"},
    };
    sql_check_facts(cases, COUNT_OF(cases));
}

static void joins_carry_conditions_and_link_columns(void **state)
{
    static const SqlCase cases[] = {
        {"SELECT a.n, b.id FROM a JOIN b ON b.a_id = a.id WHERE a.id = 1 FOR UPDATE OF a SKIP LOCKED",
         "query | a top for-update nowait key(id)[1] other returns(n) tests(id) equal(id) | b top key(a_id)[1] other "
         "returns(id) tests(a_id) equal(a_id) | out 0.n 1.id 1.a_id=0.id"},
        {"SELECT a.id, b.n FROM a LEFT JOIN b ON b.id = 1 AND b.a_id = a.id WHERE a.id = 2",
         "query | a top key(id)[2] other returns(id) tests(id) equal(id) | b top nullable other returns(n) tests(id "
         "a_id) | out 0.id 1.n"},
        {"SELECT n FROM a, b WHERE k = 1", "query | a guessed top key(k)[1] other returns(n) tests(k) equal(k) | b "
                                           "guessed top key(k)[1] other returns(n) tests(k) equal(k) | out 0/1.n"},
        {"SELECT * FROM a JOIN b USING (id) WHERE id = 1",
         "query | a guessed top key(id)[1] other returns(*) tests(id) equal(id) | b guessed top key(id)[1] other "
         "returns(*) tests(id) equal(id) | out ?* 0.id=1.id"},
        {"SELECT a.*, b.* FROM a NATURAL JOIN b",
         "query | a top other returns(*) | b top other returns(*) | out 0.* 1.*"},
        {"SELECT a.n FROM a LEFT JOIN (SELECT * FROM b WHERE id = 1) s USING (id) WHERE id = a.k",
         "query | a guessed top other returns(n) tests(id k) equal(id k) | b guessed top nullable key(id)[1] other "
         "tests(id) equal(id) | out 0.n 0/1.id=0.k"},
        {"SELECT j.n FROM (a JOIN b ON a.id = b.id) j",
         "query | a guessed top other returns(n) tests(id) equal(id) | b guessed top other returns(n) tests(id) "
         "equal(id) | out 0/1.n 0.id=1.id"},
        {"SELECT t.n FROM t JOIN unnest($1::int[]) WITH ORDINALITY u(id, place) ON u.id = t.id",
         "query | t top key(id)[@$1] returns(n) tests(id) equal(id) | out 0.n"},
        {"SELECT t.n, f.* FROM t, LATERAL f(t.k) f", "query calls(f) | t top other returns(n k) | out 0.n ?*"},
    };
    sql_check_facts(cases, COUNT_OF(cases));
}

static void subqueries_and_ctes_are_seen_through(void **state)
{
    static const SqlCase cases[] = {
        {"SELECT s.m FROM (SELECT id, n AS m FROM t) s WHERE s.id = 1 FOR SHARE",
         "query | t top for-share key(id)[1] returns(n) tests(id) equal(id) | out 0.n"},
        {"SELECT * FROM (SELECT * FROM t LIMIT 5) s WHERE id = 1",
         "query | t top limited other returns(*) tests(id) equal(id) | out 0.*"},
        {"SELECT n FROM (SELECT * FROM t WHERE id = 7), (VALUES (1))",
         "query | t top key(id)[7] returns(n) tests(id) equal(id) | out 0.n"},
        {"SELECT * FROM (SELECT id, n FROM t GROUP BY id) s", "query | t returns(id n) filter{}"},
        {"WITH t AS (SELECT * FROM t) SELECT n FROM t WHERE id = 1 FOR UPDATE",
         "query | t top key(id)[1] returns(n) tests(id) equal(id) | out 0.n"},
        {"WITH c AS (SELECT id, n FROM t) SELECT x.id, y.n FROM c x, c y WHERE x.id = 1",
         "query | t top other returns(id n) tests(id) equal(id)"},
        {"WITH RECURSIVE c AS (SELECT id FROM t UNION ALL SELECT id + 1 FROM c) SELECT * FROM c",
         "query | t other returns(id)"},
        {"SELECT n FROM a WHERE id = 1 UNION SELECT m FROM b",
         "query | a key(id)[1] returns(n) tests(id) equal(id) filter{id = 1} | b returns(m) filter{}"},
        {"SELECT (SELECT n FROM t WHERE id = 1)", "query | t key(id)[1] returns(n) tests(id) equal(id) filter{id = 1}"},
        {"SELECT a.id FROM a WHERE NOT EXISTS (SELECT * FROM b WHERE b.id = a.id AND a.k = 1) FOR UPDATE",
         "query | a main top for-update other returns(id) tests(id k) | b other tests(id) equal(id) | out 0.id"},
        {"SELECT a.id, l.n FROM a, LATERAL (SELECT n FROM b WHERE b.id = a.id) l",
         "query | a top other returns(id) tests(id) | b guessed top other returns(n) tests(id) equal(id) | out 0.id "
         "1.n"},
        {"WITH u AS (UPDATE t SET n = 1 WHERE id = 2 RETURNING id, n) SELECT * FROM u LIMIT 1",
         "query | t updates key(id)[2] n:overwrite=1 returns(id n) tests(id) equal(id) filter{id = 2} | out 0.id 0.n"},
    };
    sql_check_facts(cases, COUNT_OF(cases));
}

static void updates_give_their_rows(void **state)
{
    static const SqlCase cases[] = {
        {"UPDATE \"t\" SET \"n\" = $1, \"v\" = (\"t\".\"v\" + $2) WHERE (\"t\".\"id\" = $3 AND \"t\".\"v\" = $4) "
         "RETURNING \"t\".\"n\"",
         "query | t updates main key(id)[$3] key(v)[$4] n:overwrite=$1 v:relative returns(n) tests(id v) equal(id v) "
         "filter{(\"t\".\"id\" = $3 AND \"t\".\"v\" = $4)} | out 0.n"},
        {"UPDATE t SET n=$1::INTEGER WHERE t.id = $2::INTEGER",
         "query | t updates main key(id)[$2] n:overwrite=$1 tests(id) equal(id) filter{t.id = $2::INTEGER}"},
        {"UPDATE t SET n = 1 WHERE id = 2 AND v IS NOT DISTINCT FROM 3 RETURNING old.n, new.n",
         "query | t updates main key(id)[2] key(v)[3] n:overwrite=1 returns(n) tests(id v) equal(id v) filter{id = 2 "
         "AND v "
         "IS NOT DISTINCT FROM 3} | out ? 0.n"},
        {"DELETE FROM t WHERE ('a', -1) IS NOT DISTINCT FROM (k, id)",
         "query | t deletes main key(k)['a'] key(id)[-1] tests(k id) equal(k id) filter{('a', -1) IS NOT DISTINCT FROM "
         "(k, id)}"},
        {"DELETE FROM t WHERE k IS NOT DISTINCT FROM $1",
         "query | t deletes main key(k)[$1] tests(k) equal(k) filter{k IS NOT DISTINCT FROM $1}"},
        {"DELETE FROM t WHERE k IS NOT DISTINCT FROM NULL",
         "query | t deletes main other tests(k) equal(k) filter{k IS NOT DISTINCT FROM NULL}"},
        {"UPDATE t SET n = 1 WHERE id = 2 AND (v = 3 OR true) AND n = n",
         "query | t updates main key(id)[2] other n:overwrite=1 tests(id v n) equal(id) filter{id = 2 AND (v = 3 OR "
         "true) AND n = n}"},
        {"UPDATE t SET n = v.n FROM (VALUES (1, 10), (2, -20)) v(id, n) WHERE t.id = v.id::int",
         "query | t updates main key(id)[1,2] n:overwrite tests(id) equal(id)"},
        {"UPDATE t SET n = v.n FROM (VALUES (1::int, 2, 10), (3, 4, 20), (5, 6, 30)) v(a, b, n) WHERE t.a = v.a AND "
         "t.b = v.b",
         "query | t updates main key(a b)[1 2][3,5 4,6] n:overwrite tests(a b) equal(a b)"},
        {"UPDATE t SET n = t.n + u.d FROM unnest($1::int[], $2::int[]) u(id, d) WHERE u.id = t.id",
         "query | t updates main key(id)[@$1] n:relative tests(id) equal(id)"},
        {"UPDATE t SET n = u.n FROM (SELECT unnest($1::int[]) AS id, unnest($2::int[]) AS n) u WHERE u.id = t.id",
         "query | t updates main key(id)[@$1] n:overwrite tests(id) equal(id)"},
        {"UPDATE t SET n = u.n FROM (SELECT 1 AS id, 5 AS n UNION ALL SELECT 2, 6) u WHERE u.id = t.id",
         "query | t updates main key(id)[1][2] n:overwrite tests(id) equal(id)"},
        {"WITH v(id, n) AS (VALUES ($1, $2)) UPDATE t SET n = v.n FROM v WHERE t.id = v.id",
         "query | t updates main key(id)[$1] n:overwrite tests(id) equal(id)"},
        {"UPDATE t SET n = $1 WHERE t.id IN (SELECT t.id FROM t WHERE t.name = $2 LIMIT $3)",
         "query | t updates main key(name)[$2]via(id) other n:overwrite=$1 tests(id) | t limited key(name)[$2] "
         "tests(name id) equal(name)"},
        {"UPDATE t SET n = 1 WHERE id = (SELECT id FROM t WHERE id = 2 FOR UPDATE)",
         "query | t updates main key(id)[2] other n:overwrite=1 tests(id) equal(id) | t guessed for-update key(id)[2] "
         "tests(id) equal(id)"},
        {"UPDATE t SET n = 1 WHERE id IN (SELECT unnest($1::int[]))",
         "query | t updates main key(id)[@$1] n:overwrite=1 tests(id)"},
        {"WITH l AS (SELECT id FROM t WHERE id = ANY($1) FOR UPDATE) UPDATE t SET n = 0 FROM l WHERE l.id = t.id",
         "query | t for-update key(id)[@$1] other tests(id) equal(id) | t updates main key(id)[@$1] other "
         "n:overwrite=0 tests(id) equal(id)"},
        {"UPDATE t SET n = 1 WHERE CURRENT OF c", "query | t updates main other n:overwrite=1"},
        {"DELETE FROM t USING u WHERE t.id = u.id AND u.id = 3 RETURNING *",
         "query | t deletes main key(id)[3] other returns(*) tests(id) equal(id) | u key(id)[3] other returns(*) "
         "tests(id) equal(id) | out 0.* 1.*"},
        {"DELETE FROM s.t AS x", "query | s.t~x deletes main filter{}"},
    };
    sql_check_facts(cases, COUNT_OF(cases));
}

static void inserts_and_merges_give_what_they_offer(void **state)
{
    static const SqlCase cases[] = {
        {"INSERT INTO t (id, n) VALUES (1, 2), (3, 4), (5, DEFAULT) RETURNING id",
         "query | t inserts main offers(id n)[1,3 2,4][5 ?] returns(id) | out 0.id"},
        {"INSERT INTO t DEFAULT VALUES", "query | t inserts main"},
        {"INSERT INTO t (id, n) SELECT id, n FROM u", "query | t inserts main offers(id n) | u filter{}"},
        {"INSERT INTO t (id, n) VALUES (2, 5), (1, 4) ON CONFLICT (id) DO UPDATE SET n = excluded.n",
         "query | t inserts updates may-skip main key(id)[2,1] offers(id n)[2,1 5,4] conflict(id) n:overwrite"},
        {"INSERT INTO t AS x (id, n) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET n = x.n + EXCLUDED.n WHERE x.v = "
         "$3",
         "query | t~x inserts updates may-skip main key(id)[$1] other offers(id n)[$1 $2] conflict(id) n:relative "
         "tests(v) equal(v)"},
        {"INSERT INTO t VALUES (1, 2) ON CONFLICT (id) DO UPDATE SET n = 3",
         "query | t inserts updates may-skip main offers(*)[1 2] conflict(id) n:overwrite=3"},
        {"INSERT INTO t (id) VALUES (1) ON CONFLICT ON CONSTRAINT t_pkey DO NOTHING",
         "query | t inserts may-skip main offers(id)[1] constraint(t_pkey)"},
        {"INSERT INTO t (id, n) SELECT * FROM unnest($1::int[], $2::int[]) ON CONFLICT (id) DO UPDATE SET n = "
         "excluded.n",
         "query | t inserts updates may-skip main key(id)[@$1] offers(id n)[@$1 @$2] conflict(id) n:overwrite"},
        {"INSERT INTO t (id, n) SELECT $1, $2 WHERE f() ON CONFLICT (id) DO UPDATE SET n = excluded.n",
         "query calls(f) | t inserts updates may-skip main key(id)[$1] other offers(id n) conflict(id) n:overwrite"},
        {"MERGE INTO t USING (VALUES (1, 5)) s(id, n) ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = s.n WHEN NOT "
         "MATCHED THEN INSERT VALUES (s.id, s.n)",
         "query | t inserts updates may-skip main key(id)[1] n:overwrite tests(id) equal(id)"},
        {"MERGE INTO t USING s ON t.id = s.id AND s.id = 1 WHEN MATCHED AND t.v = 1 THEN UPDATE SET n = t.n + 1 WHEN "
         "MATCHED AND s.k THEN UPDATE SET n = 0 WHEN MATCHED THEN DELETE",
         "query | t updates deletes main key(id)[1] other n:overwrite tests(id v) equal(id) | s other tests(id k) "
         "equal(id)"},
        {"MERGE INTO t USING (SELECT $1 AS id, $2 AS v) s ON t.id = s.id WHEN MATCHED AND t.v = s.v THEN UPDATE SET v "
         "= s.v + 1",
         "query | t updates main key(id)[$1] other v:overwrite tests(id v) equal(id v)"},
    };
    sql_check_facts(cases, COUNT_OF(cases));
}

static void filters_are_given_only_where_they_can_run_again(void **state)
{
    static const SqlCase cases[] = {
        {"UPDATE t SET n = 0 WHERE lower(name) LIKE 'a%' AND at < now() - interval '1 day' AND k IN (-1, 2) RETURNING "
         "id",
         "query | t updates main key(k)[-1,2] other n:overwrite=0 returns(id) tests(name at k) filter{lower(name) LIKE "
         "'a%' AND at < now() - interval '1 day' AND k IN (-1,2)} | out 0.id"},
        {"DELETE FROM t WHERE t.order = 1 AND at > timestamp with time zone 'now' /* why */ AND n>-1",
         "query | t deletes main key(order)[1] other tests(order at n) equal(order) filter{t.order = 1 AND at > "
         "timestamp with time zone 'now' AND n>-1}"},
        {"UPDATE t SET n = (SELECT 1 FROM u WHERE k) WHERE n > $1",
         "query | t updates main other n:subquery tests(n) filter{n > $1} | u guessed other tests(k)"},
        {"DELETE FROM t WHERE n > random()", "query | t deletes main other tests(n)"},
        {"DELETE FROM t WHERE f(n)", "query calls(f) | t deletes main other tests(n)"},
        {"SELECT $1::bigint FROM t WHERE n > $1", "query | t main top other tests(n)"},
        {"WITH c AS (SELECT $1::text) DELETE FROM t WHERE n > $1", "query | t deletes main other tests(n)"},
        {"INSERT INTO u VALUES ((SELECT n FROM t WHERE id = 1)), ((SELECT n FROM t WHERE id = 2))",
         "query | u inserts main offers(*)[?] | t key(id)[1,2] tests(id) equal(id)"},
    };
    sql_check_facts(cases, COUNT_OF(cases));
}

static void newer_syntax_is_read_where_the_grammar_has_it(void **state)
{
    SqlCase cases[] = {
        {"MERGE INTO t USING s ON t.id = 1 WHEN NOT MATCHED BY SOURCE THEN UPDATE SET n = 0 RETURNING t.n, *",
         "query | t updates main other n:overwrite=0 returns(* n) tests(id) | s other returns(*) | out 0.n ?*"},
        {"WITH m AS (MERGE INTO t USING s ON t.id = 1 WHEN MATCHED THEN DELETE RETURNING t.n) SELECT n FROM m",
         "query | t deletes key(id)[1] other returns(n) tests(id) equal(id) | s other | out 0.n"},
        {"SELECT t.n, j.a FROM t, JSON_TABLE(t.doc, '$' COLUMNS (a int PATH '$.a')) j WHERE t.id = 1",
         "query | t top key(id)[1] other returns(n doc) tests(id) equal(id) | out 0.n ?"},
    };
    FOR_EACH (item, cases, strcmp(sql_grammar_version(), "17") < 0 ? COUNT_OF(cases) : 0)
        item->expected = "unreadable";
    sql_check_facts(cases, COUNT_OF(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keyed_reads_give_their_key_and_outputs),
        cmocka_unit_test(joins_carry_conditions_and_link_columns),
        cmocka_unit_test(subqueries_and_ctes_are_seen_through),
        cmocka_unit_test(updates_give_their_rows),
        cmocka_unit_test(inserts_and_merges_give_what_they_offer),
        cmocka_unit_test(filters_are_given_only_where_they_can_run_again),
        cmocka_unit_test(newer_syntax_is_read_where_the_grammar_has_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
