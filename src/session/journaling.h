/* Keeps the session's journal, and follows whether its transaction could be sent again. */
#ifndef LOCKGATE_SESSION_JOURNALING_H
#define LOCKGATE_SESSION_JOURNALING_H

#include "session/expected.h"
#include "session/session.h"

/* Before the session reads them. */
void journaling_add_replies(Session *session, Text input);
/* Records what has been put out for the server since the last call. */
void journaling_add_sent(Session *session);
/* The entry's statement has ended, well or not. */
void journaling_note_result(Session *session, const Expected *entry, bool has_succeeded);
/* After each ReadyForQuery has been handled. */
void journaling_note_ready(Session *session);
/* The server's bytes that have come and are not yet handled. */
size_t journaling_unread(const Session *session);
/* Whether a BEGIN, the client's or lockgate's, holds the server's transaction open. */
bool journaling_is_in_block(const Session *session);
void journaling_free(Session *session);

#endif
