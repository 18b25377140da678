/* Which server each cancel key came from, for an upstream with several hosts or addresses. Safe on any
 * thread; it is used at login, logout and cancel only. */
#ifndef LOCKGATE_PROXY_UPSTREAM_ROUTES_H
#define LOCKGATE_PROXY_UPSTREAM_ROUTES_H

#include "proxy/upstream/upstream.h"

#include <pthread.h>

typedef struct Route Route;

typedef struct {
    pthread_mutex_t lock;
    Route *by_key;
} Routes;

/* Give the result to routes_remove(). */
Route *routes_add(Routes *routes, Text key, const Endpoint *server);
/* NULL is fine. */
void routes_remove(Routes *routes, Route *route);
MUST_CHECK bool routes_find(Routes *routes, Text key, Endpoint *server);

#endif
