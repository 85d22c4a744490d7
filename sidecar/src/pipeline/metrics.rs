//! The metrics page. The counts of rows are taken at one instant, so that on every page
//! accepted = stored + waiting + dead-lettered + skipped.

use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};

use super::Sink;
use super::status::Holdings;
use crate::config::Address;

type Count = fn(&Holdings) -> u64;

#[rustfmt::skip]
const COUNTS: [(&str, &str, Count); 9] = [
    ("rows_accepted_total", "Rows of acknowledged requests, and rows found in the spill.", |h| h.totals.moved.accepted),
    ("rows_stored_total", "Rows that ClickHouse has confirmed.", |h| h.totals.moved.stored),
    ("rows_dead_lettered_total", "Rows kept as dead letters or set aside as damaged.", |h| h.totals.moved.dead),
    ("rows_skipped_total", "Rejected rows dropped under onBadRow: Skip, and tombstones.", |h| h.totals.moved.skipped),
    ("damaged_entries_total", "Entries of the spill that failed their checksum.", |h| h.totals.damaged_entries),
    ("rows_waiting", "Acknowledged rows that are not stored yet.", |h| h.backlog.rows),
    ("backlog_bytes", "Size of the batches that wait.", |h| h.backlog.bytes),
    ("backlog_age_seconds", "Age of the oldest batch that waits.", |h| h.backlog.age_seconds),
    ("dead_letters", "Dead letters on the spill.", |h| h.dead_letters),
];

impl Sink {
    /// In Prometheus's text format.
    pub fn metrics(&self) -> Result<String> {
        let page = Page(Registry::new());
        self.meters().collectors().into_iter().try_for_each(|meter| page.0.register(meter))?;
        let holdings = self.holdings();
        let tables = || holdings.iter().map(|(table, held)| (table.name.as_str(), held));
        for (name, help, count) in COUNTS {
            page.add(
                name,
                help,
                ["table"],
                tables().map(|(table, held)| ([table], count(held) as f64)),
            )?;
        }
        let dropped = tables().flat_map(|(table, Holdings { totals, .. })| {
            [("expired", totals.letters_expired), ("space", totals.letters_dropped_for_space)]
                .map(|(reason, letters)| ([table, reason], letters as f64))
        });
        page.add(
            "dead_letters_dropped_total",
            "Dead letters dropped for age or space.",
            ["table", "reason"],
            dropped,
        )?;

        self.add_cluster(&page)?;

        let report = self.report_of(&holdings);
        let valid =
            report.tables.iter().filter_map(|t| Some(([t.name.as_str()], t.schema_valid?.into())));
        page.add(
            "schema_valid",
            "Whether the table matches the spec; absent until it is read.",
            ["table"],
            valid,
        )?;
        let delivering =
            report.tables.iter().map(|t| ([t.name.as_str()], t.problem.is_none().into()));
        page.add(
            "delivering",
            "Whether nothing keeps rows from the table.",
            ["table"],
            delivering,
        )?;

        let until_full =
            report.spill.seconds_until_full.map_or(f64::INFINITY, |seconds| seconds as f64);
        for (name, help, value) in [
            ("spill_used_bytes", "Size of the spill's files.", report.spill.used_bytes as f64),
            (
                "spill_capacity_bytes",
                "spill.size; requests are refused at 90% of it.",
                report.spill.capacity_bytes as f64,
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
            page.add(name, help, [], [([], value)])?;
        }
        // The encoder spells infinity as Rust does.
        Ok(TextEncoder::new().encode_to_string(&page.0.gather())?.replace(" inf\n", " +Inf\n"))
    }

    fn add_cluster(&self, page: &Page) -> Result<()> {
        let (config, mut waiting, mut up) = (self.config(), Vec::new(), Vec::new());
        for table in config.table_ids() {
            let listed = config.spec.clickhouse.shards.iter();
            waiting.extend(listed.map(|shard| ([table.name.clone(), shard.name.clone()], 0.0)));
            for (Address { shard, url, .. }, problem) in
                self.target(&table).state().borrow().addresses()
            {
                up.push(([&table.name, shard, url].map(String::clone), problem.is_none().into()));
            }
        }
        for (_, file) in self.spill().inventory().files() {
            for (shard, rows) in &file.shards {
                waiting.push(([&file.table.name, shard].map(String::clone), *rows as f64));
            }
        }
        fn borrowed<const N: usize>((labels, value): &([String; N], f64)) -> ([&str; N], f64) {
            (labels.each_ref().map(String::as_str), *value)
        }
        let help = "Rows that are placed on a shard and not stored yet.";
        page.add("shard_rows_waiting", help, ["table", "shard"], waiting.iter().map(borrowed))?;
        let help = "Whether an address takes its turn at inserts.";
        page.add("replica_up", help, ["table", "shard", "url"], up.iter().map(borrowed))
    }
}

struct Page(Registry);

impl Page {
    /// Adds a counter if the name ends in `_total`, else a gauge.
    fn add<'a, const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        samples: impl IntoIterator<Item = ([&'a str; N], f64)>,
    ) -> Result<()> {
        let (options, samples) = (Opts::new(format!("chsink_{name}"), help), samples.into_iter());
        if name.ends_with("_total") {
            let counter = CounterVec::new(options, &labels)?;
            samples.for_each(|(labels, value)| counter.with_label_values(&labels).inc_by(value));
            self.0.register(Box::new(counter))
        } else {
            let gauge = GaugeVec::new(options, &labels)?;
            samples.for_each(|(labels, value)| gauge.with_label_values(&labels).add(value));
            self.0.register(Box::new(gauge))
        }
    }
}
