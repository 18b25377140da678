#include "tests/integration/client.h"

#include "base/hash.h"
#include "tests/integration/client_call.h"

#include <ctype.h>
#include <endian.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

enum { BATCHES_IN_A_LIFE = 100 };

static bool is_simple(const Client *client)
{
    return client->mode == CLIENT_LITERALS || client->mode == CLIENT_QUOTED_LITERALS;
}

static bool is_binary(const Client *client)
{
    return client->mode == CLIENT_BINARY || client->mode == CLIENT_PREPARED_BINARY;
}

static bool prepares(const Client *client)
{
    return client->mode == CLIENT_PREPARED || client->mode == CLIENT_PREPARED_BINARY;
}

static void note_report(void *context, const PGresult *report)
{
    Client *client = context;
    for (const char *field = "SCMDHPWstcn"; *field; field++)
        if (PQresultErrorField(report, *field))
            buffer_printf(&client->transcript, "  %c %s\n", *field, PQresultErrorField(report, *field));
}

static void hang_up(Client *client)
{
    PQclear(client->last);
    PQfinish(client->connection);
    client->last = NULL;
    client->is_busy = false;
    buffer_free(&client->batch);
    buffer_free(&client->prepared);
}

bool client_connect(Client *client, int port, const char *keywords)
{
    Buffer address = {0};
    buffer_printf(&address, "host=127.0.0.1 port=%d user=postgres dbname=postgres gssencmode=disable %s", port,
                  keywords ? keywords : "");
    hang_up(client);
    client->connection = PQconnectdb(buffer_string(&address));
    buffer_free(&address);
    PQsetNoticeReceiver(client->connection, note_report, client);
    return PQstatus(client->connection) == CONNECTION_OK;
}

void client_close(Client *client)
{
    hang_up(client);
    buffer_free(&client->transcript);
    client->connection = NULL;
}

void client_add(Client *client, const char *sql)
{
    buffer_append(&client->batch, sql, strlen(sql) + 1);
}

void client_add_template(Client *client, const char *sql, const Values *values)
{
    for (const char *at = sql; *at; at++) {
        if ((*at == '$' || *at == '#') && islower((unsigned char)at[1])) {
            buffer_printf(&client->batch, *at == '$' ? "{%ld}" : "%ld", VALUE(*values, at[1]));
            at++;
        } else {
            buffer_append_char(&client->batch, *at);
        }
    }
    buffer_append_char(&client->batch, '\0');
}

static void fail_with(Client *client, const char *sqlstate)
{
    if (!*client->sqlstate)
        snprintf(client->sqlstate, sizeof client->sqlstate, "%s", sqlstate ? sqlstate : "closed");
}

static void note_cell(Buffer *transcript, const PGresult *result, int row, int column)
{
    const char *bytes = PQgetvalue(result, row, column);
    buffer_append_string(transcript, PQgetisnull(result, row, column) ? " (null)" : " ");
    for (int i = 0; i < PQgetlength(result, row, column); i++)
        buffer_printf(transcript, PQfformat(result, column) ? "%02x" : "%c", (unsigned char)bytes[i]);
}

static void note_result(Client *client, PGresult *result)
{
    Buffer *transcript = &client->transcript;
    buffer_printf(transcript, "< %s %s", PQresStatus(PQresultStatus(result)), PQcmdStatus(result));
    for (int column = 0; column < PQnfields(result) && PQfname(result, column); column++)
        buffer_printf(transcript, " %s:%u", PQfname(result, column), PQftype(result, column));
    for (int row = 0; row < PQntuples(result); row++) {
        buffer_append_string(transcript, "\n ");
        for (int column = 0; column < PQnfields(result); column++)
            note_cell(transcript, result, row, column);
    }
    buffer_append_char(transcript, '\n');
    note_report(client, result);
}

static void take_result(Client *client, PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);
    note_result(client, result);
    if (status == PGRES_FATAL_ERROR)
        fail_with(client, PQresultErrorField(result, PG_DIAG_SQLSTATE));
    for (char *line; status == PGRES_COPY_OUT && PQgetCopyData(client->connection, &line, 0) > 0; PQfreemem(line))
        buffer_printf(&client->transcript, "  %s", line);
    PQclear(client->last);
    client->last = result;
}

static void take_what_has_come(Client *client)
{
    PGconn *connection = client->connection;
    while (client->is_busy && PQstatus(connection) == CONNECTION_OK && !PQisBusy(connection)) {
        PGresult *result = PQgetResult(connection);
        if (!result) {
            client->is_busy = PQpipelineStatus(connection) != PQ_PIPELINE_OFF;
        } else if (PQresultStatus(result) == PGRES_PIPELINE_SYNC) {
            client->is_busy = !PQexitPipelineMode(connection);
            PQclear(result);
        } else {
            take_result(client, result);
        }
    }
    if (PQstatus(connection) != CONNECTION_OK) {
        fail_with(client, NULL);
        client->is_busy = false;
    }
}

static bool is_readable(const Client *client, int milliseconds)
{
    return poll(&(struct pollfd){.fd = PQsocket(client->connection), .events = POLLIN}, 1, milliseconds) != 0;
}

bool client_poll(Client *client, int milliseconds)
{
    take_what_has_come(client);
    while (client->is_busy && is_readable(client, milliseconds)) {
        PQconsumeInput(client->connection);
        take_what_has_come(client);
    }
    return !client->is_busy;
}

static void await_answers(Client *client)
{
    while (!client_poll(client, PATIENCE_SECONDS * 1000)) {
        fail_with(client, "silent");
        shutdown(PQsocket(client->connection), SHUT_RDWR);
    }
}

/* Ends the connection as the kernel does for a killed process: no Terminate, only a close or a reset. */
static void tempt_fate(Client *client)
{
    if (!client->fate || !dice_one_in(client->fate, BATCHES_IN_A_LIFE))
        return;
    is_readable(client, dice_roll(client->fate, 2));
    int descriptor = PQsocket(client->connection);
    if (dice_one_in(client->fate, 2))
        client->vanishings += shutdown(descriptor, SHUT_RDWR) == 0;
    else
        client->vanishings += connect(descriptor, &(struct sockaddr){AF_UNSPEC, {0}}, sizeof(struct sockaddr)) == 0;
}

static void prepare_once(Client *client, ClientCall *call)
{
    uint64_t hash = hash_text(client->mode, buffer_text(&call->sql));
    snprintf(call->name, sizeof call->name, "s%lx", (unsigned long)hash);
    FOR_EACH (known, BUFFER_ITEMS(&client->prepared, uint64_t), BUFFER_COUNT(&client->prepared, uint64_t))
        if (*known == hash)
            return;
    buffer_printf(&client->transcript, "> prepare %s\n", buffer_string(&call->sql));
    PQsendPrepare(client->connection, call->name, buffer_string(&call->sql), call->count, call->types);
    client->is_busy = true;
    await_answers(client);
    if (!*client->sqlstate)
        BUFFER_PUSH(&client->prepared, hash);
}

static void make_ready(Client *client, ClientCall *call)
{
    bool asks_for_types = client->mode == CLIENT_PREPARED_BINARY && client->converter;
    if (is_binary(client) && !asks_for_types)
        client_call_use_bigints(call);
    if (prepares(client) && !*client->sqlstate)
        prepare_once(client, call);
    if (asks_for_types && call->count && !*client->sqlstate) {
        PGresult *description = PQdescribePrepared(client->connection, call->name);
        client_call_use_types(call, description, client->converter);
        PQclear(description);
    }
}

static void send_call(Client *client, ClientCall *call)
{
    const char *sql = buffer_string(&call->sql);
    buffer_printf(&client->transcript, "> %s", sql);
    FOR_EACH (text, call->texts, call->count)
        buffer_printf(&client->transcript, " [%s]", *text);
    buffer_append_char(&client->transcript, '\n');
    if (is_simple(client))
        PQsendQuery(client->connection, sql);
    else if (*call->name)
        PQsendQueryPrepared(client->connection, call->name, call->count, call->values, call->lengths, call->formats,
                            is_binary(client));
    else
        PQsendQueryParams(client->connection, sql, call->count, call->types, call->values, call->lengths, call->formats,
                          is_binary(client));
}

static const char *next_statement(const char *statement)
{
    return statement + strlen(statement) + 1;
}

/* Sends the statements of the batch from `first` up to `end` in one packet, unless one cannot be prepared. */
static void send_together(Client *client, const char *first, const char *end)
{
    Buffer calls = {0};
    for (const char *sql = first; sql < end; sql = next_statement(sql)) {
        if (sql == first || !is_simple(client))
            BUFFER_PUSH(&calls, (ClientCall){0});
        client_call_append(BUFFER_ITEMS(&calls, ClientCall) + BUFFER_COUNT(&calls, ClientCall) - 1, sql, client->mode);
    }
    size_t count = BUFFER_COUNT(&calls, ClientCall);
    FOR_EACH (call, BUFFER_ITEMS(&calls, ClientCall), count)
        make_ready(client, call);
    if (!*client->sqlstate) {
        bool is_pipeline = count > 1 && PQenterPipelineMode(client->connection);
        FOR_EACH (call, BUFFER_ITEMS(&calls, ClientCall), count)
            send_call(client, call);
        if (is_pipeline)
            PQpipelineSync(client->connection);
        client->is_busy = true;
        tempt_fate(client);
    }
    FOR_EACH (call, BUFFER_ITEMS(&calls, ClientCall), count)
        client_call_free(call);
    buffer_free(&calls);
}

void client_send(Client *client)
{
    *client->sqlstate = '\0';
    send_together(client, client->batch.data, client->batch.data + client->batch.length);
    buffer_clear(&client->batch);
}

bool client_run(Client *client)
{
    *client->sqlstate = '\0';
    buffer_printf(&client->transcript, "-- mode %d%s\n", (int)client->mode, client->is_bundling ? ", bundled" : "");
    for (size_t start = 0; start < client->batch.length && !*client->sqlstate;) {
        const char *first = client->batch.data + start;
        size_t length = client->is_bundling ? client->batch.length : strlen(first) + 1;
        send_together(client, first, first + length);
        await_answers(client);
        buffer_printf(&client->transcript, "< status %d\n", (int)PQtransactionStatus(client->connection));
        start += length;
    }
    buffer_clear(&client->batch);
    return !*client->sqlstate;
}

static Text cell_as_text(const Client *client, int row, int column)
{
    const PGresult *result = client->last;
    Text value = {PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column)};
    if (PQgetisnull(result, row, column))
        return text_of("null");
    if (PQfformat(result, column) == CALL_BINARY)
        return client_call_convert(client->converter, PQftype(result, column), value, CALL_BINARY);
    return value;
}

const char *client_answer(const Client *client)
{
    if (*client->sqlstate)
        return formatted(islower((unsigned char)*client->sqlstate) ? "%s" : "error %s", client->sqlstate);
    if (PQntuples(client->last) == 0)
        return kept(text_of(PQcmdStatus(client->last)));
    Buffer words = {0};
    for (int row = 0; row < PQntuples(client->last); row++) {
        buffer_append_string(&words, row ? "; " : "");
        for (int column = 0; column < PQnfields(client->last); column++) {
            buffer_append_string(&words, column ? "," : "");
            buffer_append_text(&words, cell_as_text(client, row, column));
        }
    }
    const char *answer = kept(buffer_text(&words));
    buffer_free(&words);
    return answer;
}

long client_number(const Client *client, int row, int column)
{
    const char *cell = PQgetvalue(client->last, row, column);
    if (PQfformat(client->last, column) == CALL_TEXT)
        return atol(cell);
    uint64_t bytes;
    memcpy(&bytes, cell, sizeof bytes);
    return (long)be64toh(bytes);
}
