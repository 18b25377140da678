/* Statements and their facts as compact text, for tests to compare. */
#ifndef LOCKGATE_TESTS_SQL_KIT_H
#define LOCKGATE_TESTS_SQL_KIT_H

#include "sql/script.h"

/* Parts are set off by " | ": the statement's own facts, then each access, then the outputs. An operand is shown as the
 * constants that it stands for. */
void sql_describe(Buffer *out, const Statement *statement);
void sql_describe_shape(Buffer *out, const Statement *statement);
/* The statement's part of the text, in <>. */
void sql_describe_text(Buffer *out, const Statement *statement);
/* Each constant: <its value>, #2 for a parameter, or ? where the value is not known. */
void sql_describe_values(Buffer *out, const Statement *statement);
/* Whether a comment allows it, then <its tags>. */
void sql_describe_comments(Buffer *out, const Statement *statement);
/* Each <word> that a search visits. The search ends at the word "stop", which adds a "!". */
void sql_describe_words(Buffer *out, const Statement *statement);

/* The access's filter, rebuilt with the statement's constants. */
void sql_append_filter(Buffer *out, const Statement *statement, const Access *access);
/* Reads as a session does: quickly if it can. */
MUST_CHECK bool sql_read(Script *script, ShapeCache *cache, Text text, Dialect dialect);

#endif
