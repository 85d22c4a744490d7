//! A pipeline whose own process feeds it, as `send` and the library's writer do. There is no
//! producer to refuse, so a feeder waits instead.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chsink_core::schema::TableId;
use chsink_crds::report::{Problem, Reason};
use tempfile::TempDir;

use super::{CheckedRequest, Receipt, Refusal, Sink};
use crate::config::Config;
use crate::runtime::memory::Budget;
use crate::spill::{Directory, FileKind, Spill};
use crate::workers::{TableSnapshot, TableWatch, backoff};

const POLL: Duration = Duration::from_millis(5);

pub struct Feed {
    pub sink: Arc<Sink>,
    scratch: Option<TempDir>,
}

impl Feed {
    /// Starts on `spill_dir`, or else on a directory that is deleted with this value.
    pub async fn start(
        config: Arc<Config>,
        spill_dir: Option<&Path>,
        budget: Budget,
    ) -> anyhow::Result<Self> {
        let (path, disk, scratch) = match spill_dir {
            Some(path) => (path.to_owned(), Directory::create(path), None),
            None => {
                let scratch = TempDir::with_prefix("chsink-").context(
                    "cannot make a temporary directory; set TMPDIR or name a spill directory",
                )?;
                (scratch.path().to_owned(), Ok(Directory::scratch(scratch.path())), Some(scratch))
            }
        };
        let spill = Spill::new(disk.with_context(|| cannot_use(&path))?);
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
            let (batches, stalled) = (self.batches(table), self.stall(table).is_some());
            if batches <= self.sink.config().spec.workers as usize + 1 || stalled {
                match self.sink.commit(request).await {
                    Err(Refusal::Full(_)) if batches > 0 && !stalled => {
                        self.sink.hurry_table(&table.name).await;
                    }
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
            match self.sink.commit(request).await {
                Err(Refusal::Full(_)) => self.sink.hurry_table(&table.name).await,
                outcome => return outcome,
            }
            tokio::time::sleep(POLL * 4).await;
        }
    }

    fn batches(&self, table: &TableId) -> usize {
        let inventory = self.sink.spill().inventory();
        inventory.of_kind(FileKind::Batch).filter(|(_, batch)| batch.table == *table).count()
    }

    /// Returns once all that `table` has accepted is stored or rejected, and dead letters have
    /// reached their table.
    pub async fn deliver(&self, table: &TableId) {
        self.sink.flush_table(table).await;
        while self.sink.is_shipping_dead_letters() {
            tokio::time::sleep(POLL * 10).await;
        }
    }

    /// Why a batch of `table` is out of retries, if one is.
    pub fn stall(&self, table: &TableId) -> Option<Problem> {
        self.sink.target(table).state().borrow().stalled().cloned()
    }

    /// Returns once a batch of `table` is out of retries, and the shards that work have their rows.
    pub async fn stalled(&self, table: &TableId) -> Problem {
        let mut state = self.sink.target(table).state();
        let stalled = state.wait_for(|state| state.stalled().is_some()).await;
        let problem = stalled.ok().and_then(|state| state.stalled().cloned()).unwrap_or_default();
        self.sink.lane(table).flush_healthy_shards().await;
        problem
    }
}

pub fn cannot_use(spill_dir: &Path) -> String {
    format!("cannot use the spill in {}", spill_dir.display())
}

/// Whether time alone may mend it.
pub fn may_pass(problem: &Problem) -> bool {
    problem.reason == Reason::Unreachable || problem.reason == Reason::ClickHouseBusy
}

/// Reads a table for a caller that cannot go on without it, retrying only what time may mend.
pub async fn read_table(
    config: &Arc<Config>,
    table: &TableId,
) -> Result<Arc<TableSnapshot>, Problem> {
    let (retry, mut failures) = (&config.spec.retry, 0);
    loop {
        match TableWatch::survey(config, table).await.usable() {
            Err(problem) if may_pass(&problem) && failures < retry.max_retries => failures += 1,
            read => return read,
        }
        tokio::time::sleep(backoff(retry, failures)).await;
    }
}
