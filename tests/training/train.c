/* Ordinary traffic, in each protocol, through a session and the mock server. The build counts which way each branch
 * goes, so that the compiler can lay the common path out in a straight line. It changes speed, and nothing else. */
#include "tests/unit/mock_server.h"

#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 1500, LONGEST_REQUEST = 6, PIPELINE_LENGTH = 12, MICROSECONDS_PER_STATEMENT = 200 };

#define COLUMNS(table) \
    "\"" table "\".\"id\" AS \"" table "_id\", \"" table "\".\"n\" AS \"" table "_n\", \"" table \
    "\".\"version\" AS \"" table "_version\""
#define WIDE COLUMNS("w") ", " COLUMNS("w") ", " COLUMNS("w") ", " COLUMNS("w") ", " COLUMNS("w") ", " COLUMNS("w")
#define TAGS " /*controller='orders',traceparent='00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01'*/"

/* $1 stands for a key and $2 for an amount. The table t is guarded, u has a version too, v is append-only, and w has no
 * rule. */
static const char *const REQUESTS[][LONGEST_REQUEST] = {
    {"SELECT n FROM t WHERE id = $1;"},
    {"SELECT * FROM w WHERE id = $1"},
    {"SELECT id, n FROM u WHERE id = $1 AND version > $2 LIMIT 1"},
    {"SELECT n FROM t WHERE t.id = $1" TAGS},
    {"SELECT * FROM w WHERE n < $2 AND version <> '7' ORDER BY id LIMIT 20"},
    {"SELECT id, n FROM t WHERE id IN ($1, 5, 8, 13, 21)"},
    {"SELECT * FROM t WHERE (\"t\".\"id\" = $1 AND EXISTS (SELECT " WIDE " FROM \"w\" WHERE \"w\".\"n\" > -$2))"},
    {"BEGIN", "SELECT n FROM t WHERE id = $1", "UPDATE t SET n = $2 WHERE id = $1", "COMMIT"},
    {"BEGIN", "SELECT * FROM u WHERE id = $1 FOR UPDATE", "UPDATE u SET n = $2, version = version + 1 WHERE id = $1",
     "COMMIT"},
    {"BEGIN;", "UPDATE t SET n = n + $2 WHERE id = $1;", "SELECT n FROM t WHERE id = $1;",
     "UPDATE w SET n = n - $2 WHERE id = $1;", "INSERT INTO v (n, version) VALUES ($2, $1);", "COMMIT;"},
    {"BEGIN", "UPDATE t SET n = n - $2 WHERE id = $1",
     "UPDATE u SET n = n + $2, version = version + 1 WHERE id = $1 RETURNING *", "COMMIT"},
    {"SELECT * FROM w WHERE w.id = $1" TAGS, "UPDATE w SET n = $2 WHERE id = $1" TAGS},
    {"INSERT INTO w (id, n, version) VALUES ($1, $2, 1) RETURNING *"},
    {"BEGIN", "DELETE FROM w WHERE id = $1", "ROLLBACK"},
};

typedef enum { PROTOCOL_SIMPLE, PROTOCOL_EXTENDED, PROTOCOL_PREPARED, PROTOCOL_COUNT } Protocol;

typedef struct {
    Rig rig;
    MockServer server;
    Buffer out;
    char values[2][12];
    const char *prepared[MOCK_NAMES];
} Client;

static void put_query(Client *client, const char *sql)
{
    size_t begun = wire_begin(&client->out, 'Q');
    for (; *sql; sql++) {
        if (*sql == '$')
            buffer_append_string(&client->out, client->values[*++sql == '2']);
        else
            buffer_append_char(&client->out, *sql);
    }
    buffer_append_char(&client->out, '\0');
    wire_end(&client->out, begun);
}

static void put_parse(Buffer *out, Text name, const char *sql)
{
    size_t begun = wire_begin(out, 'P');
    wire_put_string(out, name);
    wire_put_string(out, text_of(sql));
    wire_put_u16(out, 0);
    wire_end(out, begun);
}

static void put_execution(Client *client, Text name)
{
    Buffer *out = &client->out;
    size_t begun = wire_begin(out, 'B');
    wire_put_string(out, (Text){0});
    wire_put_string(out, name);
    wire_put_u16(out, 0);
    wire_put_u16(out, COUNT_OF(client->values));
    FOR_EACH (value, client->values, COUNT_OF(client->values))
        wire_put_value(out, text_of(*value));
    wire_put_u16(out, 0);
    wire_end(out, begun);
    wire_put_message(out, 'D', (Text){"P", 2});
    wire_put_message(out, 'E', (Text){"\0\0\0\0", 5});
}

static void put_prepared(Client *client, const char *sql)
{
    char letter = 'A';
    while (client->prepared[(int)letter] && client->prepared[(int)letter] != sql)
        letter++;
    if (!client->prepared[(int)letter])
        put_parse(&client->out, (Text){&letter, 1}, sql);
    client->prepared[(int)letter] = sql;
    put_execution(client, (Text){&letter, 1});
}

static void put_statement(Client *client, Protocol protocol, const char *sql)
{
    if (protocol == PROTOCOL_SIMPLE) {
        put_query(client, sql);
    } else if (protocol == PROTOCOL_PREPARED) {
        put_prepared(client, sql);
    } else {
        put_parse(&client->out, (Text){0}, sql);
        put_execution(client, (Text){0});
    }
}

static void exchange(Client *client, Protocol protocol)
{
    Rig *rig = &client->rig;
    if (protocol != PROTOCOL_SIMPLE)
        wire_put_message(&client->out, 'S', (Text){0});
    rig->io.now += MICROSECONDS_PER_STATEMENT;
    rig_from_client(rig, buffer_text(&client->out), SIZE_MAX);
    while (mock_answer_at_once(&client->server))
        continue;
    client->out.length = rig->to_client.length = rig->to_server.length = client->server.read = 0;
}

static void choose_values(Client *client, unsigned turn)
{
    (void)snprintf(client->values[0], sizeof client->values[0], "%u", turn * 7919 % 100000 + 1);
    (void)snprintf(client->values[1], sizeof client->values[1], "%u", turn % 900 + 1);
}

static void play_round(Client *client, Protocol protocol, unsigned *turn)
{
    FOR_EACH (request, REQUESTS, COUNT_OF(REQUESTS)) {
        choose_values(client, ++*turn);
        for (size_t i = 0; i < LONGEST_REQUEST && (*request)[i]; i++) {
            put_statement(client, protocol, (*request)[i]);
            exchange(client, protocol);
        }
    }
    for (size_t i = 0; protocol != PROTOCOL_SIMPLE && i < PIPELINE_LENGTH; i++) {
        choose_values(client, ++*turn);
        put_statement(client, protocol, REQUESTS[i % 2][0]);
    }
    exchange(client, protocol);
}

static bool is_repeat(FindingSink *sink, uint64_t key)
{
    return true;
}

static void record(FindingSink *sink, uint64_t key, const Finding *finding)
{
}

static bool is_failing(FindingSink *sink)
{
    return false;
}

int main(void)
{
    static FindingSink sink = {is_repeat, record, is_failing};
    bool has_gone_well = true;
    for (Protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        Client client = {.rig = rig_open_with_sink(mock_rules(0), &sink)};
        client.server = mock_start(&client.rig, (Text){0});
        for (unsigned round = 0, turn = 0; round < ROUNDS; round++)
            play_round(&client, protocol, &turn);
        has_gone_well &= !client.server.failures && !rig_is_over(&client.rig);
        buffer_free(&client.out);
        mock_free(&client.server);
        rig_close(&client.rig);
    }
    if (!has_gone_well)
        (void)fputs("A statement of the training run failed, so its counts are not of ordinary traffic.\n", stderr);
    return has_gone_well ? EXIT_SUCCESS : EXIT_FAILURE;
}
