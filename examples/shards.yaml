# A sink that writes straight to two shards of two replicas each. List the shards in the order, and
# with the weights, that the cluster has in remote_servers.
#
#   CREATE TABLE events_local ON CLUSTER main (user_id UInt64, message String)
#   ENGINE = ReplicatedMergeTree ORDER BY user_id
#
#   CREATE TABLE events ON CLUSTER main AS events_local  -- for queries
#   ENGINE = Distributed(main, default, events_local, xxHash64(user_id))
apiVersion: v1
kind: Secret
metadata:
  name: sharded-events
stringData:
  clickhouse-username: writer
  clickhouse-password: secret
  chsink-token: change-me
---
apiVersion: chsink.dev/v1
kind: ClickHouseSink
metadata:
  name: sharded-events
spec:
  clickhouse:
    shards:
      - name: a
        urls: [http://clickhouse-a-0:8123, http://clickhouse-a-1:8123]
      - name: b
        urls: [http://clickhouse-b-0:8123, http://clickhouse-b-1:8123]
        weight: 2
    credentialsSecretRef: {name: sharded-events}
  tables:
    - name: events_local
      shardBy: xxHash64(user_id)
  ingest:
    tokenSecretRef: {name: sharded-events}
