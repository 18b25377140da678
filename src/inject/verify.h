/* The verify prelude: it locks the rows that a write is about to change, and fails in the server if one no longer holds
 * the value that was read.
 *
 *     SELECT CASE WHEN "stock" IS DISTINCT FROM $1 THEN 'lockgate_stale_0' ELSE '0' END::int
 *     FROM (SELECT "products"."stock" FROM "public"."products" WHERE "products"."id" = $2 FOR NO KEY UPDATE) AS locked
 *
 * The comparison has to stand outside the locking query: in its WHERE it would neither wait nor lock, and in its select
 * list it would also run on the old version of a row. Where a value cannot be a parameter, a digest stands in for it,
 * which keeps it out of the server's log.
 *
 * A row may come into the write's reach after the prelude has run. Where that matters, the preludes keep a *tally* of
 * the rows that they cleared, and a postlude fails if the server has counted more updates than that. */
#ifndef LOCKGATE_INJECT_VERIFY_H
#define LOCKGATE_INJECT_VERIFY_H

#include "inject/prelude.h"

/* With the number of a check behind it, a prelude casts this to int in order to fail. */
#define MARKER_STALE "lockgate_stale_"

/* The checks of one table of a statement. */
typedef struct Verification {
    RowSearch search;         /* its rows are ignored: each check has its own */
    const ValueCheck *checks; /* those of one row lie together */
    size_t count;
    bool is_tallied;
    bool reports_success;
} Verification;

/* Whether a tally would count just this write. */
bool verify_can_tally(const Target *target);
/* Adds the preludes. Checks whose verdict is only to be observed are compared without a lock. False if one could not be
 * written. */
MUST_CHECK bool verify_add(Case *subject, TableUse *use, const Verification *verification);
/* Once all the tables have theirs: the postlude, if any keeps a tally. */
MUST_CHECK bool verify_add_postlude(Case *subject);
/* The check that this text names: an error's message, or a result field. */
const ValueCheck *verify_find_check(const Prelude *prelude, Text text);

#endif
