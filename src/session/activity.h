/* One session as `lockgate top` sees it. */
#ifndef LOCKGATE_SESSION_ACTIVITY_H
#define LOCKGATE_SESSION_ACTIVITY_H

#include "session/session.h"

/* Appends one line of JSON, or nothing for a session that has long been idle. On its host's thread. */
void session_append_activity(const Session *session, uint64_t now, Buffer *out);

#endif
