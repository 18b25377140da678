#include "catalog/query.h"

#include "catalog/catalog.h"

// clang-format off
#define LIST "pg_catalog.json_build_array"
#define OBJECT "pg_catalog.json_build_object"

/* The OIDs of pg_class, pg_rewrite, the default collation, the languages and the foreign key triggers are fixed. */
#define PG_CLASS "1259::pg_catalog.oid"
#define PG_REWRITE "2618::pg_catalog.oid"
#define DEFAULT_COLLATION "100::pg_catalog.oid"
#define INTERNAL_AND_C "'{12,13}'"
#define CHECKS_PARENT "'{1644,1645}'"
#define CHANGES_CHILDREN_ON_DELETE "'{1646,1650,1652}'"

/* [schema, relation] or [schema, relation, column], from the server's caches and with no lock. */
#define NAMES(oid, column) "(pg_catalog.pg_identify_object_as_address(" PG_CLASS ", " oid ", " column ")).object_names"

#define DECODED(hex) \
    "pg_catalog.convert_from(pg_catalog.decode(" hex ", 'hex'), pg_catalog.pg_client_encoding())::pg_catalog.name"

/* to_regclass() takes no lock. It is not asked about a schema that the role may not use. */
#define RESOLVED \
    "pg_catalog.to_regclass(CASE WHEN q.schema IS NULL THEN pg_catalog.quote_ident(q.name) " \
    "WHEN q.schema" EQ "'pg_temp' " \
    "OR pg_catalog.has_schema_privilege(pg_catalog.to_regnamespace(pg_catalog.quote_ident(q.schema)), 'USAGE') " \
    "THEN pg_catalog.format('%I.%I', q.schema, q.name) END)::pg_catalog.oid"

/* The bits of pg_trigger.tgtype for the triggers that `is_counted` picks; a cascade counts as one on DELETE. */
#define TRIGGERS(class, is_counted) \
    "CASE WHEN " class ".relhastriggers THEN (" \
        "SELECT pg_catalog.bit_or(CASE WHEN " is_counted " THEN g.tgtype " \
            "WHEN g.tgfoid" EQ "ANY (" CHANGES_CHILDREN_ON_DELETE ") THEN 8 END) " \
        "FROM pg_catalog.pg_trigger g WHERE g.tgrelid" EQ class ".oid AND g.tgenabled" NE "'D') END"
/* Not a partition's copy of its parent's. */
#define OWN_TRIGGER "NOT g.tgisinternal AND g.tgparentid" EQ "0::pg_catalog.oid"

/* Functions in C, such as moddatetime, only fill in the row. The source is NULL unless it is PL/pgSQL of a fair size. */
#define TRIGGER_SOURCES \
    "ARRAY(SELECT " LIST "(g.tgtype, (SELECT CASE WHEN u.prolang" EQ "ANY (" INTERNAL_AND_C ") THEN '' " \
            "WHEN 65536" ABOVE "pg_catalog.octet_length(u.prosrc) AND (" \
                "SELECT l.lanname" EQ "'plpgsql' FROM pg_catalog.pg_language l WHERE l.oid" EQ "u.prolang) " \
            "THEN u.prosrc END FROM pg_catalog.pg_proc u WHERE u.oid" EQ "g.tgfoid)) " \
        "FROM pg_catalog.pg_trigger g WHERE g.tgrelid" EQ "c.oid AND NOT g.tgisinternal AND g.tgenabled" NE "'D')"

#define PARENTS \
    "ARRAY(SELECT " LIST "(h.inhparent, h.inhseqno) FROM pg_catalog.pg_inherits h WHERE h.inhrelid" EQ "c.oid)"

#define CHILDREN \
    "ARRAY(SELECT " LIST "(k.oid, CASE WHEN k.relnamespace" NE "c.relnamespace THEN (" NAMES("k.oid", "0") ")[1] END, " \
                          "k.relname, k.relhassubclass, " TRIGGERS("k", OWN_TRIGGER) ") " \
          "FROM pg_catalog.pg_class k " \
          "WHERE k.oid" EQ "ANY (ARRAY(SELECT h.inhrelid FROM pg_catalog.pg_inherits h WHERE h.inhparent" EQ "c.oid)))"

/* pg_constraint has no index on the table referred to, but that table has a trigger for each foreign key. */
#define REFERRERS \
    "ARRAY(SELECT g.tgconstrrelid FROM pg_catalog.pg_trigger g WHERE g.tgrelid" EQ "c.oid AND g.tgisinternal " \
          "AND g.tgconstrindid" NE "0::pg_catalog.oid AND g.tgfoid" NE "ALL (" CHECKS_PARENT "))"

#define BASE_TYPE \
    "(WITH RECURSIVE d(t, modifier) AS (" \
       "SELECT (SELECT y FROM pg_catalog.pg_type y WHERE y.oid" EQ "a.atttypid), a.atttypmod UNION ALL " \
       "SELECT (SELECT y FROM pg_catalog.pg_type y WHERE y.oid" EQ "(t).typbasetype), (t).typtypmod " \
       "FROM d WHERE (t).typtype" EQ "'d') " \
     "SELECT " LIST "((t).oid, pg_catalog.format_type((t).oid, modifier), (t).typtype, (t).typname, " \
        "(t).oid" NE "a.atttypid, CASE WHEN (t).oid" ABOVE FIRST_USER_OID " THEN (" \
            "SELECT o.oprnamespace::pg_catalog.regnamespace FROM pg_catalog.pg_operator o WHERE o.oprname" EQ "'=' " \
            "AND o.oprleft" EQ "(t).oid AND o.oprright" EQ "(t).oid LIMIT 1) END) " \
     "FROM d WHERE (t).typtype" NE "'d')"

#define COLLATION \
    "CASE WHEN a.attcollation" EQ DEFAULT_COLLATION " THEN (" \
      "SELECT " LIST "(b.datlocprovider, b.datcollate, true) FROM pg_catalog.pg_database b " \
      "WHERE b.datname" EQ "pg_catalog.current_database()) " \
    "WHEN a.attcollation" NE "0::pg_catalog.oid THEN (" \
      "SELECT " LIST "(l.collprovider, l.collcollate, l.collisdeterministic) FROM pg_catalog.pg_collation l " \
      "WHERE l.oid" EQ "a.attcollation) END"

#define COLUMNS \
    "ARRAY(SELECT " LIST "(a.attnum, a.attname, a.attgenerated, " \
                          "pg_catalog.has_column_privilege(c.oid, a.attnum, 'SELECT'), " BASE_TYPE ", " COLLATION ", " \
        CATALOG_IS_OWN_WRITE("a.xmin") ") " \
          "FROM pg_catalog.pg_attribute a WHERE a.attrelid" EQ "c.oid AND a.attnum" ABOVE "0 AND NOT a.attisdropped)"

#define UNIQUE_INDEXES \
    "ARRAY(SELECT " LIST "((" NAMES("x.indexrelid", "0") ")[2], x.indkey, x.indnkeyatts, x.indisprimary, " \
                          "x.indisvalid AND x.indimmediate AND x.indpred IS NULL, x.indnullsnotdistinct) " \
          "FROM pg_catalog.pg_index x WHERE x.indrelid" EQ "c.oid AND x.indisunique)"

/* Without the copies that the server makes for partitions on either side. */
#define FOREIGN_KEYS \
    "ARRAY(SELECT " LIST "(f.confrelid, f.conkey, " \
                          "ARRAY(SELECT " NAMES("f.confrelid", "n") " FROM pg_catalog.unnest(f.confkey) n), " \
                          "EXISTS (SELECT FROM pg_catalog.pg_inherits h WHERE h.inhrelid" EQ "f.confrelid OFFSET 0), f.condeferrable) " \
          "FROM pg_catalog.pg_constraint f " \
          "WHERE f.conrelid" EQ "c.oid AND f.contype" EQ "'f' AND f.conparentid" EQ "0::pg_catalog.oid)"

/* Each with the relations that it uses, if it is a view's definition, and whether the view's owner may lock them. */
#define REWRITE_RULES \
    "ARRAY(SELECT " LIST "(w.ev_type, w.is_instead, CASE WHEN w.ev_type" EQ "'1' THEN ARRAY(" \
            "SELECT " LIST "(p.refobjid, " NAMES("p.refobjid", "0") ", pg_catalog.pg_table_is_visible(p.refobjid), " \
                            "pg_catalog.has_any_column_privilege(c.relowner, p.refobjid, 'UPDATE')) " \
            "FROM pg_catalog.pg_depend p WHERE p.classid" EQ PG_REWRITE " AND p.objid" EQ "w.oid " \
            "AND pg_catalog.oideq(p.refclassid, " PG_CLASS ") AND p.refobjid" NE "c.oid) END, " \
            "CASE WHEN q.tree THEN w.ev_action::pg_catalog.text END) " \
          "FROM pg_catalog.pg_rewrite w WHERE w.ev_class" EQ "c.oid)"

#define VIEW \
    LIST "(pg_catalog.pg_relation_is_updatable(c.oid, false), " \
          "CASE WHEN pg_catalog.pg_relation_is_updatable(c.oid, true)" NE "0 " \
          "THEN pg_catalog.pg_get_viewdef(c.oid) END, " \
          "(SELECT o.option_value::boolean FROM pg_catalog.pg_options_to_table(c.reloptions) o " \
           "WHERE o.option_name" EQ "'security_invoker'))"

#define RELATION \
    "(SELECT " OBJECT "('names', " NAMES("c.oid", "0") ", 'kind', c.relkind, 'persistence', c.relpersistence, " \
       "'may_lock', pg_catalog.has_any_column_privilege(c.oid, 'UPDATE') " \
                   "AND pg_catalog.has_any_column_privilege(c.oid, 'SELECT'), " \
       "'shows_xmin', pg_catalog.has_column_privilege(c.oid, '-2'::smallint, 'SELECT'), " \
       "'triggers', " TRIGGERS("c", "false") ", 'row_security', pg_catalog.row_security_active(c.oid), " \
        "'sources', CASE WHEN c.relhastriggers THEN " TRIGGER_SOURCES " END, 'parents', " PARENTS ", " \
       "'children', CASE WHEN q.children AND c.relhassubclass THEN " CHILDREN " END, " \
       "'referrers', CASE WHEN q.referrers THEN " REFERRERS " END, " \
       "'columns', CASE WHEN q.detail THEN " COLUMNS " END, " \
       "'indexes', CASE WHEN q.detail THEN " UNIQUE_INDEXES " END, " \
       "'foreign_keys', CASE WHEN q.detail THEN " FOREIGN_KEYS " END, " \
       "'rules', CASE WHEN q.detail AND c.relhasrules THEN " REWRITE_RULES " END, " \
       "'view', CASE WHEN q.detail AND c.relkind" EQ "'v' THEN " VIEW " END) " \
     "FROM pg_catalog.pg_class c WHERE c.oid" EQ "q.found)"

/* 0 for a function that is not volatile, 1 for one that is, and 2 if that is also written in SQL or the like. */
#define VOLATILITY \
    "(SELECT pg_catalog.max(CASE WHEN u.prolang" EQ "ANY (" INTERNAL_AND_C ") THEN 1 ELSE 2 END) " \
    "FROM pg_catalog.pg_proc u WHERE u.proname" EQ "q.name AND u.provolatile" EQ "'v')"

/* The test of `id` is always true. It makes the planner count on one request, however many there are. */
const char CATALOG_LOOKUP_SQL[] =
    "SELECT pg_catalog.encode(pg_catalog.convert_to(" LIST "(q.id, pg_catalog.getdatabaseencoding(), "
      "pg_catalog.pg_client_encoding(), pg_catalog.pg_my_temp_schema(), q.found, "
      "CASE WHEN q.routine THEN " VOLATILITY " END, " RELATION ", " NEWEST_RELATION ")::pg_catalog.text, "
      "'SQL_ASCII'), 'hex') "
    "FROM (SELECT q.*, CASE WHEN NOT q.routine THEN COALESCE(q.oid, " RESOLVED ") END AS found "
      "FROM (SELECT id, oid, " DECODED("schema") " AS schema, " DECODED("name") " AS name, "
                   "routine, detail, children, referrers, tree "
        "FROM pg_catalog.json_to_recordset($1::pg_catalog.text::pg_catalog.json) "
        "AS (id int, oid pg_catalog.oid, schema pg_catalog.text, name pg_catalog.text, "
            "routine boolean, detail boolean, children boolean, referrers boolean, tree boolean) "
        "WHERE pg_catalog.abs(id)" EQ "id) q OFFSET 0) q";
// clang-format on
