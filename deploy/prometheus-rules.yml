# Example alerting rules for the metrics at /metrics. docs/monitoring.md has the scrape configuration.
# Every web server reports the whole cluster, so the rules take max() over instances and never sum them.
groups:
  - name: brakeline
    rules:
      - alert: BrakelineDown
        expr: max(brakeline_ledger_up) == 0 or absent(brakeline_ledger_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No web server answers, or none can reach the ledger.

      - alert: BrakelineBrokerDown
        expr: max(brakeline_broker_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The broker is unreachable, so jobs wait in the ledger.

      - alert: BrakelineNoWorkers
        expr: max(brakeline_workers) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is alive, so no job runs and Brakeline sends no alert of its own.

      - alert: BrakelineWorkerUnhealthy
        expr: max(brakeline_workers_unhealthy) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker can run no phase. `brakeline status` says why.

      - alert: BrakelineQueueUnserved
        expr: max by (queue) (brakeline_queue_unserved_jobs) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No live worker serves {{ $value }} jobs in the queue {{ $labels.queue }}."

      - alert: BrakelineBacklog
        expr: max(brakeline_oldest_waiting_seconds) > 1800
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A job has been due for {{ $value | humanizeDuration }}. Add workers, or resume its pipeline."

      - alert: BrakelinePeriodicOverdue
        expr: max by (entry) (brakeline_periodic_overdue) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The periodic entry {{ $labels.entry }} has missed its round. Is beat running?"

      - alert: BrakelineJobsFailing
        # A failed check is a strike, and the drill fails on purpose.
        expr: |
          max by (pipeline) (
            increase(brakeline_jobs_ended_total{status="failed", pipeline!~"verify|drill|drill[.].*"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs of the pipeline {{ $labels.pipeline }} have failed in the last 15 minutes."

      - alert: BrakelineRetryStorm
        expr: max by (pipeline) (brakeline_jobs_retrying) > 50
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs of {{ $labels.pipeline }} are retrying. Pausing it saves their attempts."

      - alert: BrakelineItemsGivenUp
        expr: max(brakeline_items{state="gave_up"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "The sweep has given up on {{ $value }} items, which wait for a release or a new commit."
