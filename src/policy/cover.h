/* A protected read and a write may name their rows by different keys, which only the server can match. So the keys of
 * the first rows that a transaction reads under protection are kept, for a verify prelude to ask with. */
#ifndef LOCKGATE_POLICY_COVER_H
#define LOCKGATE_POLICY_COVER_H

#include "policy/prelude.h"

/* Notes a row of a protected read. Where that cannot be done, the use is marked as having unlisted rows. */
void cover_add(Warden *warden, Use *use, const Key *key, const RowKey *row);
/* Whether cover_put_test() can be written for this statement. */
bool cover_is_writable(const Case *subject, const Target *target);
/* A condition that is true of the rows in which this transaction has read the column under protection. */
void cover_put_test(PreludeWriter *writer, const Tracked *change);

#endif
