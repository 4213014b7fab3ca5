# Needs KEDA, and a Prometheus that scrapes brakeline-web.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: brakeline-worker
spec:
  scaleTargetRef:
    name: brakeline-worker
  minReplicaCount: 1 # alerts, schedules and the rescue of lost jobs all need a worker
  maxReplicaCount: 10 # each holds up to 9 connections to PostgreSQL
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # Every web server reports the whole cluster, hence `max`. Without the running jobs, busy workers
        # would be stopped as soon as they had emptied the queue.
        query: sum(max by (queue) (brakeline_queue_ready_jobs + brakeline_queue_running_jobs))
        threshold: "4" # jobs a worker: BRAKELINE_WORKER_CONCURRENCY
        ignoreNullValues: "false" # without the ledger there is no figure, which must not count as no work
