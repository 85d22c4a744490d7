//! One table's sealed batches: a queue and workers for each shard, so that none waits for another.
//!
//! Every batch starts in the queue of the shard with no name. Without `shards` it is delivered from
//! there; with them it is placed, and its parts join their shards' queues.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::{self, JoinSet};

use crate::config::Config;
use crate::spill::FileName;
use crate::workers::{Delivery, Part, Shared, Shipment, TableWatch};

/// A shard with more parts queued is behind, and its columns would keep memory from the others.
const MOST_KEPT_PER_SHARD: usize = 2;

pub struct Queues {
    shared: Arc<Shared>,
    target: Arc<TableWatch>,
    /// By shard, oldest first.
    queued: BTreeMap<String, BTreeMap<FileName, Part>>,
    working: JoinSet<Vec<Part>>,
    /// The shard and batch of each worker.
    workers: HashMap<task::Id, (String, FileName)>,
    /// Every batch that is not finished, and how many of its parts are queued or being delivered.
    shipments: BTreeMap<FileName, (Arc<Shipment>, usize)>,
    /// Batches that may hold stored rows.
    packable: BTreeSet<FileName>,
    packing: JoinSet<()>,
}

impl Queues {
    pub fn new(shared: Arc<Shared>, target: Arc<TableWatch>) -> Self {
        let (queued, working, workers, shipments, packable, packing) = Default::default();
        Self { shared, target, queued, working, workers, shipments, packable, packing }
    }

    pub fn push(&mut self, mut part: Part) {
        let name = part.shipment.name.clone();
        self.shipments.entry(name.clone()).or_insert((Arc::clone(&part.shipment), 0)).1 += 1;
        let queue = self.queued.entry(part.shard.clone()).or_default();
        if !part.shard.is_empty() && queue.len() >= MOST_KEPT_PER_SHARD {
            part.let_go();
        }
        queue.insert(name, part);
    }

    pub fn outcomes(&self) -> impl Iterator<Item = watch::Receiver<bool>> {
        self.shipments.values().map(|(shipment, _)| shipment.outcome.finished.subscribe())
    }

    fn busy(&self, shard: &str) -> usize {
        self.workers.values().filter(|(of, _)| of == shard).count()
    }

    fn has_worker(&self, shard: &str, config: &Config) -> bool {
        let in_order = config.table(&self.target.id).is_some_and(|table| table.changelog.is_some());
        self.busy(shard) < if in_order { 1 } else { config.spec.workers as usize }
    }

    /// Gives parts to free workers.
    pub fn dispatch(&mut self, config: &Config) {
        for shard in self.queued.keys().cloned().collect::<Vec<_>>() {
            while self.has_worker(&shard, config)
                && let Some((name, part)) =
                    self.queued.get_mut(&shard).and_then(BTreeMap::pop_first)
            {
                let run = Delivery::run(Arc::clone(&self.shared), Arc::clone(&self.target), part);
                self.workers.insert(self.working.spawn(run).id(), (shard.clone(), name));
            }
        }
        self.queued.retain(|_, queue| !queue.is_empty());
        self.pack(config);
    }

    /// Whether some of a batch that was sealed now would be sent at once.
    pub fn wants_batch(&self, config: &Config) -> bool {
        let mut shards = config.shards.iter().filter(|shard| shard.weight > 0);
        self.has_worker("", config) && shards.any(|shard| self.has_worker(&shard.name, config))
    }

    /// Whether all that is left waits for a shard whose last attempt failed.
    pub fn is_quiet(&self) -> bool {
        let state = self.target.state();
        self.workers.values().all(|(shard, _)| state.borrow().is_failing(shard))
    }

    /// Columns that will not be sent soon would only keep memory from other shards and tables.
    pub fn let_go_of_stalled(&mut self) {
        let state = self.target.state();
        for (_, queue) in self.queued.iter_mut().filter(|(it, _)| state.borrow().is_stalled(it)) {
            queue.values_mut().for_each(Part::let_go);
        }
    }

    /// Shrinks one batch at a time, and only once room matters: a short outage costs no rewriting.
    fn pack(&mut self, config: &Config) {
        if self.packable.is_empty()
            || !self.packing.is_empty()
            || self.shared.spill.inventory().used_bytes() < config.spec.spill.size.0 / 4
        {
            return;
        }
        let state = self.target.state();
        let is_moving = |name: &FileName| {
            self.workers.values().any(|(shard, of)| of == name && !state.borrow().is_failing(shard))
        };
        let Some(name) = self.packable.iter().find(|name| !is_moving(name)).cloned() else {
            return;
        };
        self.packable.remove(&name);
        if let Some((shipment, _)) = self.shipments.get(&name).cloned() {
            let (spill, table) = (Arc::clone(&self.shared.spill), self.target.id.clone());
            self.packing.spawn(async move { shipment.pack(&spill, &table).await });
        }
    }

    /// Returns once a worker is done, or a batch is packed. It may be cancelled.
    pub async fn next(&mut self) {
        tokio::select! {
            Some(done) = self.working.join_next_with_id() => match done {
                Ok((worker, parts)) => self.done(worker, parts),
                Err(error) => {
                    self.workers.remove(&error.id());
                    tracing::error!(%error, "a worker died; its batch waits for the next start");
                }
            },
            Some(_) = self.packing.join_next() => {}
            else => std::future::pending().await,
        }
    }

    fn done(&mut self, worker: task::Id, parts: Vec<Part>) {
        parts.into_iter().for_each(|part| self.push(part));
        let Some((_, name)) = self.workers.remove(&worker) else { return };
        let Some((shipment, parts)) = self.shipments.get_mut(&name) else { return };
        *parts -= 1;
        if *parts > 0 {
            self.packable.insert(name);
        } else if shipment.is_finished() {
            self.shipments.remove(&name);
            self.packable.remove(&name);
        } else {
            // Damage to a note has made rows wait again for a shard that was done.
            let again = Part::of(shipment, "");
            self.push(again);
        }
    }
}
