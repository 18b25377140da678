/* A client whose input has ended. It may have shut down its sending side and still wait for its answers, or it may have
 * closed altogether. Only a write to it tells the two apart. Both functions follow the rules of SessionIo. */
#ifndef LOCKGATE_SESSION_HALF_CLOSE_H
#define LOCKGATE_SESSION_HALF_CLOSE_H

#include "session/session.h"

/* Whether more answers will come although the client sends nothing more. Asks the server for any that it holds back. */
bool half_close_awaits_answers(Session *session, SessionIo *io);
/* Gives the client a ParameterStatus, which the protocol allows at any time. Nothing, in the middle of a message. */
void half_close_probe_client(Session *session, SessionIo *io);

#endif
