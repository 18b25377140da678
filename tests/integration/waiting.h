/* Tells what a statement that has had no answer is waiting for, from the server's views and from /proc. */
#ifndef LOCKGATE_TESTS_WAITING_H
#define LOCKGATE_TESTS_WAITING_H

#include <libpq-fe.h>
#include <stdbool.h>

typedef enum {
    WAITING_FOR_NOTHING,
    WAITING_FOR_LOCK,
    WAITING_IN_SLEEP,
    WAITING_FOR_CLIENT, /* the backend has nothing to do: the proxy has the statement, or its answer */
} Waiting;

/* `observer` is a direct connection that is idle. */
Waiting waiting_of_backend(PGconn *observer, int backend_pid);
/* No thread of the process is running, or ready to run. A process that is only slow is not at rest. */
bool waiting_is_at_rest(int pid);

#endif
