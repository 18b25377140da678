/* ALTER TABLE and its kin wait for their table lock in short attempts, so that no queue builds up behind them.
 *
 * Such a statement travels alone: it goes when no reply is due, and nothing follows until it is answered. So whether it
 * can be retried is known when its timeout is chosen, and it gets a short one only then.
 *
 * Where the whole transaction cannot be sent again, a savepoint goes ahead of it. That stays open over a run of such
 * statements, so that the second can give back the table of the first. */
#ifndef LOCKGATE_SESSION_MIGRATION_H
#define LOCKGATE_SESSION_MIGRATION_H

#include "session/session.h"
#include "track/execution.h"

/* Whether this statement has to wait for the replies that are due. */
bool migration_awaits_replies(const Session *session, const Shape *shape);
/* Whether a message of this type has to wait for the answer to such a statement. */
bool migration_holds_back(const Session *session, char type);

/* Commands of lockgate's that go ahead of a statement, in this order. NULL where there is none. */
typedef struct {
    const char *sql[2];
} SavepointCommands;

/* Just before any statement is sent. `size` is that of its text, or SIZE_MAX if it cannot travel alone. */
SavepointCommands migration_prepare(Session *session, Execution *execution, size_t size);
/* An attempt has failed. Gives the longest pause before the next, in microseconds. */
uint64_t migration_count_attempt(Session *session);
/* In a pause: finds out who is in the way, and has autovacuum yield. True if it has sent a statement. */
bool migration_inquire(Session *session, const Execution *execution);

#endif
