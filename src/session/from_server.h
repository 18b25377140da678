/* Takes the server's messages in turn, and gives each to the entry at the head of the queue. */
#ifndef LOCKGATE_SESSION_FROM_SERVER_H
#define LOCKGATE_SESSION_FROM_SERVER_H

#include "session/session.h"

void server_advance(Session *session);
void session_take_ready(Session *session, uint64_t serial);
void session_drop_head(Session *session);

#endif
