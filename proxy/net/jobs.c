#include "proxy/net/jobs.h"

#include "base/hash.h"

#include <stdio.h>
#include <stdlib.h>

enum { RESOLVER_THREADS = 4 };

typedef struct QueuedJob {
    struct QueuedJob *prev, *next;
    JobQueue *queue;
    Job job;
    bool was_starved;
    uv_work_t request;
} QueuedJob;

static void do_nothing(uv_work_t *request)
{
    (void)request;
}

static void free_request(uv_work_t *request, int status)
{
    (void)status;
    free(request);
}

/* libuv makes its threads at the first job, and aborts if it cannot: better now than when memory is short. */
void jobs_start_pool(uv_loop_t *loop, unsigned slots)
{
    char size[16];
    snprintf(size, sizeof size, "%u", slots + RESOLVER_THREADS);
    setenv("UV_THREADPOOL_SIZE", size, 1);
    uv_queue_work(loop, ALLOC(uv_work_t), do_nothing, free_request);
}

static void run(uv_work_t *request)
{
    QueuedJob *queued = request->data;
    queued->job.run(queued->job.data);
    queued->was_starved = alloc_was_starved();
}

static void start_waiting(JobQueue *queue);

static void on_ran(uv_work_t *request, int status)
{
    (void)status;
    QueuedJob *queued = request->data;
    queued->queue->free_slots++;
    start_waiting(queued->queue);
    queued->job.on_done(queued->job.owner, queued->job.data, queued->was_starved);
    free(queued);
}

static void start_waiting(JobQueue *queue)
{
    QueuedJob *queued = queue->waiting;
    if (!queued || !queue->free_slots)
        return;
    DL_DELETE(queue->waiting, queued);
    queue->free_slots--;
    uv_queue_work(queue->loop, &queued->request, run, on_ran);
}

void jobs_submit(JobQueue *queue, const Job *job)
{
    QueuedJob *queued = ALLOC(QueuedJob);
    *queued = (QueuedJob){.queue = queue, .job = *job, .request.data = queued};
    DL_APPEND(queue->waiting, queued);
    start_waiting(queue);
}
