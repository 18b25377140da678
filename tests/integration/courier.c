#include "tests/integration/courier.h"

#include "base/hash.h"

#include <ctype.h>
#include <endian.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

enum { MOST_PARAMETERS = 16, BIGINT_OID = 20, BATCHES_IN_A_LIFE = 100 };

typedef struct {
    char sql[512];
    Values values;
} Request;

/* A request as it goes out. */
typedef struct {
    Buffer sql;
    char name[24];
    int count;
    char storage[MOST_PARAMETERS][24];
    const char *values[MOST_PARAMETERS];
    Oid types[MOST_PARAMETERS];
    int lengths[MOST_PARAMETERS];
    int formats[MOST_PARAMETERS];
} Parcel;

static bool is_simple(const Courier *courier)
{
    return courier->manner == MANNER_LITERALS || courier->manner == MANNER_QUOTED_LITERALS;
}

static bool is_binary(const Courier *courier)
{
    return courier->manner == MANNER_BINARY || courier->manner == MANNER_PREPARED_BINARY;
}

static void note_report(void *context, const PGresult *report)
{
    Courier *courier = context;
    for (const char *field = "SCMDHPWstcn"; *field; field++)
        if (PQresultErrorField(report, *field))
            buffer_printf(&courier->transcript, "  %c %s\n", *field, PQresultErrorField(report, *field));
}

static void hang_up(Courier *courier)
{
    PQclear(courier->last);
    PQfinish(courier->connection);
    courier->last = NULL;
    buffer_free(&courier->queue);
    buffer_free(&courier->prepared);
}

bool courier_connect(Courier *courier, int port, const char *database)
{
    char address[160];
    snprintf(address, sizeof address, "host=127.0.0.1 port=%d user=postgres dbname=%s gssencmode=disable", port,
             database);
    hang_up(courier);
    courier->connection = PQconnectdb(address);
    PQsetNoticeReceiver(courier->connection, note_report, courier);
    return PQstatus(courier->connection) == CONNECTION_OK;
}

void courier_close(Courier *courier)
{
    hang_up(courier);
    buffer_free(&courier->transcript);
    courier->connection = NULL;
}

void courier_add(Courier *courier, const char *sql, const Values *values)
{
    Request request = {.values = values ? *values : (Values){{0}}};
    snprintf(request.sql, sizeof request.sql, "%s", sql);
    BUFFER_PUSH(&courier->queue, request);
}

static void add_parameter(Parcel *parcel, long value, bool in_binary)
{
    int at = parcel->count++;
    uint64_t bytes = htobe64((uint64_t)value);
    if (in_binary)
        memcpy(parcel->storage[at], &bytes, sizeof bytes);
    else
        snprintf(parcel->storage[at], sizeof parcel->storage[at], "%ld", value);
    parcel->values[at] = parcel->storage[at];
    parcel->types[at] = in_binary ? BIGINT_OID : 0;
    parcel->lengths[at] = sizeof bytes;
    parcel->formats[at] = in_binary;
    buffer_printf(&parcel->sql, "$%d", parcel->count);
}

static void pack(const Courier *courier, const Request *request, Parcel *parcel)
{
    buffer_append_string(&parcel->sql, parcel->sql.length ? "; " : "");
    for (const char *at = request->sql; *at; at++) {
        if ((*at != '$' && *at != '#') || !islower((unsigned char)at[1])) {
            buffer_append_char(&parcel->sql, *at);
            continue;
        }
        long value = VALUE(request->values, at[1]);
        if (*at == '#' || courier->manner == MANNER_LITERALS)
            buffer_printf(&parcel->sql, "%ld", value);
        else if (courier->manner == MANNER_QUOTED_LITERALS)
            buffer_printf(&parcel->sql, "'%ld'", value);
        else
            add_parameter(parcel, value, is_binary(courier));
        at++;
    }
}

static void fail_with(Courier *courier, const char *sqlstate)
{
    if (!*courier->sqlstate)
        snprintf(courier->sqlstate, sizeof courier->sqlstate, "%s", sqlstate ? sqlstate : "closed");
}

static void note_cell(Buffer *transcript, const PGresult *result, int row, int column)
{
    const char *bytes = PQgetvalue(result, row, column);
    buffer_append_string(transcript, PQgetisnull(result, row, column) ? " (null)" : " ");
    for (int i = 0; i < PQgetlength(result, row, column); i++)
        buffer_printf(transcript, PQfformat(result, column) ? "%02x" : "%c", (unsigned char)bytes[i]);
}

static void note_result(Courier *courier, PGresult *result)
{
    Buffer *transcript = &courier->transcript;
    buffer_printf(transcript, "< %s %s", PQresStatus(PQresultStatus(result)), PQcmdStatus(result));
    for (int column = 0; column < PQnfields(result) && PQfname(result, column); column++)
        buffer_printf(transcript, " %s:%u", PQfname(result, column), PQftype(result, column));
    for (int row = 0; row < PQntuples(result); row++) {
        buffer_append_string(transcript, "\n ");
        for (int column = 0; column < PQnfields(result); column++)
            note_cell(transcript, result, row, column);
    }
    buffer_append_char(transcript, '\n');
    note_report(courier, result);
    if (PQresultStatus(result) == PGRES_FATAL_ERROR)
        fail_with(courier, PQresultErrorField(result, PG_DIAG_SQLSTATE));
}

static void note_copy(Courier *courier, ExecStatusType status)
{
    for (char *line; status == PGRES_COPY_OUT && PQgetCopyData(courier->connection, &line, 0) > 0; PQfreemem(line))
        buffer_printf(&courier->transcript, "  %s", line);
}

static bool is_readable(const Courier *courier, int milliseconds)
{
    return poll(&(struct pollfd){.fd = PQsocket(courier->connection), .events = POLLIN}, 1, milliseconds) != 0;
}

static PGresult *next_result(Courier *courier)
{
    while (PQisBusy(courier->connection)) {
        if (!is_readable(courier, PATIENCE_SECONDS * 1000)) {
            fail_with(courier, "silent");
            shutdown(PQsocket(courier->connection), SHUT_RDWR);
        }
        if (!PQconsumeInput(courier->connection))
            break;
    }
    return PQgetResult(courier->connection);
}

/* Reads the results of one request. */
static void collect(Courier *courier)
{
    for (PGresult *result; PQstatus(courier->connection) == CONNECTION_OK && (result = next_result(courier));) {
        note_result(courier, result);
        note_copy(courier, PQresultStatus(result));
        PQclear(courier->last);
        courier->last = result;
    }
    if (PQstatus(courier->connection) != CONNECTION_OK)
        fail_with(courier, NULL);
}

/* Ends the connection as the kernel does for a killed process: no Terminate, only a close or a reset. */
static void tempt_fate(Courier *courier)
{
    if (!courier->fate || !dice_one_in(courier->fate, BATCHES_IN_A_LIFE))
        return;
    is_readable(courier, dice_roll(courier->fate, 2));
    int descriptor = PQsocket(courier->connection);
    if (dice_one_in(courier->fate, 2))
        courier->vanishings += shutdown(descriptor, SHUT_RDWR) == 0;
    else
        courier->vanishings += connect(descriptor, &(struct sockaddr){AF_UNSPEC, {0}}, sizeof(struct sockaddr)) == 0;
}

static void prepare(Courier *courier, Parcel *parcel)
{
    uint64_t hash = hash_text(courier->manner, buffer_text(&parcel->sql));
    snprintf(parcel->name, sizeof parcel->name, "s%lx", (unsigned long)hash);
    FOR_EACH (known, BUFFER_ITEMS(&courier->prepared, uint64_t), BUFFER_COUNT(&courier->prepared, uint64_t))
        if (*known == hash)
            return;
    buffer_printf(&courier->transcript, "> prepare %s\n", buffer_string(&parcel->sql));
    PQsendPrepare(courier->connection, parcel->name, buffer_string(&parcel->sql), parcel->count, parcel->types);
    collect(courier);
    if (!*courier->sqlstate)
        BUFFER_PUSH(&courier->prepared, hash);
}

static void post(Courier *courier, Parcel *parcel, const Request *request)
{
    const char *sql = buffer_string(&parcel->sql);
    buffer_printf(&courier->transcript, "> %s", sql);
    for (const char *at = request->sql; !is_simple(courier) && (at = strchr(at, '$')); at++)
        if (islower((unsigned char)at[1]))
            buffer_printf(&courier->transcript, " [%ld]", VALUE(request->values, at[1]));
    buffer_append_char(&courier->transcript, '\n');
    if (is_simple(courier))
        PQsendQuery(courier->connection, sql);
    else if (*parcel->name)
        PQsendQueryPrepared(courier->connection, parcel->name, parcel->count, parcel->values, parcel->lengths,
                            parcel->formats, is_binary(courier));
    else
        PQsendQueryParams(courier->connection, sql, parcel->count, parcel->types, parcel->values, parcel->lengths,
                          parcel->formats, is_binary(courier));
}

static void exchange(Courier *courier, Parcel *parcels, const Request *requests, size_t count)
{
    bool is_pipeline = count > 1 && PQenterPipelineMode(courier->connection);
    for (size_t i = 0; i < count; i++)
        post(courier, &parcels[i], &requests[i]);
    if (is_pipeline)
        PQpipelineSync(courier->connection);
    tempt_fate(courier);
    for (size_t i = 0; i < count; i++)
        collect(courier);
    if (!is_pipeline)
        return;
    PGresult *end = next_result(courier);
    if (PQresultStatus(end) != PGRES_PIPELINE_SYNC) {
        /* The implicit commit failed. */
        note_result(courier, end);
        collect(courier);
        PQclear(next_result(courier));
    }
    PQclear(end);
    PQexitPipelineMode(courier->connection);
}

static void deliver_together(Courier *courier, const Request *requests, size_t count)
{
    size_t parcel_count = is_simple(courier) ? 1 : count;
    Parcel *parcels = alloc_zeroed(parcel_count * sizeof(Parcel));
    for (size_t i = 0; i < count; i++)
        pack(courier, &requests[i], &parcels[i % parcel_count]);
    FOR_EACH (parcel, parcels, parcel_count)
        if (!*courier->sqlstate && (courier->manner == MANNER_PREPARED || courier->manner == MANNER_PREPARED_BINARY))
            prepare(courier, parcel);
    if (!*courier->sqlstate)
        exchange(courier, parcels, requests, parcel_count);
    buffer_printf(&courier->transcript, "< status %d\n", (int)PQtransactionStatus(courier->connection));
    FOR_EACH (parcel, parcels, parcel_count)
        buffer_free(&parcel->sql);
    free(parcels);
}

bool courier_deliver(Courier *courier)
{
    size_t count = BUFFER_COUNT(&courier->queue, Request);
    size_t step = courier->is_bundling ? count : 1;
    *courier->sqlstate = '\0';
    buffer_printf(&courier->transcript, "-- manner %d%s\n", (int)courier->manner, step > 1 ? ", bundled" : "");
    for (size_t i = 0; i < count && !*courier->sqlstate; i += step)
        deliver_together(courier, BUFFER_ITEMS(&courier->queue, Request) + i, step);
    buffer_clear(&courier->queue);
    return !*courier->sqlstate;
}

long courier_number(const Courier *courier, int row, int column)
{
    const char *cell = PQgetvalue(courier->last, row, column);
    if (!PQfformat(courier->last, column))
        return atol(cell);
    uint64_t bytes;
    memcpy(&bytes, cell, sizeof bytes);
    return (long)be64toh(bytes);
}
