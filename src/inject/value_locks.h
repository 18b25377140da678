/* The advisory locks of `serialize_by`, which hold across instances. The server hashes each value, so equal ones meet
 * however they are spelled.
 *
 * Whoever locks a value also holds the table's lock, shared. A statement with many values, or with unknown ones, takes
 * that lock alone and exclusively instead, so that a bulk write cannot fill the server's lock table. */
#ifndef LOCKGATE_INJECT_VALUE_LOCKS_H
#define LOCKGATE_INJECT_VALUE_LOCKS_H

#include "track/case.h"

/* Adds the preludes, for a write or for a read that is to be locked. False if they could not be written. */
bool value_locks_add(Case *subject, TableUse *use);
/* The prelude that would lock the values of a read. It is not among the execution's; NULL if it could not be written.
 */
const Prelude *value_locks_of_read(const Case *subject, TableUse *use);
/* Whether `serialize_by` applies to the table at all. */
bool value_locks_are_wanted(const Target *target);

#endif
