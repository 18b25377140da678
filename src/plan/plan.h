/* One statement shape held against the catalog and the rules: all that can be settled before its values are known.
 * A plan is cached on its shape and borrows the shape's facts, so whoever holds a plan also holds the shape. */
#ifndef LOCKGATE_PLAN_PLAN_H
#define LOCKGATE_PLAN_PLAN_H

#include "catalog/catalog.h"
#include "config/rules.h"
#include "state/locks.h"
#include "state/read_set.h"

enum { NO_FIELD = -1, MOST_TEXT_FIELDS = 64 };

/* Columns that name one row. */
typedef struct {
    uint64_t table;
    const Column **columns;
    const uint64_t *ids; /* of the columns in `table`, which for a foreign key is the parent */
    size_t count;        /* 0: there is no such key */
    uint64_t kind;       /* as in read_set.h */
    bool is_primary;
    bool is_exact;     /* each row has one spelling */
    bool counts_nulls; /* NULL is a value like any other */
} KeyColumns;

/* A Condition with its columns found; NULL stands for another table's. */
typedef struct {
    const Column **columns;
    const Condition *condition;
} Match;

/* A watched or guarded column that the statement reads or writes. */
typedef struct {
    const Column *column;
    uint64_t id;
    bool is_guarded;
    const Assignment *assignment; /* NULL if it is read, or written by a trigger */
    bool is_checked;              /* xmin or the table's version is held against the row */
    bool is_moved;                /* the statement puts its old value elsewhere, under the row's lock */
    bool is_in_question;          /* with some parameters, the write could lose an update */
} Tracked;

/* What the rules file says of a table, through all its relatives. */
typedef struct {
    bool is_named, has_guard, nowait;
    bool is_followed; /* waits for its rows are searched for a deadlock */
    uint32_t rank;
    Strategy strategy;
    TableMode mode;
    uint32_t max_waiters; /* 0: any number */
    bool audits_writes;
    const TableLabel *append_only; /* the relative that is */
    const Column *version;
} TablePolicy;

typedef struct {
    KeyColumns key;
    const char *label;
    bool is_followed, is_named;
} Parent;

/* One Access with its table. */
typedef struct {
    const Access *access;
    const Table *table; /* NULL where no lookup can be made, as for LOCK TABLE: it is judged by name */
    TableLabel name;
    const char *label; /* schema.name */
    uint64_t id;
    const TableRule **rules; /* all that name it or one of its relatives */
    size_t rule_count;
    TablePolicy policy;

    Match *matches;
    size_t match_count;
    KeyColumns lookup;       /* by which the statement finds its rows */
    KeyColumns pinned;       /* that key, or else the parts of keys that it gives constants for */
    bool has_only_keys;      /* nothing else narrows them */
    const RowFilter *filter; /* the access's, if the catalog agrees that it can be run again */
    KeyColumns order;        /* by which its rows are sorted: the primary key, or else a unique one */
    KeyColumns
        identities[MOST_KINDS]; /* all that name its rows and may be read; the first is never NULL if that can be had */
    size_t identity_count;
    uint64_t locked_accesses; /* as in ColumnSource: those of the same table that the statement itself locks */
    bool needs_joins;         /* for the expression of a guarded column that it may lower */
    bool lacks_column;        /* that the statement names, so the server is about to refuse it */
    bool is_written_twice;    /* by another access too */
    LockMode row_lock, table_lock;

    Tracked *changes;
    size_t change_count;
    bool changes_key;
    const Assignment *version_change;
    const Column *checked; /* not a key, and both tested for equality and set: an optimistic check */

    Tracked *seen; /* that it returns, the guarded ones first */
    size_t seen_count;
    bool sees_guarded, sees_watched;
    bool has_watched;             /* among all the table's columns */
    const Column *reason_to_lock; /* a guarded column that it returns or tests, or else a watched one */
    uint64_t *unshown;            /* the ids of the guarded columns that it does not return */
    size_t unshown_count;
    bool reads_guarded; /* which of the two */
    bool hides_guarded; /* it returns one, but not plainly, or not with the key of its row */
    Tracked *witnesses; /* that a write's WHERE holds: if one has changed since the read, the client knows of it */
    size_t witness_count;
    bool is_last_write_wins;            /* its WHERE is a high-water mark on a column that is not followed */
    int *fields;                        /* for each of the table's columns, the result field that shows it */
    KeyColumns recognisers[MOST_KINDS]; /* by which a result row can be known */
    size_t recogniser_count;

    const struct TurnKey *turn_keys;
    size_t turn_key_count;
    uint64_t read_columns; /* that a read returns or tests, as column_bit()s */

    Match offered;
    Tracked *guarded; /* that an INSERT fills */
    size_t guarded_count;
    Parent *parents; /* whose rows an INSERT share-locks */
    size_t parent_count;
} Target;

typedef struct Plan {
    size_t references;
    Arena arena;
    struct Plan *next; /* of the same shape, in another context */
    uint64_t key, generation, expires_at;
    const Rules *rules; /* held */

    Target *targets;
    size_t target_count;
    size_t field_count;   /* of a result row; 0 if it is not known */
    uint64_t text_fields; /* bit i: field i is its column cast to text */
    uint64_t description; /* a hash of the last RowDescription that agreed with all this */
    bool shows_one_table; /* the result is just `*` */
    bool writes, locks;
    bool has_effects;  /* a trigger or function may change any row */
    bool calls_writer; /* a function that the statement names may */
    bool calls_volatile;
    unsigned quiet_reads; /* how often it has been read, up to a limit: see checks/turns.c */
    bool has_met_checks;  /* their `plan` hooks have run */
} Plan;

typedef struct {
    Catalog *catalog;
    CatalogView view;
    Dialect dialect;
    const Rules *rules;
    Watch watch;
    const char *schema;       /* where a name without one probably is */
    bool accepts_old_answers; /* they have just been looked up, or cannot be */
    bool cannot_look_up;      /* a table that is not cached is judged by its name */
} PlanContext;

/* Borrowed from the shape. NULL if names must be looked up first: they are added to `*lookup`, which is made if need be
 * and is the caller's. */
Plan *plan_for(Shape *shape, const Facts *facts, const PlanContext *context, CatalogLookup **lookup);
/* The schema is not what the plan was made from: the next statement looks its tables up again. */
void plan_distrust(Plan *plan, const Facts *facts, const PlanContext *context);
Plan *plan_retain(Plan *plan);
void plan_release(Plan *plan);

/* Whether the catalog has anything to say about such a statement. */
bool plan_is_needed(const Facts *facts);

static inline bool plan_shows_as_text(const Plan *plan, int field)
{
    return field < MOST_TEXT_FIELDS && (plan->text_fields >> field & 1U);
}

static inline bool target_writes(const Target *target)
{
    return target->access->inserts || target->access->updates || target->access->deletes;
}

#endif
