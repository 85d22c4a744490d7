//! What is counted as it happens. The counts of rows come from the spill's inventory instead.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use chsink_core::schema::TableId;
use chsink_core::sync::lock;
use chsink_crds::report::UnlistedTables;
use chsink_crds::spec::Otlp;
use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts};

const MAX_NAMED_FIELDS: usize = 20;
const MAX_NAMED_TABLES: usize = 20;
/// The time over which the rate of inserts is taken.
const RATE_SPAN: Duration = Duration::from_secs(30);

pub struct Meters {
    requests: IntCounterVec,
    inserts: IntCounterVec,
    insert_seconds: HistogramVec,
    /// When each recent insert was stored, by table and shard.
    recent_inserts: Mutex<BTreeMap<TableId, BTreeMap<String, VecDeque<Instant>>>>,
    late_retries: IntCounterVec,
    duplicates: IntCounterVec,
    unknown_fields: IntCounterVec,
    unknown_names: Mutex<BTreeMap<TableId, BTreeSet<String>>>,
    unrouted: IntCounterVec,
    unlisted: Mutex<UnlistedTables>,
    without_table: IntCounterVec,
}

impl Meters {
    pub fn new() -> prometheus::Result<Self> {
        let counter = |name, help, labels| IntCounterVec::new(Opts::new(name, help), labels);
        let seconds =
            HistogramOpts::new("chsink_insert_duration_seconds", "How long inserts took.")
                .buckets(prometheus::exponential_buckets(0.004, 4.0, 8)?);
        Ok(Self {
            requests: counter(
                "chsink_requests_total",
                "Ingest requests, by HTTP status.",
                &["code"][..],
            )?,
            inserts: counter(
                "chsink_inserts_total",
                "Inserts sent to ClickHouse.",
                &["table", "outcome"],
            )?,
            late_retries: counter(
                "chsink_late_retries_total",
                "Retries that may have come after the deduplication window, and so stored rows twice.",
                &["table"],
            )?,
            duplicates: counter(
                "chsink_duplicate_requests_total",
                "Requests that stored nothing, because their key was known.",
                &["table"],
            )?,
            unknown_fields: counter(
                "chsink_unknown_fields_total",
                "Fields that matched no column.",
                &["table"],
            )?,
            insert_seconds: HistogramVec::new(seconds, &["table"])?,
            recent_inserts: Mutex::default(),
            unknown_names: Mutex::default(),
            unrouted: counter(
                "chsink_changes_skipped_total",
                "Events sent to /v1/changes that were for no table of the sink.",
                &["reason"],
            )?,
            unlisted: Mutex::default(),
            without_table: counter(
                "chsink_otlp_without_table_total",
                "OpenTelemetry's records that were refused, since no table takes their kind.",
                &["kind"],
            )?,
        })
    }

    /// Starts a table's counters at zero, so that their first rise shows as one.
    pub fn add_table(&self, table: &TableId) {
        self.unknown_fields.with_label_values(&[&table.name]);
        self.late_retries(table);
        self.duplicates(table);
        for outcome in ["stored", "failed"] {
            self.inserts.with_label_values(&[table.name.as_str(), outcome]);
        }
    }

    pub fn request(&self, status: &str) {
        self.requests.with_label_values(&[status]).inc();
    }

    pub fn insert(&self, table: &TableId, stored: bool, took: Duration) {
        let outcome = if stored { "stored" } else { "failed" };
        self.inserts.with_label_values(&[table.name.as_str(), outcome]).inc();
        self.insert_seconds.with_label_values(&[&table.name]).observe(took.as_secs_f64());
    }

    pub fn stored_insert(&self, table: &TableId, shard: &str) {
        let mut tables = lock(&self.recent_inserts);
        let times = tables.entry(table.clone()).or_default().entry(shard.into()).or_default();
        times.drain(..count_old(times));
        times.push_back(Instant::now());
    }

    /// The recent rate of inserts that were stored, for each shard that has had one.
    pub fn inserts_per_second(&self, table: &TableId) -> BTreeMap<String, f64> {
        let tables = lock(&self.recent_inserts);
        let rate = |(shard, times): (&String, &VecDeque<Instant>)| {
            let recent = times.len() - count_old(times);
            (shard.clone(), recent as f64 / RATE_SPAN.as_secs_f64())
        };
        tables.get(table).into_iter().flatten().map(rate).collect()
    }

    pub fn late_retries(&self, table: &TableId) -> IntCounter {
        self.late_retries.with_label_values(&[&table.name])
    }

    pub fn duplicates(&self, table: &TableId) -> IntCounter {
        self.duplicates.with_label_values(&[&table.name])
    }

    pub fn unknown_fields(&self, table: &TableId, fields: Vec<(String, u64)>) {
        if fields.is_empty() {
            return;
        }
        let count = fields.iter().map(|(_, count)| count).sum();
        self.unknown_fields.with_label_values(&[&table.name]).inc_by(count);
        let mut tables = lock(&self.unknown_names);
        let names = tables.entry(table.clone()).or_default();
        for (name, _) in fields {
            if names.len() < MAX_NAMED_FIELDS {
                names.insert(name);
            }
        }
    }

    pub fn unknown_names(&self, table: &TableId) -> Vec<String> {
        lock(&self.unknown_names).get(table).into_iter().flatten().cloned().collect()
    }

    /// Call this when the table or its mapping has changed, since it may then take those fields.
    pub fn forget_unknown_names(&self, table: &TableId) {
        lock(&self.unknown_names).remove(table);
    }

    /// Counts the events of a request that went to no table.
    pub fn unrouted(&self, unchanging: u64, unlisted: UnlistedTables) {
        self.unrouted.with_label_values(&["no_change"]).inc_by(unchanging);
        self.unrouted.with_label_values(&["unlisted_table"]).inc_by(unlisted.events);
        let mut all = lock(&self.unlisted);
        all.events += unlisted.events;
        for name in unlisted.names {
            if all.names.len() < MAX_NAMED_TABLES
                && let Err(place) = all.names.binary_search(&name)
            {
                all.names.insert(place, name);
            }
        }
    }

    pub fn without_table(&self, kind: Otlp, records: u64) {
        self.without_table.with_label_values(&[&format!("{kind:?}")]).inc_by(records);
    }

    /// The skipped events, if there were any. The names of tables that are `listed` by now are dropped.
    pub fn unlisted_tables(&self, listed: impl Fn(&str) -> bool) -> Option<UnlistedTables> {
        let mut all = lock(&self.unlisted);
        all.names.retain(|name| !listed(name));
        (all.events > 0).then(|| all.clone())
    }

    pub fn collectors(&self) -> [Box<dyn Collector>; 8] {
        [
            Box::new(self.requests.clone()),
            Box::new(self.inserts.clone()),
            Box::new(self.insert_seconds.clone()),
            Box::new(self.late_retries.clone()),
            Box::new(self.duplicates.clone()),
            Box::new(self.unknown_fields.clone()),
            Box::new(self.unrouted.clone()),
            Box::new(self.without_table.clone()),
        ]
    }
}

/// How many of `times`, which rise, are too old to count for a rate.
fn count_old(times: &VecDeque<Instant>) -> usize {
    times.partition_point(|time| time.elapsed() > RATE_SPAN)
}
