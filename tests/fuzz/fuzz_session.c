/* Well-formed conversations, with any order of statements, errors and timing: the session never loses track, and every
 * Query and Sync gets exactly one ReadyForQuery, the last of them with the server's status. */
#include "tests/support/raw.h"
#include "tests/unit/mock_server.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const STATEMENTS[] = {
    "BEGIN",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT s",
    "ROLLBACK TO s",
    "RELEASE s",
    "COMMIT AND CHAIN",
    "BEGIN ISOLATION LEVEL REPEATABLE READ",
    "BEGIN READ ONLY",
    "SELECT n FROM t WHERE id = 1",
    "SELECT n FROM t WHERE id = $1",
    "SELECT * FROM t",
    "SELECT * FROM u WHERE id = 2",
    "SELECT id, n FROM t WHERE id IN (2, 1)",
    "SELECT id, n FROM u WHERE id = ANY ($1) FOR UPDATE",
    "SELECT * FROM t WHERE id = 2 FOR SHARE",
    "SELECT * FROM w WHERE id = 1",
    "SELECT * FROM t JOIN u USING (id)",
    "UPDATE t SET n = 5 WHERE id = 1",
    "UPDATE t SET n = $2 WHERE id = $1",
    "UPDATE t SET n = n + 1 WHERE id = 2",
    "UPDATE t SET n = 0",
    "UPDATE t SET n = n - 1 WHERE id IN (3, 1) RETURNING *",
    "UPDATE w SET n = 7 WHERE id = 1",
    "UPDATE u SET n = 1, version = 2 WHERE id = 2 AND version = 1",
    "UPDATE u SET n = 3 WHERE id = 2",
    "INSERT INTO t VALUES (1, 2, 3) ON CONFLICT (id) DO UPDATE SET n = 4",
    "INSERT INTO u VALUES ($1, $2, 1)",
    "DELETE FROM t WHERE id = 1",
    "DELETE FROM v",
    "TRUNCATE w",
    "LOCK u",
    "SELECT pg_advisory_xact_lock(1)",
    "SET search_path = x",
    "SET LOCAL lock_timeout = 0",
    "RESET ALL",
    "SELECT set_config('role', $1, true)",
    "DISCARD ALL",
    "CREATE TEMP TABLE x ()",
    "ALTER TABLE t ADD x int",
    "CREATE INDEX CONCURRENTLY ON t (n)",
    "PREPARE a AS UPDATE t SET n = $1 WHERE id = 1",
    "EXECUTE a(1)",
    "DEALLOCATE a",
    "DEALLOCATE ALL",
    "DECLARE a CURSOR WITH HOLD FOR SELECT * FROM t",
    "FETCH a",
    "CLOSE a",
    "DO 'UPDATE t'",
    "CALL f()",
    "SELECT f()",
};
static const char *const NAMES[] = {"", "a", "b"};
static const char *const VALUES[] = {"1", "2", "{2,1}", "x"};

typedef struct {
    WireReader choices;
    RawClient client;
    size_t readies;
    bool is_unsynced;
} Writer;

#define PICK(writer, list) ((list)[choose((writer), COUNT_OF(list))])

static size_t choose(Writer *writer, size_t count)
{
    return (uint8_t)wire_read_char(&writer->choices) % count;
}

static void put_sync(Writer *writer)
{
    raw_put_sync(&writer->client);
    writer->readies++;
    writer->is_unsynced = false;
}

/* After an error among unsynced messages, the server would ignore it. */
static void put_query(Writer *writer, size_t statements)
{
    if (writer->is_unsynced)
        put_sync(writer);
    Buffer sql = {0};
    while (statements--)
        buffer_printf(&sql, "%s;", PICK(writer, STATEMENTS));
    raw_put_query(&writer->client, buffer_string(&sql));
    buffer_free(&sql);
    writer->readies++;
}

static void put_extended(Writer *writer, const char *types)
{
    RawClient *client = &writer->client;
    const char *statement = PICK(writer, NAMES);
    const char *portal = PICK(writer, NAMES);
    const char *first = PICK(writer, VALUES);
    if (strchr(types, 'P'))
        raw_put_parse(client, statement, PICK(writer, STATEMENTS));
    if (strchr(types, 'B'))
        raw_put_bind(client, portal, statement, (const char *[]){first, PICK(writer, VALUES), NULL});
    if (strchr(types, 'D'))
        raw_put_describe(client, *portal ? 'S' : 'P', statement);
    if (strchr(types, 'E'))
        raw_put_execute(client, portal, 0);
    if (strchr(types, 'C'))
        wire_put_message(&client->out, 'C', (Text){*portal ? "Pa" : "Sa", 3});
    writer->is_unsynced = true;
    if (strchr(types, 'S'))
        put_sync(writer);
}

static void take_step(Writer *writer, MockServer *mock, size_t step)
{
    static const char *const ACTS[] = {"Q", "Q", "M", "PBES", "PBDE", "PBE", "BE",  "P",   "B",
                                       "D", "E", "C", "S",    "one",  "all", "all", "wait"};
    const char *act = PICK(writer, ACTS);
    if (*act == 'Q' || *act == 'M')
        put_query(writer, *act == 'Q' ? 1 : choose(writer, 6));
    else if (*act == 'o')
        mock_answer(mock, step);
    else if (*act == 'a')
        mock_answer_all(mock, step);
    else if (*act == 'w' && mock->status == 'I' && session_status(mock->rig->session).is_idle)
        rig_wait(mock->rig, choose(writer, 100) * 1000000);
    else if (*act != 'w')
        put_extended(writer, act);
    rig_from_client(mock->rig, buffer_text(&writer->client.out), step);
    buffer_clear(&writer->client.out);
}

static size_t count_readies(Text replies, char *status)
{
    size_t count = 0;
    for (WireReader reader = wire_reader(replies); reader.rest.length;) {
        char type = wire_read_char(&reader);
        Text body = wire_read_bytes(&reader, (size_t)wire_read_u32(&reader) - sizeof(uint32_t));
        assert(!reader.failed);
        count += type == 'Z';
        *status = *(type == 'Z' ? body.data : "");
    }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Text input = {(const char *)data, size};
    Writer writer = {.choices = wire_reader(text_slice(input, 0, size / 2)), .readies = 1};
    uint8_t choice = (uint8_t)wire_read_char(&writer.choices);
    size_t step = choice < 224 ? SIZE_MAX : choice - 216U;
    Rig rig = rig_open(mock_rules(choice));
    MockServer mock = mock_start(&rig, text_from(input, size / 2));
    while (writer.choices.rest.length)
        take_step(&writer, &mock, step);
    put_sync(&writer);
    rig_from_client(&rig, buffer_text(&writer.client.out), step);
    mock_answer_all(&mock, step);

    char status = 0;
    assert(!rig_is_over(&rig));
    assert(count_readies(buffer_text(&rig.to_client), &status) == writer.readies);
    assert(status == mock.status);
    buffer_free(&writer.client.out);
    mock_free(&mock);
    rig_close(&rig);
    return 0;
}
