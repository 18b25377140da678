/* What the words of a statement tell, where the parser cannot read it. It errs towards more:
 *
 *     UPDATE t SET ...     an access that updates, with every word of the statement in `tested`
 *     DELETE FROM t        one that deletes; the same for TRUNCATE. MERGE INTO t does both
 *     INSERT INTO t        one that inserts, and updates if DO UPDATE follows
 *     FROM t, JOIN t       one that returns all columns of any rows
 *     f(...)               a function; set_config() also changes some setting
 *
 * A keyword counts by the words that follow it, so FOR UPDATE and ON DELETE CASCADE are no writes. */
#ifndef LOCKGATE_SQL_GUESS_H
#define LOCKGATE_SQL_GUESS_H

#include "base/arena.h"
#include "sql/facts.h"
#include "sql/neutral.h"

/* What the facts point at goes into `arena`. */
Facts guess_facts(Arena *arena, const Neutral *neutral);

#endif
