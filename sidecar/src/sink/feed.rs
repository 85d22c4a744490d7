//! A sink that its own process feeds, as `send` and the library's writer do. Where a server would
//! refuse a producer for want of room, a feed waits.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chsink_core::schema::TableId;
use chsink_crds::report::Problem;
use tempfile::TempDir;

use super::Sink;
use crate::config::Config;
use crate::ingest::{CheckedRequest, Receipt, Refusal, commit};
use crate::runtime::memory::Budget;
use crate::spill::{Directory, FileKind, RowCounts, Spill};

const POLL: Duration = Duration::from_millis(5);

pub struct Feed {
    pub sink: Arc<Sink>,
    /// The spill's directory, if it is a temporary one.
    scratch: Option<TempDir>,
}

impl Feed {
    /// Starts on `spill_dir`, or else on a directory that is deleted with this value.
    pub async fn start(
        config: Arc<Config>,
        spill_dir: Option<&Path>,
        budget: Budget,
    ) -> anyhow::Result<Self> {
        let mut scratch = None;
        let path = match spill_dir {
            Some(path) => path.to_owned(),
            None => {
                let directory = TempDir::with_prefix("chsink-").context(
                    "cannot make a temporary directory; set TMPDIR or name a spill directory",
                )?;
                scratch.insert(directory).path().to_owned()
            }
        };
        let directory = match scratch {
            Some(_) => Directory::scratch(&path),
            None => Directory::create(&path).with_context(|| cannot_use(&path))?,
        };
        let spill = Spill::new(directory);
        let lock = spill.try_lock().with_context(|| cannot_use(&path))?;
        let lock = lock
            .with_context(|| format!("another process is using the spill in {}", path.display()))?;
        let sink = Sink::start(config, spill, lock, budget, Box::new(Clone::clone)).await;
        Ok(Self { sink: sink.with_context(|| cannot_use(&path))?, scratch })
    }

    /// Whether the spill outlives the process.
    pub fn is_durable(&self) -> bool {
        self.scratch.is_none()
    }

    /// Commits no faster than `table` is delivered, since running far ahead of ClickHouse would
    /// only mean encoding the rows twice. A full spill is a refusal only if waiting cannot help.
    pub async fn commit_in_step(
        &self,
        table: &TableId,
        request: &Arc<CheckedRequest>,
    ) -> Result<Receipt, Refusal> {
        loop {
            let batches = self.count_batches(table);
            let is_stalled = self.stall(table).is_some();
            if batches <= self.sink.config().spec.workers as usize + 1 || is_stalled {
                match commit(&self.sink.lanes, request).await {
                    Err(Refusal::Full(_)) if batches > 0 && !is_stalled => self.hurry(table).await,
                    outcome => return outcome,
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Commits as soon as the spill has room, however long that takes.
    pub async fn commit_when_room(
        &self,
        table: &TableId,
        request: &Arc<CheckedRequest>,
    ) -> Result<Receipt, Refusal> {
        loop {
            match commit(&self.sink.lanes, request).await {
                Err(Refusal::Full(_)) => self.hurry(table).await,
                outcome => return outcome,
            }
            tokio::time::sleep(POLL * 4).await;
        }
    }

    async fn hurry(&self, table: &TableId) {
        self.sink.lanes.of(table).hurry().await;
    }

    fn count_batches(&self, table: &TableId) -> usize {
        let inventory = self.sink.spill().inventory();
        inventory.of_kind(FileKind::Batch).filter(|(_, batch)| batch.table == *table).count()
    }

    /// What has become of the table's rows so far.
    pub fn rows(&self, table: &TableId) -> RowCounts {
        self.sink.spill().inventory().totals(table).rows
    }

    /// Returns once all that `table` has accepted is stored or rejected, and dead letters have
    /// reached their table.
    pub async fn deliver(&self, table: &TableId) {
        self.sink.lanes.of(table).flush().await;
        while self.sink.is_shipping_dead_letters() {
            tokio::time::sleep(POLL * 10).await;
        }
    }

    /// Why a batch of `table` is out of retries, if one is.
    pub fn stall(&self, table: &TableId) -> Option<Problem> {
        self.sink.lanes.of(table).destination.stall()
    }

    /// Returns once a batch of `table` is out of retries, and the shards that work have their rows.
    pub async fn await_stall(&self, table: &TableId) -> Problem {
        let lane = self.sink.lanes.of(table);
        let problem = lane.destination.await_stall().await;
        lane.flush_healthy_shards().await;
        problem
    }
}

/// The context for an error of the spill's directory.
pub fn cannot_use(spill_dir: &Path) -> String {
    format!("cannot use the spill in {}", spill_dir.display())
}
