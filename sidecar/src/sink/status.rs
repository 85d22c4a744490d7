//! What a sink says about itself: its report, its readiness, and what it leaves in the spill.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use chsink_core::reader::changelog::debezium::SourceName;
use chsink_core::schema::TableId;
use chsink_core::sync::lock;
use chsink_crds::report::{
    Backlog, Guarantee, Problem, Reason, Remains, SidecarReport, SpillReport, TableReport,
};
use jiff::Timestamp;

use super::Sink;
use crate::config::Config;
use crate::delivery::Destination;
use crate::ingest::{Lane, longest_wait};
use crate::spill::{FileKind, TableTotals};

/// How long a request that found no room keeps the spill reported as full, if no batch waits.
const REFUSAL_SHOWN_FOR: Duration = Duration::from_secs(5);

/// One table's share of the spill, and its counts, at one instant.
#[derive(Clone, Copy, Default)]
pub struct Holdings {
    pub backlog: Backlog,
    pub dead_letters: u64,
    pub totals: TableTotals,
}

impl Sink {
    /// The holdings of each table that has a lane or a file. Files whose table cannot be read are
    /// under a table with an empty name.
    pub(super) fn holdings(&self) -> BTreeMap<TableId, Holdings> {
        let lanes = self.lanes.all();
        let inventory = self.spill().inventory();
        let now = Timestamp::now();
        let only_totals =
            |table: &TableId| Holdings { totals: inventory.totals(table), ..Holdings::default() };
        let mut all = BTreeMap::new();
        for lane in lanes {
            let table = &lane.destination.table.id;
            all.insert(table.clone(), only_totals(table));
        }
        for (name, file) in inventory.files() {
            let Holdings { backlog, dead_letters, .. } =
                all.entry(file.table.clone()).or_insert_with_key(only_totals);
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

    pub fn report(&self) -> SidecarReport {
        self.report_of(&self.holdings())
    }

    pub(super) fn report_of(&self, holdings: &BTreeMap<TableId, Holdings>) -> SidecarReport {
        let config = self.config();
        let mut ids = config.table_ids();
        for (id, held) in holdings {
            let has_left_the_spec = !id.name.is_empty() && config.table(id).is_none();
            if has_left_the_spec && held.backlog.batches + held.dead_letters > 0 {
                ids.push(id.clone());
            }
        }
        let report = |destination: &Destination| {
            let held = holdings.get(&destination.table.id).copied().unwrap_or_default();
            self.table_report(&config, destination, held)
        };
        let mut tables: Vec<_> =
            ids.iter().map(|id| report(&self.lanes.of(id).destination)).collect();
        // The table for dead letters is listed only when it needs attention.
        let for_letters = self.dead_letters.table().map(|destination| report(&destination));
        tables.extend(for_letters.filter(|report| report.problem.is_some()));

        let is_listed =
            |name: &str| !SourceName::parse(name).destinations(&config.spec.tables).is_empty();
        let refused_config = lock(&self.config_problem).clone();
        SidecarReport {
            version: env!("CARGO_PKG_VERSION").into(),
            generation: config.generation,
            max_inserts_per_second: config.spec.batch.max_inserts_per_second,
            config_problem: refused_config.or_else(|| config.secret_problem().cloned()),
            spill: self.spill_report(&config, &tables),
            keys: Some(self.spill().keys_report()).filter(|keys| keys.count > 0),
            unlisted_tables: self.meters().unlisted_tables(is_listed),
            tables,
        }
    }

    fn table_report(
        &self,
        config: &Config,
        destination: &Destination,
        held: Holdings,
    ) -> TableReport {
        let id = &destination.table.id;
        let name_suffices = config.table_id(&id.name) == *id;
        let replicas = destination.table.replicas();
        TableReport {
            name: if name_suffices { id.name.clone() } else { id.to_string() },
            schema_valid: replicas.schema_valid,
            problem: destination.problem_given(&replicas),
            warnings: self.source_warnings(id),
            replicas: replicas.in_trouble(),
            guarantee: replicas.guarantee().map(|guarantee| self.with_late_retries(id, guarantee)),
            window_parts: replicas.window_parts(),
            inserts_per_second: self.meters().inserts_per_second(id),
            backlog: held.backlog,
            dead_letters: held.dead_letters,
            unknown_fields: self.meters().unknown_names(id),
            added_columns: replicas.leading.iter().flat_map(|it| it.added_columns()).collect(),
        }
    }

    fn with_late_retries(&self, table: &TableId, mut guarantee: Guarantee) -> Guarantee {
        if let late @ 1.. = self.meters().late_retries(table).get() {
            guarantee.reason += &format!(
                ". Since this pod started, {late} of its retries may have come after the window, \
                 and so stored rows twice; make the window larger"
            );
        }
        guarantee
    }

    fn spill_report(&self, config: &Config, tables: &[TableReport]) -> SpillReport {
        let used_bytes = self.spill().inventory().used_bytes();
        let capacity = config.spill_capacity();
        let lasting_bytes = if capacity.drops_letters {
            self.spill().inventory().lasting_bytes()
        } else {
            used_bytes
        };
        let room = capacity.admitted().saturating_sub(lasting_bytes);
        let seconds_until_full = room.checked_div(self.growth.bytes_per_second());
        // The growth of a batch that is only filling up says nothing about where the spill is heading.
        let normal_age = 2 * longest_wait(&config.spec.batch).as_secs() + 1;
        let is_behind = |table: &TableReport| {
            table.backlog.batches > 0
                && (table.problem.is_some() || table.backlog.age_seconds > normal_age)
        };
        let any_full = || self.lanes.all().iter().find_map(|lane| self.why_full(config, lane));
        SpillReport {
            used_bytes,
            capacity_bytes: config.spec.spill.size.0,
            seconds_until_full: seconds_until_full.filter(|_| tables.iter().any(is_behind)),
            problem: self.write_failure().or_else(any_full).or_else(|| self.unreadable()),
        }
    }

    fn write_failure(&self) -> Option<Problem> {
        let failure = self.lanes.write_failure()?;
        Some(Reason::SpillFailed.because(format!("{failure}; check the volume")))
    }

    /// A problem if the lane's table has no room at all, or still none for its last request.
    fn why_full(&self, config: &Config, lane: &Lane) -> Option<Problem> {
        let table = &lane.destination.table.id;
        config.table(table)?;
        let room = self.spill().possible_room_for(table, &config.spill_capacity());
        // Only delivering a batch makes room. With none to deliver, a large request would keep the
        // pod unready for good, and so keep smaller requests away too.
        let has_batches = self.spill().inventory().of_kind(FileKind::Batch).next().is_some();
        let refused = lane.refused_for_room();
        let refused =
            refused.filter(|refused| has_batches || refused.at.elapsed() < REFUSAL_SHOWN_FOR);
        let wanted_bytes = refused.map_or(1, |refused| refused.bytes);
        (room.bytes < wanted_bytes).then(|| Reason::SpillFull.because(room.limit.to_string()))
    }

    /// The first file that cannot be read, and so cannot be delivered.
    pub fn unreadable(&self) -> Option<Problem> {
        let inventory = self.spill().inventory();
        let (name, why) =
            inventory.files().find_map(|(name, file)| Some((name, file.unreadable.as_ref()?)))?;
        let message = format!("{name} in the spill is kept but cannot be read: {why}");
        Some(Reason::SpillFailed.because(message))
    }

    /// Why no request could be accepted now, if none could.
    pub fn unready(&self) -> Option<String> {
        if self.lanes.is_stopping() {
            return Some("chsink is stopping".into());
        }
        let config = self.config();
        let all_full = || {
            let tables = config.table_ids();
            let problems = tables.iter().map(|table| self.why_full(&config, &self.lanes.of(table)));
            problems.collect::<Option<Vec<_>>>()?.pop()
        };
        let unusable_secret = config.guard.as_ref().err().cloned();
        let problem = unusable_secret.or_else(|| self.write_failure()).or_else(all_full)?;
        Some(problem.message)
    }

    /// What the spill is left with. Call it once nothing more is accepted.
    pub fn remains(&self) -> io::Result<Remains> {
        // A person who works on the dead letters may have made files that the inventory lacks. Such a
        // file may hold anything, so it counts as waiting.
        let on_disk = [self.spill().list(FileKind::Dead)?, self.spill().list(FileKind::Damaged)?];
        let retention = self.config().spec.dead_letters.retention.0;
        let inventory = self.spill().inventory();
        let unknown = on_disk.iter().flatten().filter(|name| inventory.get(name).is_none()).count();
        let waiting_rows = Some(inventory.files().map(|(_, file)| file.waiting_rows).sum());
        let mut remains = Remains {
            waiting_batches: unknown as u64,
            waiting_rows,
            dead_letters: 0,
            dead_letters_expire: None,
        };
        for (name, file) in inventory.files() {
            if name.kind == FileKind::Batch || file.may_have_waiting_rows() {
                remains.waiting_batches += 1;
            }
            if file.letters.count > 0 {
                remains.dead_letters += file.letters.count;
                let expires = file.letters.newest.checked_add(retention).unwrap_or(Timestamp::MAX);
                remains.dead_letters_expire = remains.dead_letters_expire.max(Some(expires));
            }
        }
        Ok(remains)
    }
}
