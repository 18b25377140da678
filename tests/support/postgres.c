#include "tests/support/postgres.h"

#include <glob.h>
#include <libpq-fe.h>
#include <signal.h>
#include <stdlib.h>

static const char TRUST_EVERYONE[] = "local all all trust\n"
                                     "host all all 127.0.0.0/8 trust\n"
                                     "host all all ::1/128 trust\n"
                                     "host replication all 127.0.0.0/8 trust\n"
                                     "host replication all ::1/128 trust\n";

static const char QUICK_SETTINGS[] = "listen_addresses = '127.0.0.1'\n"
                                     "fsync = off\n"
                                     "full_page_writes = off\n"
                                     "autovacuum = off\n"
                                     "shared_buffers = 32MB\n"
                                     "max_connections = 200\n"
                                     "wal_keep_size = 64MB\n"
                                     "timezone = 'UTC'\n";

const char *postgres_program(const char *name)
{
    const char *folder = getenv("PG_BIN");
    if (folder && *folder)
        return formatted("%s/%s", folder, name);
    glob_t found;
    if (glob("/usr/lib/postgresql/[1-9][0-9]/bin/initdb", 0, NULL, &found) != 0)
        FAIL("no PostgreSQL server is installed, and PG_BIN is not set");
    const char *newest = found.gl_pathv[found.gl_pathc - 1];
    const char *path = formatted("%.*s%s", (int)(strlen(newest) - strlen("initdb")), newest, name);
    globfree(&found);
    return path;
}

TestCertificate certificate_make(void)
{
    const char *folder = scratch_folder();
    TestCertificate made = {formatted("%s/server.crt", folder), formatted("%s/server.key", folder)};
    child_wait_ok(child_start_unprivileged(folder, "openssl req -x509 -nodes -days 2 -subj /CN=localhost "
                                                   "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 "
                                                   "-addext subjectAltName=DNS:localhost,IP:127.0.0.1 "
                                                   "-out server.crt -keyout server.key"));
    return made;
}

static Postgres choose_place(void)
{
    int port = port_reserve();
    return (Postgres){.port = port,
                      .url = formatted("postgresql://postgres@127.0.0.1:%d/postgres", port),
                      .folder = scratch_folder()};
}

static void launch(Postgres *server)
{
    server->child = child_start_unprivileged(server->folder, "%s -D data -p %d -k %s", postgres_program("postgres"),
                                             server->port, server->folder);
    const char *address = formatted("host=%s port=%d user=postgres dbname=postgres", server->folder, server->port);
    for (double deadline = patience_deadline(); PQping(address) != PQPING_OK;) {
        child_assert_running(server->child);
        patience_spend(__FILE__, __LINE__, deadline, "PostgreSQL to start");
    }
}

Postgres postgres_start(PostgresOptions options)
{
    Postgres server = choose_place();
    child_wait_ok(child_start_unprivileged(
        server.folder, "%s -D data -U postgres -A trust -E UTF8 --no-locale --no-sync --wal-segsize=1",
        postgres_program("initdb")));
    const char *tls_settings = "";
    if (options.tls) {
        server.tls = certificate_make();
        tls_settings =
            formatted("ssl = on\nssl_cert_file = '%s'\nssl_key_file = '%s'\n", server.tls.certificate, server.tls.key);
    }
    file_put(formatted("%s/data/postgresql.conf", server.folder),
             formatted("%s%s%s\n", QUICK_SETTINGS, tls_settings, options.settings ? options.settings : ""));
    file_put(formatted("%s/data/pg_hba.conf", server.folder),
             formatted("%s\n%s", options.hba ? options.hba : "", TRUST_EVERYONE));
    launch(&server);
    return server;
}

Postgres postgres_start_standby(const Postgres *primary)
{
    Postgres standby = choose_place();
    standby.tls = primary->tls;
    child_wait_ok(child_start_unprivileged(standby.folder, "%s -d %s -D data -R --checkpoint=fast --no-sync",
                                           postgres_program("pg_basebackup"), primary->url));
    launch(&standby);
    return standby;
}

void postgres_stop(Postgres *server)
{
    child_signal(server->child, SIGINT);
    child_wait(server->child);
}

void postgres_restart(Postgres *server)
{
    postgres_stop(server);
    launch(server);
}

Pgbouncer pgbouncer_start(int upstream_port, const char *pool_mode, const char *settings)
{
    const char *folder = scratch_folder();
    Pgbouncer pool = {.port = port_reserve()};
    file_put(formatted("%s/users.txt", folder), "\"postgres\" \"\"\n");
    file_put(formatted("%s/pgbouncer.ini", folder),
             formatted("[databases]\n* = host=127.0.0.1 port=%d\n"
                       "[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\n"
                       "auth_type = trust\nauth_file = users.txt\npool_mode = %s\nmax_client_conn = 200\n%s\n",
                       upstream_port, pool.port, pool_mode, settings ? settings : ""));
    pool.child = child_start_unprivileged(folder, "/usr/sbin/pgbouncer pgbouncer.ini");
    child_wait_for_port(pool.child, pool.port);
    return pool;
}

void pgbouncer_stop(Pgbouncer *pool)
{
    child_signal(pool->child, SIGKILL);
    child_wait(pool->child);
}
