//! The metrics page. The counts of rows are taken at one instant, so that on every page
//! accepted = stored + waiting + dead-lettered + skipped.

use std::collections::BTreeMap;

use chsink_core::schema::TableId;
use chsink_crds::report::{Reason, SidecarReport};
use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};

use super::Sink;
use super::status::Holdings;
use crate::ingest::longest_wait;

type Count = fn(&Holdings) -> u64;

/// The name, help and value of each metric whose only label is the table.
#[rustfmt::skip]
const COUNTS: [(&str, &str, Count); 9] = [
    ("rows_accepted_total", "Rows of acknowledged requests, and rows found in the spill.", |h| h.totals.rows.accepted),
    ("rows_stored_total", "Rows that ClickHouse has confirmed.", |h| h.totals.rows.stored),
    ("rows_dead_lettered_total", "Rows kept as dead letters or set aside as damaged.", |h| h.totals.rows.dead),
    ("rows_skipped_total", "Rejected rows dropped under onBadRow: Skip, and tombstones.", |h| h.totals.rows.skipped),
    ("damaged_entries_total", "Entries of the spill that failed their checksum.", |h| h.totals.damaged_entries),
    ("rows_waiting", "Acknowledged rows that are not stored yet.", |h| h.backlog.rows),
    ("backlog_bytes", "Size of the batches that wait.", |h| h.backlog.bytes),
    ("backlog_age_seconds", "Age of the oldest batch that waits.", |h| h.backlog.age_seconds),
    ("dead_letters", "Dead letters on the spill.", |h| h.dead_letters),
];

/// The page, in Prometheus's text format.
pub fn metrics_page(sink: &Sink) -> Result<String> {
    let page = Page(Registry::new());
    for meter in sink.meters().collectors() {
        page.0.register(meter)?;
    }
    let holdings = sink.holdings();
    page.add_holdings(&holdings)?;
    page.add_shards(sink)?;
    let help = "Whether the table collects its unknown fields in unknownFieldsColumn.";
    let kept = page.metric("unknown_fields_kept", help, &["table"])?;
    for table in &sink.config().spec.tables {
        kept.add(&[&table.name], table.unknown_fields_column.is_some().into());
    }
    let help = "The longest that a batch waits by design, under maxWait and the insert budget.";
    let wait = longest_wait(&sink.config().spec.batch);
    page.metric("batch_wait_seconds", help, &[])?.add(&[], wait.as_secs_f64());
    let keys = sink.spill().keys_report();
    page.metric("idempotency_keys", "Keys of requests that are remembered.", &[])?
        .add(&[], keys.count as f64);
    page.metric("idempotency_window_seconds", "How far back a resend is recognised.", &[])?
        .add(&[], keys.window_seconds as f64);
    page.add_report(&sink.report_of(&holdings))?;
    // The encoder spells infinity as Rust does, which Prometheus does not read.
    Ok(TextEncoder::new().encode_to_string(&page.0.gather())?.replace(" inf\n", " +Inf\n"))
}

struct Page(Registry);

impl Page {
    fn add_holdings(&self, holdings: &BTreeMap<TableId, Holdings>) -> Result<()> {
        for (name, help, count) in COUNTS {
            let counter_or_gauge = self.metric(name, help, &["table"])?;
            for (table, held) in holdings {
                counter_or_gauge.add(&[&table.name], count(held) as f64);
            }
        }
        let help = "Dead letters dropped for age or space.";
        let dropped = self.metric("dead_letters_dropped_total", help, &["table", "reason"])?;
        for (table, Holdings { totals, .. }) in holdings {
            dropped.add(&[&table.name, "expired"], totals.letters_expired as f64);
            dropped.add(&[&table.name, "space"], totals.letters_dropped_for_space as f64);
        }
        Ok(())
    }

    fn add_shards(&self, sink: &Sink) -> Result<()> {
        let help = "Rows that are placed on a shard and not stored yet.";
        let waiting = self.metric("shard_rows_waiting", help, &["table", "shard"])?;
        let help = "Whether an address takes its turn at inserts.";
        let up = self.metric("replica_up", help, &["table", "shard", "url"])?;

        let config = sink.config();
        for table in config.table_ids() {
            for shard in config.shard_names() {
                waiting.add(&[&table.name, shard.as_str()], 0.0);
            }
            for (address, problem) in sink.lanes.table(&table).replicas().addresses() {
                up.add(
                    &[&table.name, address.shard.label(), &address.url],
                    problem.is_none().into(),
                );
            }
        }
        for (_, file) in sink.spill().inventory().files() {
            for (shard, rows) in &file.waiting_by_shard {
                waiting.add(&[&file.table.name, shard.as_str()], *rows as f64);
            }
        }
        Ok(())
    }

    fn add_report(&self, report: &SidecarReport) -> Result<()> {
        let help = "Whether the table matches the spec; absent until it is read.";
        let schema_valid = self.metric("schema_valid", help, &["table"])?;
        let help = "Whether nothing keeps rows from the table.";
        let delivering = self.metric("delivering", help, &["table"])?;
        let help = "Whether a Debezium source's log has started again, so that its changes lose.";
        let started_again = self.metric("log_started_again", help, &["table"])?;
        for table in &report.tables {
            let has_started_again =
                table.warnings.iter().any(|it| it.reason == Reason::LogStartedAgain);
            started_again.add(&[&table.name], has_started_again.into());
            if let Some(valid) = table.schema_valid {
                schema_valid.add(&[&table.name], valid.into());
            }
            delivering.add(&[&table.name], table.problem.is_none().into());
        }

        let spill = &report.spill;
        let until_full = spill.seconds_until_full.map_or(f64::INFINITY, |seconds| seconds as f64);
        for (name, help, value) in [
            ("spill_used_bytes", "Size of the spill's files.", spill.used_bytes as f64),
            (
                "spill_capacity_bytes",
                "spill.size; requests are refused at 90% of it.",
                spill.capacity_bytes as f64,
            ),
            (
                "spill_time_to_full_seconds",
                "When requests will be refused, at the last minute's growth.",
                until_full,
            ),
            (
                "config_valid",
                "Whether the newest manifest and Secrets are in force.",
                report.config_problem.is_none().into(),
            ),
        ] {
            self.metric(name, help, &[])?.add(&[], value);
        }
        Ok(())
    }

    /// Registers a counter if the name ends in `_total`, and else a gauge.
    fn metric(&self, name: &str, help: &str, labels: &[&str]) -> Result<PageMetric> {
        let options = Opts::new(format!("chsink_{name}"), help);
        if name.ends_with("_total") {
            let counter = CounterVec::new(options, labels)?;
            self.0.register(Box::new(counter.clone()))?;
            Ok(PageMetric::Counter(counter))
        } else {
            let gauge = GaugeVec::new(options, labels)?;
            self.0.register(Box::new(gauge.clone()))?;
            Ok(PageMetric::Gauge(gauge))
        }
    }
}

enum PageMetric {
    Counter(CounterVec),
    Gauge(GaugeVec),
}

impl PageMetric {
    /// Adds `value` to the sample with these labels, which starts at zero.
    fn add(&self, labels: &[&str], value: f64) {
        match self {
            Self::Counter(counter) => counter.with_label_values(labels).inc_by(value),
            Self::Gauge(gauge) => gauge.with_label_values(labels).add(value),
        }
    }
}
