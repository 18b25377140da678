/* The client's first packets, up to the StartupMessage. */
#ifndef LOCKGATE_PROXY_WORKER_GREETING_H
#define LOCKGATE_PROXY_WORKER_GREETING_H

#include "proxy/worker/connection.h"

/* Takes over the client's socket, and gives the connection a Login. */
void greeting_start(Connection *connection, int fd);

#endif
