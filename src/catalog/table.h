/* What the catalog says of one relation that a statement can name. Immutable, with counted references; it belongs to
 * one thread. A simple view (one table underneath, plain columns) is flattened: it has its own columns, each tied to
 * the base column, and the base table's identity, keys and triggers.
 *
 * `name`s are in the client's encoding, to compare with Facts and to write SQL. `label`s are UTF-8, for rules and logs.
 */
#ifndef LOCKGATE_CATALOG_TABLE_H
#define LOCKGATE_CATALOG_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How lockgate can compare values of a type by itself. A domain has its base type's class. */
typedef enum {
    TYPE_OPAQUE,  /* equal values can be spelled differently (timestamps, citext, char(n), json, ...) */
    TYPE_INTEGER, /* int2, int4, int8 */
    TYPE_DECIMAL, /* numeric */
    TYPE_INEXACT, /* float4, float8, money: numbers whose text depends on settings */
    TYPE_TEXT,    /* text, varchar, name, under a deterministic collation */
    TYPE_ENUM,
    TYPE_UUID,
    TYPE_BOOLEAN,
    TYPE_DATE,
} TypeClass;

typedef struct {
    const char *name;
    const char *label;
    const char *base_label; /* in the table underneath; NULL for a view's computed column */
    uint64_t id;            /* hash_string(0, base_label), or 0: the same through every view and partition */
    int16_t number;         /* attnum in this relation */
    uint32_t type;          /* OID; a domain's base type */
    const char *type_sql;   /* format_type() of that base type, with its modifier */
    const char *type_name;  /* its name alone, as a cast spells it once parsed: int4, varchar */
    const char *equals;     /* its equality operator, which for an extension's type has a schema */
    TypeClass type_class;
    bool is_domain;
    bool sorts_bytewise; /* TYPE_TEXT under C, POSIX, C.UTF-8, ucs_basic or a builtin collation */
    bool is_unique_key;  /* in the primary key or a unique index */
    bool is_foreign_key;
    bool is_generated;      /* GENERATED ALWAYS AS (expression) */
    bool is_readable;       /* the role may SELECT it */
    bool is_set_by_trigger; /* a BEFORE UPDATE trigger names it */
    bool is_new;            /* the transaction that looked it up has added or altered it */
} Column;

typedef struct {
    const char *schema;
    const char *name;
} TableLabel;

/* A unique index that the server enforces at every moment: valid, on plain columns, with no predicate, not deferrable.
 */
typedef struct {
    const char *name;
    const Column **columns; /* in the index's order */
    size_t count;
    TableLabel owner; /* among whose rows it is unique: a partition's own index says nothing of its siblings */
    bool is_primary;
    bool counts_nulls; /* NULLS NOT DISTINCT */
} UniqueKey;

typedef struct {
    const Column **columns;
    uint64_t *parent_column_ids; /* Column.id of what each refers to */
    size_t count;
    uint32_t parent_family;
    TableLabel parent;
    bool is_deferrable;
} ForeignKey;

typedef struct {
    uint32_t oid;

    uint64_t definition;  /* a hash of all that is here: it differs when anything has changed */
    const char *sql_name; /* "schema"."name" */
    TableLabel label;     /* of the topmost parent of the table underneath */

    /* Whose rules apply: this relation, the views and the table under it, its parents, then its children. */
    TableLabel *relatives;
    size_t relative_count;
    size_t child_count; /* how many of those, at the end, are children: ONLY leaves them out */
    /* What TRUNCATE ... CASCADE would also empty, with their relatives. Filled only if the lookup asked for it. */
    TableLabel *dependents;
    size_t dependent_count;

    uint32_t *storage; /* the OIDs of the tables that hold its rows: the one underneath, and its children */
    size_t storage_count;

    Column *columns; /* as `*` gives them */
    size_t column_count;
    UniqueKey *keys; /* the primary key first, then in a fixed order */
    size_t key_count;
    ForeignKey *foreign_keys;
    size_t foreign_key_count;

    bool has_rows; /* a table, a partitioned table or a simple view of one; anything else has columns and names only */
    bool is_view;
    bool is_temporary;
    bool has_heirs;            /* tables inherit from it, so its keys hold only under ONLY */
    bool has_row_security;     /* policies apply to this role */
    bool is_volatile;          /* a view that may show other rows each time it is read */
    bool is_rewritten;         /* a rule may turn a write of it into something else */
    bool is_lockable;          /* has_rows, and SELECT ... FOR UPDATE is allowed to this role and does lock */
    bool shows_system_columns; /* the role may read xmin */
    /* A trigger of the user's or a rewrite rule, here, underneath or on a child, could change other rows.
     * For DELETE, so could a foreign key that cascades. */
    bool insert_has_effects, update_has_effects, delete_has_effects;
} Table;

const Table *table_retain(const Table *table);
void table_release(const Table *table);
/* By `name`; NULL if there is none. */
const Column *table_column(const Table *table, const char *name);

/* A counted copy of a draft, with its `definition` worked out. */
const Table *table_keep(const Table *draft);
size_t table_size(const Table *table);

#endif
