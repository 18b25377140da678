/* The verify prelude: it locks rows, and fails in the server if one no longer holds the value that was read.
 *
 *     SELECT CASE WHEN "stock" IS DISTINCT FROM $1 THEN 'lockgate_stale_0' ELSE '0' END::int
 *     FROM (SELECT "id", "stock" FROM "public"."products" WHERE "id" = $2 FOR NO KEY UPDATE) AS locked
 *
 * The comparison has to stand outside the locking query: in its WHERE it would neither wait nor lock, and in its select
 * list it would also run on the old version of a row. Where a value cannot be a parameter, a digest stands in for it,
 * which keeps it out of the server's log. */
#ifndef LOCKGATE_POLICY_VERIFY_H
#define LOCKGATE_POLICY_VERIFY_H

#include "policy/judge.h"

/* `row` is NULL for whichever rows the write finds. */
bool verify_is_possible(const Case *subject, const Target *target, const Tracked *change, const RowKey *row);
/* Adds preludes for the host's `checks`, which are in the order of their rows. Those whose verdict is only to be
 * observed are compared without a lock. Gives a check of a guarded column that could not be written, if there is one.
 */
const Check *verify_add(Case *subject, Use *use, bool reports_success);
/* The check that this text names: an error's message, or a result field. */
const Check *verify_find_check(const Prelude *prelude, Text text);

#endif
