/* Writes the SQL of a prelude. One is under way at a time, in the host's scratch space. */
#ifndef LOCKGATE_INJECT_PRELUDE_H
#define LOCKGATE_INJECT_PRELUDE_H

#include "track/case.h"

typedef struct {
    const Case *subject;
    const Target *target;
    Buffer *sql, *parameters, *places;
    uint32_t *numbers; /* that the client's parameters have here; 0 until one is used */
    bool copies_text;
    bool has_failed; /* something could not be written in this protocol */
} PreludeWriter;

PreludeWriter prelude_begin(const Case *subject, const Target *target);
/* Puts it among the execution's preludes. NULL if it could not be written. */
Prelude *prelude_finish(PreludeWriter *writer, PreludeKind kind, TableUse *use);
/* The same, but it is not put among them. */
Prelude *prelude_keep(PreludeWriter *writer, PreludeKind kind, TableUse *use);

/* The forms of a prelude in the text of a Query, where values are literals: whole; PREPARE; and EXECUTE. */
void prelude_append_spliced(Buffer *out, const Prelude *prelude);
void prelude_append_prepare(Buffer *out, const Prelude *prelude, const char *name);
void prelude_append_execute(Buffer *out, const Prelude *prelude, const char *name);

void prelude_put(PreludeWriter *writer, const char *sql);
/* With `is_qualified`, behind the name that the statement gives its table. */
void prelude_put_column(PreludeWriter *writer, const Column *column, bool is_qualified);
void prelude_put_columns(PreludeWriter *writer, const KeyColumns *key, bool is_qualified);
/* As a parameter. */
void prelude_put_value(PreludeWriter *writer, Value value, uint32_t type);
/* A canonical value, to compare with the column. */
void prelude_put_value_of(PreludeWriter *writer, const Column *column, Value value);
/* The column and its equality operator. */
void prelude_put_left_of_equality(PreludeWriter *writer, const Column *column, bool is_qualified);
/* A part of the client's statement, if prelude_may_copy(). */
bool prelude_may_copy(const Case *subject);
void prelude_put_clause(PreludeWriter *writer, const Clause *clause);
/* A condition that holds for just these rows. */
void prelude_put_rows(PreludeWriter *writer, const KeyColumns *key, const RowKey *rows, size_t count,
                      bool is_qualified);

/* Which rows a query of the target's table is for: those that both the keys and the filter find. */
typedef struct {
    const KeyColumns *key;
    const RowKey *rows;
    size_t count;            /* 0: any */
    const RowFilter *filter; /* NULL: any */
} RowSearch;

/* The rows that the statement itself names or filters. False if nothing but all rows could be searched. It may find
 * more than the statement unless `is_exact` is set. */
MUST_CHECK bool search_of_use(const Case *subject, const TableUse *use, RowSearch *search, bool *is_exact);
/* Around the select list: "[WITH ...] SELECT ", and " FROM ... WHERE ...". */
void prelude_put_select(PreludeWriter *writer, const RowSearch *search);
void prelude_put_source(PreludeWriter *writer, const RowSearch *search);
/* " ORDER BY key FOR mode", and NOWAIT if the rules ask for it. */
void prelude_put_locking(PreludeWriter *writer, LockMode mode, bool is_ordered, bool skips_taken_rows);

#endif
