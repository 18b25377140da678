/* The messages that a replay adds. Its statements go under a name, since a Query or an unnamed one would destroy the
 * client's unnamed statement. */
#ifndef LOCKGATE_REPLAY_OWN_MESSAGES_H
#define LOCKGATE_REPLAY_OWN_MESSAGES_H

#include "base/buffer.h"

/* Parameters are text; one with no `.data` is NULL. */
void own_put_statement(Buffer *out, const char *sql, const Text *parameters, size_t count);
/* What the server answers to one that gives no rows. */
void own_put_replies(Buffer *out, const char *tag);
void own_put_close(Buffer *out, Text statement);
/* It fails the transaction, and the server skips the rest up to a Sync. */
void own_put_failure(Buffer *out);

#endif
