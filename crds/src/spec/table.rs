//! `spec.tables`: how records become a table's rows.

use serde::{Deserialize, Serialize};

/// A table, and the route `/v1/tables/NAME` that writes to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Table {
    /// The table's name, without its database. It is unique within the sink.
    pub name: String,
    /// The table's database, instead of `clickhouse.database`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    /// The kind of OpenTelemetry's records that the table takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub otlp: Option<Otlp>,
    /// The path of the list of records within each JSON value, such as `data.items`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records_at: Option<String>,
    /// How a field finds its column. Exact, the default, ignores only case and outer spaces. Loose
    /// also ignores spaces, `_` and `-`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_fields: Option<MatchFields>,
    /// Texts that mean null in the columns that are not text, such as `-` or `NA`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub null_values: Vec<String>,
    /// What bytes that are not UTF-8 do in JSON, CSV or VALUES. Reject, the default, makes their row
    /// a bad row, and Replace stores U+FFFD.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invalid_utf8: Option<InvalidUtf8>,
    /// Columns to check or map. Every other column takes the field of its name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
    /// Fields to drop on purpose, with all that lies within them. They are not unknown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore_fields: Vec<String>,
    /// What a field that matches no column does: Ignore counts it and names it in status, Reject
    /// makes its row a bad row, and AddColumn adds a column for it.
    #[serde(default)]
    pub unknown_fields: UnknownFields,
    /// AddColumn stops once the table has this many columns, and further fields make bad rows.
    /// The default is 200.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_columns: Option<u32>,
    /// A String, Map or JSON column that collects the fields that match no column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown_fields_column: Option<String>,
    /// What a bad row does: DeadLetter keeps it, Skip counts and drops it, and Fail refuses the
    /// whole request.
    #[serde(default)]
    pub on_bad_row: OnBadRow,
    /// What a request without a key does if it has the same bytes as one within
    /// `ingest.idempotencyWindow`. Keep, the default, stores its rows again, and Drop does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identical_requests: Option<IdenticalRequests>,
    /// The records are changes, which are applied as the table's engine needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changelog: Option<Changelog>,
    /// With `shards`: an integer column or its hash, such as `xxHash64(user_id)`. Rows go where a
    /// Distributed table with this sharding key would put them. Without it, each batch goes whole
    /// to one shard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard_by: Option<String>,
}

impl Table {
    /// `maxColumns`, or its default.
    pub fn max_columns(&self) -> usize {
        self.max_columns.unwrap_or(200) as usize
    }

    /// Whether a request's bytes are its key.
    pub fn drops_identical_requests(&self) -> bool {
        self.identical_requests == Some(IdenticalRequests::Drop)
    }

    /// The entry of `columns` for the column of this name.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Whether the table's records are Debezium's events.
    pub fn is_debezium(&self) -> bool {
        self.changelog.as_ref().is_some_and(|it| it.format == ChangelogFormat::Debezium)
    }

    /// Whether its changes are ordered by their arrival, even if they have a place in a log.
    pub fn orders_by_arrival(&self) -> bool {
        self.changelog.as_ref().is_some_and(|it| it.order == Some(ChangeOrder::Arrival))
    }
}

/// How a table's records describe changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Changelog {
    /// The records' envelope.
    pub format: ChangelogFormat,
    /// How Debezium events without a schema write decimals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimals: Option<Decimals>,
    /// The source tables whose Debezium events it takes, as `schema.table` or `database.table`, with
    /// `*` for any text. By default, those of its own name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    /// What orders Debezium's events. Position, the default, is their place in the source's log.
    /// Arrival also holds when that log starts again on another server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<ChangeOrder>,
    /// What a source's time without a zone is. Utc, the default, takes it as a time in UTC, and
    /// ColumnZone keeps its clock reading.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_times: Option<LocalTimes>,
}

impl Changelog {
    /// A changelog in this format, with no options.
    pub fn of(format: ChangelogFormat) -> Self {
        Self { format, decimals: None, sources: Vec::new(), order: None, local_times: None }
    }
}

/// What orders the changes to one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum ChangeOrder {
    /// Their place in the source's log, if they have one.
    Position,
    /// The order in which they are accepted.
    Arrival,
}

/// What a source's time without a zone is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum LocalTimes {
    /// A time in UTC.
    Utc,
    /// A time in its column's zone.
    ColumnZone,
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
    /// The field to take: a path such as `meta.time`, or `$received_at`, `$pod_name`, `$namespace`
    /// or `$node_name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Other fields that fill the column when its own is absent, null or empty. The first listed wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// A constant for every row, in place of `from`: a text, a number, true or false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<serde_json::Value>,
    /// The type that the column must have, such as `DateTime64(3)`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#type: Option<String>,
    /// The unit of times that arrive as numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<TimeUnit>,
    /// The strptime format of times that arrive as text, such as `%d/%m/%Y`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_format: Option<String>,
    /// Texts that mean null in this column, whatever its type.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub null_values: Vec<String>,
    /// What a date or time does that the column's type cannot hold. Reject, the default, makes its
    /// row a bad row, and Clamp stores the nearest one that fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of_range: Option<OutOfRange>,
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
    /// The table gets a column for it.
    AddColumn,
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

/// What a request does that has the same bytes as an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum IdenticalRequests {
    /// Its rows are stored too.
    Keep,
    /// It is taken for a resend, and stores nothing.
    Drop,
}

/// How a field finds its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum MatchFields {
    /// By its name, apart from case and outer spaces.
    Exact,
    /// Also apart from spaces, `_` and `-`.
    Loose,
}

/// What bytes do that are not UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum InvalidUtf8 {
    /// Their row is a bad row.
    Reject,
    /// They become U+FFFD.
    Replace,
}

/// What a date or time does that its column's type cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum OutOfRange {
    /// Its row is a bad row.
    Reject,
    /// The nearest one that fits is stored.
    Clamp,
}

/// A kind of OpenTelemetry's records. The last five are kinds of metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum Otlp {
    /// Log records.
    Logs,
    /// Spans.
    Traces,
    /// The points of gauges.
    Gauge,
    /// The points of sums.
    Sum,
    /// The points of histograms with explicit bounds.
    Histogram,
    /// The points of exponential histograms.
    ExponentialHistogram,
    /// The points of summaries.
    Summary,
}

impl Otlp {
    /// Every kind.
    pub const ALL: [Self; 7] = [
        Self::Logs,
        Self::Traces,
        Self::Gauge,
        Self::Sum,
        Self::Histogram,
        Self::ExponentialHistogram,
        Self::Summary,
    ];
}
