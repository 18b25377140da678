/* Asks the server which rows a statement meets, where the wire does not show it. Only guarded columns are worth that.
 *
 *     SELECT balance::float8 FROM accounts WHERE owner = 'ann'     a prelude lists their keys and true values
 *     UPDATE accounts SET balance = 90 WHERE owner = 'ann'         a round trip ahead of the verdict lists their keys
 */
#ifndef LOCKGATE_INJECT_LISTING_H
#define LOCKGATE_INJECT_LISTING_H

#include "inject/prelude.h"

/* As search_of_use(), if the rows can be named. */
MUST_CHECK bool listing_find_search(const Case *subject, const TableUse *use, RowSearch *search, bool *is_exact);
/* Adds the prelude. False if it could not be written. */
bool listing_add(Case *subject, TableUse *use, const RowSearch *search, size_t limit, bool is_for_read);
/* Gives a write the listing of an earlier attempt at its verdict, or else asks for one. It gets none if its rows cannot
 * be searched. */
MUST_CHECK Need listing_probe(Case *subject, TableUse *use);
void listing_add_row(Execution *execution, TableUse *use, const Text *fields, size_t count);
void listing_finish(TableUse *use);

#endif
