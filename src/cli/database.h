/* The libpq connection of the commands that read a database. Errors go to standard error, and never show a password. */
#ifndef LOCKGATE_CLI_DATABASE_H
#define LOCKGATE_CLI_DATABASE_H

#include "catalog/catalog.h"

#include <libpq-fe.h>

/* For the --help of a command that takes --database. */
#define DATABASE_HELP \
    "URL is postgresql://USER@HOST:PORT/DATABASE, a database's name, or key=value pairs, as for psql. What it " \
    "leaves\n" \
    "out comes from PGHOST, PGPORT, PGUSER, PGDATABASE, PGPASSWORD, PGSERVICE and ~/.pgpass.\n"

/* `url` may be NULL: then the PG* variables say it all. The client encoding is UTF8, or SQL_ASCII in such a database.
 * NULL if it failed, and has said why. The caller ends it with PQfinish(). */
MUST_CHECK PGconn *database_connect(const char *url);
/* Runs one statement, with one text parameter unless that is NULL. NULL if it failed, and has said why. The caller
 * releases the result with PQclear(). */
MUST_CHECK PGresult *database_query(PGconn *connection, const char *sql, const char *parameter);
/* Runs every round of the lookup, and leaves the caller to finish it. False if it failed, and has said why. */
MUST_CHECK bool database_run_lookup(PGconn *connection, CatalogLookup *lookup);
/* Says what getopt_long() found wrong, given its result with ':' first among the options, and gives the exit status.
 * Unlike getopt's own message, it leaves out a flag's value, which may be a URL with a password. */
int database_report_flag(int result, char **argv);
/* For a command whose only flags are --database and --help; its arguments then start at optind. False if the command
 * has nothing more to do than to exit with `status`. */
MUST_CHECK bool database_read_flags(int argc, char **argv, const char *help, const char **url, int *status);

#endif
