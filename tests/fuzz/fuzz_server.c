/* Any bytes from the server, at any point of a conversation: the session may end, but it does not crash or leak. */
#include "tests/support/raw.h"
#include "tests/unit/mock_server.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void put_requests(RawClient *client)
{
    raw_put_query(client, "BEGIN; SELECT * FROM t WHERE id = 1; UPDATE t SET n = 5 WHERE id = 1");
    raw_put_parse(client, "a", "SELECT id, n FROM u WHERE id = ANY ($1)");
    raw_put_describe(client, 'S', "a");
    raw_put_bind(client, "p", "a", (const char *[]){"{1,2}", NULL});
    raw_put_describe(client, 'P', "p");
    raw_put_execute(client, "p", 1);
    raw_put_sync(client);
    raw_put_query(client, "DECLARE c CURSOR FOR SELECT * FROM t; FETCH c; COMMIT");
    raw_put_query(client, "SET search_path = x; UPDATE u SET n = 1 WHERE id = 1 RETURNING *");
    raw_put_query(client, "COPY w FROM STDIN");
    wire_put_message(&client->out, 'c', (Text){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    WireReader input = wire_reader((Text){(const char *)data, size});
    uint8_t choice = (uint8_t)wire_read_char(&input);
    uint8_t sane_answers = (uint8_t)wire_read_char(&input);
    Rig rig = rig_open(mock_rules(choice));
    MockServer mock = sane_answers ? mock_start(&rig, (Text){0}) : (MockServer){.rig = &rig, .status = 'I'};
    RawClient client = {0};
    put_requests(&client);
    rig_from_client(&rig, buffer_text(&client.out), SIZE_MAX);
    for (unsigned i = 1; i < sane_answers; i++)
        mock_answer(&mock, SIZE_MAX);
    Buffer bytes = {0};
    mock_frame(input.rest, &bytes);
    rig_from_server(&rig, buffer_text(&bytes), (size_t)choice + 1);
    mock_answer_all(&mock, SIZE_MAX);
    session_server_gone(rig.session, &rig.io);
    assert(rig_is_over(&rig));
    buffer_free(&bytes);
    buffer_free(&client.out);
    mock_free(&mock);
    rig_close(&rig);
    return 0;
}
