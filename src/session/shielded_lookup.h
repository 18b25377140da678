/* Sends catalog lookups so that the client's statement survives their failure, wherever the protocol allows that. */
#ifndef LOCKGATE_SESSION_SHIELDED_LOOKUP_H
#define LOCKGATE_SESSION_SHIELDED_LOOKUP_H

#include "session/session.h"
#include "wire/framer.h"

/* Sends the next round of the engine's lookup. False if there is none, and the statement can be judged again. */
bool shielded_lookup_send(Session *session, bool may_sync);
/* Ahead of a Parse that follows a Sync. True if a trial lookup was sent, whose reply has to be waited for. */
bool shielded_lookup_send_trial(Session *session);
/* For an error in a round. True if it has been dealt with, and is nothing to the client. */
bool shielded_lookup_recover(Session *session, const Message *error);

#endif
