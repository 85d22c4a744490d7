//! What `check` finds when it reads files for one table, and its report.

use std::collections::BTreeMap;
use std::sync::Arc;

use chsink_core::encoder::{Block, BlockInput, Plan, Preview, ReadLimits, Rejected, Unacceptable};
use chsink_core::reader::Chunk;
use chsink_core::reader::changelog::{ChangelogSurvey, is_among};
use chsink_crds::spec::Changelog;

use super::output::{count, say, table};
use super::suggest::closest;
use crate::catalog::TableSnapshot;

const ROWS_SHOWN: usize = 10;
const CELL_CHARACTERS: usize = 40;
/// Of causes, and of fields. The counts at the end include the rest.
const MOST_LISTED: usize = 100;

pub struct Trial {
    plan: Arc<Plan>,
    changelog: Option<Changelog>,
    limits: ReadLimits,
    /// The first rows, and then each later chunk's in turn.
    first: Block,
    later: Block,
    records: u64,
    pub rejected: u64,
    /// By column and cause: the rows, and where the first is with its value.
    causes: BTreeMap<(String, String), (u64, String, String)>,
    unknown: BTreeMap<String, u64>,
}

impl Trial {
    pub fn new(snapshot: &TableSnapshot) -> Self {
        let record_bytes = snapshot.config.spec.ingest.max_record_bytes.0 as usize;
        Self {
            plan: Arc::clone(&snapshot.plan),
            changelog: snapshot.config.table(&snapshot.table).and_then(|it| it.changelog),
            limits: ReadLimits { record_bytes, block_bytes: 0, ..ReadLimits::NONE },
            first: Block::new(Arc::clone(&snapshot.plan)),
            later: Block::new(Arc::clone(&snapshot.plan)),
            records: 0,
            rejected: 0,
            causes: BTreeMap::new(),
            unknown: BTreeMap::new(),
        }
    }

    /// Checks a chunk of the input `name`, and returns the rows that it would reject.
    pub fn read(&mut self, name: &str, chunk: &Chunk) -> Result<Vec<Rejected>, Unacceptable> {
        let input = BlockInput {
            body: &chunk.body,
            format: &chunk.format,
            received_at: jiff::Timestamp::now().as_nanosecond() as i64,
            first_record: 0,
            first_version: None,
            first_line: chunk.first_line,
        };
        self.later.clear();
        let survey =
            self.changelog.map(|it| ChangelogSurvey::of(it.format, &chunk.format, &chunk.body));
        let unchanging = survey.unwrap_or_default().unchanging;
        let changes = |record| !is_among(&unchanging, record);
        let found = self.later.read(input, self.limits, changes)?;
        if let Some(lacking @ 1..) = ROWS_SHOWN.checked_sub(self.first.rows()) {
            let good = |record: &u32| {
                found.rejected.binary_search_by_key(record, |row| row.record).is_err()
            };
            let end = (0..found.records)
                .filter(|record| good(record) && changes(*record))
                .nth(lacking)
                .unwrap_or(found.records);
            self.first.read(input, ReadLimits::NONE, |record| record < end && changes(record))?;
        }

        self.records += (0..found.records).filter(|record| changes(*record)).count() as u64;
        self.rejected += found.rejected.len() as u64;
        for Rejected { line, cause, .. } in &found.rejected {
            let key = (cause.column.clone().unwrap_or_default(), cause.cause.clone());
            let first = || (0, format!("{name}:{line}"), cause.value.clone().unwrap_or_default());
            if self.causes.len() < MOST_LISTED || self.causes.contains_key(&key) {
                self.causes.entry(key).or_insert_with(first).0 += 1;
            }
        }
        for (field, rows) in found.unknown {
            if self.unknown.len() < MOST_LISTED || self.unknown.contains_key(&field) {
                *self.unknown.entry(field).or_default() += rows;
            }
        }
        Ok(found.rejected)
    }

    pub fn report(mut self) -> anyhow::Result<()> {
        self.show_rows()?;
        if !self.causes.is_empty() {
            let mut causes = Vec::from_iter(self.causes);
            causes.sort_by_key(|(_, (rows, ..))| std::cmp::Reverse(*rows));
            let row = |((column, cause), (rows, place, value)): (_, (u64, _, String))| {
                [rows.to_string(), column, place, shortened(&value), cause]
            };
            say("")?;
            table(
                ["REJECTED", "COLUMN", "FIRST AT", "VALUE", "CAUSE"],
                causes.into_iter().map(row),
            )?;
        }
        say("")?;
        let fields = self.plan.fields();
        for (field, rows) in self.unknown {
            let hint = closest(&field, &fields).map(|near| format!("; did you mean {near:?}?"));
            let (rows, hint) = (count(rows, "row"), hint.unwrap_or_default());
            say(format_args!("the field {field:?} matches no column, in {rows}{hint}"))?;
        }
        let stored = count(self.records - self.rejected, "row");
        say(format_args!("{stored} would be stored, {} rejected", self.rejected))
    }

    fn show_rows(&mut self) -> anyhow::Result<()> {
        let Preview { columns, rows } = self.first.preview(ROWS_SHOWN);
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
