/* Errors and notices: whose they are, what the server skips after an error, and where in the client's own text they
 * point. */
#ifndef LOCKGATE_SESSION_SERVER_ERROR_H
#define LOCKGATE_SESSION_SERVER_ERROR_H

#include "session/session.h"
#include "wire/framer.h"

void server_error_handle(Session *session, const Message *message);
void server_notice_handle(Session *session, const Message *message);

#endif
