/* Takes the client's messages in turn, until one has to wait. */
#ifndef LOCKGATE_SESSION_FROM_CLIENT_H
#define LOCKGATE_SESSION_FROM_CLIENT_H

#include "engine/timeouts.h"
#include "session/expected.h"
#include "session/session.h"
#include "wire/framer.h"

void client_advance(Session *session);
/* Takes its own reference to the entry's execution. */
void session_expect(Session *session, Expected entry);
void session_pass(Session *session, const Message *message);
Place session_place(const Session *session);

#endif
