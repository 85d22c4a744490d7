//! The `spec` of a `ClickHouseSink`. The doc comments become the descriptions in the CRD.
//!
//! Unknown fields are ignored, so that a running sidecar can read the manifest of a newer operator.

mod clickhouse;
mod scalars;
mod secrets;
mod shard_key;
mod table;
mod time_format;
pub(crate) mod validate;
mod workload;

pub use clickhouse::{ClickHouse, Compression, InsertFormat, Shard};
pub use scalars::{Duration, ParseError, Scalar, Size};
pub use secrets::{CredentialsSecretRef, SecretKey, SecretRef, TlsSecretRef};
use serde::{Deserialize, Serialize};
pub use shard_key::{ShardHash, ShardKey};
pub use table::{
    ChangeOrder, Changelog, ChangelogFormat, Column, Decimals, IdenticalRequests, InvalidUtf8,
    LocalTimes, MatchFields, OnBadRow, Otlp, OutOfRange, Table, TimeUnit, UnknownFields,
};
pub use validate::{Invalid, require};
pub use workload::{PodMetadata, Quantities, Resources, Scheduling, Toleration};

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
    /// Rows are accepted and spilled, but nothing is inserted: not at shutdown or in drains either.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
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
    /// Labels and annotations for a Standalone sink's pods, and for the pods of drain Jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_metadata: Option<PodMetadata>,
}

impl Default for SinkSpec {
    fn default() -> Self {
        Self {
            clickhouse: ClickHouse::default(),
            tables: Vec::new(),
            paused: false,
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
            pod_metadata: None,
        }
    }
}

/// The default of `workers`, `replicas` and a shard's `weight`.
fn one() -> u32 {
    1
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
    /// For each table and shard, over all of the sink's pods. Rows wait longer than `maxWait` to
    /// keep to it. Full batches, flushes, `wait=stored` and shutdown do not wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_inserts_per_second: Option<f64>,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            max_rows: 100_000,
            max_bytes: Size(64 << 20),
            max_wait: Duration::from_millis(1_000),
            max_inserts_per_second: None,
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
    /// Its size. Producers are pushed back at 90% of it. It can grow, but not shrink, except to undo a
    /// growth that the storage class refused.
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
    /// A table in `clickhouse.database` to move them to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// What gives way when the spill is full. DropOldest, the default, drops the oldest letters
    /// that their producers were told of. PushBack keeps them all, and refuses requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when_full: Option<WhenFull>,
}

/// What gives way when dead letters and new rows do not both fit in the spill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum WhenFull {
    /// The oldest letters that their producers were told of.
    DropOldest,
    /// The new rows.
    PushBack,
}

impl Default for DeadLetters {
    fn default() -> Self {
        Self { retention: Duration::from_millis(168 * 3_600_000), table: None, when_full: None }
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
    /// How long a request's key is remembered. The default is 1h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_window: Option<Duration>,
    /// What becomes of a statement in ClickHouse's protocol that chsink does not serve. Refuse, the
    /// default, answers with an error. Forward sends it to ClickHouse with the caller's credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_queries: Option<OtherQueries>,
    /// A Secret with the key `chsink-token`, which producers send as a bearer token or password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_secret_ref: Option<SecretRef>,
    /// Lets a Standalone sink take rows from anyone who can reach its Service.
    pub anonymous: bool,
    /// A `kubernetes.io/tls` Secret. With it, the port speaks HTTPS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_secret_ref: Option<SecretRef>,
}

/// What becomes of a statement that chsink does not serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum OtherQueries {
    /// It gets an error.
    Refuse,
    /// It goes to ClickHouse.
    Forward,
}

impl Ingest {
    /// Whether the statements that chsink does not serve go to ClickHouse.
    pub fn forwards(&self) -> bool {
        self.other_queries == Some(OtherQueries::Forward)
    }

    /// `idempotencyWindow`, or its default.
    pub fn idempotency_window(&self) -> std::time::Duration {
        self.idempotency_window.unwrap_or(Duration::from_millis(3_600_000)).0
    }
}

impl Default for Ingest {
    fn default() -> Self {
        Self {
            port: 8124,
            admin_port: 9124,
            max_request_bytes: Size(64 << 20),
            max_record_bytes: Size(16 << 20),
            idempotency_window: None,
            other_queries: None,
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
