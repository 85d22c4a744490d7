# A sink behind a Service: any pod with the token can post rows to
# http://events-chsink:8124/v1/tables/events
#
#   CREATE TABLE events (id UInt64, message String, received DateTime64(3))
#   ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000
apiVersion: v1
kind: Secret
metadata:
  name: events
stringData:
  clickhouse-username: writer
  clickhouse-password: secret
  chsink-token: change-me
---
apiVersion: chsink.dev/v1
kind: ClickHouseSink
metadata:
  name: events
spec:
  clickhouse:
    urls: [http://clickhouse:8123]
    credentialsSecretRef: {name: events}
  tables:
    - name: events
      columns:
        - {name: received, from: $received_at}
  ingest:
    tokenSecretRef: {name: events}
