# lockgate as a sidecar: one in each pod of the application, so it scales with the application. Instances share
# nothing, because every lock is PostgreSQL's. Needs Kubernetes 1.29 or later.
#
# Put in your own images and the server's address. After a change to the rules: kubectl rollout restart deployment/shop
apiVersion: v1
kind: ConfigMap
metadata:
  name: lockgate-rules
data:
  rules.yaml: |
    tables:
      products: {guard: [stock]}
      accounts: {guard: [balance]}
    lock_order:
      tables: [accounts, products]
      wait: 100ms # one sidecar cannot see another's locks, so every out-of-order wait is bounded
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 3
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9543"
    spec:
      terminationGracePeriodSeconds: 60
      initContainers:
        # With restartPolicy, it is up before the application starts and stops after the application has ended.
        - name: lockgate
          image: lockgate:0.1.0
          restartPolicy: Always
          env:
            - {name: LOCKGATE_UPSTREAM, value: "postgresql://postgres:5432"}
            - {name: LOCKGATE_LISTEN, value: "127.0.0.1:6543"} # this pod only
            - {name: LOCKGATE_RULES, value: /etc/lockgate/rules.yaml}
            - {name: LOCKGATE_WORKERS, value: "1"}
            - {name: LOCKGATE_MAX_BUFFERED, value: 256MB} # well below the memory limit
          ports:
            - {name: metrics, containerPort: 9543}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: lockgate-rules, mountPath: /etc/lockgate, readOnly: true}
            - {name: lockgate-run, mountPath: /run/lockgate} # for `lockgate top`
      containers:
        - name: shop
          image: shop:1.0
          env:
            - {name: PGHOST, value: "127.0.0.1"}
            - {name: PGPORT, value: "6543"}
      volumes:
        - name: lockgate-rules
          configMap: {name: lockgate-rules}
        - name: lockgate-run
          emptyDir: {}
