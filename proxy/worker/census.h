/* What every session is doing, gathered from the workers. Each adds its own on its own thread, so relaying needs no
 * lock for it, and pays nothing while nobody asks. */
#ifndef LOCKGATE_PROXY_WORKER_CENSUS_H
#define LOCKGATE_PROXY_WORKER_CENSUS_H

#include "base/buffer.h"

#include <uv.h>

struct Connection;

/* It must outlast the workers. */
typedef struct {
    pthread_mutex_t lock;
    Buffer lines; /* JSON, one for each session that is not idle */
    size_t connections;
    size_t pending;  /* workers that have yet to answer */
    uv_async_t bell; /* rung by the last of them */
} Census;

/* One worker's answer: the head of its list of connections, which may be NULL. */
void census_answer(Census *census, const struct Connection *connections);

#endif
