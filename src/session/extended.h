/* Parse, Bind, Describe, Execute and Close. A SELECT takes its snapshot at Bind, so that is where a statement is judged
 * and its preludes go: after the client's Parse, which a failing prelude would otherwise make the server skip. */
#ifndef LOCKGATE_SESSION_EXTENDED_H
#define LOCKGATE_SESSION_EXTENDED_H

#include "session/session.h"
#include "wire/framer.h"

bool extended_parse(Session *session, Message *message);
bool extended_bind(Session *session, Message *message);
bool extended_execute(Session *session, Message *message);
bool extended_describe_or_close(Session *session, Message *message);

#endif
