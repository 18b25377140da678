#include "cli/database.h"

#include "base/printable.h"
#include "catalog/lookup.h"
#include "catalog/query.h"
#include "cli/commands.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { OLDEST_SERVER = 150000 };

static void print_error(const char *what, const char *cause)
{
    Buffer text = {0};
    while (*cause) {
        cause += strspn(cause, "\t");
        size_t length = strcspn(cause, "\n");
        buffer_append_string(&text, "  ");
        printable_append(&text, (Text){cause, length}, PRINT_ESCAPED);
        buffer_append_char(&text, '\n');
        cause += length + (cause[length] == '\n');
    }
    (void)fprintf(stderr, "lockgate: %s:\n%s", what, buffer_string(&text));
    buffer_free(&text);
}

/* libpq's messages quote what it cannot read, and a password with a bare @ or / ends up in the host, port or database
 * that they name. So such a URL is turned down here, unquoted. */
static bool is_readable(const char *url)
{
    if (!strpbrk(url, "=:@"))
        return true;
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool is_sound = options != NULL;
    for (const PQconninfoOption *option = options; option && option->keyword; option++) {
        const char *value = option->val && option->val[0] ? option->val : "0";
        if (strcmp(option->keyword, "host") == 0)
            is_sound &= !strchr(value + 1, '@');
        if (strcmp(option->keyword, "port") == 0)
            is_sound &= !value[strspn(value, "0123456789,")];
        if (strcmp(option->keyword, "dbname") == 0)
            is_sound &= !strchr(value, '@') || !strstr(url, "://") || strstr(url, "%40");
    }
    PQconninfoFree(options);
    return is_sound;
}

PGconn *database_connect(const char *url)
{
    if (url && !is_readable(url)) {
        print_error("cannot read --database",
                    "Write it as postgresql://USER@HOST:PORT/DATABASE. In a password, write @ as %40, / as %2F and % "
                    "as %25,\nor give the password in PGPASSWORD or ~/.pgpass.");
        return NULL;
    }
    /* What the URL says overrides the keywords before it. */
    const char *keywords[] = {"fallback_application_name", "connect_timeout", "dbname", "client_encoding", NULL};
    const char *values[] = {"lockgate", getenv("PGCONNECT_TIMEOUT") ? NULL : "10", url, "UTF8", NULL};
    PGconn *connection = PQconnectdbParams(keywords, values, true);
    if (PQstatus(connection) != CONNECTION_OK) {
        print_error("cannot connect to the database", PQerrorMessage(connection));
        (void)fputs("Name it with --database postgresql://USER@HOST:PORT/DATABASE or the PG* variables; a password can "
                    "come from PGPASSWORD or ~/.pgpass.\n",
                    stderr);
    } else if (PQserverVersion(connection) < OLDEST_SERVER) {
        print_error("the server is too old", "lockgate needs PostgreSQL 15 or later.");
    } else {
        /* Such a database may hold names that are not UTF-8, which it would refuse to send. */
        if (text_is(text_of(PQparameterStatus(connection, "server_encoding")), "SQL_ASCII"))
            (void)PQsetClientEncoding(connection, "SQL_ASCII");
        return connection;
    }
    PQfinish(connection);
    return NULL;
}

PGresult *database_query(PGconn *connection, const char *sql, const char *parameter)
{
    PGresult *result = PQexecParams(connection, sql, parameter != NULL, NULL, &parameter, NULL, NULL, 0);
    if (PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK)
        return result;
    print_error("a query failed", PQerrorMessage(connection));
    PQclear(result);
    return NULL;
}

bool database_run_lookup(PGconn *connection, CatalogLookup *lookup)
{
    bool is_read = true;
    for (Text parameter; is_read && catalog_lookup_next(lookup, &parameter);) {
        char *text = alloc_substring(parameter.data, parameter.length);
        PGresult *result = database_query(connection, CATALOG_LOOKUP_SQL, text);
        free(text);
        if (!result)
            return false;
        for (int row = 0; is_read && row < PQntuples(result); row++)
            is_read = catalog_lookup_row(lookup, text_of(PQgetvalue(result, row, 0)));
        PQclear(result);
    }
    if (!is_read)
        print_error("cannot read the catalog", "The server's answer is not what PostgreSQL would give.");
    return is_read;
}

int database_report_flag(int result, char **argv)
{
    const char short_flag[] = {'-', (char)optopt, '\0'};
    const char *flag = strncmp(argv[optind - 1], "--", 2) == 0 ? argv[optind - 1] : short_flag;
    (void)fprintf(stderr, "lockgate %s: %.*s %s; 'lockgate %s --help' lists the flags\n", argv[0],
                  (int)strcspn(flag, "="), flag, result == ':' ? "needs a value" : "is not understood", argv[0]);
    return EXIT_USAGE;
}

bool database_read_flags(int argc, char **argv, const char *help, const char **url, int *status)
{
    static const struct option flags[] = {
        {"database", required_argument, NULL, 'd'}, {"help", no_argument, NULL, 'h'}, {0}};
    int flag = 0;
    while ((flag = getopt_long(argc, argv, ":d:h", flags, NULL)) == 'd')
        *url = optarg;
    if (flag == 'h')
        (void)fputs(help, stdout);
    *status = flag == -1 || flag == 'h' ? EXIT_FINE : database_report_flag(flag, argv);
    return flag == -1;
}
