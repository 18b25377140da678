/* Which server each cancel key came from, and which connection it is for. Safe on any thread; it is used at login,
 * logout and cancel only. */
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
Route *routes_add(Routes *routes, Text key, const Endpoint *server, void *owner);
/* NULL is fine. */
void routes_remove(Routes *routes, Route *route);
/* Calls `tell` with the owner, which cannot be removed meanwhile. */
MUST_CHECK bool routes_find(Routes *routes, Text key, Endpoint *server, void (*tell)(void *owner));

#endif
