//! The `spec` of a `ClickHouseSink`. The doc comments become the descriptions in the CRD.
//!
//! Unknown fields are ignored, so that a running sidecar can read the manifest of a newer operator.

mod scalars;
mod shard_key;
pub(crate) mod validate;
mod workload;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use scalars::{Duration, ParseError, Scalar, Size};
pub use shard_key::{ShardHash, ShardKey};
pub use validate::Invalid;
pub use workload::{Quantities, Resources, Scheduling, Toleration};

/// Where rows go, and how they are accepted, kept and delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema, kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "chsink.dev",
        version = "v1",
        kind = "ClickHouseSink",
        shortname = "chsink",
        namespaced,
        status = "crate::status::SinkStatus",
        doc = "Takes rows over HTTP, makes them durable, and delivers them to ClickHouse tables."
    )
)]
#[serde(rename_all = "camelCase")]
pub struct SinkSpec {
    /// The server to write to.
    pub clickhouse: ClickHouse,
    /// The tables that producers may write to.
    pub tables: Vec<Table>,
    /// When a batch is sent. Whichever limit is reached first closes it.
    #[serde(default)]
    pub batch: Batch,
    /// Inserts in flight per table and shard. 1 keeps the order of rows.
    #[serde(default = "one")]
    pub workers: u32,
    /// How a failed insert is tried again.
    #[serde(default)]
    pub retry: Retry,
    /// The volume that holds rows from their acknowledgement until they are stored.
    #[serde(default)]
    pub spill: Spill,
    /// What becomes of rejected rows.
    #[serde(default)]
    pub dead_letters: DeadLetters,
    /// How producers reach the sink.
    #[serde(default)]
    pub ingest: Ingest,
    /// Standalone runs a StatefulSet behind a Service. Sidecar adds a container to each pod that
    /// has the label `chsink.dev/sink: NAME`. It cannot be changed.
    #[serde(default)]
    pub mode: Mode,
    /// Pods of a Standalone sink. `kubectl scale` and autoscalers set it.
    #[serde(default = "one")]
    pub replicas: u32,
    /// CPU and memory of each chsink container. It sizes its threads and buffers from the limits.
    #[serde(default)]
    pub resources: Resources,
    /// Where a Standalone sink's pods run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduling: Option<Scheduling>,
}

impl Default for SinkSpec {
    fn default() -> Self {
        Self {
            clickhouse: ClickHouse::default(),
            tables: Vec::new(),
            batch: Batch::default(),
            workers: one(),
            retry: Retry::default(),
            spill: Spill::default(),
            dead_letters: DeadLetters::default(),
            ingest: Ingest::default(),
            mode: Mode::default(),
            replicas: one(),
            resources: Resources::default(),
            scheduling: None,
        }
    }
}

fn one() -> u32 {
    1
}

/// A ClickHouse server and the way to reach it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct ClickHouse {
    /// The address of the HTTP interface, such as `http://clickhouse:8123`. Several are
    /// replicas of the same data. Give this or `shards`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    /// Servers that each hold a part of the data, and are written to directly.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<Shard>,
    /// The database that holds the tables.
    pub database: String,
    /// A Secret with the keys `clickhouse-username` and `clickhouse-password`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_secret_ref: Option<SecretRef>,
    /// A Secret with a CA to trust in `clickhouse-ca.crt`, a client certificate in
    /// `clickhouse-tls.crt` and `clickhouse-tls.key`, or both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_secret_ref: Option<SecretRef>,
    /// The format of inserts. All store the same values.
    pub insert_format: InsertFormat,
    /// How inserts are compressed.
    pub compression: Compression,
    /// How long to wait for a connection.
    pub connect_timeout: Duration,
    /// How long to wait for a reply.
    pub read_timeout: Duration,
    /// Extra settings for each insert. One that could lose, duplicate or alter rows is refused.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, Scalar>,
}

impl Default for ClickHouse {
    fn default() -> Self {
        Self {
            urls: Vec::new(),
            shards: Vec::new(),
            database: "default".into(),
            credentials_secret_ref: None,
            tls_secret_ref: None,
            insert_format: InsertFormat::default(),
            compression: Compression::default(),
            connect_timeout: Duration::from_millis(10_000),
            read_timeout: Duration::from_millis(60_000),
            settings: BTreeMap::new(),
        }
    }
}

/// One shard of a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub struct Shard {
    /// Names the shard in status and in the spill, so keep it when the addresses change.
    pub name: String,
    /// The addresses of its replicas.
    pub urls: Vec<String>,
    /// Its share of the rows, as in ClickHouse's `remote_servers`. With 0 it gets only its backlog.
    #[serde(default = "one")]
    pub weight: u32,
}

/// The format of an insert's body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum InsertFormat {
    /// The least CPU for the server.
    #[default]
    Native,
    /// RowBinary, with names and types.
    RowBinary,
    /// An Arrow IPC stream.
    ArrowStream,
}

/// A Secret in the sink's own namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
}

/// The compression of an insert's body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum Compression {
    /// The least CPU.
    #[default]
    Lz4,
    /// The fewest bytes.
    Zstd,
    /// For proxies that know no other.
    Gzip,
    /// No compression.
    None,
}

/// A table, and the route `/v1/tables/NAME` that writes to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Table {
    /// The table's name, without its database.
    pub name: String,
    /// Columns to check or map. Every other column takes the field of its name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
    /// What a field that matches no column does: Ignore counts it and names it in status, and
    /// Reject makes its row a bad row.
    #[serde(default)]
    pub unknown_fields: UnknownFields,
    /// A String, Map or JSON column that collects the fields that match no column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown_fields_column: Option<String>,
    /// What a bad row does: DeadLetter keeps it, Skip counts and drops it, and Fail refuses the
    /// whole request.
    #[serde(default)]
    pub on_bad_row: OnBadRow,
    /// The records are changes, which are applied as the table's engine needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changelog: Option<Changelog>,
    /// With `shards`: an integer column or its hash, such as `xxHash64(user_id)`. Rows go where a
    /// Distributed table with this sharding key would put them. Without it, each batch goes whole
    /// to one shard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard_by: Option<String>,
}

/// How a table's records describe changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub struct Changelog {
    /// The records' envelope.
    pub format: ChangelogFormat,
    /// How Debezium events without a schema write decimals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimals: Option<Decimals>,
}

/// The envelope of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum ChangelogFormat {
    /// `operation`, `weight`, `emit_timestamp` and `event`.
    ZSet,
    /// Debezium's JSON, with or without its schema.
    Debezium,
}

/// Debezium's `decimal.handling.mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum Decimals {
    /// `precise`, its default.
    Base64,
    /// `string`.
    Text,
}

/// How one column is filled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Column {
    /// The column's name. The table must have it.
    pub name: String,
    /// The field to take: a path such as `meta.time`, or `$received_at`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The type that the column must have, such as `DateTime64(3)`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#type: Option<String>,
    /// The unit of times that arrive as numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<TimeUnit>,
    /// The strptime format of times that arrive as text, such as `%d/%m/%Y`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_format: Option<String>,
    /// Whether a row that lacks the field is a bad row.
    #[serde(default)]
    pub required: bool,
}

/// The unit of a time since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[expect(missing_docs, reason = "the names say it all")]
pub enum TimeUnit {
    Days,
    Seconds,
    #[default]
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

/// What a field that matches no column does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum UnknownFields {
    /// It is counted, and named in status.
    #[default]
    Ignore,
    /// Its row is a bad row.
    Reject,
}

/// What a row that does not fit the table does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum OnBadRow {
    /// It is kept as a dead letter.
    #[default]
    DeadLetter,
    /// It is counted and dropped.
    Skip,
    /// The whole request is refused.
    Fail,
}

/// The limits of a batch. A request is never split, so the last one may pass them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Batch {
    /// Rows.
    pub max_rows: u64,
    /// Bytes of input.
    pub max_bytes: Size,
    /// How long the first row waits, if a worker is free.
    pub max_wait: Duration,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            max_rows: 100_000,
            max_bytes: Size(64 << 20),
            max_wait: Duration::from_millis(1_000),
        }
    }
}

/// Retry N waits `baseDelay * 2^(N-1)`, at most `maxDelay`, plus jitter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Retry {
    /// Retries from memory. After them a batch is replayed from the spill until it is stored.
    pub max_retries: u32,
    /// The first wait.
    pub base_delay: Duration,
    /// The longest wait.
    pub max_delay: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max_retries: 5,
            base_delay: Duration::from_millis(100),
            max_delay: Duration::from_millis(10_000),
        }
    }
}

/// The volume of each pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Spill {
    /// Persistent is a claim that outlives its pod and is drained. Ephemeral is an emptyDir, and
    /// loses what is still waiting when the pod goes. It cannot be changed.
    pub r#type: SpillType,
    /// Its size. Producers are pushed back at 90% of it. It can grow, but not shrink.
    pub size: Size,
    /// The storage class of new claims. Without it, the cluster's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
}

impl Default for Spill {
    fn default() -> Self {
        Self { r#type: SpillType::default(), size: Size(1 << 30), storage_class_name: None }
    }
}

/// The kind of volume under a spill.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum SpillType {
    /// A claim.
    #[default]
    Persistent,
    /// An emptyDir.
    Ephemeral,
}

/// Rejected rows, kept on the spill with their reasons.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct DeadLetters {
    /// How long they are kept.
    pub retention: Duration,
    /// A table in the same database to move them to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
}

impl Default for DeadLetters {
    fn default() -> Self {
        Self { retention: Duration::from_millis(168 * 3_600_000), table: None }
    }
}

/// The ports, and what a producer must present.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Ingest {
    /// The port that takes rows.
    pub port: u16,
    /// The read-only port for probes, metrics and status.
    pub admin_port: u16,
    /// The largest request, after decompression.
    pub max_request_bytes: Size,
    /// The largest record.
    pub max_record_bytes: Size,
    /// A Secret with the key `chsink-token`, which producers send as a bearer token or password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_secret_ref: Option<SecretRef>,
    /// Lets a Standalone sink take rows from anyone who can reach its Service.
    pub anonymous: bool,
    /// A `kubernetes.io/tls` Secret. With it, the port speaks HTTPS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_secret_ref: Option<SecretRef>,
}

impl Default for Ingest {
    fn default() -> Self {
        Self {
            port: 8124,
            admin_port: 9124,
            max_request_bytes: Size(64 << 20),
            max_record_bytes: Size(16 << 20),
            token_secret_ref: None,
            anonymous: false,
            tls_secret_ref: None,
        }
    }
}

/// What the operator runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum Mode {
    /// A StatefulSet behind a Service.
    #[default]
    Standalone,
    /// A container in each labelled pod.
    Sidecar,
}
