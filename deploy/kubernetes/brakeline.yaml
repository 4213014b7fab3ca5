# Needs PostgreSQL, Redis and a Secret named brakeline: see docs/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: brakeline
data:
  BRAKELINE_MODE: cluster
  BRAKELINE_LOG_FORMAT: json
  BRAKELINE_WORKER_CONCURRENCY: "4"
  BRAKELINE_SHUTDOWN_SECONDS: "300"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: brakeline-migrate
spec:
  ttlSecondsAfterFinished: 60 # so that the next release can apply it again
  template:
    spec:
      restartPolicy: OnFailure
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001 }
      containers:
        - name: migrate
          image: brakeline
          command: [brakeline, migrate]
          envFrom: [{ configMapRef: { name: brakeline } }, { secretRef: { name: brakeline } }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: brakeline-worker
spec: # no `replicas`, which would undo the autoscaler's choice at each apply
  selector:
    matchLabels: { app: brakeline-worker }
  template:
    metadata:
      labels: { app: brakeline-worker }
    spec:
      terminationGracePeriodSeconds: 330 # longer than BRAKELINE_SHUTDOWN_SECONDS
      shareProcessNamespace: true # the pod's own first process then reaps what phases leave behind
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001 }
      containers:
        - name: worker
          image: brakeline
          command: [brakeline, worker]
          envFrom: [{ configMapRef: { name: brakeline } }, { secretRef: { name: brakeline } }]
          resources:
            requests: { cpu: 500m, memory: 1Gi }
          startupProbe: # the ledger lists it, so a rollout may go on
            exec:
              command: [sh, -c, 'brakeline status | grep -q "@`hostname` "']
            periodSeconds: 10
            timeoutSeconds: 20
            failureThreshold: 30
          livenessProbe: # passes while the ledger or the broker is down, which no restart would mend
            exec:
              command:
                - sh
                - -c
                - |
                  found=`brakeline status --json` || exit 0
                  printf %s "$found" | grep -q -e '"broker_up": false' -e "@`hostname`\""
            periodSeconds: 60
            timeoutSeconds: 50
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: brakeline-beat
spec:
  replicas: 1
  selector:
    matchLabels: { app: brakeline-beat }
  template:
    metadata:
      labels: { app: brakeline-beat }
    spec:
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001 }
      containers:
        - name: beat
          image: brakeline
          command: [brakeline, beat]
          envFrom: [{ configMapRef: { name: brakeline } }, { secretRef: { name: brakeline } }]
          resources:
            requests: { cpu: 10m, memory: 192Mi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: brakeline-web
spec:
  replicas: 2
  selector:
    matchLabels: { app: brakeline-web }
  template:
    metadata:
      labels: { app: brakeline-web }
    spec:
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001 }
      containers:
        - name: web
          image: brakeline
          command: [brakeline, web, --host=0.0.0.0, --port=8000]
          envFrom: [{ configMapRef: { name: brakeline } }, { secretRef: { name: brakeline } }]
          ports: [{ name: http, containerPort: 8000 }]
          resources:
            requests: { cpu: 100m, memory: 256Mi }
          startupProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            timeoutSeconds: 5
---
apiVersion: v1
kind: Service
metadata:
  name: brakeline-web
spec:
  selector: { app: brakeline-web }
  ports: [{ name: http, port: 8000, targetPort: http }]
