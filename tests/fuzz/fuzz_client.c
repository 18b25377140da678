/* Any bytes from a client: the session may end, but it does not crash or leak. */
#include "tests/unit/mock_server.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    WireReader input = wire_reader((Text){(const char *)data, size});
    uint8_t choice = (uint8_t)wire_read_char(&input);
    Rig rig = rig_open(mock_rules(choice));
    MockServer mock = mock_start(&rig, (Text){0});
    Buffer bytes = {0};
    mock_frame(input.rest, &bytes);
    rig_from_client(&rig, buffer_text(&bytes), (size_t)choice + 1);
    mock_answer_all(&mock, SIZE_MAX);
    session_client_gone(rig.session, &rig.io);
    session_server_gone(rig.session, &rig.io);
    assert(rig_is_over(&rig));
    buffer_free(&bytes);
    mock_free(&mock);
    rig_close(&rig);
    return 0;
}
