/* The working model that facts are drawn from. All of it lives in the analysis's arena, and is gone afterwards.
 *
 *     Level      one SELECT, VALUES, INSERT, UPDATE, DELETE or MERGE
 *       Relation   one item of its FROM: a table (with a Target, which becomes an Access), an inner Level, a function
 *         Column     made on first mention; points at the Columns that it is computed from
 *
 * Work that could outgrow the text is charged to a budget. Once that is spent, every step does the least it can, and
 * the result is thrown away. */
#ifndef LOCKGATE_SQL_ANALYSIS_H
#define LOCKGATE_SQL_ANALYSIS_H

#include "base/arena.h"
#include "sql/tree.h"

typedef struct {
    void **items;
    size_t count, capacity;
} List;

/* Also visits what is added meanwhile. */
#define FOR_EACH_IN(type, item, list) \
    for (size_t item##_index = 0, item##_once = 1; item##_once; item##_once = 0) \
        for (type *item = NULL; item##_index < (list).count && (item = (list).items[item##_index]); item##_index++)

typedef struct Level Level;
typedef struct ScopeRelation ScopeRelation;

typedef enum { USE_RETURNED, USE_TESTED, USE_MOVED, USE_COUNT } ColumnUse;

/* A relation's column, or any other value. */
typedef struct ColumnReference {
    const char *name;
    ScopeRelation *relation; /* NULL for a value that no relation holds */
    List sources;
    bool is_exact;          /* it is its one source, or with `is_guess` whichever of them exists */
    bool is_text_of_source; /* its one source, cast to text */
    bool is_guess;          /* a bare name that the catalog would have to place */
    bool is_star;           /* stands for the columns that its sources, stars too, stand for */
    bool is_unordered;      /* part of a `*` over a join that merges columns */
    bool reads_tables;      /* even if no source does: count(*), EXISTS */
    bool may_be_many;       /* as part of a `*`: see `is_open` */
    bool is_listed;         /* its relation's rows are written out in the statement */
    unsigned marks;         /* the uses passed on to its sources */
    size_t visit;
    struct ColumnReference *same; /* a ring of the columns of one level that are known to be equal */
} ColumnReference;

typedef struct {
    Access access;
    size_t index;
    ScopeRelation *relation;
    List conditions, assignments, conflict_columns;
    List holds;           /* Hold */
    List uses[USE_COUNT]; /* of names */
    bool uses_all[USE_COUNT];
} WriteTarget;

struct ScopeRelation {
    const char *schema, *name, *join_alias;
    Level *level; /* whose FROM it is in */
    WriteTarget *target;
    Level *inner;
    List columns; /* in order; a table has one star */
    List found;   /* looked up by name behind a star */
    RowLock lock;
    bool never_waits, is_nullable, is_cte;
    bool is_constant;  /* VALUES, unnest() of constants, or a SELECT of constants */
    bool is_merged;    /* in a USING or NATURAL join */
    bool is_open;      /* unnest(): an array of a composite type has more columns than are known */
    bool is_disguised; /* its columns are renamed, or its rows sampled */
    size_t visit;
};

/* A Condition over Columns. */
typedef struct {
    size_t width, height;
    ColumnReference **columns; /* NULL where something else is tested */
    Operand *operands;
    ScopeRelation *origin; /* whose rows these are; NULL if they come from a test */
    bool is_list;          /* an operand may stand for several values */
} Tuples;

typedef struct {
    ColumnReference *left_value, *right_value; /* as named: they may be guesses */
    bool has_cast;
    ColumnReference *left, *right;
} Equality;

struct Level {
    Level *outer;
    ScopeRelation *used_as; /* in the FROM that reads it */
    List ctes, relations, outputs, tuples, equalities;
    size_t first_visible;    /* of its relations, to the names being read */
    ScopeRelation *narrowed; /* if set, the level's tests narrow this relation alone */
    bool has_returning;      /* old and new stand for its first relation */
    bool is_grouped;         /* or a set operation: its rows are no table's rows */
    bool has_plain_groups;   /* no ROLLUP or its kin, so a column that it shows is that of each row in the group */
    bool is_fenced;          /* a test on its result does not narrow what it reads */
    bool is_summary;         /* it calls sum(), count() or their kin */
    bool is_limited, is_write, is_constant, reads_tables, has_where;
    bool is_shared;    /* a CTE that is read more than once */
    bool is_first;     /* the statement itself, or one of its CTEs */
    bool has_residual; /* a test that `tuples` and `equalities` do not express */
    bool is_solved;    /* tests that are read from now on narrow nothing */
};

typedef struct {
    Facts *facts;
    Arena *kept; /* the shape's */
    Arena arena;
    const Neutral *neutral;
    struct Name *names;
    List targets, levels, settings, advisory_locks, functions;
    size_t budget;
    size_t visit;
    size_t with_start, with_end; /* the first CTEs of the statement, as far as they can be run again */
    size_t table_reads;          /* counts mentions of tables, also through CTEs */
    size_t unrepeatables;        /* counts what must not be run twice */
    size_t outer_names;          /* counts subqueries, and names that may be of an outer level */
    size_t cte_reads, function_calls;
    size_t calls;
    unsigned uncertainty; /* above 0 where an expression may not run exactly once */
    unsigned row_depth;   /* above 0 inside VALUES, where a slot may stand for many rows */
    bool has_counted_mentions;
    bool lacks_memory;
    Node *statement;
    Level *root; /* NULL if it holds no query */
} Analysis;

void analysis_start(Analysis *analysis, Facts *facts, Arena *kept, const Neutral *neutral, size_t budget);
void analysis_free(Analysis *analysis);
/* False once the budget is spent. */
bool analysis_spend(Analysis *analysis, size_t steps);
void list_add(Analysis *analysis, List *list, void *item);
/* A part of the neutral text, in the client's encoding and the shape's arena. */
Text analysis_keep_text(Analysis *analysis, Text text);
/* A name from the tree, in the client's encoding and the shape's arena. Equal names give one pointer; NULL gives NULL.
 */
const char *analysis_keep_name(Analysis *analysis, const char *name);
void analysis_add_name(Analysis *analysis, List *names, const char *name);
/* How many items of FROM clauses with this bare name are not yet known to be tables. */
size_t *analysis_mentions(Analysis *analysis, const char *name);
Level *level_new(Analysis *analysis, Level *outer);
/* It is not yet among the level's relations. */
ScopeRelation *relation_new(Analysis *analysis, Level *level, const char *name);
WriteTarget *target_new(Analysis *analysis, Level *level, const Node *range_var);

typedef struct {
    const char *column;
    Holding holding;
    Node *bound;
    bool is_optional, is_circular; /* as in Assignment */
} Hold;

/* Taken before some clauses are read, it tells afterwards what they were made of. */
typedef struct {
    size_t unrepeatables, outer_names, cte_reads, function_calls;
} FilterMark;

#endif
