# The sink that `make demo` runs. `chsink serve --config` and `kubectl apply` read the same manifest.
apiVersion: chsink.dev/v1
kind: ClickHouseSink
metadata:
  name: demo
spec:
  clickhouse:
    urls: [http://clickhouse:8123] # the demo puts its own server's address here
    database: chsink_demo
  tables:
    - name: events
      columns: # any other column takes the field of its name
        - name: ts
          type: DateTime64(3, 'UTC')
        - name: user_id
          from: user.id
  ingest:
    anonymous: true
