/* libpq for tests. The answer to a request is put into words, after its last statement:
 *
 *     rows            "1,10; 2,null"
 *     no rows         the command tag: "UPDATE 1", "SELECT 0"
 *     an error        "error 40001"
 *     a dead server   "closed"
 *
 * The caller owns each connection, and ends it with PQfinish(). */
#ifndef LOCKGATE_TESTS_DB_H
#define LOCKGATE_TESTS_DB_H

#include "tests/support/basics.h"

#include <libpq-fe.h>

/* As postgres, to the database postgres on 127.0.0.1. Notices are dropped. */
PGconn *db_connect(int port);
/* With more keywords, which win: "user=reader sslmode=require". */
PGconn *db_connect_with(int port, const char *keywords);
/* The same, but it may fail: see PQstatus(). */
PGconn *db_try_connect(int port, const char *keywords);

/* Sends a simple query and gives the answer, whatever it is. */
PRINTF_LIKE(2, 3) const char *db_ask(PGconn *connection, const char *format, ...);
/* The same in two steps, for a statement that waits. db_receive() also follows PQsendQueryParams() and its kin. */
PRINTF_LIKE(2, 3) void db_send(PGconn *connection, const char *format, ...);
const char *db_receive(PGconn *connection);
/* A PG_DIAG_* field of the error that this thread received last; "" if it is absent. */
const char *db_error_field(int field);
/* Returns once the statement of `waiter` is waiting for a lock. */
void db_wait_until_blocked(PGconn *observer, const PGconn *waiter);

/* Like db_ask(), but an error fails the test. */
#define db_run(connection, ...) db_run_at(__FILE__, __LINE__, (connection), formatted(__VA_ARGS__))
#define assert_answer(connection, sql, expected) db_expect_at(__FILE__, __LINE__, (connection), (sql), (expected))
#define assert_sqlstate(connection, sql, sqlstate) assert_answer(connection, sql, formatted("error %s", (sqlstate)))

const char *db_run_at(const char *file, int line, PGconn *connection, const char *sql);
void db_expect_at(const char *file, int line, PGconn *connection, const char *sql, const char *expected);

#endif
