#include "tests/support/db.h"

#include <poll.h>

/* By field code. */
static _Thread_local const char *error_fields[128];

static void drop_notice(void *context, const char *message)
{
    (void)context, (void)message;
}

PGconn *db_try_connect(int port, const char *keywords)
{
    PGconn *connection =
        PQconnectdb(formatted("host=127.0.0.1 port=%d user=postgres dbname=postgres gssencmode=disable "
                              "connect_timeout=%d %s",
                              port, PATIENCE_SECONDS, keywords ? keywords : ""));
    PQsetNoticeProcessor(connection, drop_notice, NULL);
    return connection;
}

PGconn *db_connect_with(int port, const char *keywords)
{
    PGconn *connection = db_try_connect(port, keywords);
    if (PQstatus(connection) != CONNECTION_OK)
        FAIL("cannot connect: %s", PQerrorMessage(connection));
    return connection;
}

PGconn *db_connect(int port)
{
    return db_connect_with(port, NULL);
}

void db_send(PGconn *connection, const char *format, ...)
{
    DECLARE_FORMATTED(sql, format);
    if (!PQsendQuery(connection, sql) && PQstatus(connection) == CONNECTION_OK)
        FAIL("cannot send %s: %s", sql, PQerrorMessage(connection));
}

static PGresult *next_result(PGconn *connection)
{
    while (PQisBusy(connection)) {
        if (poll(&(struct pollfd){.fd = PQsocket(connection), .events = POLLIN}, 1, PATIENCE_SECONDS * 1000) == 0)
            FAIL("waited in vain for an answer");
        if (!PQconsumeInput(connection))
            break;
    }
    return PQgetResult(connection);
}

static const char *word_result(PGresult *result)
{
    if (PQntuples(result) == 0)
        return kept(text_of(PQcmdStatus(result)));
    Buffer words = {0};
    for (int row = 0; row < PQntuples(result); row++) {
        buffer_append_string(&words, row ? "; " : "");
        for (int column = 0; column < PQnfields(result); column++)
            buffer_printf(&words, "%s%s", column ? "," : "",
                          PQgetisnull(result, row, column) ? "null" : PQgetvalue(result, row, column));
    }
    const char *answer = kept(buffer_text(&words));
    buffer_free(&words);
    return answer;
}

static const char *word_error(const PGresult *result)
{
    for (int field = 'A'; field <= 'z'; field++)
        error_fields[field] = kept(text_of(PQresultErrorField(result, field)));
    return *error_fields[PG_DIAG_SQLSTATE] ? formatted("error %s", error_fields[PG_DIAG_SQLSTATE]) : "closed";
}

const char *db_receive(PGconn *connection)
{
    const char *answer = "closed";
    bool has_failed = false;
    for (PGresult *result; (result = next_result(connection)); PQclear(result)) {
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH) {
            PQclear(result);
            return "copying";
        }
        if (has_failed)
            continue;
        has_failed = status == PGRES_FATAL_ERROR;
        answer = has_failed ? word_error(result) : word_result(result);
    }
    return answer;
}

const char *db_ask(PGconn *connection, const char *format, ...)
{
    DECLARE_FORMATTED(sql, format);
    db_send(connection, "%s", sql);
    return db_receive(connection);
}

const char *db_error_field(int field)
{
    return error_fields[field] ? error_fields[field] : "";
}

void db_wait_until_blocked(PGconn *observer, const PGconn *waiter)
{
    const char *sql = formatted("SELECT pg_blocking_pids(%d) <> '{}'", PQbackendPID(waiter));
    WAIT_UNTIL(strcmp(db_run(observer, "%s", sql), "t") == 0);
}

const char *db_run_at(const char *file, int line, PGconn *connection, const char *sql)
{
    const char *answer = db_ask(connection, "%s", sql);
    if (*PQerrorMessage(connection))
        fail_at(file, line, "%s\n  gave: %s\n%s", sql, answer, PQerrorMessage(connection));
    return answer;
}

void db_expect_at(const char *file, int line, PGconn *connection, const char *sql, const char *expected)
{
    const char *answer = db_ask(connection, "%s", sql);
    if (strcmp(answer, expected) != 0)
        fail_at(file, line, "%s\n  expected: %s\n  gave:     %s\n%s", sql, expected, answer,
                PQerrorMessage(connection));
}
