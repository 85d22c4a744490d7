//! The data path, joined up.
//!
//! ```text
//! request -> reader -> encoder -> open batch (columns in memory) -- seal --> workers -> ClickHouse
//!    |                               |                                          ^
//!    +---- bytes as received ----> batch file -- fsync --> reply                |
//!                                    +------ read and encoded again, when ------+
//!                                            memory was let go or the table changed
//! ```
//!
//! Each table has a lane of its own, so that one table's trouble holds up no other.

mod accept;
pub mod feed;
mod framing;
mod janitor;
mod lane;
mod metrics;
#[cfg(test)]
mod model;
mod open_batch;
mod queues;
mod status;
mod versions;

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

pub use accept::{CheckedRequest, Receipt, Refusal, Request};
use chsink_core::schema::TableId;
use chsink_core::sync::lock;
use chsink_crds::report::Problem;
use futures_util::future::join_all;
use lane::Lane;
use tokio::sync::watch;

use crate::config::Config;
use crate::runtime::memory::{Budget, Reservation};
use crate::runtime::meters::Meters;
use crate::runtime::threads::blocking;
use crate::spill::{FileKind, FileLock, FileName, Spill};
use crate::workers::{Shared, TableWatch};

/// Gives the table that a table's backlog goes to.
pub type Retarget = Box<dyn Fn(&TableId) -> TableId + Send + Sync>;

pub struct Sink {
    core: Arc<Core>,
    config: watch::Sender<Arc<Config>>,
    config_problem: Mutex<Option<Problem>>,
    lanes: Mutex<BTreeMap<TableId, Lane>>,
    retarget: Retarget,
    upkeep: janitor::Findings,
    _lock: FileLock,
}

/// What the lanes share.
struct Core {
    workers: Arc<Shared>,
    stopping: AtomicBool,
    /// Why the last write of a request failed, until a write succeeds.
    write_failure: Mutex<Option<String>>,
}

impl Sink {
    /// Recovers what the spill holds and starts to deliver it. `lock` is the spill's.
    pub async fn start(
        config: Arc<Config>,
        spill: Arc<Spill>,
        lock: FileLock,
        budget: Budget,
        retarget: Retarget,
    ) -> io::Result<Arc<Self>> {
        let workers = Arc::new(Shared::new(spill, budget).map_err(io::Error::other)?);
        let sink = Arc::new(Self {
            core: Arc::new(Core {
                workers,
                stopping: false.into(),
                write_failure: Mutex::default(),
            }),
            config: watch::Sender::new(config),
            config_problem: Mutex::default(),
            lanes: Mutex::default(),
            retarget,
            upkeep: janitor::Findings::default(),
            _lock: lock,
        });
        let spill = Arc::clone(sink.spill());
        let batches = blocking(move || {
            spill.remove_temporaries(FileKind::Batch)?;
            spill.remove_temporaries(FileKind::Damaged)?;
            spill.list(FileKind::Batch)
        });
        sink.recover(batches.await?).await;
        sink.open_lanes();
        janitor::start(&sink).await?;
        Ok(sink)
    }

    async fn recover(self: &Arc<Self>, batches: Vec<FileName>) {
        let this = Arc::clone(self);
        let recovered = blocking(move || this.spill().recover(batches, &this.retarget)).await;
        if !recovered.is_empty() {
            tracing::info!(batches = recovered.len(), "found a backlog in the spill");
        }
        for (name, table) in recovered {
            self.lane(&table).enqueue(name);
        }
    }

    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.borrow())
    }

    /// Puts a new configuration in force, or records why the old one stays.
    pub fn reconfigure(&self, config: Result<Option<Config>, Problem>) {
        *lock(&self.config_problem) = config.as_ref().err().cloned();
        if let Ok(Some(config)) = config {
            self.config.send_replace(Arc::new(config));
            self.open_lanes();
        }
    }

    fn open_lanes(&self) {
        self.config().table_ids().iter().for_each(|table| drop(self.lane(table)));
    }

    fn lane(&self, table: &TableId) -> Lane {
        let mut lanes = lock(&self.lanes);
        if let Some(lane) = lanes.get(table) {
            return lane.clone();
        }
        let target = TableWatch::new(table.clone(), self.config.subscribe());
        lanes.entry(table.clone()).or_insert(Lane::start(Arc::clone(&self.core), target)).clone()
    }

    fn lanes(&self) -> Vec<Lane> {
        lock(&self.lanes).values().cloned().collect()
    }

    pub fn target(&self, table: &TableId) -> Arc<TableWatch> {
        self.lane(table).target
    }

    pub fn spill(&self) -> &Arc<Spill> {
        &self.core.workers.spill
    }

    pub fn meters(&self) -> &Meters {
        &self.core.workers.meters
    }

    /// Memory for a request to grow into as it is read.
    pub fn request_memory(&self) -> Reservation {
        self.core.workers.budget.requests.reservation()
    }

    /// Returns once all that was accepted before the call is stored or rejected.
    pub async fn flush(&self) {
        join_all(self.lanes().iter().map(Lane::flush)).await;
    }

    pub async fn flush_table(&self, table: &TableId) {
        self.lane(table).flush().await;
    }

    /// Refuses requests from now on. When this returns, none is still being written.
    pub async fn stop_accepting(&self) {
        self.core.stopping.store(true, SeqCst);
        join_all(self.lanes().iter().map(Lane::hurry)).await;
    }

    pub fn is_stopping(&self) -> bool {
        self.core.stopping.load(SeqCst)
    }

    /// Flushes each table and shard for as long as its attempts succeed.
    pub async fn flush_healthy_tables(&self) {
        join_all(self.lanes().iter().map(Lane::flush_healthy_shards)).await;
    }
}
