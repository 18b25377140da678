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

/* Shared with stamp.c. */
// clang-format off
#define EQ " OPERATOR(pg_catalog.=) "
#define NE " OPERATOR(pg_catalog.<>) "
#define ABOVE " OPERATOR(pg_catalog.>) "
#define FIRST_USER_OID "16383::pg_catalog.oid"
#define NEWEST_RELATION "(SELECT pg_catalog.max(oid) FROM pg_catalog.pg_class WHERE relpersistence" NE "'t')"
// clang-format on

#endif
