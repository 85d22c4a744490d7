//! Asking the server which rows of a refused insert are at fault, and which partition each is in.
//!
//! It takes only SELECTs, so it works even where some of the rows may be stored. It needs the grant
//! CREATE TEMPORARY TABLE. Whenever it fails, the caller has slower ways.

mod query;

use std::collections::HashMap;
use std::ops::Range;

use chsink_core::encoder::Block;
use chsink_crds::report::Reason;
use query::{Route, RowsQuery, Step};
use serde::Deserialize;

use super::{ClickHouseError, Client, Description, InsertSettings};
use crate::spill::{RecordSet, RejectedRows};

/// How often a query is sent while it fails for a passing reason.
const TRIES: usize = 3;
/// How many views deep the rows are followed.
const MAX_DEPTH: usize = 4;
/// After this many rows in a row have failed, a range is sampled before it is halved.
const STREAK_BEFORE_SAMPLING: usize = 10;
const SAMPLES: usize = 16;
/// More partitions than this are not told apart.
const MAX_PARTITIONS: usize = 100_000;

pub struct Examination<'a> {
    pub client: &'a Client,
    pub table: &'a Description,
    pub settings: &'a InsertSettings,
    /// It must be finished.
    pub block: &'a Block,
    /// The block's rows that are examined.
    pub rows: Range<usize>,
}

/// The records that one step of an insert refuses.
#[derive(Default)]
pub struct RefusedRows {
    pub tried: RejectedRows,
    /// These were not tried one by one, because every sample of them was refused.
    pub untried: RecordSet,
    /// Some of them are refused before the table writes anything.
    pub before_writing: bool,
}

impl RefusedRows {
    pub fn count(&self) -> u64 {
        self.tried.records().union_len(&self.untried)
    }
}

/// The records of each partition.
#[derive(Default)]
pub struct Partitions {
    index_by_hash: HashMap<u64, usize>,
    pub records: Vec<RecordSet>,
}

#[derive(Deserialize)]
struct FoundRow {
    at: Option<usize>,
    found: String,
}

/// What one step found, before it is known to be the step that refused the insert.
#[derive(Default)]
struct Suspects {
    tried: RejectedRows,
    untried: RecordSet,
    has_same_error: bool,
}

impl Examination<'_> {
    /// Adds to `refused` the rows of the first step that refuses some row as `error` did.
    pub async fn find_refused(
        &self,
        error: &ClickHouseError,
        refused: &mut RefusedRows,
    ) -> Result<(), ClickHouseError> {
        let mut tables = vec![(Route::default(), self.table.clone())];
        while let Some((route, table)) = tables.pop() {
            let steps = [Step::before_writing(&route, &table), Step::while_writing(&route, &table)];
            for (index, step) in steps.iter().enumerate() {
                let suspects = self.search(step, error).await?;
                if suspects.has_same_error {
                    refused.tried.append(suspects.tried);
                    refused.untried |= suspects.untried;
                    refused.before_writing |= route.depth == 0 && index == 0;
                    return Ok(());
                }
            }
            for view in table.views().filter(|_| route.depth < MAX_DEPTH) {
                let Some(view) = Description::read(self.client, &view).await? else { continue };
                if let Some(target) = Description::read(self.client, &view.view_target()).await? {
                    tables.push((route.through(&table.id(), &view, &target), target));
                }
            }
        }
        Ok(())
    }

    /// Finds the rows that `step` refuses. A query says which rows break a condition, but not which one
    /// made a function fail, so such a query is halved.
    async fn search(
        &self,
        step: &Step,
        error: &ClickHouseError,
    ) -> Result<Suspects, ClickHouseError> {
        let query = step.query(self.table, self.block);
        let mut suspects = Suspects::default();
        match self.run(&query, 0..0).await {
            Ok(rows) if rows.is_empty() => {}
            Err(failure) if failure.is_denied() || is_passing(&failure) => return Err(failure),
            // The step cannot be put as a query, or fails whatever the rows are.
            _ => return Ok(suspects),
        }
        let mut pending = query.portions(self.rows.clone());
        pending.reverse();
        let mut streak = 0;
        while let Some(rows) = pending.pop() {
            let failure = match self.try_rows(step, &query, rows.clone()).await? {
                Ok(broken) => {
                    for (row, failure) in broken {
                        suspects.add(self.block.records()[row], failure, error);
                    }
                    streak = 0;
                    continue;
                }
                Err(failure) => failure,
            };
            if rows.len() == 1 {
                suspects.add(self.block.records()[rows.start], &failure, error);
                streak += 1;
            } else if streak >= STREAK_BEFORE_SAMPLING
                && self.samples_fail(step, &query, &rows).await?
            {
                suspects.untried.extend(&self.block.records()[rows]);
            } else {
                let middle = rows.start.midpoint(rows.end);
                pending.extend([middle..rows.end, rows.start..middle]);
            }
        }
        Ok(suspects)
    }

    /// Gives each row that breaks a condition, or else the failure of some row that is not known.
    async fn try_rows<'s>(
        &self,
        step: &'s Step,
        query: &RowsQuery<'_>,
        rows: Range<usize>,
    ) -> Result<Result<Vec<(usize, &'s ClickHouseError)>, ClickHouseError>, ClickHouseError> {
        let found = match self.run(query, rows.clone()).await {
            Err(failure) if failure.reason_to_hold().is_none() => return Ok(Err(failure)),
            found => found?,
        };
        let mut broken = Vec::new();
        for FoundRow { at, found } in found {
            let number = found.parse::<usize>().ok();
            let condition = number.and_then(|number| step.conditions.get(number.checked_sub(1)?));
            let Some((_, failure)) = condition else { continue };
            match at.filter(|row| rows.contains(row)) {
                Some(row) => broken.push((row, failure)),
                None => return Ok(Err(failure.clone())),
            }
        }
        Ok(Ok(broken))
    }

    /// Whether there are many `rows`, and each of a few that are spread evenly over them fails alone.
    async fn samples_fail(
        &self,
        step: &Step,
        query: &RowsQuery<'_>,
        rows: &Range<usize>,
    ) -> Result<bool, ClickHouseError> {
        if rows.len() < 4 * SAMPLES {
            return Ok(false);
        }
        for sample in (1..=SAMPLES).rev() {
            let row = rows.start + sample * (rows.len() - 1) / SAMPLES;
            if self.try_rows(step, query, row..row + 1).await?.is_ok() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Adds each record to its partition. Returns whether it could.
    pub async fn sort_into(&self, partitions: &mut Partitions) -> Result<bool, ClickHouseError> {
        let query = RowsQuery::of_partitions(self.table, self.block);
        let mut last_record = None;
        for rows in query.portions(self.rows.clone()) {
            let mut found = self.run(&query, rows.clone()).await?;
            found.sort_by_key(|row| row.at);
            if !found.iter().map(|row| row.at).eq(rows.clone().map(Some)) {
                return Ok(false);
            }
            for (&record, FoundRow { found, .. }) in self.block.records()[rows].iter().zip(found) {
                let Ok(hash) = found.parse() else { return Ok(false) };
                // The two rows of one change stay together.
                if last_record.replace(record) != Some(record) {
                    partitions.add(hash, record);
                }
            }
            if partitions.records.len() > MAX_PARTITIONS {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn run(
        &self,
        query: &RowsQuery<'_>,
        rows: Range<usize>,
    ) -> Result<Vec<FoundRow>, ClickHouseError> {
        let select = query.sql(rows);
        let send = || self.client.rows_under(&select, &self.settings.fixed);
        for _ in 1..TRIES {
            match send().await {
                Err(failure) if is_passing(&failure) => {}
                answer => return answer,
            }
        }
        send().await
    }
}

fn is_passing(failure: &ClickHouseError) -> bool {
    matches!(failure.reason_to_hold(), Some(Reason::Unreachable | Reason::ClickHouseBusy))
}

impl Suspects {
    /// `failure` is the record's own, and `error` is the insert's.
    fn add(&mut self, record: u32, failure: &ClickHouseError, error: &ClickHouseError) {
        self.has_same_error |= failure.name() == error.name();
        self.tried.add(record, &failure.cause());
    }
}

impl Partitions {
    fn add(&mut self, hash: u64, record: u32) {
        let index = *self.index_by_hash.entry(hash).or_insert(self.records.len());
        if index == self.records.len() {
            self.records.push(RecordSet::new());
        }
        self.records[index].insert(record);
    }
}
