/* From a neutral text to its facts. */
#ifndef LOCKGATE_SQL_COMMANDS_H
#define LOCKGATE_SQL_COMMANDS_H

#include "base/arena.h"
#include "sql/neutral.h"

typedef enum {
    EFFORT_NONE, /* it is not parsed, and so unreadable */
    EFFORT_QUICK,
    EFFORT_FULL,
} Effort;

/* What the facts point at goes into the empty `arena`. */
MUST_CHECK ScriptResult commands_read(Facts *facts, SideEffects *side_effects, Arena *arena, const Neutral *neutral,
                                      Effort effort);

#endif
