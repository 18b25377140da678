/* Throwaway PostgreSQL and PgBouncer servers on 127.0.0.1. PG_BIN names the folder of PostgreSQL's programs; the
 * default is the newest that Debian installed. The superuser and the database are both `postgres`.
 * A start takes about a second, so share one server between the tests of a program. It stops when the program ends. */
#ifndef LOCKGATE_TESTS_POSTGRES_H
#define LOCKGATE_TESTS_POSTGRES_H

#include "tests/support/child.h"

/* Self-signed, for the names localhost and 127.0.0.1: the certificate is its own root. */
typedef struct {
    const char *certificate;
    const char *key;
} TestCertificate;

typedef struct {
    const char *settings; /* lines for postgresql.conf */
    const char *hba;      /* lines for pg_hba.conf, ahead of those that trust everyone */
    bool tls;
} PostgresOptions;

typedef struct {
    int port;
    const char *url;
    const char *folder; /* holds the Unix socket, and the cluster in data/ */
    TestCertificate tls;
    Child *child; /* its standard error is the server's log */
} Postgres;

typedef struct {
    int port;
    Child *child;
} Pgbouncer;

/* The path of psql, pgbench and their kin. */
const char *postgres_program(const char *name);
TestCertificate certificate_make(void);

Postgres postgres_start(PostgresOptions options);
/* A hot standby that streams from the primary. */
Postgres postgres_start_standby(const Postgres *primary);
/* A fast shutdown. The data stays. */
void postgres_stop(Postgres *server);
/* Stops it if it runs, and starts it again on the same port. */
void postgres_restart(Postgres *server);

/* Trusts the user postgres. `settings` are more lines for [pgbouncer], or NULL. */
Pgbouncer pgbouncer_start(int upstream_port, const char *pool_mode, const char *settings);
void pgbouncer_stop(Pgbouncer *pool);

#endif
