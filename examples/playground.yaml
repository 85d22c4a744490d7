# What docs/getting-started.md plays with: a ClickHouse, a sink, and a pod that asks for a sidecar.
# `make cluster` builds the image, which has a test server and curl.
apiVersion: v1
kind: Service
metadata:
  name: clickhouse
spec:
  selector: {app: clickhouse}
  ports: [{port: 8123}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: clickhouse
spec:
  selector:
    matchLabels: {app: clickhouse}
  template:
    metadata:
      labels: {app: clickhouse}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: clickhouse
          image: localhost/chsink-clickhouse:dev
          readinessProbe:
            httpGet: {path: /ping, port: 8123}
            periodSeconds: 1
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Secret
metadata:
  name: clickhouse-login
stringData:
  clickhouse-username: writer
  clickhouse-password: secret
---
apiVersion: chsink.dev/v1
kind: ClickHouseSink
metadata:
  name: events
spec:
  mode: Sidecar
  clickhouse:
    urls: [http://clickhouse:8123]
    credentialsSecretRef: {name: clickhouse-login}
  tables:
    - name: events
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels:
        app: web
        chsink.dev/sink: events # this asks for the sidecar
    spec:
      terminationGracePeriodSeconds: 5
      securityContext: {runAsUser: 1000}
      containers:
        - name: web
          image: localhost/chsink-clickhouse:dev
          command: [sleep, infinity]
