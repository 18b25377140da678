#include "session/half_close.h"

#include "session/conversation.h"

bool half_close_awaits_answers(Session *session, SessionIo *io)
{
    /* The server waits for the rest of a COPY or of a message. */
    if (session->is_copying_in || !framer_is_between_messages(&session->client))
        return false;
    if (session->needs_flush && !session->has_terminated)
        wire_put_message(outlet_buffer(&io->to_server), 'H', (Text){0});
    session->needs_flush = false;
    return session->pause != PAUSE_NONE || expected_count(&session->expected);
}

void half_close_probe_client(Session *session, SessionIo *io)
{
    static const char status[] = "lockgate.client_input\0closed";
    /* What was withheld from the client has to go first: it may be the end of a message. */
    session_tick(session, io);
    if (!session->is_over && framer_is_between_messages(&session->server))
        wire_put_message(outlet_buffer(&io->to_client), 'S', (Text){status, sizeof status});
}
