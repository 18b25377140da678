#include "proxy/upstream/routes.h"

#include "base/hash.h"

#include <stdlib.h>

struct Route {
    uint64_t key_hash;
    Endpoint server;
    void *owner;
    UT_hash_handle hh;
};

Route *routes_add(Routes *routes, Text key, const Endpoint *server, void *owner)
{
    Route *route = ALLOC(Route);
    route->key_hash = hash_text(0, key);
    route->server = *server;
    route->owner = owner;
    pthread_mutex_lock(&routes->lock);
    HASH_ADD(hh, routes->by_key, key_hash, sizeof route->key_hash, route);
    pthread_mutex_unlock(&routes->lock);
    return route;
}

void routes_remove(Routes *routes, Route *route)
{
    if (!route)
        return;
    pthread_mutex_lock(&routes->lock);
    HASH_DELETE(hh, routes->by_key, route);
    pthread_mutex_unlock(&routes->lock);
    free(route);
}

bool routes_find(Routes *routes, Text key, Endpoint *server, void (*tell)(void *owner))
{
    uint64_t key_hash = hash_text(0, key);
    Route *route = NULL;
    pthread_mutex_lock(&routes->lock);
    HASH_FIND(hh, routes->by_key, &key_hash, sizeof key_hash, route);
    if (route) {
        *server = route->server;
        tell(route->owner);
    }
    pthread_mutex_unlock(&routes->lock);
    return route != NULL;
}
