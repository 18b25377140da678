/* Stands in for the server. Lookups, plain reads and the settings that give names their meaning go to the real one,
 * inside a read-only transaction; all else is taken to succeed. */
#ifndef LOCKGATE_CLI_EXPLAIN_PLAY_H
#define LOCKGATE_CLI_EXPLAIN_PLAY_H

#include "cli/explain.h"

/* explain_play.c. These give false if the database could not be read, and have said why. */
MUST_CHECK bool explain_log_in(Explanation *explanation, EngineHost *host);
MUST_CHECK bool explain_statement(Explanation *explanation, const Statement *statement, Buffer *out);

#endif
