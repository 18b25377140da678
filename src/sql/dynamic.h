/* The statement that an EXECUTE of PL/pgSQL runs, as far as its expression shows it. */
#ifndef LOCKGATE_SQL_DYNAMIC_H
#define LOCKGATE_SQL_DYNAMIC_H

#include "sql/script.h"

/* Appends it with a semicolon, and with a made-up name for each piece that is not known:
 *
 *     format('DELETE FROM t WHERE id = %L', n)      DELETE FROM t WHERE id = piece
 *     'DELETE FROM t WHERE id = ' || n              DELETE FROM t WHERE id =
 *
 * False if it may change other rows than that shows. */
MUST_CHECK bool dynamic_append(Buffer *out, const char *expression, Dialect dialect);

#endif
