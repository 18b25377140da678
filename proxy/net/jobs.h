/* Work for libuv's thread pool. Each queue runs only so many jobs at once, and the pool has more threads than all
 * queues together can take, so that one kind of work never holds up another, or the resolver. */
#ifndef LOCKGATE_PROXY_NET_JOBS_H
#define LOCKGATE_PROXY_NET_JOBS_H

#include <stdbool.h>
#include <uv.h>

typedef struct {
    uv_loop_t *loop;
    unsigned free_slots;
    struct QueuedJob *waiting;
} JobQueue;

typedef struct {
    void (*run)(void *data);                                    /* on the pool */
    void (*on_done)(void *owner, void *data, bool was_starved); /* back on the loop; see alloc.h */
    void *owner, *data;
} Job;

/* Call before the first job or name look-up of the process, with the slots of all queues. The loop must run later. */
void jobs_start_pool(uv_loop_t *loop, unsigned slots);
void jobs_submit(JobQueue *queue, const Job *job);

#endif
