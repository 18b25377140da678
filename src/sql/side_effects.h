/* What a statement does besides reading and writing rows, as far as that decides whether it is sent again. */
#ifndef LOCKGATE_SQL_SIDE_EFFECTS_H
#define LOCKGATE_SQL_SIDE_EFFECTS_H

#include "base/arena.h"
#include "sql/facts.h"

typedef struct {
    /* It needs a table lock that stops readers or writers, and may run inside a transaction: ALTER TABLE, DROP, ... */
    bool locks_table;
    TableName locked_table; /* the first such table; it may have no name */
    bool outlasts_rollback; /* it calls pg_advisory_lock(), setval() or their kin */
} SideEffects;

struct json_t;

/* From the parse tree and the neutral text. Names go into the arena. */
SideEffects side_effects_read(struct json_t *statement, Text text, const Facts *facts, Arena *arena);

#endif
