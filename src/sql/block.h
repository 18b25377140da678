/* The SQL inside a DO block. Its body is a constant, so it is no part of the block's shape. */
#ifndef LOCKGATE_SQL_BLOCK_H
#define LOCKGATE_SQL_BLOCK_H

#include "sql/script.h"

/* Appends the statements that the block can run, with semicolons between. PL/pgSQL's variables look like columns in
 * them. False if there may be others: it builds SQL from pieces, is in another language, or could not be parsed. */
MUST_CHECK bool block_append_statements(Buffer *out, const Statement *block);

#endif
