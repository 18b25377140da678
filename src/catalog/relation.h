/* Relations as the server describes them, one by one, before they are put together as Tables. Inside the catalog only.
 * Everything here lives in the arena of its RelationSet. */
#ifndef LOCKGATE_CATALOG_RELATION_H
#define LOCKGATE_CATALOG_RELATION_H

#include "base/hash.h"
#include "catalog/answer.h"
#include "catalog/table.h"
#include "sql/script.h"

/* What can be asked of a relation. PART_BASICS comes with every answer. */
enum { PART_BASICS = 1, PART_DETAIL = 2, PART_CHILDREN = 4, PART_REFERRERS = 8, PART_TREE = 16 };

/* As in pg_trigger.tgtype. */
enum { EVENT_BEFORE = 2, EVENT_INSERT = 4, EVENT_DELETE = 8, EVENT_UPDATE = 16, EVENT_INSTEAD = 64 };

typedef struct Relation Relation;

typedef struct {
    Relation **items;
    size_t count;
} Relations;

/* A relation that a view's definition uses. */
typedef struct {
    Relation *relation;
    const char *schema, *name; /* in the server's encoding */
    bool is_visible;           /* on the search path */
    bool owner_may_lock;
    bool is_shown; /* in its FROM, as opposed to a condition */
    bool is_only;
} ViewSource;

/* What one column of a view shows. */
typedef struct {
    Relation *relation; /* NULL if it is computed */
    const char *label;  /* NULL if it is known by its number */
    int16_t number;
} ViewColumn;

typedef struct {
    ViewSource *sources; /* none if no rows can be changed through it */
    size_t source_count;
    ViewColumn *columns; /* one for each of the relation's, or NULL if the definition could not be read */
    ViewSource *base;    /* if it is a simple view */
    bool is_security_invoker;
    bool needs_tree; /* the server says that it is simple, but its definition did not show how */
} View;

struct Relation {
    uint32_t oid;
    unsigned wanted, fetched; /* PART_* */
    bool is_queued;

    TableLabel label; /* has NULLs until an answer mentions it */
    char kind;        /* relkind; 0 until it is fetched */
    unsigned events;  /* EVENT_* of its rewrite rules, and of the triggers that may change other rows */
    bool has_parents, has_children, may_lock;
    Relations parents; /* the first parent first */
    Relations children;
    Relations referrers;
    View view;
    /* What it says of itself alone. A foreign key's `parent_family` is here the OID of the very table referred to. */
    Table own;

    const Table *flattened;
    uint64_t mark; /* for walks */
    UT_hash_handle hh;
};

/* All zeroes is an empty set. */
typedef struct {
    Arena arena;
    Relation *by_oid;
    Dialect dialect;
    uint64_t last_mark;
    bool lacks_memory; /* a view could not be read, so no answer may be kept */
} RelationSet;

/* Adds it if it is new. */
Relation *relation_set_get(RelationSet *set, uint32_t oid);
void relation_set_free(RelationSet *set);

/* Takes in what the lookup query says of a relation. */
void relation_read(RelationSet *set, Relation *relation, const Spelling *spelling, const json_t *answer);

#endif
