/* Asks the server which rows a statement meets, where the wire does not show it. Only guarded columns are worth that.
 *
 *     SELECT balance::float8 FROM accounts WHERE owner = 'ann'     a prelude lists their keys and true values
 *     UPDATE accounts SET balance = 90 WHERE owner = 'ann'         a round trip ahead of the verdict lists their keys
 */
#ifndef LOCKGATE_POLICY_LISTING_H
#define LOCKGATE_POLICY_LISTING_H

#include "policy/judge.h"

// NOLINTNEXTLINE(bugprone-macro-parentheses): `row` is a name being declared
#define FOR_EACH_LISTED(row, listing) \
    FOR_EACH (row, BUFFER_ITEMS(&(listing)->rows, ListedRow), BUFFER_COUNT(&(listing)->rows, ListedRow))

/* Gives a write the listing of an earlier attempt at its verdict, or else asks for one. It gets none if its rows cannot
 * be searched. */
MUST_CHECK Need listing_probe(Case *subject, Use *use);
void listing_add_row(Run *run, Use *use, const Text *fields, size_t count);
void listing_finish(Use *use);

#endif
