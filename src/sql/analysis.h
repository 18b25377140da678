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
typedef struct Relation Relation;

typedef enum { USE_RETURNED, USE_TESTED, USE_MOVED, USE_COUNT } Use;

/* A relation's column, or any other value. */
typedef struct Column {
    const char *name;
    Relation *relation; /* NULL for a value that no relation holds */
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
    struct Column *same; /* a ring of the columns of one level that are known to be equal */
} Column;

typedef struct {
    Access access;
    size_t index;
    Relation *relation;
    List conditions, assignments, conflict_columns;
    List holds;           /* Hold */
    List uses[USE_COUNT]; /* of names */
    bool uses_all[USE_COUNT];
} Target;

struct Relation {
    const char *schema, *name, *join_alias;
    Level *level; /* whose FROM it is in */
    Target *target;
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
    Column **columns; /* NULL where something else is tested */
    Operand *operands;
    Relation *origin; /* whose rows these are; NULL if they come from a test */
    bool is_list;     /* an operand may stand for several values */
} Tuples;

typedef struct {
    Column *left_value, *right_value; /* as named: they may be guesses */
    bool has_cast;
    Column *left, *right;
} Equality;

struct Level {
    Level *outer;
    Relation *used_as; /* in the FROM that reads it */
    List ctes, relations, outputs, tuples, equalities;
    size_t first_visible;  /* of its relations, to the names being read */
    Relation *narrowed;    /* if set, the level's tests narrow this relation alone */
    bool has_returning;    /* old and new stand for its first relation */
    bool is_grouped;       /* or a set operation: its rows are no table's rows */
    bool has_plain_groups; /* no ROLLUP or its kin, so a column that it shows is that of each row in the group */
    bool is_fenced;        /* a test on its result does not narrow what it reads */
    bool is_summary;       /* it calls sum(), count() or their kin */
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

/* analysis.c */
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
Relation *relation_new(Analysis *analysis, Level *level, const char *name);
Target *target_new(Analysis *analysis, Level *level, const Node *range_var);

/* columns.c */
Column *column_new(Analysis *analysis, Relation *relation, const char *name);
Column *column_from(Analysis *analysis, Column *source, bool is_exact);
/* Adds the next of its columns, as a copy of `model` if that is not NULL. */
Column *relation_add_column(Analysis *analysis, Relation *relation, const Column *model);
/* NULL if it has none by that name. */
Column *relation_column(Analysis *analysis, Relation *relation, const char *name);
/* Among the level's relations from `first` up to `end`; NULL if none can have it. */
Column *columns_find(Analysis *analysis, Level *level, size_t first, size_t end, const char *name);
Column *columns_resolve(Analysis *analysis, Level *level, const Node *column_ref);
/* Appends what a reference that ends in `*` stands for. */
void columns_expand(Analysis *analysis, Level *level, const Node *column_ref, List *outputs);
void column_mark(Analysis *analysis, Column *column, Use use);

/* operand.c */
Node *operand_strip_casts(Node *expression);
/* Operand.cast of what has the cast `inner`, and stands inside the casts of this expression. */
const char *operand_cast(Analysis *analysis, Node *expression, const char *inner);
Operand operand_read(Analysis *analysis, Node *expression);
/* An operand that stands for the elements of an array. */
Operand operand_read_elements(Analysis *analysis, Node *array);
Operand *operand_read_all(Analysis *analysis, Node *expressions);
/* The FuncCall's name, if it may be a built-in's; otherwise "". */
const char *operand_builtin_name(const Node *call);

/* expression.c */
/* Reads the subqueries and calls in any part of a tree, and adds the columns that it names to `value`'s sources. */
void expression_collect(Analysis *analysis, Level *level, Node *node, Column *value);
Column *expression_read(Analysis *analysis, Level *level, Node *node);
bool expression_is_cast_to_text(const Node *expression);
/* Records a FuncCall whose arguments the caller reads. */
void expression_note_call(Analysis *analysis, Level *level, const Node *call);
/* Reads a SubLink's query, but not its left side. */
Level *expression_read_subquery(Analysis *analysis, Level *level, const Node *sub_link, Column *value);
/* Reads a condition of which nothing is learnt but the columns that it tests. */
Column *expression_test(Analysis *analysis, Level *level, Node *node);
/* The name of an A_Expr's operator; "" if it has none, or one of another schema than pg_catalog. */
const char *expression_operator(const Node *names);
/* Whether the server makes up the value of this FuncCall, as of now() or nextval(). */
bool expression_is_made_by_server(const Node *call);

/* query.c */
/* A wrapped SELECT, INSERT, UPDATE, DELETE or MERGE. */
Level *query_read(Analysis *analysis, Level *outer, Node *statement, bool is_first);
void query_read_outputs(Analysis *analysis, Level *level, Node *targets);

/* from.c */
void from_read_ctes(Analysis *analysis, Level *level, const Node *with);
void from_read_item(Analysis *analysis, Level *level, Node *item);
/* A relation that shows the inner level's result, with its first columns renamed. */
Relation *from_derive(Analysis *analysis, Level *level, Level *inner, Node *column_names);

/* write.c: each takes the statement's own node */
void write_read_insert(Analysis *analysis, Level *level, const Node *insert);
void write_read_update(Analysis *analysis, Level *level, const Node *update);
void write_read_delete(Analysis *analysis, Level *level, const Node *delete);
void write_read_merge(Analysis *analysis, Level *level, const Node *merge);

/* assignment.c */
void assignments_read(Analysis *analysis, Level *level, Target *target, Node *set_list);

/* formula.c */
/* Reads an expression that is assigned to a column of the target. */
Formula formula_read(Analysis *analysis, Level *level, const Target *target, const char *column, Node *expression);
/* The same for a value that has been read already. */
Formula formula_of_value(Analysis *analysis, const Target *target, const char *column, Column *value);
/* The target's column that an expression is, under any casts; NULL if it is something else. */
const char *formula_column(Analysis *analysis, Level *level, const Target *target, Node *expression);
/* One of two that a test which is not known chooses between. */
Formula formula_either(Analysis *analysis, Formula first, Formula second);

/* holds.c */
typedef struct {
    const char *column;
    Holding holding;
    Node *bound;
} Hold;
/* Adds what a condition of a write says of the target's columns to its `holds`. */
void holds_read(Analysis *analysis, Level *level, Target *target, Node *condition);

/* predicate.c */
/* Reads a WHERE or an inner join's ON into the level's tuples and equalities. */
void predicate_read(Analysis *analysis, Level *level, Node *condition);

/* narrowing.c */
/* Its height is 0 if the budget is spent. */
Tuples *tuples_new(Analysis *analysis, size_t width, size_t height);
/* The level's own column that a value is exactly, or NULL. */
Column *narrowing_own_column(Analysis *analysis, const Level *level, Column *value);
void narrowing_equate(Analysis *analysis, Level *level, Column *left, Column *right, bool has_cast);
/* Adds to the relation's level what its inner level knows of its columns. */
void narrowing_import(Analysis *analysis, Relation *relation);
/* Turns what the level knows into conditions of the tables below it. */
void narrowing_solve(Analysis *analysis, Level *level);

/* filter.c */
/* Taken before some clauses are read, it tells afterwards what they were made of. */
typedef struct {
    size_t unrepeatables, outer_names, cte_reads, function_calls;
} FilterMark;
FilterMark filter_mark(const Analysis *analysis);
void filter_keep_select(Analysis *analysis, Level *level, const Node *select, FilterMark mark);
/* `joined` is the statement's FROM or USING list, and `keyword` which of the two. */
void filter_keep_write(Analysis *analysis, Target *target, const Node *statement, const Node *joined,
                       const char *keyword, FilterMark mark);
void filter_keep_upsert(Analysis *analysis, Target *target, const Node *conflict, FilterMark mark);
void filter_keep_merge(Analysis *analysis, Target *target, const Node *merge, FilterMark mark);
/* The expression of an item of SET. */
Clause filter_keep_assigned(Analysis *analysis, const Node *item);
/* Notes that this CTE of the statement, like all before it, can be run again. */
void filter_extend_with(Analysis *analysis, const Node *definition);

/* summary.c */
void summary_write(Analysis *analysis);

#endif
