#include "tests/integration/waiting.h"

#include "tests/support/db.h"

#include <glob.h>

Waiting waiting_of_backend(PGconn *observer, int backend_pid)
{
    const char *event = db_run(observer,
                               "SELECT CASE WHEN pg_blocking_pids(pid) <> '{}' THEN 'Lock' ELSE wait_event END "
                               "FROM pg_stat_get_activity(%d)",
                               backend_pid);
    if (strcmp(event, "Lock") == 0)
        return WAITING_FOR_LOCK;
    if (strcmp(event, "PgSleep") == 0)
        return WAITING_IN_SLEEP;
    return strcmp(event, "ClientRead") == 0 ? WAITING_FOR_CLIENT : WAITING_FOR_NOTHING;
}

bool waiting_is_at_rest(int pid)
{
    glob_t threads;
    if (glob(formatted("/proc/%d/task/*/stat", pid), GLOB_NOSORT, NULL, &threads) != 0)
        return false;
    Buffer status = {0};
    bool is_at_rest = true;
    FOR_EACH (path, threads.gl_pathv, threads.gl_pathc)
        is_at_rest = is_at_rest && strstr(file_load(*path, &status), ") S ");
    buffer_free(&status);
    globfree(&threads);
    return is_at_rest;
}
