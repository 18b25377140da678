#include "proxy/upstream/routes.h"

#include "base/hash.h"

#include <stdlib.h>

struct Route {
    uint64_t key_hash;
    Address address;
    UT_hash_handle hh;
};

Route *routes_add(Routes *routes, Text key, const Address *address)
{
    Route *route = ALLOC(Route);
    route->key_hash = hash_text(0, key);
    route->address = *address;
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

bool routes_find(Routes *routes, Text key, Address *address)
{
    uint64_t key_hash = hash_text(0, key);
    Route *route = NULL;
    pthread_mutex_lock(&routes->lock);
    HASH_FIND(hh, routes->by_key, &key_hash, sizeof key_hash, route);
    if (route)
        *address = route->address;
    pthread_mutex_unlock(&routes->lock);
    return route != NULL;
}
