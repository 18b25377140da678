/* What one statement shape does, as far as its text tells: no catalog and no constant's value went into this.
 * Facts are immutable and belong to their Shape. Names are as the server sees them (folded, unquoted, cut to 63 bytes)
 * in the client's encoding. */
#ifndef LOCKGATE_SQL_FACTS_H
#define LOCKGATE_SQL_FACTS_H

#include "base/text.h"

#include <stdint.h>

/* Of a name, in bytes; and how many accesses a ColumnSource can stand for. */
enum { LONGEST_NAME = 63, MOST_SOURCES = 64 };

typedef enum {
    OPERAND_UNKNOWN, /* an expression, a column, DEFAULT */
    OPERAND_SLOT,    /* the constants or parameters of one slot (script.h) */
    OPERAND_ARRAY,   /* a slot that holds one array, and stands for its elements: = ANY($1), unnest('{1,2}') */
    OPERAND_WORD,    /* spelled in the shape itself: true, false, or a bare word given to SET */
    OPERAND_NULL,
} OperandKind;

typedef struct {
    OperandKind kind;
    bool is_negated;   /* a minus sign stands before the slot */
    bool matches_null; /* after IS NOT DISTINCT FROM: if it is NULL, it matches rows that no Condition can name */
    uint32_t slot;
    const char *word;
    /* The type that it is cast to, or NULL. It is "" for a modifier, COLLATE or a chain, which may change any value. */
    const char *cast;
} Operand;

/* Every row that the access touches has (columns) equal to one of these tuples.
 *
 *     id = 1                                    width 1, height 1
 *     id IN (1, 2, 3), id = ANY($1)             width 1, height 1: one operand that stands for several values
 *     (a, b) IN ((1, 2), (3, 4))                width 2, height 2
 *     (a = 1 AND b = 2) OR (b = 4 AND a = 3)    the same
 *     VALUES (1, 2), (3, 4)                     width 2, height 1 when the rows were folded into one
 *
 * The operands of one tuple that stand for several values are read side by side. */
typedef struct {
    size_t width, height;
    const char **columns;
    Operand *operands; /* height x width, tuple by tuple; some may be OPERAND_UNKNOWN */
    /* Not NULL if it comes from `id IN (SELECT id FROM the_same_table WHERE ...)`, and then names that column: the
     * condition holds only if the column is a unique key. */
    const char *if_unique;
} Condition;

/* Weakest first. */
typedef enum { ROW_LOCK_NONE, ROW_LOCK_KEY_SHARE, ROW_LOCK_SHARE, ROW_LOCK_NO_KEY_UPDATE, ROW_LOCK_UPDATE } RowLock;

/* A part of the statement that can be written out again, without its keyword: `before`, then the statement's own text
 * from the first constant of these slots to the last, then `after`. */
typedef struct {
    Text before, after;
    uint32_t first_slot, slot_count;
    bool is_there;
} Clause;

/* How a statement finds the rows of a table, where running that again has no side effects:
 *
 *     WITH with SELECT ... FROM table, from WHERE where AND condition */
typedef struct {
    Clause with, from, where;
    Clause condition;     /* of MERGE's WHEN MATCHED */
    bool from_has_table;  /* as in a SELECT; a write lists only what it joins to its table */
    bool needs_keys;      /* the WHERE of an upsert, which only narrows the rows that it offers */
    bool is_wider;        /* a MERGE with several branches may leave some of these rows alone */
    bool is_typed_first;  /* the server reads it first, so no other clause gives its parameters a type */
    bool calls_functions; /* among `Facts.functions`: only the catalog knows whether those are volatile */
} RowFilter;

typedef enum {
    FORMULA_GIVEN,   /* by the client: `operand`, which may be unknown */
    FORMULA_COLUMN,  /* `column` of the row being written. If the table has none by that name, it is its one part */
    FORMULA_OFFERED, /* EXCLUDED.column */
    FORMULA_TABLES,  /* read from `accesses` by a subquery or a join */
    FORMULA_SERVER,  /* now(), nextval() and their kin */
    FORMULA_HIDDEN,  /* DEFAULT, or what a function of the user's adds to its arguments */
    FORMULA_CALL,    /* any other operator or function of its parts */
    FORMULA_DERIVED, /* from its first part, as the others direct: round(x, digits), x[i], x ->> key */
    FORMULA_ADD,
    FORMULA_SUBTRACT,
    FORMULA_EXTREME, /* GREATEST, LEAST */
    FORMULA_COALESCE,
    FORMULA_NULLIF,
    FORMULA_CASE, /* test, result, test, result, ... and the ELSE, if there is one */
    FORMULA_EQUAL,
    FORMULA_LESS,
    FORMULA_IS_NULL,
    FORMULA_NOT,
    FORMULA_AND,
    FORMULA_OR,
} FormulaKind;

/* As much of an expression as tells where its value comes from. `operand.cast` applies to any kind. */
typedef struct Formula {
    FormulaKind kind;
    Operand operand;
    const char *column;
    uint64_t accesses;    /* as in ColumnSource */
    const Operand *scale; /* where it is cast to numeric(precision, scale), and to no other type */
    const struct Formula *parts;
    size_t count;
} Formula;

/* What the WHERE of a write says of a column's current value. Weakest first. */
typedef enum {
    HELD_NOT,
    HELD_APART,       /* n NOT IN (3, 4): it may be a state, and no amount */
    HELD_AT_OR_ABOVE, /* n >= bound */
    HELD_ABOVE,       /* n > bound */
    HELD_BELOW,       /* n < bound, n <= bound */
    HELD_EQUAL,       /* =, IN, IS NULL, ...: a compare-and-set */
} Holding;

typedef struct {
    const char *column;
    Formula value; /* of several MERGE branches, a CASE */
    Holding holding;
    Operand bound;
    bool is_bound;    /* the bound is the very expression that is assigned */
    bool is_optional; /* n = COALESCE(bound, n) */
    bool is_circular; /* the statement reads the bound from the same table */
    Clause text;      /* of the expression, if it adds or subtracts and can be run again */
} Assignment;

typedef struct {
    const char *schema; /* NULL if not written */
    const char *name;
} TableName;

typedef struct {
    const char **names; /* without repeats */
    size_t count;
    bool has_all; /* `*`, or the whole row */
} ColumnSet;

/* One mention of a table or view, wherever it sits. Names of CTEs are not tables.
 *
 * Without the catalog, a bare column name among several tables could be any one's. It is then listed for each, here
 * and in Output: whoever knows the tables drops the names that a table does not have. */
typedef struct {
    TableName table;
    const char *alias; /* NULL if none */
    bool is_only;      /* ONLY */
    bool owns_names;   /* it is alone in scope, so every column listed here must be its own */

    /* An upsert inserts and updates; MERGE may do all three. None of them: it is read. */
    bool inserts, updates, deletes;
    bool may_skip_inserts; /* ON CONFLICT, MERGE: a row offered may not be inserted */
    bool is_main;          /* the row count in the command tag is of this access */

    RowLock lock;           /* asked for by a FOR clause that reaches this table */
    bool never_waits;       /* NOWAIT or SKIP LOCKED */
    bool is_limited;        /* LIMIT, OFFSET or FETCH FIRST applies to its rows */
    bool is_top_level;      /* in the FROM of the outermost SELECT, directly or through plain subqueries and CTEs */
    bool is_outer_nullable; /* on the nullable side of an outer join */

    /* From WHERE, inner joins' ON and MERGE's ON, followed through `a.x = b.y` to constants, VALUES, unnest() and
     * one-row SELECTs. For an upsert: the offered rows, on the conflict target's columns. */
    Condition *conditions;
    size_t condition_count;
    bool has_other_conditions; /* something more narrows the rows */

    /* The rows that INSERT offers, where they are VALUES. `columns` is NULL if the statement lists none: then they are
     * the table's first `width` columns. Height 0 if unknown. */
    Condition offered;
    /* An upsert ON CONFLICT ON CONSTRAINT has this instead of conditions. With no column list in the INSERT, its
     * conflict target is in `conflict_columns`, and the values are to be found in `offered`. */
    const char *conflict_constraint;
    ColumnSet conflict_columns;

    Assignment *assignments; /* one per column; of several MERGE branches, the least safe */
    size_t assignment_count;

    ColumnSet returned;      /* flow into the result: plainly, or through an expression or aggregate, but not a test */
    ColumnSet tested;        /* appear in WHERE, ON, HAVING, a WHEN condition or a comparison */
    ColumnSet compared;      /* of a write: those that its WHERE holds as HELD_EQUAL */
    ColumnSet moved;         /* their old value goes into another column or table, or is returned as `old` */
    const RowFilter *filter; /* NULL if its rows cannot be found again */
    const char *order;       /* the first column of an ORDER BY over its rows, "" for an expression, or NULL */
    bool is_descending;
    bool is_summarised; /* sum(), count() or their kin take its rows together */
    bool is_at_cursor;  /* WHERE CURRENT OF */
} Access;

/* A column of one access, or of whichever of them has it. */
typedef struct {
    uint64_t accesses; /* bit i: accesses[i]; later accesses have no outputs */
    const char *column;
} ColumnSource;

typedef enum {
    OUTPUT_OTHER,        /* one result column that is not provably one row's current value */
    OUTPUT_COLUMN,       /* one result column that is exactly `source` (no cast) */
    OUTPUT_COLUMN_TEXT,  /* the same, cast to text */
    OUTPUT_ALL,          /* all columns of the one access in `source.accesses`, in order */
    OUTPUT_UNKNOWN_MANY, /* a `*` whose width is not known */
} OutputKind;

typedef struct {
    OutputKind kind;
    ColumnSource source;
} Output;

/* An inner join's or WHERE's `left = right`: a result column that shows one shows the other. */
typedef struct {
    ColumnSource left, right;
} ColumnLink;

typedef enum {
    ISOLATION_UNSTATED,
    ISOLATION_READ_COMMITTED, /* and READ UNCOMMITTED */
    ISOLATION_SNAPSHOT,       /* REPEATABLE READ and SERIALIZABLE */
} Isolation;

typedef enum { ACCESS_MODE_UNSTATED, ACCESS_MODE_READ_WRITE, ACCESS_MODE_READ_ONLY } AccessMode;

/* SET, RESET, SET ROLE ("role"), SET SESSION AUTHORIZATION ("session_authorization"), or one call of set_config(). */
typedef struct {
    Operand name;    /* a lower-case word, but for set_config(); RESET ALL has the word "all" */
    Operand *values; /* none: RESET or DEFAULT */
    size_t value_count;
    Operand is_local;  /* the word true or false, but for set_config() */
    bool is_uncertain; /* a set_config() that may not run exactly once, or SET FROM CURRENT */
} SettingChange;

/* A call of pg_advisory_lock(), pg_advisory_xact_lock() or their _shared forms. The try_ forms never wait. */
typedef struct {
    bool is_transaction_level;
    Operand keys[2];
    size_t key_count;
} AdvisoryLock;

typedef enum {
    STATEMENT_OTHER,      /* SHOW, LISTEN, VACUUM, DDL, plain EXPLAIN, ...: no accesses */
    STATEMENT_EMPTY,      /* only blanks and comments */
    STATEMENT_UNREADABLE, /* the parser refused it, or it is too large or deep: its facts are those of guess.h */
    STATEMENT_QUERY,      /* SELECT, VALUES, TABLE, INSERT, UPDATE, DELETE, MERGE; also inside `is_wrapped` commands */
    STATEMENT_COPY_FROM,  /* one access that inserts */
    STATEMENT_TRUNCATE,   /* accesses that delete */
    STATEMENT_LOCK_TABLE, /* accesses, with `table_lock` and never_waits */
    STATEMENT_DO,
    STATEMENT_CALL,
    STATEMENT_BEGIN,
    STATEMENT_COMMIT, /* and END, PREPARE TRANSACTION */
    STATEMENT_ROLLBACK,
    STATEMENT_SAVEPOINT,
    STATEMENT_RELEASE,
    STATEMENT_ROLLBACK_TO,
    STATEMENT_SET_TRANSACTION,     /* also SNAPSHOT */
    STATEMENT_SET_CHARACTERISTICS, /* SET SESSION CHARACTERISTICS AS TRANSACTION */
    STATEMENT_SET,                 /* `settings` */
    STATEMENT_DISCARD_ALL,
    STATEMENT_PREPARE,    /* `name`, `prepared` */
    STATEMENT_EXECUTE,    /* `name`, `arguments`; may be `is_wrapped` */
    STATEMENT_DEALLOCATE, /* `name`; NULL for ALL */
    STATEMENT_DECLARE,    /* `name`, and the accesses and outputs of its query */
    STATEMENT_FETCH,      /* `name`; not MOVE */
    STATEMENT_CLOSE,      /* `name`; NULL for ALL */
} StatementKind;

typedef struct Facts {
    StatementKind kind;
    const char *name; /* of the savepoint, prepared statement or cursor */

    Access *accesses;
    size_t access_count;
    Output *outputs; /* the result columns (RETURNING too) in order; none if no DataRow shows a table's column */
    size_t output_count;
    ColumnLink *links;
    size_t link_count;

    /* Runs inside EXPLAIN ANALYZE, COPY (...) TO, CREATE TABLE AS or SELECT INTO: it has no outputs and no `is_main`.
     */
    bool is_wrapped;
    bool is_repeatable;   /* a query that calls nothing volatile, as far as its text tells */
    bool copies_in;       /* COPY FROM STDIN, or an unreadable COPY that may be one */
    bool changes_schema;  /* DDL, GRANT, role changes, DISCARD TEMP; an unreadable statement that starts like these */
    bool makes_temporary; /* it creates a temporary relation, and changes nothing else */
    bool is_concurrent;   /* CREATE or DROP INDEX, REINDEX or DETACH PARTITION ... CONCURRENTLY */
    bool cascades;        /* TRUNCATE ... CASCADE */
    bool chains;          /* AND CHAIN */
    bool is_held;         /* DECLARE ... WITH HOLD */
    int table_lock; /* LOCK TABLE, as PostgreSQL numbers them: 1 ACCESS SHARE ... 5 SHARE ... 8 ACCESS EXCLUSIVE */
    Isolation isolation;
    AccessMode access_mode;

    SettingChange *settings;
    size_t setting_count;
    AdvisoryLock *advisory_locks;
    size_t advisory_lock_count;
    /* Functions that it calls, without schema or repeats, less the common built-in ones: they might write. */
    const char **functions;
    size_t function_count;

    /* Tables that it drops, or drops or rewrites a part of. With no name, all those of a schema. */
    TableName *destroyed;
    size_t destroyed_count;
    /* A table that it gives another name or schema. Of `renamed_to`, the part that stays is NULL. */
    TableName renamed, renamed_to;

    const struct Facts *prepared; /* its operands are slots of this same shape */
    Operand *arguments;
    size_t argument_count;
} Facts;

static inline bool statement_controls_transaction(StatementKind kind)
{
    return kind >= STATEMENT_BEGIN && kind <= STATEMENT_DISCARD_ALL;
}

/* DO and CALL may commit inside the server. */
static inline bool statement_may_end_transaction(StatementKind kind)
{
    return kind >= STATEMENT_DO && kind <= STATEMENT_DISCARD_ALL;
}

static inline bool statement_is_of_savepoint(StatementKind kind)
{
    return kind == STATEMENT_SAVEPOINT || kind == STATEMENT_RELEASE || kind == STATEMENT_ROLLBACK_TO;
}

#endif
