/* See sql_describe() for how facts are written here. */
#include "tests/support/basics.h"
#include "tests/unit/sql_kit.h"

static void wrapped_statements_give_accesses(void **state)
{
    static const SqlCase cases[] = {
        {"EXPLAIN UPDATE t SET n = 1", "other"},
        {"EXPLAIN (ANALYZE false) UPDATE t SET n = 1", "other"},
        {"EXPLAIN (VERBOSE, ANALYSE on) UPDATE t SET n = 1 RETURNING n",
         "query wrapped | t updates n:overwrite=1 filter{}"},
        {"EXPLAIN ANALYZE EXECUTE p(1)", "execute p wrapped arguments(1)"},
        {"COPY (DELETE FROM t WHERE id = 1 RETURNING *) TO STDOUT",
         "query wrapped | t deletes key(id)[1] tests(id) equal(id) filter{id = 1}"},
        {"CREATE TEMP TABLE c AS SELECT * FROM t WHERE id = 1 WITH DATA",
         "query wrapped ddl temporary | t top key(id)[1] tests(id) equal(id) filter{id = 1}"},
        {"CREATE TABLE c AS SELECT * FROM t WITH NO DATA", "other ddl"},
        {"SELECT n INTO c FROM t", "query wrapped ddl | t top filter{}"},
        {"PREPARE p(int) AS UPDATE t SET n = 5 WHERE id = $1",
         "prepare p as query | t updates main key(id)[$1] n:overwrite=5 tests(id) equal(id) filter{id = $1}"},
        {"DECLARE \"C\" NO SCROLL CURSOR WITH HOLD FOR SELECT n FROM t",
         "declare C held | t top returns(n) filter{} | out 0.n"},
    };
    sql_check_facts(cases, COUNT_OF(cases));
}

static void calls_give_settings_locks_and_functions(void **state)
{
    static const SqlCase cases[] = {
        {"SELECT set_config('TimeZone', 'UTC', false), pg_catalog.set_config($1, NULL, $2)",
         "query name('TimeZone') to('UTC') local(false) name($1) to() local($2)"},
        {"SELECT set_config('a', 'b', true) WHERE f(1) AND s.g(lower('x'), count(*), pg_sleep(1), f(2))",
         "query name('a') to('b') local(true) uncertain calls(f g)"},
        {"SELECT CASE WHEN $1 THEN set_config('a', 'b', true) END", "query name('a') to('b') local(true) uncertain"},
        {"SELECT pg_advisory_xact_lock(1, -2), pg_advisory_lock_shared(hashtext('a')), pg_try_advisory_lock(3)",
         "query xact-lock(1 -2) session-lock(?)"},
        {"CALL s.p(f(1))", "call calls(p f)"},
    };
    sql_check_facts(cases, COUNT_OF(cases));
}

static void commands_are_told_apart(void **state)
{
    static const SqlCase cases[] = {
        {"BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY", "begin snapshot read-only"},
        {"START TRANSACTION READ WRITE ISOLATION LEVEL READ UNCOMMITTED", "begin read-committed read-write"},
        {"END AND CHAIN", "commit chains"},
        {"ABORT", "rollback"},
        {"PREPARE TRANSACTION 'x'", "commit"},
        {"COMMIT PREPARED 'x'", "other"},
        {"SAVEPOINT \"s1_X\"", "savepoint s1_X"},
        {"RELEASE A", "release a"},
        {"ROLLBACK TO SAVEPOINT a", "rollback-to a"},
        {"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "set-transaction snapshot"},
        {"SET TRANSACTION SNAPSHOT '1-1'", "set-transaction"},
        {"SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY", "set-characteristics read-only"},
        {"SET LOCAL \"Lock_Timeout\" = '2s'", "set name(lock_timeout) to('2s') local(true)"},
        {"SET a.b TO -1, on, \"X\"", "set name(a.b) to(-1 on X) local(false)"},
        {"SET lock_timeout TO DEFAULT", "set name(lock_timeout) to() local(false)"},
        {"SET lock_timeout FROM CURRENT", "set name(lock_timeout) to() local(false) uncertain"},
        {"SET TIME ZONE 'UTC'", "set name(timezone) to('UTC') local(false)"},
        {"SET NAMES 'SJIS'", "set name(client_encoding) to('SJIS') local(false)"},
        {"SET SCHEMA 's'", "set name(search_path) to('s') local(false)"},
        {"SET ROLE NONE", "set name(role) to(none) local(false)"},
        {"SET SESSION AUTHORIZATION bob", "set name(session_authorization) to(bob) local(false)"},
        {"RESET ALL", "set name(all) to() local(false)"},
        {"DISCARD ALL", "discard-all"},
        {"DISCARD TEMP", "other ddl"},
        {"EXECUTE p(1, -2, 'a'::text, NULL, 1 + 1)", "execute p arguments(1 -2 'a' NULL ?)"},
        {"DEALLOCATE pdo_stmt_00000001", "deallocate pdo_stmt_00000001"},
        {"DEALLOCATE ALL", "deallocate"},
        {"FETCH FORWARD 2000 FROM c", "fetch c"},
        {"MOVE c", "other"},
        {"CLOSE ALL", "close"},
        {"COPY t (a) FROM STDIN", "copy-from copies-in | t inserts main"},
        {"COPY t FROM 'file'", "copy-from | t inserts main"},
        {"COPY t TO STDOUT", "other"},
        {"TRUNCATE a, ONLY s.b CASCADE", "truncate cascades | a deletes | s.b only deletes"},
        {"LOCK t IN SHARE MODE NOWAIT", "lock mode=5 | t nowait"},
        {"DO $$ BEGIN END $$", "do ddl"},
        {"CREATE TEMP TABLE t (a int)", "other ddl temporary"},
        {"CREATE UNIQUE INDEX CONCURRENTLY ON t (a)", "other ddl concurrent"},
        {"DROP INDEX CONCURRENTLY i", "other ddl concurrent"},
        {"REINDEX TABLE CONCURRENTLY t", "other concurrent"},
        {"ALTER TABLE t DETACH PARTITION p CONCURRENTLY", "other ddl concurrent"},
        {"REFRESH MATERIALIZED VIEW CONCURRENTLY v", "other"},
        {"GRANT ALL ON t TO bob", "other ddl"},
        {"VACUUM t", "other"},
        {"NOTIFY c, 'x'", "other"},
        {"ALTER nonsense", "unreadable ddl"},
        {"COPY t FROM STDIN nonsense (", "unreadable copies-in"},
        {"SELECT 'open", "unreadable"},
        {"/* nothing */ ;", "empty"},
    };
    sql_check_facts(cases, COUNT_OF(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrapped_statements_give_accesses),
        cmocka_unit_test(calls_give_settings_locks_and_functions),
        cmocka_unit_test(commands_are_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
