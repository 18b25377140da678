/* A key that no row has yet cannot be locked, but two upserts that insert it wait for each other all the same. An
 * advisory lock stands in for it. */
#ifndef LOCKGATE_INJECT_NEW_KEYS_H
#define LOCKGATE_INJECT_NEW_KEYS_H

#include "inject/prelude.h"

/* In the order of the search's rows. Upserts that are in order share their locks, so they wait only for one that is
 * not. */
void new_keys_add(Case *subject, TableUse *use, const RowSearch *search, bool is_in_order);

#endif
