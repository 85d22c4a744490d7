//! Upkeep, once a second: dead letters, a disk that failed, spare memory, and how fast the spill is growing.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use chsink_core::sync::lock;
use jiff::Timestamp;
use tokio::task::JoinSet;

use super::Sink;
use crate::runtime::threads::blocking;
use crate::spill::{DeadLetterLock, FileKind, FileName};
use crate::workers::{TableWatch, backoff, ship_dead_letters};

const TICK: Duration = Duration::from_secs(1);
/// Growth is measured over this many ticks, and unreadable files are tried again as often.
const WINDOW: usize = 60;

#[derive(Default)]
pub struct Findings {
    /// The spill's size at each recent tick.
    sizes: Mutex<VecDeque<u64>>,
    pub dead_letter_table: Mutex<Option<Arc<TableWatch>>>,
    /// What was announced when stock was last taken of the dead letters, if it has been.
    stock: tokio::sync::Mutex<Option<Vec<u8>>>,
}

impl Findings {
    pub fn bytes_per_second(&self) -> u64 {
        let sizes = lock(&self.sizes);
        let grown =
            sizes.back().zip(sizes.front()).map_or(0, |(last, first)| last.saturating_sub(*first));
        grown.div_ceil(sizes.len().max(2) as u64 - 1)
    }
}

/// Fails if the dead letters cannot be read, since a report without them would mislead.
pub async fn start(sink: &Arc<Sink>) -> io::Result<()> {
    sink.tend_dead_letters().await?;
    tokio::spawn(watch_disk(Arc::clone(sink)));
    tokio::spawn(watch_dead_letters(Arc::clone(sink)));
    Ok(())
}

async fn watch_disk(sink: Arc<Sink>) {
    for tick in 1_usize.. {
        {
            let mut sizes = lock(&sink.upkeep.sizes);
            sizes.push_back(sink.spill().inventory().used_bytes());
            if sizes.len() > WINDOW {
                sizes.pop_front();
            }
        }
        sink.core.workers.spare_requests.clear();
        sink.core.workers.spare_batch.clear();
        // A pod that is not ready gets no request that could show the disk to work again.
        if lock(&sink.core.write_failure).is_some() {
            let spill = Arc::clone(sink.spill());
            if blocking(move || spill.probe()).await.is_ok() {
                *lock(&sink.core.write_failure) = None;
            }
        }
        if tick % WINDOW == 0 {
            sink.recover(sink.files(FileKind::Batch, true)).await;
        }
        tokio::time::sleep(TICK).await;
    }
}

async fn watch_dead_letters(sink: Arc<Sink>) {
    let (mut validator, mut failures, mut due) = (JoinSet::new(), 0, Instant::now());
    loop {
        let config = sink.config();
        let table = config.dead_letter_table();
        if table.as_ref() != sink.dead_letter_table().as_ref().map(|target| &target.id) {
            let target = table.map(|table| TableWatch::new(table, sink.config.subscribe()));
            validator.shutdown().await;
            target.iter().for_each(|target| drop(validator.spawn(Arc::clone(target).watch())));
            *lock(&sink.upkeep.dead_letter_table) = target;
        }
        match sink.tend_dead_letters().await {
            Ok(Some(dead)) if due <= Instant::now() => {
                failures = if sink.ship(&dead).await { 0 } else { failures + 1 };
                due = Instant::now() + backoff(&config.spec.retry, failures);
            }
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "cannot tend the dead letters"),
        }
        tokio::time::sleep(TICK).await;
    }
}

impl Sink {
    pub(super) fn dead_letter_table(&self) -> Option<Arc<TableWatch>> {
        lock(&self.upkeep.dead_letter_table).clone()
    }

    fn files(&self, kind: FileKind, unreadable: bool) -> Vec<FileName> {
        let inventory = self.spill().inventory();
        let chosen =
            inventory.of_kind(kind).filter(|(_, file)| file.unreadable.is_some() == unreadable);
        chosen.map(|(name, _)| name.clone()).collect()
    }

    /// Takes stock if a person has changed the files, and drops what the spec no longer keeps.
    /// Returns the lock, or `None` while a person holds it.
    pub(super) async fn tend_dead_letters(
        self: &Arc<Self>,
    ) -> io::Result<Option<Arc<DeadLetterLock>>> {
        let mut stock = self.upkeep.stock.lock().await;
        let (spill, known, config) = (Arc::clone(self.spill()), stock.clone(), self.config());
        let tended = blocking(move || {
            let Some(dead) = DeadLetterLock::try_lock(&spill)? else { return Ok(None) };
            let announced = Some(dead.announcement()?);
            let interrupted = if announced == known { Vec::new() } else { dead.take_stock()? };
            let retention = config.spec.dead_letters.retention.0;
            let expired = Timestamp::now().checked_sub(retention).unwrap_or(Timestamp::MIN);
            if let Err(error) = dead.trim(expired, config.spec.spill.size.0 / 4) {
                tracing::warn!(%error, "cannot drop old dead letters");
            }
            io::Result::Ok(Some((dead, announced, interrupted)))
        });
        let Some((dead, announced, interrupted)) = tended.await? else { return Ok(None) };
        *stock = announced;
        self.recover(interrupted).await;
        Ok(Some(Arc::new(dead)))
    }

    /// Moves dead letters to their table, if the spec names one. Returns whether all went well.
    async fn ship(&self, dead: &Arc<DeadLetterLock>) -> bool {
        let Some(target) = self.dead_letter_table() else { return true };
        let mut shipped = Ok(());
        for name in self.files(FileKind::Dead, false) {
            shipped = ship_dead_letters(self.spill(), dead, &name, &target).await;
            if let Err(problem) = &shipped {
                tracing::warn!(table = %target.id, reason = problem.reason.to_string(), "dead letters wait: {}", problem.message);
                break;
            }
        }
        target.report("", "dead letters", shipped.clone().err().map(|problem| (problem, true)));
        shipped.is_ok()
    }

    /// Whether dead letters are still to be moved to their table, which takes them.
    pub fn is_shipping_dead_letters(&self) -> bool {
        let failing = self
            .dead_letter_table()
            .is_some_and(|target| target.state().borrow().problem().is_some());
        self.config().spec.dead_letters.table.is_some()
            && !failing
            && !self.files(FileKind::Dead, false).is_empty()
    }
}
