/* What a transaction did to prepared statements, which a rollback does not undo. All zeroes has none.
 *
 * One that it left prepared is not prepared again, so a replay that stops halfway cannot lose it. One that it prepared
 * and closed is, and is closed again after each rollback. */
#ifndef LOCKGATE_REPLAY_STATEMENT_NAMES_H
#define LOCKGATE_REPLAY_STATEMENT_NAMES_H

#include "replay/journal.h"

typedef struct {
    struct NameUse *uses;
} StatementNames;

/* For each exchange in turn; it borrows the names. False if the transaction cannot be sent again. */
MUST_CHECK bool statement_names_note(StatementNames *names, const Exchange *exchange);
/* Once all are noted: whether this message is to be sent again. */
bool statement_names_repeat(const StatementNames *names, const Exchange *exchange);
void statement_names_put_closes(const StatementNames *names, Buffer *out);
void statement_names_free(StatementNames *names);

#endif
