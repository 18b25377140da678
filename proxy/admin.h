/* The admin socket, which only its owner can open. It reads nothing. To each who connects it writes a line of JSON for
 * every session that is not idle, then {"connections": N}, and hangs up.
 *
 *     admin_open -> admin_close -> the workers end -> admin_free        all on the thread of the loop */
#ifndef LOCKGATE_PROXY_ADMIN_H
#define LOCKGATE_PROXY_ADMIN_H

#include "proxy/worker/worker.h"

typedef struct Admin Admin;

typedef struct {
    uv_loop_t *loop;
    const char *path;
    bool takes_over;
    Worker *const *workers; /* borrowed */
    size_t worker_count;
} AdminOptions;

/* NULL and a line in `error` on failure. */
MUST_CHECK Admin *admin_open(const AdminOptions *options, Buffer *error);
/* Both take NULL. The loop must run on, to free what was closed. */
void admin_close(Admin *admin);
void admin_free(Admin *admin);

#endif
