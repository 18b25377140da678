/* The process's counters in Prometheus's text format. */
#ifndef LOCKGATE_PROXY_METRICS_H
#define LOCKGATE_PROXY_METRICS_H

#include "audit/log.h"
#include "proxy/worker/worker.h"

typedef struct {
    Worker **workers;
    size_t worker_count;
    const WorkerShared *shared;
    AuditLog *audit;
    bool is_draining;
    bool has_reload_failed;
} MetricsSource;

/* On any thread. */
void metrics_append(const MetricsSource *source, Buffer *out);

#endif
