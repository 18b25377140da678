/* Parses a statement as the log has it. One that was cut short cannot be parsed, and then tells nothing. */
#ifndef LOCKGATE_GUESS_LOGGED_SQL_H
#define LOCKGATE_GUESS_LOGGED_SQL_H

#include "sql/script.h"

/* The mention of `table` ("schema.name") that writes, or else the first. It is the script's; NULL if there is none. */
const Access *logged_access(Script *script, const char *statement, const char *table);
/* `SET version = ... WHERE version = $1` */
bool logged_has_version_check(const char *statement, const char *table);

#endif
