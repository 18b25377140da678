/* What the read and the write of a code path do, from their text in the log. The log has no catalog, and cuts long
 * statements, so any of it may be unknown. The caller's arena owns the result. */
#ifndef LOCKGATE_REPORT_PATH_SQL_H
#define LOCKGATE_REPORT_PATH_SQL_H

#include "report/summary.h"

typedef enum {
    SET_OVERWRITE, /* stock = $1 */
    SET_SUBTRACT,  /* stock = stock - $1 */
    SET_RECOUNT,   /* stock = (SELECT ...) */
    SET_IN_SERVER, /* stock = stock + $1; seen = now() */
} SetKind;

typedef struct {
    const char *name;
    SetKind kind;
    bool was_read; /* the read returned it */
} SetColumn;

typedef enum {
    ASKS_ROW,     /* a row, or whether there is one */
    ASKS_LIST,    /* rows to show or to go through; also a read that cannot be parsed */
    ASKS_COUNT,   /* count() */
    ASKS_HIGHEST, /* max(asked[0]) */
    ASKS_SUM,
    ASKS_OVERLAP, /* asked[0] < $1 AND asked[1] > $2 */
} ReadQuestion;

typedef struct {
    bool inserts, deletes;
    SetColumn *columns; /* amounts and statuses first, and clocks last */
    size_t column_count;
    const char **key; /* of a check: all the columns that it tests for equality */
    size_t key_count;
    bool is_key_all; /* it asks for any row of the key, not the newest, and no column of the key is named like a flag */
    ReadQuestion question;
    const char *asked[2];
} PathSql;

PathSql path_sql(Arena *arena, const CodePath *path);
/* For a check and an INSERT: the constraint that would keep the same in the database, as in `UNIQUE (code)`. NULL if
 * there is none. */
const char *path_constraint(Arena *arena, const PathSql *sql);
/* The name as SQL spells it: in double quotes, unless it is in plain lower case. */
const char *path_sql_name(Arena *arena, const char *name);

#endif
