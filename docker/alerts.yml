# Example Prometheus alerts. The thresholds are starting points; docs/metrics.md describes each metric.
groups:
  - name: lockgate
    rules:
      - alert: LockgateDown
        expr: up{job="lockgate"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: LockgateUpstreamUnreachable
        expr: rate(lockgate_upstream_failures_total[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach PostgreSQL. Its standard error gives the cause."

      - alert: LockgateAuditLogFailing
        expr: lockgate_audit_failing == 1 or increase(lockgate_audit_records_dropped_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log, or has lost records. Check the disk."

      - alert: LockgateRuleMatchesNothing
        expr: increase(lockgate_findings_total{rule="unmatched_rule"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The rule for {{ $labels.table }} names a table or column that a database does not have."

      - alert: LockgateReloadFailed
        expr: lockgate_last_reload_successful == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} still runs on its old rules or certificates. Run lockgate check."

      - alert: LockgateRefusingUnsafeCode
        expr: sum by (rule, table) (rate(lockgate_findings_total{action="refused", rule!~"stale_write|login|limit"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Statements on {{ $labels.table }} are refused by {{ $labels.rule }}. Run lockgate audit report."

      - alert: LockgateManyConflicts
        expr: rate(lockgate_conflicts_total[5m]) / rate(lockgate_statements_total[5m]) > 0.02
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 2% of statements end in a conflict. Consider strategy: pessimistic for the busiest table."

      - alert: LockgateDeadlocksOrLockTimeouts
        expr: increase(lockgate_deadlocks_total[10m]) + increase(lockgate_lock_timeouts_total[10m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "Transactions are failing on locks. lockgate audit report names the statements."

      - alert: LockgateLocksHeldLong
        expr: histogram_quantile(0.99, sum by (le) (rate(lockgate_lock_hold_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The P99 of lock hold time is over a second."

      - alert: LockgateNearConnectionLimit
        expr: lockgate_connections / lockgate_max_connections > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is above 90% of --max-connections."
