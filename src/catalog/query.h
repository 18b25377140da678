/* The lookup query. It runs in a session that lockgate does not control, and so:
 *
 * - Every name and operator is qualified, and no literal has a backslash.
 * - It has no join, sort or hash: no enable_* setting can add the penalty that would start JIT. Walks over parents,
 *   children and views are made in rounds by the caller, since the planner prices a recursive query far too high.
 * - The answer is the hex of JSON in the server's own encoding, since a conversion could fail.
 *
 * The parameter is a JSON array of requests: `id`, then either `oid` or the hex of `schema` and `name` in the client's
 * encoding, and the parts that are wanted. relation.c reads the answer. */
#ifndef LOCKGATE_CATALOG_QUERY_H
#define LOCKGATE_CATALOG_QUERY_H

extern const char CATALOG_LOOKUP_SQL[];

#endif
