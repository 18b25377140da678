/* Statements and their facts as compact text, for tests to compare. */
#ifndef LOCKGATE_TESTS_SQL_KIT_H
#define LOCKGATE_TESTS_SQL_KIT_H

#include "sql/script.h"

/* Parts are set off by " | ": the statement's own facts, then each access, then the outputs. An operand is shown as the
 * constants that it stands for. */
void sql_describe(Buffer *out, const Statement *statement);
/* The access's filter, rebuilt with the statement's constants. */
void sql_append_filter(Buffer *out, const Statement *statement, const Access *access);
/* Reads as a session does: quickly if it can. */
MUST_CHECK bool sql_read(Script *script, ShapeCache *cache, Text text, Dialect dialect);

typedef struct {
    const char *sql, *expected;
} SqlCase;

/* Fails the test unless `describe` gives what is expected for each case's statements, joined by " ; ". */
void sql_check(const SqlCase *cases, size_t count, Dialect dialect,
               void (*describe)(Buffer *out, const Statement *statement));
void sql_check_facts(const SqlCase *cases, size_t count);

#endif
