//! What a sidecar says about itself: `GET /status` while it runs, and a termination message when it
//! exits. Neither ever holds a row's values or a secret.
//!
//! Operators and sidecars of different releases meet during an upgrade, so unknown fields are
//! ignored and fields are only ever added.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use crate::reason::Reason;

/// The body of `GET /status`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SidecarReport {
    /// The sidecar's release.
    pub version: String,
    /// `metadata.generation` of the manifest in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// Why the newest manifest or Secret was refused. The last good configuration stays in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_problem: Option<Problem>,
    /// The `batch.maxInsertsPerSecond` in force. In a cluster, it is this pod's share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_inserts_per_second: Option<f64>,
    /// The spill's state.
    pub spill: SpillReport,
    /// The keys of requests that it remembers. Absent while there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<KeysReport>,
    /// The spec's tables, then any table that has left the spec but still has data in the spill.
    pub tables: Vec<TableReport>,
    /// `None` until `/v1/changes` skips an event because the spec does not list its table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlisted_tables: Option<UnlistedTables>,
}

/// The keys by which a resent request is recognised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct KeysReport {
    /// How many are remembered.
    pub count: u64,
    /// How far back they reach: `ingest.idempotencyWindow`, or less if they have outgrown their share
    /// of the memory limit or of `spill.size`.
    pub window_seconds: u64,
}

/// Debezium events that were skipped, because the spec has no Debezium table of their table's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct UnlistedTables {
    /// How many, since the pod started.
    pub events: u64,
    /// The tables that are still not listed, sorted; at most 20.
    pub names: Vec<String>,
}

/// A reason and a message, usually about something that needs attention.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Problem {
    /// One CamelCase word, fit for a condition's reason.
    pub reason: Reason,
    /// The cause and the fix.
    pub message: String,
}

/// How full the spill is, and whether it takes writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SpillReport {
    /// Bytes in the files of batches, dead letters and keys.
    pub used_bytes: u64,
    /// The spec's `spill.size`.
    pub capacity_bytes: u64,
    /// When requests will be refused, at the recent rate of growth. Absent while it is not growing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_until_full: Option<u64>,
    /// Why requests are being refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
}

/// One table's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TableReport {
    /// The table's name.
    pub name: String,
    /// Whether the live table matches the spec. Absent until ClickHouse has described it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema_valid: Option<bool>,
    /// Why the schema is invalid or unknown, or else why batches are not being stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    /// What may make the table's rows wrong, although they are stored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Problem>,
    /// The addresses that are passed over, and why. Others may still take the rows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<ReplicaReport>,
    /// What a retry does to this table. Absent until ClickHouse has described it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guarantee: Option<Guarantee>,
    /// The fewest parts that a deduplication window on the rows' way remembers, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_parts: Option<u64>,
    /// Inserts that were stored in the last half minute, per second, by the name of their shard.
    /// That name is empty if the spec has no `shards`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub inserts_per_second: BTreeMap<String, f64>,
    /// The data that is acknowledged and not yet stored.
    pub backlog: Backlog,
    /// Rows held as dead letters on the spill.
    pub dead_letters: u64,
    /// Names of fields that matched no column, sorted; at most 20.
    pub unknown_fields: Vec<String>,
    /// The columns that any pod has added under `unknownFields: AddColumn`, each with its type.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub added_columns: BTreeMap<String, String>,
}

/// An address of ClickHouse that is in trouble.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplicaReport {
    /// The address's shard. Empty if the spec has no `shards`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub shard: String,
    /// The address, as the spec writes it.
    pub url: String,
    /// What is wrong.
    pub problem: Problem,
}

/// The delivery guarantee that really holds for a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub struct Guarantee {
    /// The guarantee.
    pub level: GuaranteeLevel,
    /// Why, with the statement that closes each gap.
    pub reason: String,
}

/// Whether a retried insert can store its rows twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum GuaranteeLevel {
    /// It can.
    AtLeastOnce,
    /// It cannot, within the table's deduplication window.
    Deduplicated,
}

/// Data that waits in the spill.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Backlog {
    /// Batch files.
    pub batches: u64,
    /// Rows in them.
    pub rows: u64,
    /// Their size on the spill.
    pub bytes: u64,
    /// Age of the oldest.
    pub age_seconds: u64,
}

/// What `serve` and `drain` leave in the spill, written to `--termination-log` as they exit.
///
/// The message is written only after the whole spill was read. The counts of batches and letters have
/// no defaults, so that a message without them does not parse, and proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remains {
    /// Batch files not yet stored, counting those that are unreadable or of a newer format.
    pub waiting_batches: u64,
    /// The rows that wait in those that are readable. An earlier release does not count them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_rows: Option<u64>,
    /// Rows held as dead letters.
    pub dead_letters: u64,
    /// When the last of the dead letters expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dead_letters_expire: Option<Timestamp>,
}

impl Remains {
    /// Whether the spill is empty.
    pub fn is_nothing(self) -> bool {
        self.waiting_batches == 0 && self.dead_letters == 0
    }

    /// The rows that wait, or `None` if some batches wait whose rows were not counted.
    pub fn counted_rows(self) -> Option<u64> {
        self.waiting_rows.or((self.waiting_batches == 0).then_some(0))
    }
}
