# Generated from the types in crds/src by tools/build-manifests.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: clickhousesinks.chsink.dev
spec:
  group: chsink.dev
  names:
    kind: ClickHouseSink
    plural: clickhousesinks
    shortNames:
    - chsink
    singular: clickhousesink
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Delivering")].status
      name: Delivering
      type: string
    - jsonPath: .status.pods.ready
      name: Pods
      type: integer
    - jsonPath: .status.backlogRows
      name: Backlog
      type: integer
    - jsonPath: .status.claims.draining
      name: Draining
      type: integer
    - jsonPath: .status.guarantee
      name: Guarantee
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .status.deadLetters
      name: Dead-letters
      priority: 1
      type: integer
    - jsonPath: .status.pods.outdated
      name: Outdated
      priority: 1
      type: integer
    - jsonPath: .spec.spill.type
      name: Spill
      priority: 1
      type: string
    - jsonPath: .status.url
      name: URL
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Takes rows over HTTP, makes them durable, and delivers them to ClickHouse
          tables.
        properties:
          spec:
            description: Where rows go, and how they are accepted, kept and delivered.
            properties:
              batch:
                default:
                  maxBytes: 64Mi
                  maxRows: 100000
                  maxWait: 1s
                description: When a batch is sent. Whichever limit is reached first closes it.
                properties:
                  maxBytes:
                    default: 64Mi
                    description: Bytes of input.
                    maxLength: 32
                    minimum: 1.0
                    pattern: ^[0-9]+(\.[0-9]+)?(k|[MGT]|[KMGT]i)?$
                    x-kubernetes-int-or-string: true
                  maxInsertsPerSecond:
                    description: |-
                      For each table and shard, over all of the sink's pods. Rows wait longer than `maxWait` to
                      keep to it. Full batches, flushes, `wait=stored` and shutdown do not wait.
                    format: double
                    minimum: 0.001
                    type: number
                  maxRows:
                    default: 100000
                    description: Rows.
                    format: uint64
                    minimum: 1
                    type: integer
                  maxWait:
                    default: 1s
                    description: How long the first row waits, if a worker is free.
                    maxLength: 32
                    minLength: 2
                    pattern: >-
                      ^(([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?|[0-9]{1,5}\.[0-9]{1,3}[dhms])$
                    type: string
                type: object
              clickhouse:
                description: The server to write to.
                properties:
                  compression:
                    default: Lz4
                    description: How inserts are compressed.
                    enum:
                    - Lz4
                    - Zstd
                    - Gzip
                    - None
                    type: string
                  connectTimeout:
                    default: 10s
                    description: How long to wait for a connection.
                    maxLength: 32
                    minLength: 2
                    pattern: >-
                      ^(([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?|[0-9]{1,5}\.[0-9]{1,3}[dhms])$
                    type: string
                  credentialsSecretRef:
                    description: A Secret with the user and password.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      passwordKey:
                        description: The key of the password, instead of `clickhouse-password`.
                        type: string
                      usernameKey:
                        description: The key of the user's name, instead of `clickhouse-username`.
                        type: string
                    required:
                    - name
                    type: object
                  database:
                    default: default
                    description: The database that holds the tables, unless they name their own.
                    minLength: 1
                    type: string
                  insertFormat:
                    default: Native
                    description: The format of inserts. All store the same values.
                    enum:
                    - Native
                    - RowBinary
                    - ArrowStream
                    type: string
                  readTimeout:
                    default: 1m
                    description: How long to wait for a reply.
                    maxLength: 32
                    minLength: 2
                    pattern: >-
                      ^(([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?|[0-9]{1,5}\.[0-9]{1,3}[dhms])$
                    type: string
                  settings:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: >-
                      Extra settings for each insert. One that could lose, duplicate or alter rows is
                      refused.
                    type: object
                  shards:
                    description: Servers that each hold a part of the data, and are written to directly.
                    items:
                      description: One shard of a cluster.
                      properties:
                        name:
                          description: >-
                            Names the shard in status and in the spill, so keep it when the addresses
                            change.
                          maxLength: 63
                          pattern: ^[-A-Za-z0-9_.]+$
                          type: string
                        urls:
                          description: The addresses of its replicas.
                          items:
                            maxLength: 512
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                give an http or https URL without a user, password or query; use
                                credentialsSecretRef
                              rule: self.matches('^https?://[^/?#@ ]+(/[^?#]*)?$')
                          maxItems: 16
                          minItems: 1
                          type: array
                        weight:
                          default: 1
                          description: >-
                            Its share of the rows, as in ClickHouse's `remote_servers`. With 0 it gets only
                            its backlog.
                          format: uint32
                          maximum: 1000000
                          minimum: 0.0
                          type: integer
                      required:
                      - name
                      - urls
                      type: object
                    maxItems: 128
                    minItems: 1
                    type: array
                  tlsSecretRef:
                    description: A Secret with a CA to trust, a client certificate, or both.
                    properties:
                      caKey:
                        description: The key of the CA, instead of `clickhouse-ca.crt`.
                        type: string
                      certKey:
                        description: The key of the client certificate, instead of `clickhouse-tls.crt`.
                        type: string
                      keyKey:
                        description: The key of its private key, instead of `clickhouse-tls.key`.
                        type: string
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  urls:
                    description: |-
                      The address of the HTTP interface, such as `http://clickhouse:8123`. Several are
                      replicas of the same data. Give this or `shards`.
                    items:
                      maxLength: 2048
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          give an http or https URL without a user, password or query; use
                          credentialsSecretRef
                        rule: self.matches('^https?://[^/?#@ ]+(/[^?#]*)?$')
                    maxItems: 16
                    minItems: 1
                    type: array
                type: object
                x-kubernetes-validations:
                - message: give either urls or shards
                  rule: has(self.urls) != has(self.shards)
              deadLetters:
                default:
                  retention: 168h
                description: What becomes of rejected rows.
                properties:
                  retention:
                    default: 168h
                    description: How long they are kept.
                    maxLength: 32
                    minLength: 2
                    pattern: >-
                      ^(([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?|[0-9]{1,5}\.[0-9]{1,3}[dhms])$
                    type: string
                  table:
                    description: A table in `clickhouse.database` to move them to.
                    maxLength: 255
                    minLength: 1
                    type: string
                  whenFull:
                    description: What gives way when dead letters and new rows do not both fit in the spill.
                    enum:
                    - DropOldest
                    - PushBack
                    type: string
                type: object
              ingest:
                default:
                  adminPort: 9124
                  anonymous: false
                  maxRecordBytes: 16Mi
                  maxRequestBytes: 64Mi
                  port: 8124
                description: How producers reach the sink.
                properties:
                  adminPort:
                    default: 9124
                    description: The read-only port for probes, metrics and status.
                    format: uint16
                    maximum: 65535
                    minimum: 1024
                    type: integer
                  anonymous:
                    default: false
                    description: Lets a Standalone sink take rows from anyone who can reach its Service.
                    type: boolean
                  idempotencyWindow:
                    description: How long a request's key is remembered. The default is 1h.
                    maxLength: 32
                    minLength: 2
                    pattern: >-
                      ^(([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?|[0-9]{1,5}\.[0-9]{1,3}[dhms])$
                    type: string
                  maxRecordBytes:
                    default: 16Mi
                    description: The largest record.
                    maxLength: 32
                    minimum: 1.0
                    pattern: ^[0-9]+(\.[0-9]+)?(k|[MGT]|[KMGT]i)?$
                    x-kubernetes-int-or-string: true
                  maxRequestBytes:
                    default: 64Mi
                    description: The largest request, after decompression.
                    maxLength: 32
                    minimum: 1.0
                    pattern: ^[0-9]+(\.[0-9]+)?(k|[MGT]|[KMGT]i)?$
                    x-kubernetes-int-or-string: true
                  otherQueries:
                    description: What becomes of a statement that chsink does not serve.
                    enum:
                    - Refuse
                    - Forward
                    type: string
                  port:
                    default: 8124
                    description: The port that takes rows.
                    format: uint16
                    maximum: 65535
                    minimum: 1024
                    type: integer
                  tlsSecretRef:
                    description: A `kubernetes.io/tls` Secret. With it, the port speaks HTTPS.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  tokenSecretRef:
                    description: >-
                      A Secret with the key `chsink-token`, which producers send as a bearer token or
                      password.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: port and adminPort must differ
                  rule: self.port != self.adminPort
                - message: remove either anonymous or tokenSecretRef
                  rule: "!(self.anonymous && has(self.tokenSecretRef))"
              mode:
                default: Standalone
                description: |-
                  Standalone runs a StatefulSet behind a Service. Sidecar adds a container to each pod that
                  has the label `chsink.dev/sink: NAME`. It cannot be changed.
                enum:
                - Standalone
                - Sidecar
                type: string
                x-kubernetes-validations:
                - message: mode cannot be changed; create another sink
                  rule: self == oldSelf
              paused:
                description: "Rows are accepted and spilled, but nothing is inserted: not at shutdown or in drains either."
                type: boolean
              podMetadata:
                description: >-
                  Labels and annotations for a Standalone sink's pods, and for the pods of drain
                  Jobs.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations. Those under `chsink.dev/` are the operator's own.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels. Those under `chsink.dev/` are the operator's own.
                    type: object
                type: object
              replicas:
                default: 1
                description: Pods of a Standalone sink. `kubectl scale` and autoscalers set it.
                format: uint32
                maximum: 1000
                minimum: 0.0
                type: integer
              resources:
                default:
                  limits:
                    memory: 512Mi
                  requests:
                    cpu: 50m
                    memory: 64Mi
                description: >-
                  CPU and memory of each chsink container. It sizes its threads and buffers from
                  the limits.
                properties:
                  limits:
                    description: The most that the container may use.
                    properties:
                      cpu:
                        description: Cores, such as `500m` or `2`.
                        minimum: 0
                        pattern: ^[0-9]+(\.[0-9]+)?([mkMGT]|[KMGT]i)?$
                        x-kubernetes-int-or-string: true
                      memory:
                        description: Bytes, such as `512Mi`.
                        minimum: 0
                        pattern: ^[0-9]+(\.[0-9]+)?([mkMGT]|[KMGT]i)?$
                        x-kubernetes-int-or-string: true
                    type: object
                  requests:
                    description: What the scheduler reserves.
                    properties:
                      cpu:
                        description: Cores, such as `500m` or `2`.
                        minimum: 0
                        pattern: ^[0-9]+(\.[0-9]+)?([mkMGT]|[KMGT]i)?$
                        x-kubernetes-int-or-string: true
                      memory:
                        description: Bytes, such as `512Mi`.
                        minimum: 0
                        pattern: ^[0-9]+(\.[0-9]+)?([mkMGT]|[KMGT]i)?$
                        x-kubernetes-int-or-string: true
                    type: object
                type: object
                x-kubernetes-validations:
                - message: the memory limit must not be below the request
                  rule: "!has(self.requests) || !has(self.requests.memory) || !has(self.limits) || !has(self.limits.memory) || !quantity(string(self.limits.memory)).isLessThan(quantity(string(self.requests.memory)))"
              retry:
                default:
                  baseDelay: 100ms
                  maxDelay: 10s
                  maxRetries: 5
                description: How a failed insert is tried again.
                properties:
                  baseDelay:
                    default: 100ms
                    description: The first wait.
                    maxLength: 32
                    minLength: 2
                    pattern: >-
                      ^(([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?|[0-9]{1,5}\.[0-9]{1,3}[dhms])$
                    type: string
                  maxDelay:
                    default: 10s
                    description: The longest wait.
                    maxLength: 32
                    minLength: 2
                    pattern: >-
                      ^(([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?|[0-9]{1,5}\.[0-9]{1,3}[dhms])$
                    type: string
                  maxRetries:
                    default: 5
                    description: >-
                      Retries from memory. After them a batch is replayed from the spill until it is
                      stored.
                    format: uint32
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                type: object
              scheduling:
                description: Where a Standalone sink's pods run.
                properties:
                  affinity:
                    description: The pods' `affinity`, as in a pod.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have.
                    type: object
                  priorityClassName:
                    description: The pods' PriorityClass.
                    type: string
                  tolerations:
                    description: Taints that the pods, and the Jobs that drain their claims, put up with.
                    items:
                      description: A toleration, as in a pod.
                      properties:
                        effect:
                          description: NoSchedule, PreferNoSchedule or NoExecute. Without it, every effect.
                          type: string
                        key:
                          description: The taint's key. Without it, every key.
                          type: string
                        operator:
                          description: Equal or Exists.
                          type: string
                        tolerationSeconds:
                          description: How long a NoExecute taint is put up with.
                          format: int64
                          type: integer
                        value:
                          description: The taint's value, for Equal.
                          type: string
                      type: object
                    type: array
                  topologySpreadConstraints:
                    description: |-
                      As in a pod, instead of a spread over nodes and zones. One without a `labelSelector` counts
                      the sink's own pods.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              spill:
                default:
                  size: 1Gi
                  type: Persistent
                description: The volume that holds rows from their acknowledgement until they are stored.
                properties:
                  size:
                    default: 1Gi
                    description: |-
                      Its size. Producers are pushed back at 90% of it. It can grow, but not shrink, except to undo a
                      growth that the storage class refused.
                    maxLength: 32
                    minimum: 1.0
                    pattern: ^[0-9]+(\.[0-9]+)?(k|[MGT]|[KMGT]i)?$
                    x-kubernetes-int-or-string: true
                  storageClassName:
                    description: The storage class of new claims. Without it, the cluster's default.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  type:
                    default: Persistent
                    description: |-
                      Persistent is a claim that outlives its pod and is drained. Ephemeral is an emptyDir, and
                      loses what is still waiting when the pod goes. It cannot be changed.
                    enum:
                    - Persistent
                    - Ephemeral
                    type: string
                    x-kubernetes-validations:
                    - message: spill.type cannot be changed; create another sink
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: an Ephemeral spill has no storage class
                  rule: self.type == 'Persistent' || !has(self.storageClassName)
              tables:
                description: The tables that producers may write to.
                items:
                  description: A table, and the route `/v1/tables/NAME` that writes to it.
                  properties:
                    changelog:
                      description: The records are changes, which are applied as the table's engine needs.
                      properties:
                        decimals:
                          description: Debezium's `decimal.handling.mode`.
                          enum:
                          - Base64
                          - Text
                          type: string
                        format:
                          description: The records' envelope.
                          enum:
                          - ZSet
                          - Debezium
                          type: string
                        localTimes:
                          description: What a source's time without a zone is.
                          enum:
                          - Utc
                          - ColumnZone
                          type: string
                        order:
                          description: What orders the changes to one row.
                          enum:
                          - Position
                          - Arrival
                          type: string
                        sources:
                          description: |-
                            The source tables whose Debezium events it takes, as `schema.table` or `database.table`, with
                            `*` for any text. By default, those of its own name.
                          items:
                            type: string
                          type: array
                      required:
                      - format
                      type: object
                      x-kubernetes-validations:
                      - message: decimals is only for the format Debezium
                        rule: self.format == 'Debezium' || !has(self.decimals)
                    columns:
                      description: Columns to check or map. Every other column takes the field of its name.
                      items:
                        description: How one column is filled.
                        properties:
                          aliases:
                            description: >-
                              Other fields that fill the column when its own is absent, null or empty. The
                              first listed wins.
                            items:
                              type: string
                            type: array
                          from:
                            description: |-
                              The field to take: a path such as `meta.time`, or `$received_at`, `$pod_name`, `$namespace`
                              or `$node_name`.
                            minLength: 1
                            type: string
                          name:
                            description: The column's name. The table must have it.
                            minLength: 1
                            type: string
                          nullValues:
                            description: Texts that mean null in this column, whatever its type.
                            items:
                              type: string
                            type: array
                          outOfRange:
                            description: What a date or time does that its column's type cannot hold.
                            enum:
                            - Reject
                            - Clamp
                            type: string
                          required:
                            default: false
                            description: Whether a row that lacks the field is a bad row.
                            type: boolean
                          timeFormat:
                            description: The strptime format of times that arrive as text, such as `%d/%m/%Y`.
                            minLength: 1
                            type: string
                          type:
                            description: The type that the column must have, such as `DateTime64(3)`.
                            minLength: 1
                            type: string
                          unit:
                            description: The unit of times that arrive as numbers.
                            enum:
                            - Days
                            - Seconds
                            - Milliseconds
                            - Microseconds
                            - Nanoseconds
                            - null
                            type: string
                          value:
                            description: "A constant for every row, in place of `from`: a text, a number, true or false."
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - name
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    database:
                      description: The table's database, instead of `clickhouse.database`.
                      minLength: 1
                      type: string
                    identicalRequests:
                      description: What a request does that has the same bytes as an earlier one.
                      enum:
                      - Keep
                      - Drop
                      type: string
                    ignoreFields:
                      description: Fields to drop on purpose, with all that lies within them. They are not unknown.
                      items:
                        type: string
                      type: array
                    invalidUtf8:
                      description: What bytes do that are not UTF-8.
                      enum:
                      - Reject
                      - Replace
                      type: string
                    matchFields:
                      description: How a field finds its column.
                      enum:
                      - Exact
                      - Loose
                      type: string
                    maxColumns:
                      description: |-
                        AddColumn stops once the table has this many columns, and further fields make bad rows.
                        The default is 200.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    name:
                      description: The table's name, without its database. It is unique within the sink.
                      maxLength: 255
                      minLength: 1
                      type: string
                    nullValues:
                      description: Texts that mean null in the columns that are not text, such as `-` or `NA`.
                      items:
                        type: string
                      type: array
                    onBadRow:
                      default: DeadLetter
                      description: |-
                        What a bad row does: DeadLetter keeps it, Skip counts and drops it, and Fail refuses the
                        whole request.
                      enum:
                      - DeadLetter
                      - Skip
                      - Fail
                      type: string
                    otlp:
                      description: A kind of OpenTelemetry's records. The last five are kinds of metric.
                      enum:
                      - Logs
                      - Traces
                      - Gauge
                      - Sum
                      - Histogram
                      - ExponentialHistogram
                      - Summary
                      type: string
                    recordsAt:
                      description: The path of the list of records within each JSON value, such as `data.items`.
                      minLength: 1
                      type: string
                    shardBy:
                      description: |-
                        With `shards`: an integer column or its hash, such as `xxHash64(user_id)`. Rows go where a
                        Distributed table with this sharding key would put them. Without it, each batch goes whole
                        to one shard.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    unknownFields:
                      default: Ignore
                      description: |-
                        What a field that matches no column does: Ignore counts it and names it in status, Reject
                        makes its row a bad row, and AddColumn adds a column for it.
                      enum:
                      - Ignore
                      - Reject
                      - AddColumn
                      type: string
                    unknownFieldsColumn:
                      description: A String, Map or JSON column that collects the fields that match no column.
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              workers:
                default: 1
                description: Inserts in flight per table and shard. 1 keeps the order of rows.
                format: uint32
                maximum: 64
                minimum: 1
                type: integer
            required:
            - clickhouse
            - tables
            type: object
            x-kubernetes-validations:
            - message: "a Standalone sink needs ingest.tokenSecretRef, or ingest.anonymous: true"
              rule: >-
                self.mode != 'Standalone' || self.ingest.anonymous ||
                has(self.ingest.tokenSecretRef)
            - message: replicas and scheduling are for Standalone sinks; a sidecar follows its pod
              rule: self.mode != 'Sidecar' || (self.replicas == 1 && !has(self.scheduling))
            - message: deadLetters.table must not be one of spec.tables
              rule: "!has(self.deadLetters.table) || self.tables.all(t, t.name != self.deadLetters.table)"
            - message: >-
                a sink with a changelog has one replica, since only one spill keeps its changes
                in order
              rule: self.replicas <= 1 || self.tables.all(t, !has(t.changelog))
            - message: shardBy needs clickhouse.shards
              rule: has(self.clickhouse.shards) || self.tables.all(t, !has(t.shardBy))
          status:
            description: What the operator last saw.
            properties:
              backlogRows:
                description: >-
                  Rows that are acknowledged and not yet stored, in running pods and on claims
                  without a pod.
                format: uint64
                minimum: 0.0
                type: integer
              claims:
                default:
                  deadLetters: 0
                  draining: 0
                  retained: 0
                  uncounted: 0
                  waitingRows: 0
                description: The claims that have outlived their pods.
                properties:
                  deadLetters:
                    default: 0
                    description: Dead letters on them, counted in the same way.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  draining:
                    default: 0
                    description: Claims that are not yet proven empty.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  retained:
                    default: 0
                    description: Claims that are kept because they hold dead letters.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  retainedNames:
                    description: The names of the first 20 retained claims.
                    items:
                      type: string
                    type: array
                  uncounted:
                    default: 0
                    description: Draining claims whose rows are not in those counts, as after a pod was killed.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  waitingRows:
                    default: 0
                    description: Rows that wait on these claims, as their last pod or drain counted them.
                    format: uint64
                    minimum: 0.0
                    type: integer
                type: object
              conditions:
                description: >-
                  Ready, SchemaValid, Delivering, Reconciling and Stalled. A message names cause
                  and fix.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deadLetters:
                description: Rows held as dead letters, in running pods and on claims without a pod.
                format: uint64
                minimum: 0.0
                type: integer
              guarantee:
                description: Whether a retried insert can store its rows twice.
                enum:
                - AtLeastOnce
                - Deduplicated
                type: string
              keys:
                description: >-
                  The keys of requests that the running pods remember, and the shortest window of
                  any.
                properties:
                  count:
                    default: 0
                    description: How many are remembered.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  windowSeconds:
                    default: 0
                    description: |-
                      How far back they reach: `ingest.idempotencyWindow`, or less if they have outgrown their share
                      of the memory limit or of `spill.size`.
                    format: uint64
                    minimum: 0.0
                    type: integer
                type: object
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              pods:
                default:
                  outdated: 0
                  ready: 0
                  total: 0
                  uninjected: 0
                description: The pods that take rows.
                properties:
                  outdated:
                    default: 0
                    description: Those made with an earlier image, port, Secret name or resources.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  ready:
                    default: 0
                    description: Those whose chsink container is ready.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  total:
                    default: 0
                    description: Pods that are starting or running.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  uninjected:
                    default: 0
                    description: Further pods, which have the sink's label but were made without a sidecar.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              selector:
                description: The label selector of the sink's pods, for autoscalers.
                type: string
              tables:
                description: Each table, summed over the running pods.
                items:
                  description: One table.
                  properties:
                    addedColumns:
                      additionalProperties:
                        type: string
                      description: "The columns that were added under `unknownFields: AddColumn`, each with its type."
                      type: object
                    backlog:
                      default:
                        ageSeconds: 0
                        batches: 0
                        bytes: 0
                        rows: 0
                      description: Acknowledged, and not yet stored.
                      properties:
                        ageSeconds:
                          default: 0
                          description: Age of the oldest.
                          format: uint64
                          minimum: 0.0
                          type: integer
                        batches:
                          default: 0
                          description: Batch files.
                          format: uint64
                          minimum: 0.0
                          type: integer
                        bytes:
                          default: 0
                          description: Their size on the spill.
                          format: uint64
                          minimum: 0.0
                          type: integer
                        rows:
                          default: 0
                          description: Rows in them.
                          format: uint64
                          minimum: 0.0
                          type: integer
                      type: object
                    deadLetters:
                      default: 0
                      description: Rows held as dead letters.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    guarantee:
                      description: Whether a retry can store rows twice.
                      properties:
                        level:
                          description: The guarantee.
                          enum:
                          - AtLeastOnce
                          - Deduplicated
                          type: string
                        reason:
                          description: Why, with the statement that closes each gap.
                          type: string
                      required:
                      - level
                      - reason
                      type: object
                    name:
                      default: ""
                      description: The table's name.
                      type: string
                    unknownFields:
                      description: Fields that matched no column; at most 20.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              unlistedTables:
                description: Debezium events that were skipped, because the spec does not list their tables.
                properties:
                  events:
                    default: 0
                    description: How many, since the pod started.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  names:
                    default: []
                    description: The tables that are still not listed, sorted; at most 20.
                    items:
                      type: string
                    type: array
                type: object
              url:
                description: Where producers send rows.
                type: string
            type: object
        required:
        - spec
        title: ClickHouseSink
        type: object
        x-kubernetes-validations:
        - message: >-
            the name must begin with a letter and have at most 45 lower-case letters,
            digits and '-'
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,43}[a-z0-9])?$')
        - message: spec.spill.size cannot shrink, except while the sink is ClaimNotExpanded
          rule: "!quantity(string(self.spec.spill.size)).isLessThan(quantity(string(oldSelf.spec.spill.size))) || (has(oldSelf.status) && has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c, c.reason == 'ClaimNotExpanded'))"
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.pods.total
      status: {}
