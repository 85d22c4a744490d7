//! What `check` finds when it reads files for one table, and its report.

use std::collections::BTreeMap;
use std::sync::Arc;

use chsink_core::encoder::{
    Awaited, Block, BlockInput, NewColumn, Plan, Preview, ReadLimits, Rejected, Unacceptable,
};
use chsink_core::reader::Chunk;
use chsink_core::reader::changelog::{ChangelogSurvey, is_among};
use chsink_core::schema::sql;
use chsink_crds::spec::{Changelog, OnBadRow};
use jiff::Timestamp;

use super::closest::closest;
use super::local_times::LocalTimesTrial;
use super::output::{count, note_empty_rows, printable, say, table};
use crate::catalog::TableSnapshot;
use crate::clickhouse::TtlRule;

const ROWS_SHOWN: usize = 10;
const CELL_CHARACTERS: usize = 40;
/// The most causes, and the most unknown fields, that are listed. The totals count every row.
const MAX_LISTED: usize = 100;
/// A chunk whose rows take more than this is not held to the table's TTL.
const MAX_KEPT_BYTES: usize = 64 << 20;

pub struct Trial {
    plan: Arc<Plan>,
    changelog: Option<Changelog>,
    local_times: Option<LocalTimesTrial>,
    on_bad_row: OnBadRow,
    limits: ReadLimits,
    /// The first good rows, which the report shows.
    preview: Block,
    /// The rows of the chunk that is being checked.
    scratch: Block,
    records: u64,
    empty_rows: u64,
    pub rejected: u64,
    causes: BTreeMap<ColumnCause, CauseTally>,
    /// For each field that matches no column, how many rows have it.
    unknown: BTreeMap<String, u64>,
    awaited: Awaited,
    /// Each rule of the table's TTL, and how many rows it would remove at once.
    expired: Vec<(TtlRule, u64)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ColumnCause {
    column: String,
    cause: String,
}

/// The rows that were rejected for one cause in one column.
struct CauseTally {
    rows: u64,
    /// Where the first such row is, as `INPUT:LINE`.
    first_at: String,
    first_value: String,
}

impl Trial {
    pub fn new(snapshot: &TableSnapshot) -> Self {
        let record_bytes = snapshot.config.spec.ingest.max_record_bytes.0 as usize;
        let spec = snapshot.config.table(&snapshot.table);
        let ttl_rules = snapshot.description.ttl_rules(Timestamp::now());
        let block_bytes = if ttl_rules.is_empty() { 0 } else { MAX_KEPT_BYTES };
        Self {
            plan: Arc::clone(&snapshot.plan),
            changelog: spec.and_then(|table| table.changelog.clone()),
            local_times: LocalTimesTrial::new(snapshot),
            on_bad_row: spec.map(|table| table.on_bad_row).unwrap_or_default(),
            limits: ReadLimits { record_bytes, block_bytes, ..ReadLimits::NONE },
            preview: Block::new(Arc::clone(&snapshot.plan)),
            scratch: Block::new(Arc::clone(&snapshot.plan)),
            records: 0,
            empty_rows: 0,
            rejected: 0,
            causes: BTreeMap::new(),
            unknown: BTreeMap::new(),
            awaited: Awaited::default(),
            expired: ttl_rules.into_iter().map(|rule| (rule, 0)).collect(),
        }
    }

    /// Checks a chunk of the input `name`, and returns the rows that it would reject.
    pub fn read(&mut self, name: &str, chunk: &Chunk) -> Result<Vec<Rejected>, Unacceptable> {
        let survey = |it| ChangelogSurvey::of(it, Default::default(), &chunk.format, &chunk.body);
        let survey = self.changelog.as_ref().map(survey).unwrap_or_default();
        let input = BlockInput {
            body: &chunk.body,
            format: &chunk.format,
            received_at: Timestamp::now().as_nanosecond() as i64,
            pod: crate::runtime::this_pod(),
            first_record: 0,
            first_version: None,
            order: &survey.order,
            first_line: chunk.first_line,
        };
        self.scratch.clear();
        let is_change = |record| !is_among(&survey.unchanging, record);
        if let Some(local_times) = &mut self.local_times {
            local_times.compare(input, is_change);
        }
        let found = self.scratch.read(input, self.limits, is_change)?;
        if let Some(lacking @ 1..) = ROWS_SHOWN.checked_sub(self.preview.rows()) {
            let is_good = |record: &u32| {
                found.rejected.binary_search_by_key(record, |row| row.record).is_err()
            };
            // The preview reads only as far as it takes to find the good rows that it lacks.
            let end = (0..found.records)
                .filter(|record| is_good(record) && is_change(*record))
                .nth(lacking)
                .unwrap_or(found.records);
            self.preview
                .read(input, ReadLimits::NONE, |record| record < end && is_change(record))?;
        }

        self.records += (0..found.records).filter(|record| is_change(*record)).count() as u64;
        for row in &found.rejected {
            self.count_rejected(name, row);
        }
        for (field, rows) in found.unknown {
            if self.unknown.len() < MAX_LISTED || self.unknown.contains_key(&field) {
                *self.unknown.entry(field).or_default() += rows;
            }
        }
        self.empty_rows += found.empty_rows as u64;
        self.awaited.append(found.awaited);
        self.count_expired();
        Ok(found.rejected)
    }

    fn count_expired(&mut self) {
        let rows = &mut self.scratch;
        rows.finish();
        for (TtlRule { column, source, cutoff, .. }, expired) in &mut self.expired {
            let time_of = |row| {
                rows.seconds_in(column, row).or_else(|| rows.seconds_in(source.as_ref()?, row))
            };
            let times = (0..rows.rows()).filter_map(time_of);
            *expired += times.filter(|time| *time < cutoff.as_second()).count() as u64;
        }
    }

    /// Whether some field matches no column of the table as it is.
    pub fn has_unknown_fields(&self) -> bool {
        !self.unknown.is_empty() || !self.awaited.is_nothing()
    }

    fn count_rejected(&mut self, input_name: &str, Rejected { line, cause, .. }: &Rejected) {
        self.rejected += 1;
        let key = ColumnCause {
            column: cause.column.clone().unwrap_or_default(),
            cause: cause.cause.clone(),
        };
        if self.causes.len() < MAX_LISTED || self.causes.contains_key(&key) {
            let tally = self.causes.entry(key).or_insert_with(|| CauseTally {
                rows: 0,
                first_at: format!("{input_name}:{line}"),
                first_value: cause.value.clone().unwrap_or_default(),
            });
            tally.rows += 1;
        }
    }

    pub fn report(mut self) -> anyhow::Result<()> {
        self.show_rows()?;
        self.show_causes()?;
        say("")?;
        note_empty_rows(self.empty_rows);
        let fields = self.plan.fields();
        for (field, rows) in self.unknown {
            let hint = closest(&field, &fields).map(|near| format!("; did you mean {near:?}?"));
            let hint = hint.unwrap_or_default();
            let rows = count(rows, "row");
            say(format_args!("the field {field:?} matches no column, in {rows}{hint}"))?;
        }
        for NewColumn { name, type_name } in self.awaited.new_columns() {
            let name = printable(&sql::shown(&name)).to_string();
            say(format_args!("the column {name} {type_name} would be added"))?;
        }
        for (rule, rows) in self.expired.iter().filter(|(_, rows)| *rows > 0) {
            say(format_args!(
                "warning: the table's TTL {} would remove {} at once, whose {} is absent or before {:.0}",
                printable(&rule.text),
                count(*rows, "row"),
                printable(&sql::shown(&rule.column)),
                rule.cutoff
            ))?;
        }
        if let Some(warning) = self.local_times.and_then(|trial| trial.findings()) {
            say(format_args!("warning: {}", printable(&warning)))?;
        }
        let good = count(self.records - self.rejected, "row");
        if self.on_bad_row == OnBadRow::Fail && self.rejected > 0 {
            let bad = count(self.rejected, "bad row");
            return say(format_args!(
                "onBadRow is Fail, so a request with these rows would be refused whole: {bad}, and {good} that fit"
            ));
        }
        say(format_args!("{good} would be stored, {} rejected", self.rejected))
    }

    /// Prints the causes of rejection, the most frequent first.
    fn show_causes(&self) -> anyhow::Result<()> {
        if self.causes.is_empty() {
            return Ok(());
        }
        let mut causes = Vec::from_iter(&self.causes);
        causes.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.rows));
        let rows = causes.into_iter().map(|(key, tally)| {
            [
                tally.rows.to_string(),
                key.column.clone(),
                tally.first_at.clone(),
                shortened(&tally.first_value),
                key.cause.clone(),
            ]
        });
        say("")?;
        table(["REJECTED", "COLUMN", "FIRST AT", "VALUE", "CAUSE"], rows)
    }

    fn show_rows(&mut self) -> anyhow::Result<()> {
        let Preview { columns, rows } = self.preview.preview(ROWS_SHOWN);
        if rows.is_empty() {
            return Ok(());
        }
        let cell = |value: Option<String>| value.map_or("DEFAULT".into(), |text| shortened(&text));
        let rows = rows.into_iter().map(|row| row.into_iter().map(cell).collect::<Vec<_>>());
        say("")?;
        table(columns, rows)
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(CELL_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
