/* Decides when a failed transaction is sent again, for how long, and with what pauses. While `retry.replay` is set, the
 * server's replies go to it, the client's messages wait, and the queue of Expected stands still. */
#ifndef LOCKGATE_SESSION_RETRY_H
#define LOCKGATE_SESSION_RETRY_H

#include "session/expected.h"
#include "session/session.h"
#include "wire/framer.h"

/* An error that answers `entry`. True if it has been dropped, and a replay has begun. */
bool retry_take_error(Session *session, const Expected *entry, const Message *message);
/* During a replay. False if the message is for the session all the same. */
bool retry_take_reply(Session *session, const Message *message);
/* Makes the choice at which the replay has halted, if its time has come. */
void retry_advance(Session *session);
/* The end of a pause; 0 if there is none. */
uint64_t retry_deadline(const Session *session);
/* A CancelRequest is on its way to the server, which will ignore it during a pause. */
void retry_cancel(Session *session);
void retry_free(Session *session);

#endif
