# Keeps a ClickHouse table equal to a MySQL table, through Debezium Server and a sidecar.
#
# In MySQL 8, whose defaults log whole rows:
#
#   CREATE TABLE shop.orders (id bigint PRIMARY KEY, customer text NOT NULL, total decimal(12, 2),
#                             placed timestamp(6), due date, note text);
#   CREATE USER debezium IDENTIFIED BY 'secret';
#   GRANT SELECT, RELOAD, SHOW DATABASES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO debezium;
#
# In ClickHouse:
#
#   CREATE TABLE orders (id Int64, customer String, total Nullable(Decimal(12, 2)),
#                        placed Nullable(DateTime64(6, 'UTC')), due Nullable(Date32),
#                        note Nullable(String), _version UInt64, _deleted UInt8)
#   ENGINE = ReplacingMergeTree(_version, _deleted) ORDER BY id
#   SETTINGS non_replicated_deduplication_window = 1000;
#   GRANT INSERT, SELECT(_version) ON orders TO writer;
#
# Apply this file, change some orders, and ask ClickHouse:
#
#   SELECT customer, sum(total) FROM orders FINAL GROUP BY customer;
apiVersion: v1
kind: Secret
metadata:
  name: orders-logins
stringData:
  clickhouse-username: writer
  clickhouse-password: secret
  mysql-password: secret
---
apiVersion: chsink.dev/v1
kind: ClickHouseSink
metadata:
  name: orders
spec:
  mode: Sidecar
  clickhouse:
    urls: [http://clickhouse:8123]
    credentialsSecretRef: {name: orders-logins}
  tables:
    - name: orders
      # After a fail-over, the binlog's positions start again.
      changelog: {format: Debezium, order: Arrival}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: orders-debezium
data:
  application.properties: |
    debezium.sink.type=http
    debezium.sink.http.url=${CHSINK_URL}/v1/changes
    # It stops after this many attempts, a second apart. A full spill answers 503 until it has room.
    debezium.sink.http.retries=3600
    debezium.format.value=json
    # By default a NULL is sent as its column's default.
    debezium.format.value.replace.null.with.default=false
    debezium.source.connector.class=io.debezium.connector.mysql.MySqlConnector
    debezium.source.database.hostname=mysql
    debezium.source.database.user=debezium
    debezium.source.database.password=${MYSQL_PASSWORD}
    debezium.source.database.server.id=5400
    debezium.source.schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory
    debezium.source.schema.history.internal.file.filename=/debezium/data/history.dat
    debezium.source.topic.prefix=shop
    debezium.source.table.include.list=shop.orders
    # By default a TRUNCATE is left out, and nothing would say that the tables now differ.
    debezium.source.skipped.operations=none
    debezium.source.offset.storage.file.filename=/debezium/data/offsets.dat
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: orders-debezium
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders-debezium
spec:
  # The order of arrival holds for one producer at a time.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: orders-debezium}
  template:
    metadata:
      labels:
        app: orders-debezium
        chsink.dev/sink: orders
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 185
        fsGroup: 185
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: debezium
          image: quay.io/debezium/server:3.0
          env:
            - name: MYSQL_PASSWORD
              valueFrom:
                secretKeyRef: {name: orders-logins, key: mysql-password}
          volumeMounts:
            - {name: config, mountPath: /debezium/config}
            - {name: offsets, mountPath: /debezium/data}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: config
          configMap: {name: orders-debezium}
        - name: offsets
          persistentVolumeClaim: {claimName: orders-debezium}
