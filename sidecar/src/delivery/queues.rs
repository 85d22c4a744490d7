//! One table's sealed batches: a queue and workers for each shard, so that no shard waits for another.
//!
//! Every batch starts in the queue of [`Scope::Whole`]. In a sink without `shards`, it is delivered
//! from there. Otherwise that queue's worker places it, and each shard's work joins that shard's queue.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::{self, JoinSet};
use tokio::time::Instant;

use super::sealed_batch::SealedBatch;
use super::worker::Worker;
use super::{Destination, Resources, ShardWork};
use crate::config::Config;
use crate::spill::{FileName, Scope};

/// A shard with more work queued than this is behind. Its further work is not kept in memory, which
/// the other shards need.
const MAX_IN_MEMORY_PER_SHARD: usize = 2;

pub struct Queues {
    resources: Arc<Resources>,
    destination: Arc<Destination>,
    /// The work that waits for a worker, oldest first.
    queued: BTreeMap<Scope, BTreeMap<FileName, ShardWork>>,
    /// Each worker returns the further work that it has made by placing its batch.
    workers: JoinSet<Vec<ShardWork>>,
    assignments: HashMap<task::Id, Assignment>,
    unfinished: BTreeMap<FileName, Unfinished>,
    /// Batches that have not been packed since they came, or since a shard stored its rows.
    packable: BTreeSet<FileName>,
    packing: JoinSet<()>,
    /// When a batch was last finished.
    last_finished: Option<Instant>,
}

/// What a worker is working on.
struct Assignment {
    batch: FileName,
    scope: Scope,
}

struct Unfinished {
    batch: Arc<SealedBatch>,
    /// How many [`ShardWork`]s of the batch are queued or with a worker.
    work_left: usize,
}

impl Queues {
    pub fn new(resources: Arc<Resources>, destination: Arc<Destination>) -> Self {
        Self {
            resources,
            destination,
            queued: BTreeMap::new(),
            workers: JoinSet::new(),
            assignments: HashMap::new(),
            unfinished: BTreeMap::new(),
            packable: BTreeSet::new(),
            packing: JoinSet::new(),
            last_finished: None,
        }
    }

    pub fn push(&mut self, mut work: ShardWork) {
        let name = work.batch.name.clone();
        let new = Unfinished { batch: Arc::clone(&work.batch), work_left: 0 };
        self.packable.insert(name.clone());
        self.unfinished.entry(name.clone()).or_insert(new).work_left += 1;
        let queue = self.queued.entry(work.scope.clone()).or_default();
        if work.scope != Scope::Whole && queue.len() >= MAX_IN_MEMORY_PER_SHARD {
            work.free_memory();
        }
        queue.insert(name, work);
    }

    /// For each batch that is not finished, a receiver that turns true when it is.
    pub fn outcomes(&self) -> impl Iterator<Item = watch::Receiver<bool>> {
        self.unfinished.values().map(|unfinished| unfinished.batch.outcome.finished.subscribe())
    }

    fn has_free_worker(&self, scope: &Scope, config: &Config) -> bool {
        let table = config.table(&self.destination.table.id);
        // A changelog's batches must be stored in order.
        let is_changelog = table.is_some_and(|table| table.changelog.is_some());
        let allowed = if is_changelog { 1 } else { config.spec.workers as usize };
        self.assignments.values().filter(|assignment| assignment.scope == *scope).count() < allowed
    }

    /// Gives queued work to free workers.
    pub fn dispatch(&mut self, config: &Config) {
        for scope in self.queued.keys().cloned().collect::<Vec<_>>() {
            while self.has_free_worker(&scope, config)
                && let Some((batch, work)) =
                    self.queued.get_mut(&scope).and_then(BTreeMap::pop_first)
            {
                let run =
                    Worker::run(Arc::clone(&self.resources), Arc::clone(&self.destination), work);
                let worker = self.workers.spawn(run).id();
                self.assignments.insert(worker, Assignment { batch, scope: scope.clone() });
            }
        }
        self.queued.retain(|_, queue| !queue.is_empty());
        self.start_packing(config);
    }

    /// Whether some rows of a batch that was sealed now would be sent at once.
    pub fn wants_batch(&self, config: &Config) -> bool {
        let mut shards = config.shards.iter().filter(|shard| shard.weight > 0);
        self.has_free_worker(&Scope::Whole, config)
            && shards.any(|shard| self.has_free_worker(&shard.id.scope(), config))
    }

    /// Whether all work that is left, if any, waits for a shard whose last attempt failed.
    pub fn is_only_failing_work_left(&self) -> bool {
        self.assignments.values().all(|assignment| self.destination.is_failing(&assignment.scope))
    }

    /// Frees the columns that will not be sent soon, since other shards and tables need the memory.
    pub fn free_stalled_memory(&mut self) {
        for (scope, queue) in &mut self.queued {
            if self.destination.is_stalled(scope) {
                queue.values_mut().for_each(ShardWork::free_memory);
            }
        }
    }

    /// Whether batches that wait are packed.
    pub fn is_packing_due(&self, config: &Config) -> bool {
        let since_finished = self.last_finished.map(|at| at.elapsed());
        let used_bytes = self.resources.spill.inventory().used_bytes();
        used_bytes >= packing_starts_at(config.spec.spill.size.0, since_finished)
    }

    /// Packs one batch at a time, the newest first, since that will wait longest.
    fn start_packing(&mut self, config: &Config) {
        if self.packable.is_empty() || !self.packing.is_empty() || !self.is_packing_due(config) {
            return;
        }
        let Some(name) = self.packable.iter().rfind(|name| !self.is_progressing(name)).cloned()
        else {
            return;
        };
        self.packable.remove(&name);
        let Some(unfinished) = self.unfinished.get(&name) else { return };
        let batch = Arc::clone(&unfinished.batch);
        let resources = Arc::clone(&self.resources);
        let table = self.destination.table.id.clone();
        self.packing.spawn(async move { batch.pack(&resources, &table).await });
    }

    /// Whether a worker is sending some of the batch to a shard that is not failing.
    fn is_progressing(&self, name: &FileName) -> bool {
        let mut assignments = self.assignments.values();
        assignments
            .any(|Assignment { batch, scope }| batch == name && !self.destination.is_failing(scope))
    }

    /// Returns once a worker is done or a batch is packed. Cancelling it loses nothing.
    pub async fn next(&mut self) {
        tokio::select! {
            Some(done) = self.workers.join_next_with_id() => match done {
                Ok((worker, further_work)) => self.worker_done(worker, further_work),
                Err(error) => {
                    self.assignments.remove(&error.id());
                    tracing::error!(%error, "a worker died; its batch waits for the next start");
                }
            },
            Some(_) = self.packing.join_next() => {}
            else => std::future::pending().await,
        }
    }

    fn worker_done(&mut self, worker: task::Id, further_work: Vec<ShardWork>) {
        for work in further_work {
            self.push(work);
        }
        let Some(Assignment { batch: name, .. }) = self.assignments.remove(&worker) else { return };
        let Some(Unfinished { batch, work_left }) = self.unfinished.get_mut(&name) else { return };
        *work_left -= 1;
        if *work_left > 0 {
            self.packable.insert(name);
        } else if batch.is_finished() {
            self.last_finished = Some(Instant::now());
            self.unfinished.remove(&name);
            self.packable.remove(&name);
        } else {
            // A damaged note has made rows wait again for a shard that was done.
            let again = ShardWork::from_file(batch, Scope::Whole);
            self.push(again);
        }
    }
}

/// How much of a spill of `size` bytes is used before packing starts. A short outage thus costs no rewriting.
/// While batches are still being finished it starts later, since a backlog is then likely to be a burst, and
/// packing would take processor time from its delivery.
fn packing_starts_at(size: u64, since_finished: Option<Duration>) -> u64 {
    const RECENTLY: Duration = Duration::from_secs(5);
    if since_finished.is_some_and(|since| since < RECENTLY) { size / 2 } else { size / 4 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_starts_later_while_batches_are_being_finished() {
        let seconds = [None, Some(0), Some(4), Some(5), Some(3600)];
        let starts = seconds.map(|since| packing_starts_at(100, since.map(Duration::from_secs)));
        assert_eq!(starts, [25, 50, 50, 25, 25]);
    }
}
