/* Writes the SQL of a prelude. One is under way at a time, in the host's scratch space. */
#ifndef LOCKGATE_POLICY_PRELUDE_H
#define LOCKGATE_POLICY_PRELUDE_H

#include "policy/judge.h"

/* The server quotes this in its error when a prelude casts it to int. */
#define MARKER_REFUSED "lockgate_refused"

typedef struct {
    const Case *subject;
    const Target *target;
    Buffer *sql, *parameters, *places;
    bool has_failed; /* something could not be written in this protocol */
} PreludeWriter;

PreludeWriter prelude_begin(const Case *subject, const Target *target);
/* Puts it among the run's preludes. NULL if it could not be written. */
Prelude *prelude_finish(PreludeWriter *writer, PreludeKind kind, Use *use);
/* One that always fails. It is not yet among the run's. */
Prelude *prelude_refusal(Run *run, Verdict verdict);

/* The forms of a prelude in the text of a Query, where values are literals: whole; PREPARE; and EXECUTE. */
void prelude_append_spliced(Buffer *out, const Prelude *prelude);
void prelude_append_prepare(Buffer *out, const Prelude *prelude, const char *name);
void prelude_append_execute(Buffer *out, const Prelude *prelude, const char *name);

void prelude_put(PreludeWriter *writer, const char *sql);
void prelude_put_column(PreludeWriter *writer, const Column *column);
void prelude_put_columns(PreludeWriter *writer, const Key *key);
/* As a parameter. */
void prelude_put_value(PreludeWriter *writer, Value value, uint32_t type);
/* A canonical value, to compare with the column. */
void prelude_put_value_of(PreludeWriter *writer, const Column *column, Value value);
/* " FROM table", under the alias that the statement gives it. */
void prelude_put_from(PreludeWriter *writer);
/* A condition that holds for just these rows. */
void prelude_put_rows(PreludeWriter *writer, const Key *key, const RowKey *rows, size_t count);
/* Whether the statement's own WHERE can be copied. */
bool prelude_has_filter(const Case *subject, const Target *target);
/* That condition, or TRUE. Once for each prelude. */
void prelude_put_filter(PreludeWriter *writer);
/* " ORDER BY key FOR mode", and NOWAIT if the rules ask for it. */
void prelude_put_locking(PreludeWriter *writer, LockMode mode, bool is_ordered, bool skips_taken_rows);

bool key_is_readable(const Key *key);

#endif
