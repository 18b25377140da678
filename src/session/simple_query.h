/* The simple protocol. A prelude has to share the statement's transaction, and outside BEGIN only the same Query
 * message does, so preludes are spliced into the text.
 *
 * Where a later statement of the text cannot be judged until the earlier ones are answered, the text goes in pieces. An
 * implicit transaction is held open across the gap by a BEGIN of lockgate's, an error ends the whole, and the client
 * gets one ReadyForQuery. */
#ifndef LOCKGATE_SESSION_SIMPLE_QUERY_H
#define LOCKGATE_SESSION_SIMPLE_QUERY_H

#include "session/session.h"
#include "wire/framer.h"

/* simple_query.c, extended.c */
bool simple_query_handle(Session *session, Message *message);

#endif
