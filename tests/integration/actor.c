#include "tests/integration/actor.h"

#include <poll.h>
#include <stdlib.h>

enum { MOST_VALUES = 32, MOST_STATEMENTS = 8, BINARY = 1, POLL_MILLISECONDS = 5 };

typedef struct {
    const char *sql, *name;
    const char *values[MOST_VALUES];
    int lengths[MOST_VALUES], formats[MOST_VALUES];
    int count;
} Call;

static Call read_call(Text text, bool has_parameters)
{
    Call call = {0};
    Buffer sql = {0};
    for (size_t at = 0; at < text.length; at++) {
        const char *here = text.data + at;
        bool is_marked = here[0] == '{' && (at == 0 || here[-1] != '\'');
        bool is_quoted = is_marked && here[1] == '\'';
        const char *end = is_marked ? strstr(here, is_quoted ? "'}" : "}") : NULL;
        if (!end) {
            buffer_append(&sql, here, 1);
            continue;
        }
        Text literal = {here + 1, (size_t)(end - here) - !is_quoted};
        at += literal.length + 1;
        if (!has_parameters) {
            buffer_append_text(&sql, literal);
            continue;
        }
        assert_true(call.count < MOST_VALUES);
        call.values[call.count++] = kept(is_quoted ? text_slice(literal, 1, literal.length - 1) : literal);
        buffer_printf(&sql, "$%d", call.count);
    }
    call.sql = kept(buffer_text(&sql));
    buffer_free(&sql);
    return call;
}

/* From text to binary, or back. */
static Text convert(const Actor *actor, Oid type, Text value, int format)
{
    int length = (int)value.length;
    PGresult *result = PQexecParams(actor->server, "SELECT $1", 1, &type, &value.data, &length, &format, !format);
    if (PQntuples(result) != 1)
        FAIL("cannot convert a value: %s", PQerrorMessage(actor->server));
    Text converted = {PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0)};
    converted.data = kept(converted);
    PQclear(result);
    return converted;
}

static const char *word_rows(const Actor *actor, const PGresult *result)
{
    const char *words = "";
    for (int row = 0; row < PQntuples(result); row++) {
        for (int column = 0; column < PQnfields(result); column++) {
            Text value = {PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column)};
            if (PQgetisnull(result, row, column))
                value = text_of("null");
            else if (PQfformat(result, column) == BINARY)
                value = convert(actor, PQftype(result, column), value, BINARY);
            words = formatted("%s%s%s", words, column ? "," : row ? "; " : "", value.data);
        }
    }
    return words;
}

static void take_result(Actor *actor, PGresult *result)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (strncmp(actor->answer, "error", strlen("error")) == 0)
        return;
    if (PQresultStatus(result) == PGRES_FATAL_ERROR)
        actor->answer = sqlstate ? formatted("error %s", sqlstate) : "closed";
    else
        actor->answer = PQntuples(result) ? word_rows(actor, result) : kept(text_of(PQcmdStatus(result)));
}

/* False if the server refuses the statement already. */
static bool prepare(Actor *actor, Call *call)
{
    size_t index = 0;
    while (index < actor->prepared_count && strcmp(actor->prepared[index], call->sql) != 0)
        index++;
    assert_true(index < MOST_PREPARED);
    call->name = formatted("s%zu", index);
    if (index == actor->prepared_count) {
        PGresult *result = PQprepare(actor->connection, call->name, call->sql, 0, NULL);
        take_result(actor, result);
        PQclear(result);
        if (*actor->answer)
            return false;
        actor->prepared[actor->prepared_count++] = call->sql;
    }
    PGresult *description = call->count ? PQdescribePrepared(actor->connection, call->name) : NULL;
    for (int i = 0; i < PQnparams(description); i++) {
        Text value = convert(actor, PQparamtype(description, i), text_of(call->values[i]), !BINARY);
        call->values[i] = value.data;
        call->lengths[i] = (int)value.length;
        call->formats[i] = BINARY;
    }
    PQclear(description);
    return true;
}

static void send_pipeline(Actor *actor, const Call *calls, size_t count)
{
    PGconn *connection = actor->connection;
    PQenterPipelineMode(connection);
    for (const Call *call = calls; call < calls + count; call++) {
        if (call->name)
            PQsendQueryPrepared(connection, call->name, call->count, call->values, call->lengths, call->formats,
                                BINARY);
        else
            PQsendQueryParams(connection, call->sql, call->count, NULL, call->values, NULL, NULL, !BINARY);
    }
    PQpipelineSync(connection);
}

void actor_send(Actor *actor, const char *statements)
{
    static const char JOINT[] = " ;; ";
    Call calls[MOST_STATEMENTS];
    size_t count = 0;
    const char *query = "";
    actor->answer = "";
    for (const char *start = statements, *end = NULL; start; start = end ? end + strlen(JOINT) : NULL) {
        end = strstr(start, JOINT);
        assert_true(count < MOST_STATEMENTS);
        Call *call = &calls[count++];
        *call =
            read_call(end ? (Text){start, (size_t)(end - start)} : text_of(start), actor->protocol != PROTOCOL_SIMPLE);
        query = formatted("%s%s%s", query, *query ? "; " : "", call->sql);
        if (actor->protocol == PROTOCOL_PREPARED && !prepare(actor, call))
            return;
    }
    actor->is_busy = true;
    if (actor->protocol == PROTOCOL_SIMPLE)
        db_send(actor->connection, "%s", query);
    else
        send_pipeline(actor, calls, count);
}

static void take_what_has_come(Actor *actor)
{
    PGconn *connection = actor->connection;
    PQconsumeInput(connection);
    while (actor->is_busy && !PQisBusy(connection)) {
        PGresult *result = PQgetResult(connection);
        if (!result)
            actor->is_busy = actor->protocol != PROTOCOL_SIMPLE && PQstatus(connection) == CONNECTION_OK;
        else if (PQresultStatus(result) == PGRES_PIPELINE_SYNC)
            actor->is_busy = !PQexitPipelineMode(connection);
        else
            take_result(actor, result);
        PQclear(result);
    }
}

const char *actor_answer(Actor *actor, bool notices_waits)
{
    for (double deadline = patience_deadline(); actor->is_busy;) {
        struct pollfd input = {.fd = PQsocket(actor->connection), .events = POLLIN};
        if (poll(&input, 1, POLL_MILLISECONDS) > 0 || input.fd < 0) {
            take_what_has_come(actor);
            continue;
        }
        int pid = PQbackendPID(actor->connection);
        if (notices_waits && strcmp(db_run(actor->server, "SELECT pg_blocking_pids(%d) <> '{}'", pid), "t") == 0)
            return "waits";
        patience_spend(__FILE__, __LINE__, deadline, "an answer");
    }
    return *actor->answer ? actor->answer : "closed";
}
