#include "proxy/metrics.h"

#include "sql/script.h"

#include <inttypes.h>
#include <stddef.h>

static const double MICROSECONDS = 1e6;

static void put_family(Buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP lockgate_%s %s\n# TYPE lockgate_%s %s\n", name, help, name, type);
}

static const char *type_of(const char *name)
{
    const char *suffix = strrchr(name, '_');
    return suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge";
}

static void put_single(Buffer *out, const char *name, uint64_t value, const char *help)
{
    put_family(out, name, type_of(name), help);
    buffer_printf(out, "lockgate_%s %" PRIu64 "\n", name, value);
}

/* A counter that every worker has. */
typedef struct {
    const char *name;
    size_t offset;
    const char *help;
} WorkerMetric;

static const WorkerMetric session_counters[] = {
    {"statements_total", offsetof(SessionCounters, statements), "Statements that clients ran."},
    {"preludes_total", offsetof(SessionCounters, preludes), "Statements that lockgate sent ahead of a client's."},
    {"catalog_lookups_total", offsetof(SessionCounters, catalog_lookups), "Catalog queries that lockgate sent."},
    {"shape_cache_hits_total", offsetof(SessionCounters, shape_hits), "Statements whose shape was known."},
    {"shape_cache_misses_total", offsetof(SessionCounters, shape_misses), "Statements that had to be parsed."},
    {"shape_cache_evictions_total", offsetof(SessionCounters, shape_evictions), "Shapes dropped to make room."},
    {"shape_cache_bytes", offsetof(SessionCounters, shape_bytes), "Memory that cached shapes take."},
};

static const WorkerMetric worker_counters[] = {
    {"connections", offsetof(WorkerCounters, connections), "Client connections that are open."},
    {"connections_accepted_total", offsetof(WorkerCounters, accepted), "Client connections accepted."},
    {"logins_total", offsetof(WorkerCounters, logins), "Logins that succeeded."},
    {"upstream_failures_total", offsetof(WorkerCounters, upstream_failures), "Logins that did not reach the server."},
    {"cancel_requests_total", offsetof(WorkerCounters, cancels), "Cancel requests sent to the server."},
};

static const void *session_counters_of(const Worker *worker)
{
    return session_host_counters(worker->sessions);
}

static const void *worker_counters_of(const Worker *worker)
{
    return &worker->counters;
}

static uint64_t sum_at(const MetricsSource *source, const void *(*counters_of)(const Worker *), size_t offset)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < source->worker_count; i++) {
        const void *place = (const char *)counters_of(source->workers[i]) + offset;
        sum += atomic_load_explicit((const _Atomic uint64_t *)place, memory_order_relaxed);
    }
    return sum;
}

static void put_histogram(Buffer *out, const MetricsSource *source, const WorkerMetric *histogram)
{
    put_family(out, histogram->name, "histogram", histogram->help);
    uint64_t count = 0;
    for (size_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        size_t offset = histogram->offset + offsetof(Histogram, buckets) + bucket * sizeof(uint64_t);
        count += sum_at(source, session_counters_of, offset);
        buffer_printf(out, "lockgate_%s_bucket{le=\"", histogram->name);
        if (bucket + 1 < HISTOGRAM_BUCKETS)
            buffer_printf(out, "%.6f", (double)(UINT64_C(1) << (bucket + HISTOGRAM_FIRST_SHIFT)) / MICROSECONDS);
        else
            buffer_append_string(out, "+Inf");
        buffer_printf(out, "\"} %" PRIu64 "\n", count);
    }
    uint64_t sum = sum_at(source, session_counters_of, histogram->offset + offsetof(Histogram, sum));
    buffer_printf(out, "lockgate_%s_sum %.6f\nlockgate_%s_count %" PRIu64 "\n", histogram->name,
                  (double)sum / MICROSECONDS, histogram->name, count);
}

static void put_traffic(Buffer *out, const MetricsSource *source)
{
    static const WorkerMetric histograms[] = {
        {"statement_duration_seconds", offsetof(SessionCounters, statement_time),
         "From a statement to its last reply."},
        {"lock_hold_duration_seconds", offsetof(SessionCounters, lock_hold_time),
         "From a transaction's first row lock to its end."},
        {"turn_wait_duration_seconds", offsetof(SessionCounters, turn_wait_time),
         "How long reads waited for their turn."},
    };
    FOR_EACH (counter, worker_counters, COUNT_OF(worker_counters))
        put_single(out, counter->name, sum_at(source, worker_counters_of, counter->offset), counter->help);
    put_family(out, "worker_connections", "gauge", "Client connections that are open, by worker.");
    for (size_t i = 0; i < source->worker_count; i++)
        buffer_printf(out, "lockgate_worker_connections{worker=\"%zu\"} %" PRIu64 "\n", i,
                      atomic_load(&source->workers[i]->counters.connections));
    put_single(out, "max_connections", source->shared->options.max_connections, "The limit on client connections.");
    put_single(out, "backlog_bytes", atomic_load(&source->shared->budget.used), "Output that waits for slow peers.");
    FOR_EACH (counter, session_counters, COUNT_OF(session_counters))
        put_single(out, counter->name, sum_at(source, session_counters_of, counter->offset), counter->help);
    FOR_EACH (histogram, histograms, COUNT_OF(histograms))
        put_histogram(out, source, histogram);
}

typedef struct {
    Buffer *out;
    uint64_t by_rule[RULE_COUNT];
    uint64_t refusals;
} FindingTotals;

static void put_label_value(Buffer *out, const char *value)
{
    for (; *value; value++) {
        if (*value == '\\' || *value == '"' || *value == '\n')
            buffer_append_char(out, '\\');
        buffer_append(out, *value == '\n' ? "n" : value, 1);
    }
}

static void put_finding(void *context, const AuditCount *count)
{
    FindingTotals *totals = context;
    /* A migration that is still trying has not timed out. */
    if (count->rule != RULE_LOCK_TIMEOUT || count->action != ACTION_RETRIED)
        totals->by_rule[count->rule] += count->count;
    totals->refusals += count->action == ACTION_REFUSED ? count->count : 0;
    buffer_printf(totals->out, "lockgate_findings_total{rule=\"%s\",action=\"%s\",table=\"", rule_name(count->rule),
                  action_name(count->action));
    put_label_value(totals->out, count->table);
    buffer_printf(totals->out, "\"} %" PRIu64 "\n", count->count);
}

/* The totals exist from the start, unlike a labelled series, so that an alert sees the first event. */
static void put_findings(Buffer *out, AuditLog *audit)
{
    FindingTotals totals = {.out = out};
    put_family(out, "findings_total", "counter", "Findings, by rule, action and table.");
    audit_log_visit_counts(audit, put_finding, &totals);
    put_single(out, "refusals_total", totals.refusals, "Statements and logins that lockgate refused.");
    put_single(out, "conflicts_total", totals.by_rule[RULE_STALE_WRITE] + totals.by_rule[RULE_VERSION_CONFLICT],
               "Stale writes, and version checks that matched no row.");
    put_single(out, "deadlocks_total", totals.by_rule[RULE_DEADLOCK], "Deadlocks that the server reported.");
    put_single(out, "lock_timeouts_total", totals.by_rule[RULE_LOCK_TIMEOUT], "Statements that got no lock in time.");
}

static void put_turns(Buffer *out, const TurnCounts *counts)
{
    put_single(out, "turns_open", atomic_load(&counts->open), "Turns that are held now.");
    put_single(out, "turns_total", atomic_load(&counts->taken), "Turns taken.");
    put_single(out, "turns_expired_total", atomic_load(&counts->expired),
               "Turns outside a transaction that ran out before an act came.");
    put_single(out, "turn_waits_abandoned_total", atomic_load(&counts->waits_abandoned),
               "Reads that went on without their turn.");
    put_single(out, "turn_paths_let_go_total", atomic_load(&counts->paths_let_go),
               "Times that a code path stopped taking turns.");
}

static void put_audit(Buffer *out, AuditLog *audit)
{
    AuditStatus status = audit_log_status(audit);
    put_single(out, "audit_records_written_total", status.written, "Audit records written.");
    put_single(out, "audit_records_dropped_total", status.dropped, "Audit records lost.");
    put_single(out, "audit_records_queued", status.queued, "Audit records that wait to be written.");
    put_single(out, "audit_failing", status.is_failing, "1 while the audit log cannot be written.");
    put_single(out, "audit_waiting", status.is_waiting, "1 while the previous process still holds the audit log.");
    put_family(out, "audit_chain_head", "gauge", "The seq of the audit chain's last record, with its hash.");
    buffer_printf(out, "lockgate_audit_chain_head{hash=\"%s\"} %" PRIu64 "\n", status.head, status.seq);
}

void metrics_append(const MetricsSource *source, Buffer *out)
{
    put_family(out, "build_info", "gauge", "The version, and the PostgreSQL grammar that it reads.");
    buffer_printf(out, "lockgate_build_info{version=\"%s\",grammar=\"%s\"} 1\n", LOCKGATE_VERSION,
                  sql_grammar_version());
    put_single(out, "draining", source->is_draining, "1 once the process has been told to stop.");
    put_single(out, "last_reload_successful", !source->has_reload_failed, "0 if the latest reload kept old settings.");
    put_traffic(out, source);
    put_turns(out, session_turn_counts(source->shared->sessions));
    put_findings(out, source->audit);
    put_audit(out, source->audit);
}
