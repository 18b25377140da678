#include "tests/integration/dialogue.h"

const char DIALOGUE_SCHEMA[] =
    "DROP SCHEMA IF EXISTS public, other CASCADE; CREATE SCHEMA public; CREATE SCHEMA other;"
    "SELECT lo_unlink(oid) FROM pg_largeobject_metadata;"
    "CREATE TABLE account (id int PRIMARY KEY, balance int); INSERT INTO account VALUES (1, 10), (2, 20), (3, 30);"
    "CREATE TABLE note (id int UNIQUE DEFERRABLE INITIALLY DEFERRED, body text);"
    "CREATE TABLE other.note (id int, body text); CREATE VIEW counted AS SELECT count(*) FROM note;"
    "CREATE FUNCTION chatty(n int) RETURNS int LANGUAGE plpgsql AS "
    "$$BEGIN RAISE NOTICE 'saw %', n; PERFORM pg_notify('news', n::text); RETURN n; END$$";

const char DIALOGUE_RULES[] = "strategy: pessimistic\n"
                              "tables: {account: {guard: [balance]}}\n"
                              "lock_order: {tables: [account, note]}\n";

#define READ "SELECT balance FROM account WHERE id = 1"
#define READ_ANY "SELECT balance FROM account WHERE id = $1"
#define RUN(sql) "P - " sql "\nB - -\nE -\n"
#define ASK(sql) "Q " sql "\n<Z\n"
#define BEGIN ASK("BEGIN")
#define COMMIT ASK("COMMIT")
#define SYNC "S\n<Z\n"
#define NOTE(id) "INSERT INTO note VALUES (" #id ", 'x')"
/* What follows it cannot be judged before it is answered. */
#define GAP "CREATE TABLE fresh (n int); INSERT INTO fresh VALUES (1); "

// clang-format off
const Dialogue DIALOGUES[] = {
    {"a read and its overwrite, in both protocols",
     BEGIN ASK(READ) ASK("UPDATE account SET balance = 9 WHERE id = 1") "P r " READ_ANY "\nD S r\n" SYNC
     "B - r 2\nD P -\nE -\n" SYNC "P - UPDATE account SET balance = $1 WHERE id = $2\nB - - 19 2\nE -\n" SYNC COMMIT},
    {"COPY in by Query", "Q COPY note FROM STDIN\n<G\nd 1\ta\nH\nS\nd 2\tb\nc\n<Z\n"},
    {"COPY in by Query, with its data sent ahead", "Q COPY note FROM STDIN\nd 1\ta\nc\nQ " READ "\n<ZZ\n"},
    {"COPY in by Query, with a bad row", "Q COPY note FROM STDIN\n<G\nd x\ta\n<Z\nd 2\tb\nc\n"},
    {"COPY in that the client fails", "Q COPY note FROM STDIN\n<G\nd 1\ta\nf\n<Z\n"},
    {"two COPYs in one Query",
     "Q COPY note FROM STDIN; " READ "; COPY other.note FROM STDIN\n<G\nd 1\ta\nc\n<G\nd 2\tb\nc\n<Z\n"},
    {"COPY in by Execute", RUN("COPY note FROM STDIN") "S\n<G\nd 1\ta\nS\nc\n" SYNC},
    {"COPY in by Execute, all in one packet", RUN("COPY note FROM STDIN") "S\nd 1\ta\nc\n" RUN(READ) SYNC},
    {"COPY in by Execute, with a bad row", RUN("COPY note FROM STDIN") "S\n<G\nd x\ta\n<E\nd 2\tb\nc\n" SYNC},
    {"COPY in by Execute, which never starts", RUN("COPY missing FROM STDIN") SYNC "d 1\ta\nc\n" SYNC},
    {"COPY into a view", "Q COPY counted FROM STDIN\n<Z\nd 1\nc\n" RUN("COPY counted FROM STDIN") "H\n<E\nc\n" SYNC},
    {"COPY out", ASK("COPY account TO STDOUT") RUN("COPY (" READ ") TO STDOUT") SYNC
                 ASK("COPY (SELECT 1 / (3 - id) FROM account) TO STDOUT")},
    {"Flush with no Sync", "P - " READ_ANY "\nH\n<1\nB - - 1\nH\n<2\nD P -\nH\n<T\nE -\nH\n<C\n" RUN(NOTE(1)) "H\n<C\n" SYNC},
    {"named portals and row limits",
     BEGIN "P r SELECT balance FROM account WHERE id IN (1, 2, 3) ORDER BY id\nB a r\nB b r\nE a 1\nE b 2\n" SYNC
     RUN(READ) "E a 1\nE b 2\nE a 0\nE a 0\nC P b\nE b 0\n" SYNC ASK("ROLLBACK") "E a 0\n" SYNC},
    {"a portal bound twice", BEGIN "P r " READ_ANY "\nB a r 1\nB a r 2\nE a\n" SYNC ASK("ROLLBACK")},
    {"cursors",
     BEGIN ASK("DECLARE c CURSOR WITH HOLD FOR SELECT id, balance FROM account ORDER BY id") ASK("FETCH 1 c")
     "D P c\nE c 1\n" SYNC COMMIT RUN("FETCH ALL c") SYNC ASK("CLOSE ALL; FETCH c") ASK("DECLARE d CURSOR FOR " READ)},
    {"a pipeline with an error in each place",
     RUN("SELEC") RUN(NOTE(1)) "S\n" RUN(NOTE(2)) "P - " READ_ANY "\nB - - x\nE -\nS\n" RUN(NOTE(3)) RUN("SELECT 1 / (random() * 0)::int")
     RUN(NOTE(4)) "S\n" RUN(NOTE(5)) RUN(NOTE(5)) "S\nD S none\n" RUN(READ) "S\nS\n" RUN(READ) RUN(NOTE(6)) "S\n<ZZZZZZZ\n"},
    {"a pipeline whose error skips COMMIT",
     RUN("BEGIN") RUN(READ) RUN("SELECT 1 / 0") RUN("COMMIT") "S\n" RUN(READ) "S\n" RUN("ROLLBACK") RUN(NOTE(1)) "S\n<ZZZ\n"},
    {"a pipeline with savepoints",
     RUN("BEGIN") RUN("SAVEPOINT s") RUN(READ) RUN("SELECT 1 / 0") "S\n" RUN("ROLLBACK TO s") RUN(READ)
     RUN("UPDATE account SET balance = 5 WHERE id = 1") RUN("COMMIT") "S\n<ZZ\n"},
    {"a Query after unsynced messages", "P a " READ "\n" ASK(NOTE(1)) RUN("BEGIN") RUN(NOTE(2)) ASK(READ) COMMIT},
    {"a Query after an unsynced Execute", RUN("SELECT 1") ASK(NOTE(1)) SYNC},
    {"a Query after a Bind that is never executed", "P a " READ_ANY "\nB - a 1\n" ASK(NOTE(1)) ASK("ROLLBACK") ASK(READ)},
    {"a Query after an unsynced error", RUN("SELEC") "Q " NOTE(1) "\n" SYNC},
    {"large objects by FunctionCall",
     BEGIN "F 715 7777\n<Z\nF 952 7777 393216\n<Z\n" ASK(READ) "F 953 0\nF 953 5\n<ZZ\n" ASK(READ) ASK("ROLLBACK")},
    {"notices and notifications",
     ASK("LISTEN news") BEGIN ASK("SELECT chatty(1); " READ "; SELECT chatty(2)") RUN("SELECT chatty(3)")
     RUN("SELECT balance FROM account WHERE id = 2") RUN("COMMIT") SYNC},
    {"empty queries", "Q\n<Z\n" ASK(";;") ASK("/* nothing */") RUN("") "D P -\n" SYNC BEGIN ASK(";; " READ ";; -- end") COMMIT},
    {"error positions behind a prelude",
     BEGIN ASK("SELECT 'éé€'; " READ "; SELECT 'ü', nothing") ASK("ROLLBACK")
     BEGIN ASK("SELECT balance, nothing FROM account WHERE id = 1") ASK("ROLLBACK") ASK("BEGIN; " READ "; SELECT 'é' FROM FROM")},
    {"error positions in a later piece", ASK("SELECT 'éé€'; " GAP READ "; SELECT 'ü', nothing")},
    {"backslash escapes",
     ASK("SET standard_conforming_strings = off; SET escape_string_warning = off") BEGIN
     ASK("SELECT 'a\\'; b'; " READ "; SELECT '\\\\'") COMMIT},
    {"backslash escapes switched on within a Query",
     ASK("SET standard_conforming_strings = off; " GAP "INSERT INTO note VALUES (1, 'a\\nb\\')")
     ASK("SHOW standard_conforming_strings")},
    {"backslash escapes switched on in a pipeline",
     RUN("SET standard_conforming_strings = off") "S\n" RUN("INSERT INTO note VALUES (1, 'a\\'b')") "S\n<ZZ\n"},
    {"LATIN1", ASK("SET client_encoding = LATIN1") BEGIN ASK("SELECT '\xe9\xe9'; " READ "; SELECT nothing") ASK("ROLLBACK")},
    {"SJIS", ASK("SET client_encoding = SJIS") BEGIN ASK("SELECT E'\x95\\'; " READ "; SELECT nothing") ASK("ROLLBACK")},
    {"an encoding that changes within a Query",
     ASK("SET client_encoding = LATIN1; " GAP "INSERT INTO note VALUES (1, 'é')") ASK("SHOW client_encoding")},
    {"a search path set within a Query", ASK("SET search_path = other; " NOTE(1) "; RESET search_path; " NOTE(2))},
    {"an error in the first piece", ASK(NOTE(1) "; SELECT 1 / 0; " GAP NOTE(2))},
    {"an error in a middle piece", ASK(NOTE(1) "; " GAP "SELECT 1 / 0; SET search_path = other; " NOTE(2))},
    {"an error in the last piece", ASK(NOTE(1) "; " GAP NOTE(2) "; SELECT 1 / 0")},
    {"a deferred constraint across pieces", ASK(NOTE(1) "; " GAP NOTE(1))},
    {"BEGIN in a later piece", ASK(NOTE(1) "; " GAP "BEGIN; " NOTE(2)) ASK("ROLLBACK")},
    {"an error after BEGIN in a later piece", ASK(GAP "BEGIN; SELECT 1 / 0") ASK("ROLLBACK")},
    {"COMMIT between pieces", ASK("BEGIN; " NOTE(1) "; " GAP "COMMIT; " NOTE(2) "; SET search_path = other; " NOTE(3) "; SELECT 1 / 0")},
    {"COMMIT and ROLLBACK outside BEGIN in later pieces",
     ASK(NOTE(1) "; " GAP "COMMIT; SET search_path = other; " NOTE(2) "; ROLLBACK")},
    {"a savepoint outside BEGIN in a later piece", ASK(NOTE(1) "; " GAP "SAVEPOINT s; " NOTE(2))},
    {"AND CHAIN outside BEGIN in a later piece", ASK(NOTE(1) "; " GAP "COMMIT AND CHAIN; " NOTE(2))},
    {"pieces behind another Query's error", ASK("SELECT 1") "Q SELECT 1 / 0\nQ " GAP NOTE(1) "\n<ZZ\n"},
    {"duplicate and failed Parses",
     "P a " NOTE(1) "\nS\nP a " READ "\nS\nB - a\nE -\nS\nP b SELEC\nS\nB - b\nS\nP b " READ "\nB - b\nE -\nS\n<ZZZZZZ\n"},
    {"DEALLOCATE and DISCARD",
     "P a " READ "\n" SYNC ASK("EXECUTE a; DEALLOCATE a; PREPARE a AS " NOTE(1)) "B - a\nE -\n" SYNC
     RUN("DISCARD ALL") "S\nB - a\nS\nP a " READ "\nC S a\nP a " NOTE(2) "\nB - a\nE -\nS\n<ZZZ\n" ASK("DEALLOCATE ALL; EXECUTE a")},
    {"a statement and a portal named lockgate",
     BEGIN "P lockgate " READ_ANY "\nB lockgate lockgate 1\nB - lockgate 2\nE -\nE lockgate\n" SYNC COMMIT},
    {"commands that must run alone", RUN("VACUUM note") SYNC ASK("CREATE INDEX CONCURRENTLY ON note (body)") ASK("DISCARD ALL")},
};
// clang-format on

const size_t DIALOGUE_COUNT = COUNT_OF(DIALOGUES);
