/* From a neutral text to its facts. */
#ifndef LOCKGATE_SQL_COMMANDS_H
#define LOCKGATE_SQL_COMMANDS_H

#include "base/arena.h"
#include "sql/neutral.h"

/* What the facts point at goes into the empty `arena`. Without `may_parse` the statement is unreadable. False if memory
 * ran out. */
MUST_CHECK bool commands_read(Facts *facts, Arena *arena, const Neutral *neutral, bool may_parse);

#endif
