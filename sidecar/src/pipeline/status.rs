//! What the pipeline says about itself.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use chsink_core::schema::TableId;
use chsink_core::sync::lock;
use chsink_crds::report::{
    Backlog, Problem, Reason, Remains, SidecarReport, SpillReport, TableReport,
};
use jiff::Timestamp;

use super::Sink;
use super::lane::Lane;
use crate::config::Config;
use crate::spill::{Capacity, FileKind, Full, Inventory, TableTotals};
use crate::workers::TableWatch;

const REFUSAL_SHOWN_FOR: Duration = Duration::from_secs(5);

pub fn capacity(config: &Config) -> Capacity {
    Capacity { bytes: config.spec.spill.size.0, tables: config.table_ids() }
}

/// One table's share of the spill, and its counts, at one instant.
#[derive(Clone, Copy, Default)]
pub struct Holdings {
    pub backlog: Backlog,
    pub dead_letters: u64,
    pub totals: TableTotals,
}

fn holdings(
    inventory: &Inventory,
    tables: impl Iterator<Item = TableId>,
) -> BTreeMap<TableId, Holdings> {
    let start = |table| {
        let totals = inventory.totals(&table);
        (table, Holdings { totals, ..Holdings::default() })
    };
    let (mut all, now): (BTreeMap<_, _>, _) = (tables.map(start).collect(), Timestamp::now());
    for (name, file) in inventory.files() {
        if !all.contains_key(&file.table) {
            all.extend([start(file.table.clone())]);
        }
        let Some(Holdings { backlog, dead_letters, .. }) = all.get_mut(&file.table) else {
            continue;
        };
        *dead_letters += file.letters.count;
        backlog.rows += file.waiting_rows;
        if name.kind == FileKind::Batch {
            backlog.batches += 1;
            backlog.bytes += file.bytes;
            let age = now.duration_since(file.created).as_secs().max(0) as u64;
            backlog.age_seconds = backlog.age_seconds.max(age);
        }
    }
    all
}

impl Sink {
    /// Files whose table cannot be read are held under an empty name.
    pub(super) fn holdings(&self) -> BTreeMap<TableId, Holdings> {
        let lanes = self.lanes();
        holdings(&self.spill().inventory(), lanes.iter().map(|lane| lane.target.id.clone()))
    }

    pub fn report(&self) -> SidecarReport {
        self.report_of(&self.holdings())
    }

    pub(super) fn report_of(&self, holdings: &BTreeMap<TableId, Holdings>) -> SidecarReport {
        let config = self.config();
        let table = |target: Arc<TableWatch>| {
            let held = holdings.get(&target.id).copied().unwrap_or_default();
            let state = target.state();
            let state = state.borrow();
            let in_database = target.id.database == config.spec.clickhouse.database;
            TableReport {
                name: if in_database { target.id.name.clone() } else { target.id.to_string() },
                schema_valid: state.schema_valid,
                problem: state.problem().cloned(),
                replicas: state.replicas_in_trouble(),
                guarantee: state.weakest().map(|snapshot| snapshot.guarantee.clone()),
                backlog: held.backlog,
                dead_letters: held.dead_letters,
                unknown_fields: self.meters().unknown_names(&target.id),
            }
        };
        let left = holdings.iter().filter(|(id, held)| {
            !id.name.is_empty()
                && config.table(id).is_none()
                && held.backlog.batches + held.dead_letters > 0
        });
        let ids = config.table_ids().into_iter().chain(left.map(|(id, _)| id.clone()));
        // The table for dead letters is listed only when it needs attention.
        let for_letters =
            self.dead_letter_table().map(table).filter(|report| report.problem.is_some());
        let tables: Vec<_> = ids.map(|id| table(self.target(&id))).chain(for_letters).collect();

        SidecarReport {
            version: env!("CARGO_PKG_VERSION").into(),
            generation: config.generation,
            config_problem: lock(&self.config_problem)
                .clone()
                .or_else(|| config.missing_secret().cloned()),
            spill: self.spill_report(&config, &tables),
            unlisted_tables: self.meters().unlisted_tables(|name| {
                config.spec.tables.iter().any(|table| table.name == name && table.is_debezium())
            }),
            tables,
        }
    }

    fn spill_report(&self, config: &Config, tables: &[TableReport]) -> SpillReport {
        let used_bytes = self.spill().inventory().used_bytes();
        // A batch that is only filling up says nothing about where the spill is heading.
        let usual_age = 2 * config.spec.batch.max_wait.0.as_secs() + 1;
        let behind = |table: &TableReport| {
            table.backlog.batches > 0
                && (table.problem.is_some() || table.backlog.age_seconds > usual_age)
        };
        let room = capacity(config).admitted().saturating_sub(used_bytes);
        let seconds = room.checked_div(self.upkeep.bytes_per_second());
        let full = || self.lanes().iter().find_map(|lane| self.why_full(config, lane));
        let problem =
            self.write_failure().or_else(|| full().map(full_problem)).or_else(|| self.unreadable());
        SpillReport {
            used_bytes,
            capacity_bytes: config.spec.spill.size.0,
            seconds_until_full: seconds.filter(|_| tables.iter().any(behind)),
            problem,
        }
    }

    fn write_failure(&self) -> Option<Problem> {
        let failure = lock(&self.core.write_failure);
        failure
            .as_ref()
            .map(|failure| Reason::SpillFailed.because(format!("{failure}; check the volume")))
    }

    /// Why a table would refuse its last request again.
    fn why_full(&self, config: &Config, lane: &Lane) -> Option<Full> {
        config.table(&lane.target.id)?;
        let (room, full) = self.spill().room_for(&lane.target.id, &capacity(config));
        // With no batch to make room, waiting for it would keep smaller requests away for good.
        let waiting = self.spill().inventory().of_kind(FileKind::Batch).next().is_some();
        let wanted = lane.refused().filter(|(_, ago)| waiting || *ago < REFUSAL_SHOWN_FOR);
        (room < wanted.map_or(1, |(bytes, _)| bytes)).then_some(full)
    }

    /// The first batch that cannot be read, and so cannot be delivered.
    pub fn unreadable(&self) -> Option<Problem> {
        let inventory = self.spill().inventory();
        let (name, why) =
            inventory.files().find_map(|(name, file)| Some((name, file.unreadable.as_ref()?)))?;
        Some(
            Reason::SpillFailed
                .because(format!("{name} in the spill is kept but cannot be read: {why}")),
        )
    }

    /// Why no request could be accepted now.
    pub fn unready(&self) -> Option<String> {
        let config = self.config();
        let tables = config.table_ids();
        let all_full = || {
            let reasons = tables.iter().map(|table| self.why_full(&config, &self.lane(table)));
            reasons.collect::<Option<Vec<_>>>()?.pop().map(full_problem)
        };
        let problem =
            config.guard.as_ref().err().cloned().or_else(|| self.write_failure()).or_else(all_full);
        self.is_stopping()
            .then(|| "chsink is stopping".into())
            .or(problem.map(|problem| problem.message))
    }

    /// What the spill would be left with. Call it once nothing more is accepted.
    pub fn remains(&self) -> io::Result<Remains> {
        // A person may be working on the dead letters, so the disk has the last word on which exist.
        let on_disk = [self.spill().list(FileKind::Dead)?, self.spill().list(FileKind::Damaged)?];
        let (inventory, retention) =
            (self.spill().inventory(), self.config().spec.dead_letters.retention.0);
        let unknown = on_disk.iter().flatten().filter(|name| inventory.get(name).is_none()).count();
        let mut remains =
            Remains { waiting_batches: unknown as u64, dead_letters: 0, dead_letters_expire: None };
        for (name, file) in inventory.files() {
            let waits =
                name.kind == FileKind::Batch || file.waiting_rows > 0 || file.unreadable.is_some();
            remains.waiting_batches += u64::from(waits);
            remains.dead_letters += file.letters.count;
            if file.letters.count > 0 {
                let expires = file.letters.newest.checked_add(retention).unwrap_or(Timestamp::MAX);
                remains.dead_letters_expire = remains.dead_letters_expire.max(Some(expires));
            }
        }
        Ok(remains)
    }
}

fn full_problem(full: Full) -> Problem {
    Reason::SpillFull.because(full.to_string())
}
