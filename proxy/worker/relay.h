/* A connection that has logged in: drives its session, with back-pressure both ways. */
#ifndef LOCKGATE_PROXY_WORKER_RELAY_H
#define LOCKGATE_PROXY_WORKER_RELAY_H

#include "proxy/worker/connection.h"

typedef struct {
    Text parameters; /* of the StartupMessage */
    bool is_replication;
    Text from_server, from_client; /* what had arrived behind the login's last messages */
} RelayStart;

void relay_start(Connection *connection, const RelayStart *start);
/* See connection_review(). */
void relay_review(Connection *connection);

#endif
