//! Under `order: Arrival`, puts new versions above those that a table already has.
//!
//! A version is then the time of its arrival plus a lift, which is mostly zero. It is worked out once
//! for each spill and shard, before any row is sent there.

use std::sync::Arc;

use chsink_core::schema::{TableId, TableSchema, Type, sql};
use chsink_crds::report::{Problem, Reason};
use chsink_crds::spec;
use jiff::Timestamp;

use crate::clickhouse::Client;
use crate::runtime::threads::blocking;
use crate::spill::Spill;

/// A lift is a multiple of this, which is over two years in nanoseconds. So the next spill finds the
/// same lift, and its versions stay in order with those that this one has yet to deliver.
const STEP: i128 = 1 << 56;

fn lift_above(highest: i128, now: i128) -> i128 {
    let lacking = highest.saturating_sub(now);
    if lacking < 0 { 0 } else { (lacking / STEP + 1).saturating_mul(STEP) }
}

pub(super) struct LiftedTable<'a> {
    pub id: &'a TableId,
    pub spec: &'a spec::Table,
    pub schema: &'a TableSchema,
    pub shard: &'a str,
    pub client: &'a Client,
}

impl LiftedTable<'_> {
    pub async fn version_lift(&self, spill: Option<&Arc<Spill>>) -> Result<i128, Problem> {
        let failed = |error| {
            Reason::SpillFailed.because(format!(
                "cannot use the file `sources` in the spill: {error}; check the volume"
            ))
        };
        if !self.spec.is_debezium() {
            return Ok(0);
        }
        let known = spill.map(|spill| spill.sources_of(self.id)).transpose().map_err(failed)?;
        let known_lift = known.as_ref().and_then(|known| known.lifts.get(self.shard).copied());
        let lift = match (self.spec.orders_by_arrival(), known_lift) {
            (true, Some(lift)) => return Ok(lift),
            (false, None) => return Ok(0),
            (false, Some(_)) => None,
            (true, None) => {
                // Changes that were accepted with their positions may still wait.
                let logs = known.iter().flat_map(|known| known.logs.values());
                let waiting = logs.map(|log| log.highest_version as i128).max().unwrap_or(0);
                let highest = self.highest_version().await?.max(waiting);
                Some(lift_above(highest, Timestamp::now().as_nanosecond()))
            }
        };
        let Some(spill) = spill.cloned() else { return Ok(lift.unwrap_or(0)) };
        let (id, shard) = (self.id.clone(), self.shard.to_owned());
        blocking(move || {
            // Another replica's reading may have come first.
            let mut kept = 0;
            spill.change_sources(&id, |sources| match lift {
                Some(lift) => kept = *sources.lifts.entry(shard).or_insert(lift),
                None => {
                    sources.lifts.clear();
                    sources.logs.clear();
                }
            })?;
            Ok(kept)
        })
        .await
        .map_err(failed)
    }

    /// Zero unless the table keeps the row with the highest version.
    async fn highest_version(&self) -> Result<i128, Problem> {
        let engine = &self.schema.engine;
        let version = engine.columns.iter().flatten().next();
        let column = self.schema.columns.iter().find(|column| Some(&column.name) == version);
        let Some(column) = column.filter(|_| engine.family() == "ReplacingMergeTree") else {
            return Ok(0);
        };
        let name = sql::identifier(&column.name);
        let number = match Type::parse(&column.type_name) {
            Type::DateTime64 { .. } => "toUnixTimestamp64Nano",
            _ => "toInt256",
        };
        let select =
            format!("SELECT toString({number}(max({name}))) AS highest FROM {}", self.id.sql());
        #[derive(serde::Deserialize)]
        struct Answer {
            highest: String,
        }
        match self.client.rows::<Answer>(&select).await.map_err(|error| error.problem()) {
            Ok(rows) => Ok(rows.first().map_or(0, |row| row.highest.parse().unwrap_or(i128::MAX))),
            Err(problem) if problem.reason == Reason::GrantMissing => {
                Err(Reason::GrantMissing.because(format!(
                    "`order: Arrival` must read the table's highest version; run GRANT SELECT({}) ON {} TO {}",
                    sql::shown(&column.name),
                    self.id,
                    self.client.user()
                )))
            }
            Err(problem) => Err(problem),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lift_clears_the_highest_version_and_the_next_spill_finds_it_again() {
        const NOW: i128 = 1_800_000_000_000_000_000;
        for (highest, steps) in [(0, 0), (6 << 44, 0), (NOW - 1, 0), (NOW, 1), (300_000 << 44, 49)]
        {
            let lift = lift_above(highest, NOW);
            assert_eq!(lift, steps * STEP, "{highest}");
            assert!(lift + NOW > highest);
            assert_eq!(lift_above(lift + NOW, NOW + 1), lift, "{highest}");
        }
    }
}
