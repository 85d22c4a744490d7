# A sink for OpenTelemetry's logs and traces. The SDK in each pod that has the label
# `chsink.dev/sink: otel` writes to it, with no setting of its own.
#
#   chsink suggest --otlp Logs | clickhouse-client
#   chsink suggest --otlp Traces | clickhouse-client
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
  name: otel
spec:
  mode: Sidecar
  clickhouse:
    urls: [http://clickhouse:8123]
    credentialsSecretRef: {name: clickhouse-login}
  batch:
    maxInsertsPerSecond: 5 # over all pods, however many there are
  tables:
    # An SDK that heard no reply sends the same bytes again.
    - {name: otel_logs, otlp: Logs, identicalRequests: Drop}
    - {name: otel_traces, otlp: Traces, identicalRequests: Drop}
    # For metrics, add a table for each of Gauge, Sum, Histogram, ExponentialHistogram and Summary.
