#include "catalog/stamp.h"

#include "base/hash.h"
#include "catalog/query.h"

#include <stdio.h>
#include <stdlib.h>

/* A check costs the server about as much as a few lookups, and one more for each megabyte that it reads. */
enum { FEWEST_ANSWERS = 4, BYTES_PER_LOOKUP = 1 << 20 };
/* Checks take a twentieth of one backend's time at most, however often a DO block casts doubt on the schema. */
enum { BYTES_PER_MICROSECOND_OF_REST = 20 };
enum { FIRST_REST = 1000000, REST_AFTER_FAILURE = 600000000 }; /* microseconds */

// clang-format off
#define PG_ATTRIBUTE "1249::pg_catalog.regclass"

/* A new or changed row has a new xmin. The test of the key lets the planner use an index, so that enable_seqscan = off
 * adds no penalty, which would start JIT. */
#define ROWS(catalog, key, and) \
    "(SELECT ARRAY[pg_catalog.count(*), pg_catalog.sum(xmin::pg_catalog.text::pg_catalog.int8)] " \
    "FROM pg_catalog." catalog " WHERE " key ABOVE FIRST_USER_OID and "), "
#define ROWS_BY_RELATION(catalog, key) \
    ROWS(catalog, key, " AND NOT " key EQ "ANY (SELECT oid FROM temporary)")

#define ROLES \
    "(SELECT pg_catalog.sum(pg_catalog.hashtext(ROW(oid, rolname, rolsuper, rolinherit, rolbypassrls)::pg_catalog.text)) " \
    "FROM pg_catalog.pg_roles WHERE oid" ABOVE FIRST_USER_OID "), "

/* Past 64 MiB, some 10,000 tables, a check would hold up the client's statement for too long. */
const char CATALOG_STAMP_SQL[] =
    "WITH temporary AS (SELECT oid FROM pg_catalog.pg_class "
                       "WHERE oid" ABOVE FIRST_USER_OID " AND relpersistence" EQ "'t') "
    "SELECT pg_catalog.concat_ws(' ', size, " NEWEST_RELATION ", CASE WHEN 67108864" ABOVE "size THEN pg_catalog.concat("
        ROWS("pg_class", "oid", " AND relpersistence" NE "'t'")
        ROWS_BY_RELATION("pg_attribute", "attrelid")
        ROWS_BY_RELATION("pg_index", "indrelid")
        ROWS_BY_RELATION("pg_constraint", "conrelid")
        ROWS_BY_RELATION("pg_trigger", "tgrelid")
        ROWS_BY_RELATION("pg_rewrite", "ev_class")
        ROWS("pg_inherits", "inhrelid", "")
        ROWS("pg_proc", "oid", "")
        ROWS("pg_type", "oid", " AND typtype" NE "'c' AND typelem" EQ "0::pg_catalog.oid")
        ROWS("pg_namespace", "oid", " AND NOT pg_catalog.starts_with(nspname, 'pg_')")
        ROWS("pg_auth_members", "member", "")
        ROLES
        "(SELECT xmin FROM pg_catalog.pg_namespace WHERE nspname" EQ "'public')) END) "
    "FROM pg_catalog.pg_relation_size(" PG_ATTRIBUTE ") size";
// clang-format on

uint64_t stamp_expiry(const Stamp *stamp, const CatalogView *view)
{
    return stamp->value && stamp->generation >= view->generation ? stamp->checked_at + CATALOG_LONGEST_LIFE : 0;
}

bool stamp_begin_check(Stamp *stamp, const CatalogView *view)
{
    if (view->now < stamp_expiry(stamp, view) || view->now < stamp->next_check_at ||
        stamp->answers < FEWEST_ANSWERS + stamp->size / BYTES_PER_LOOKUP)
        return false;
    stamp->next_check_at = view->now + (stamp->size ? stamp->size / BYTES_PER_MICROSECOND_OF_REST : FIRST_REST);
    return true;
}

bool stamp_take(Stamp *stamp, const CatalogView *view, Text field)
{
    char start[64], *rest = NULL;
    (void)snprintf(start, sizeof start, "%.*s", (int)field.length, field.length ? field.data : "");
    size_t size = strtoull(start, &rest, 10);
    uint32_t newest_relation = (uint32_t)strtoul(rest, &rest, 10);
    /* A later check may have overtaken this one. */
    if (!size || view->now < stamp->checked_at)
        return size != 0;
    uint64_t value = *rest ? hash_text(0, text_from(field, (size_t)(rest - start))) | 1U : 0;
    if (!value || value != stamp->value) {
        stamp->epoch++;
        stamp->answers = 0;
    }
    stamp->value = value;
    stamp->newest_relation = newest_relation;
    stamp->size = size;
    stamp->generation = view->generation;
    stamp->checked_at = view->now;
    stamp->next_check_at = view->now + size / BYTES_PER_MICROSECOND_OF_REST;
    return true;
}

void stamp_fail(Stamp *stamp, const CatalogView *view)
{
    stamp->next_check_at = view->now + REST_AFTER_FAILURE;
}
