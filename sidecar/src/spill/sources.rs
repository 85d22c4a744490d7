//! What is remembered of the sources of each Debezium table.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use chsink_core::reader::changelog::debezium::SourceLogs;
use chsink_core::schema::TableId;
use chsink_core::sync::lock;
use serde::{Deserialize, Serialize};

use super::Spill;

/// This file holds a JSON list of [`TableSources`].
const FILE: &str = "sources";
/// How long a change that no version depends on may stay unsaved, while others follow it.
const SAVED_EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct KnownSources {
    /// As the file has them, but for recent positions. They are read when first needed.
    tables: Mutex<Option<Vec<TableSources>>>,
    /// When the file was last written. Whoever changes `tables` holds this.
    saved_at: Mutex<Option<Instant>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TableSources {
    table: TableId,
    pub logs: SourceLogs,
    /// Under `order: Arrival`, what is added to the versions on each shard.
    pub lifts: BTreeMap<String, i128>,
}

impl TableSources {
    /// Whether a crash may bring back `older` in its place.
    fn can_fall_back_to(&self, older: &Self) -> bool {
        let mut logs = self.logs.iter();
        self.lifts == older.lifts
            && logs
                .all(|(name, log)| older.logs.get(name).is_some_and(|it| log.can_fall_back_to(it)))
    }
}

impl Spill {
    pub fn sources_of(&self, table: &TableId) -> io::Result<TableSources> {
        let known = self.known_sources()?.iter().flatten().find(|it| it.table == *table).cloned();
        let (logs, lifts) = Default::default();
        Ok(known.unwrap_or_else(|| TableSources { table: table.clone(), logs, lifts }))
    }

    /// A change that a version depends on takes effect only once it is synced.
    pub fn change_sources(
        &self,
        table: &TableId,
        change: impl FnOnce(&mut TableSources),
    ) -> io::Result<()> {
        let mut saved_at = lock(&self.known_sources.saved_at);
        let before = self.sources_of(table)?;
        let mut after = before.clone();
        change(&mut after);
        if after == before {
            return Ok(());
        }
        let is_due = saved_at.is_none_or(|at| at.elapsed() > SAVED_EVERY);
        if (is_due || !after.can_fall_back_to(&before)) && self.has_taken_lock.load(SeqCst) {
            let known = self.known_sources()?;
            let others = known.iter().flatten().filter(|it| it.table != *table);
            let json = serde_json::to_vec(&Vec::from_iter(others.chain([&after])))?;
            drop(known);
            self.replace_small_file(FILE, &json)?;
            *saved_at = Some(Instant::now());
        }
        let mut known = self.known_sources()?;
        let tables = known.get_or_insert_default();
        tables.retain(|it| it.table != *table);
        tables.push(after);
        Ok(())
    }

    fn known_sources(&self) -> io::Result<MutexGuard<'_, Option<Vec<TableSources>>>> {
        let mut tables = lock(&self.known_sources.tables);
        if tables.is_none() {
            let json = self.read_small_file(FILE)?.unwrap_or_else(|| b"[]".into());
            *tables = Some(serde_json::from_slice(&json).unwrap_or_else(|_| {
                tracing::error!(
                    file = FILE,
                    "the file is damaged; earlier positions are forgotten"
                );
                Vec::new()
            }));
        }
        Ok(tables)
    }
}
