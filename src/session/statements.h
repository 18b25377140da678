/* What both protocols do with a statement: read it, have it judged, and follow what it does to prepared statements and
 * cursors. */
#ifndef LOCKGATE_SESSION_STATEMENTS_H
#define LOCKGATE_SESSION_STATEMENTS_H

#include "session/expected.h"
#include "session/session.h"
#include "track/request.h"
#include "wire/framer.h"

/* The statements of the message at the head, or NULL if it has to wait. `text` is a part of its body. */
const Script *statements_read(Session *session, const Message *message, Text text);
/* The same for a Parse: a reference to its statement. */
Statement *statements_read_kept(Session *session, const Message *message, Text text);
/* The message has to wait: keeps what was read beyond this call. */
void statements_hold(Session *session);
void statements_finish(Session *session);
/* Fills in what the session knows, and asks the engine. */
MUST_CHECK Need statements_judge(Session *session, StatementRequest request, Execution **execution);
/* The entry for the result of an execution that is being sent. It takes over `prepares`, the kept text of a PREPARE. */
Expected statements_send(Session *session, Execution *execution, Statement *prepares);
void statements_complete(Session *session, const Expected *entry);

#endif
