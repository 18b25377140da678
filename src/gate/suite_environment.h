/* Splits a database URL between the proxy, which needs the way to the server, and the test suite, which needs the
 * login.
 *
 *     postgresql://app:secret@db:5432/shop?sslmode=require&schema=x
 *     the proxy    postgresql://db:5432?sslmode=require
 *     the suite    postgresql://app:secret@127.0.0.1:PORT/shop?schema=x
 *
 * The arena owns every result. */
#ifndef LOCKGATE_GATE_SUITE_ENVIRONMENT_H
#define LOCKGATE_GATE_SUITE_ENVIRONMENT_H

#include "base/arena.h"

/* NULL if `url` is not a postgresql:// URL. */
const char *suite_upstream(Arena *arena, const char *url);
/* This process's environment, pointed at the port on 127.0.0.1. A login that `url` lacks comes from DATABASE_URL, or
 * else from the PG* variables. */
char **suite_environment(Arena *arena, const char *url, unsigned port);

#endif
